// What a run held at each point, as seen from one branch or item: never what a sibling wrote.
import type { NodeSpec } from "../../core/flow/spec.js";

export interface Held {
  value: unknown;
  /** The path of the writer. The run's input has none. */
  writer?: string;
  /** The first visit that could have read it. */
  since: number;
  /** A round has started without it. */
  cleared?: boolean;
}

export class Holdings {
  readonly outer: Holdings | undefined;
  /** The node whose branch, item or called workflow this is. */
  readonly node: NodeSpec | undefined;
  readonly #versions = new Map<string, Held[]>();

  constructor(outer?: Holdings, node?: NodeSpec) {
    this.outer = outer;
    this.node = node;
  }

  /** What reads fall through to. A called workflow sees nothing of its caller. */
  get around(): Holdings | undefined {
    return this.node?.type === "call" ? undefined : this.outer;
  }

  set(field: string, held: Held): void {
    const versions = this.#versions.get(field);
    if (versions) versions.push(held);
    else this.#versions.set(field, [held]);
  }

  #find(field: string, visit: number): Held | undefined {
    const versions = this.#versions.get(field) ?? [];
    let [low, high] = [0, versions.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((versions[middle] as Held).since <= visit) low = middle + 1;
      else high = middle;
    }
    return versions[low - 1];
  }

  /** The field's value at a visit, if it was written in this branch or item. */
  own(field: string, visit: number): Held | undefined {
    const held = this.#find(field, visit);
    return held?.cleared ? undefined : held;
  }

  /** An output that was dropped still counts, since a read would have kept it. */
  get(field: string, visit: number): Held | undefined {
    return this.#find(field, visit) ? this.own(field, visit) : this.around?.get(field, visit);
  }

  latest(): [string, Held][] {
    return [...this.#versions].map(([field, versions]) => [field, versions.at(-1) as Held]);
  }

  /** Whether this is within an item of a `forEach` over `field`. */
  isItemOf(field: string): boolean {
    return (this.node?.type === "forEach" && this.node.over.name === field) || !!this.around?.isItemOf(field);
  }
}

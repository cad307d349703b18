// What a run held at each point, as seen from one branch, item or call: never what a sibling wrote.
import type { NodeSpec, WorkflowSpec } from "../../core/flow/spec.js";
import type { Values } from "../../core/values/copy.js";
import type { EntryOf } from "./entries.js";
import type { Pass } from "./walk.js";

/** A node's own work: a step, a branch's choice, the gate after a round, a join, or the end of a call. */
export interface Visit extends Pick<Pass, "path" | "node" | "work" | "entries" | "choice" | "state" | "to"> {
  index: number;
  /** The workflow that the node and its fields belong to: the run's, or one that it calls. In a past round, as it was then. */
  spec: WorkflowSpec;
  scope: Scope;
  /** The branches, items or called workflow that end here. */
  inner: Scope[];
  /** The nearest steps that led to it, latest first. */
  earlier: Visit[];
  /** A step's result. A failed or unfinished step has none. */
  result?: EntryOf<"step">;
  input: Values;
  /** With a reviewer's edits. */
  output: Values;
}

export interface Version {
  /** Nothing once the field is cleared. A read then gives the field's default, which the run does not store. */
  value: unknown;
  /** The path of the writer. The run's input has none. */
  writer?: string | undefined;
  /** The first visit that could have read it. */
  since: number;
  /** The entry that holds the value. */
  seq?: number | undefined;
  /** The list that it is an item of. It stands here as it did there, before its own schema parsed it. */
  itemOf?: string;
}

export class Scope {
  /** The workflow whose fields these are: the run's, or one that it calls. */
  readonly spec: WorkflowSpec;
  /** The node whose branch, item or called workflow this is. */
  readonly node: NodeSpec | undefined;
  /** What reads fall through to. A called workflow sees nothing of its caller. */
  readonly around: Scope | undefined;
  /** The visits that have ended in it. */
  readonly ended: Visit[] = [];
  readonly #versions = new Map<string, Version[]>();

  constructor(spec: WorkflowSpec, node?: NodeSpec, around?: Scope) {
    this.spec = spec;
    this.node = node;
    this.around = around;
  }

  set(field: string, version: Version): void {
    if (!this.#versions.get(field)?.push(version)) this.#versions.set(field, [version]);
  }

  /** The last write or clearing of the field in this very scope, before a visit or of all. */
  findOwn(field: string, visit = Number.POSITIVE_INFINITY): Version | undefined {
    const versions = this.#versions.get(field) ?? [];
    let [low, high] = [0, versions.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((versions[middle] as Version).since <= visit) low = middle + 1;
      else high = middle;
    }
    return versions[low - 1];
  }

  find(field: string, visit?: number): Version | undefined {
    return this.findOwn(field, visit) ?? this.around?.find(field, visit);
  }

  /** The field's value, if it was written in this branch or item. */
  own(field: string, visit?: number): Version | undefined {
    return ifHeld(this.findOwn(field, visit));
  }

  /** An output that was dropped still counts, since a read would have kept it. */
  get(field: string, visit?: number): Version | undefined {
    return ifHeld(this.find(field, visit));
  }

  /** The scopes that a read falls through, outermost first. */
  listVisible(): Scope[] {
    return [...(this.around?.listVisible() ?? []), this];
  }

  listFields(): string[] {
    return [...this.#versions.keys()];
  }

  /** Whether this is within an item of a loop over `field`. */
  isItemOf(field: string): boolean {
    return [...this.#versions.values()].some(([first]) => first?.itemOf === field) || !!this.around?.isItemOf(field);
  }
}

const ifHeld = (version: Version | undefined): Version | undefined =>
  version?.value === undefined ? undefined : version;

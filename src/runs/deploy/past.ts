// A run's audit, arranged for replaying: what was written at each path, and under which code.

import { type AuditEntry, listShapes } from "../../audit/entries.js";
import { Tally } from "../../audit/tally.js";
import type { Values } from "../../serialization/copy.js";
import type { Slot } from "../../state/slots.js";
import { PREVIOUS_OUTPUTS } from "../../workflow/lifetimes.js";
import { listNodes, loopsInPath, nameInPath, type Shape } from "../../workflow/shape.js";
import type { RunState } from "../run.js";
import type { Written } from "./trail.js";

export class Past {
  /** The shape under which the run last went on. */
  readonly shape: Shape;
  readonly tally: Tally;
  /** Where it waits or has failed. */
  readonly stuckAt: Set<string>;
  readonly #written = new Map<string, Map<string, Written>>();
  readonly #merged = new Set<string>();
  readonly #items = new Map<string, number>();

  constructor(entries: AuditEntry[], { questions, error }: RunState) {
    const shapes = listShapes(entries);
    this.shape = shapes.at(-1) as Shape;
    this.tally = new Tally(entries);
    this.stuckAt = new Set([...questions.map(({ step }) => step), error?.step ?? ""]);
    for (const path of [...this.stuckAt, ...entries.map(({ step }) => step ?? "")]) {
      for (const [loop, index] of loopsInPath(path)) this.#items.set(loop, Math.max(this.itemsSeenAt(loop), index + 1));
    }

    let since = shapes;
    let writes = new Map<string, Slot[]>();
    for (const entry of entries) {
      if ("shape" in entry) {
        since = shapes.slice(shapes.indexOf(entry.shape));
        writes = new Map(listNodes(entry.shape.flow).map((node) => [node.name, "writes" in node ? node.writes : []]));
      }
      if (entry.kind === "merge") this.#merged.add(`${entry.step}:${entry.field}`);
      if (entry.kind === "start") this.#add("", since, entry.input, entry.shape.input);
      else if (entry.kind === "step")
        this.#add(entry.step, since, { ...entry.output, [PREVIOUS_OUTPUTS]: [] }, writes.get(nameInPath(entry.step)));
      else if (entry.kind === "route" && entry.items)
        this.#add(entry.step, since, { ...entry.output, [PREVIOUS_OUTPUTS]: [] });
      else if (entry.kind === "route" || entry.kind === "answer" || entry.kind === "merge")
        this.#add(entry.step, since, entry.output);
    }
  }

  /** A required slot that is absent from `values` was written too: its schema allowed `undefined`. */
  #add(path: string, since: Shape[], values: Values = {}, slots: Slot[] = []): void {
    const written = this.writtenAt(path);
    for (const { name, optional } of slots) if (!optional) written.set(name, { value: undefined, since });
    for (const [name, value] of Object.entries(values)) written.set(name, { value, since });
    this.#written.set(path, written);
  }

  /** The input's path is empty. */
  writtenAt(path: string): Map<string, Written> {
    return this.#written.get(path) ?? new Map();
  }

  /** Whether the engine has acted on the answer about this subject. */
  isSettled(subject: string): boolean {
    const { completed, routes } = this.tally;
    return completed.has(subject) || this.#merged.has(subject) || !!routes.get(subject)?.includes("done");
  }

  itemsSeenAt(path: string): number {
    return this.#items.get(path) ?? 0;
  }
}

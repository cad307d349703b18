// What a run has written by some point of its path, and whether its state still holds it there.
import { isKept, type Live, PREVIOUS_OUTPUTS } from "../../core/flow/lifetimes.js";
import type { WorkflowSpec } from "../../core/flow/spec.js";

/** Its message says why the run cannot go on. */
export class Changed extends Error {}

export interface Written {
  value: unknown;
  /** The specs that the run has had since the write, the first being the one that it was written under. */
  since: WorkflowSpec[];
}

interface Mark {
  /** Nothing when the new code takes the field for written here, and the run did not write it. */
  written: Written | undefined;
  /** It belongs to the graph around this branch or item. */
  outer?: boolean;
  /** That graph has dropped it. */
  lost?: boolean;
}

export class Trail {
  readonly #now: WorkflowSpec;
  readonly #marks: Map<string, Mark>;

  constructor(now: WorkflowSpec, marks: Iterable<[string, Mark]> = []) {
    this.#now = now;
    this.#marks = new Map(marks);
  }

  get(field: string): Written | undefined {
    return this.#marks.get(field)?.written;
  }

  /** Whether the new code has a step here write the field, and the run's step did not. */
  lacks(field: string): boolean {
    const mark = this.#marks.get(field);
    return !!mark && !mark.outer && !mark.written;
  }

  write(field: string, written: Written | undefined): void {
    if (!written && this.#now.fields[field]?.hasDefault) return;
    // Earlier outputs are added to, not replaced, so what was lost of them stays lost.
    this.#marks.set(field, { written, lost: field === PREVIOUS_OUTPUTS && this.#marks.get(field)?.lost });
  }

  /** A round started without the field. Unless the new code clears it too, that code may count on a value. */
  clear(field: string, stillCleared: boolean): void {
    if (stillCleared) this.#marks.delete(field);
    else if (this.#marks.has(field)) this.#marks.set(field, { written: undefined });
  }

  #holds(field: string, { written, outer }: Mark, live: Live): boolean {
    return outer || isKept(live, field) || !!written?.since.every(({ fields }) => fields[field]?.layer === "fact");
  }

  /** The trail of a branch or an item that starts where `live` was kept. */
  enter(live: Live, item: [string, Written][]): Trail {
    const around = Array.from(this.#marks, ([field, mark]): [string, Mark] => [
      field,
      { ...mark, outer: true, lost: mark.lost || !this.#holds(field, mark, live) },
    ]);
    const given = item.map(([field, written]): [string, Mark] => [field, { written, outer: true }]);
    return new Trail(this.#now, [...around, ...given]);
  }

  /** Takes what a finished branch wrote. */
  join(branch: Trail): void {
    for (const [field, { written, outer }] of branch.#marks) if (!outer) this.write(field, written);
  }

  /** The stored value that the new code needs under this name, where the old kept `live`. Throws if it is not there. */
  find(field: string, ownOnly: boolean, live: Live): Written | undefined {
    const mark = this.#marks.get(field);
    if (!mark || (ownOnly && mark.outer)) return undefined;
    if (!mark.written) throw new Changed(`the new code needs "${field}", which this run has not written`);
    if ((mark.lost && !ownOnly) || !this.#holds(field, mark, live))
      throw new Changed(`the new code reads "${field}", which this run has already dropped`);
    return mark.written;
  }
}

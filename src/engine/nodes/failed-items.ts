// Counts the items of a `forEach` that have gone on after a failure, in the node's saved progress.

import { MAX_ITEMS } from "../../core/flow/limits.js";
import type { Runtime } from "../../core/steps/runtime.js";
import type { Progress } from "../../core/steps/task.js";

/** An item has failed, or else all that had are to start again. `task` tells an outer item's tries apart. */
type ItemRecord = { task: string; failed?: number };

export class FailedItems {
  /** How often each item has been started again. */
  readonly restarts = new Map<number, number>();
  readonly #failed = new Set<number>();
  readonly #progress: Progress;
  readonly #task: string;
  readonly #max: number;

  constructor(progress: Progress, task: string, max: number = Infinity) {
    this.#progress = progress;
    this.#task = task;
    this.#max = max;
  }

  get areTooMany(): boolean {
    return this.#failed.size > this.#max;
  }

  async load(): Promise<void> {
    for (const record of (await this.#progress.load()) as ItemRecord[])
      if (record.task === this.#task) this.#apply(record);
  }

  /** The number of the item's subgraph. One that starts again gets a new number, and so has no checkpoints. */
  numberSubgraph(index: number): number {
    return index + (this.restarts.get(index) ?? 0) * MAX_ITEMS;
  }

  /** The runtime of one item's steps. */
  enter(runtime: Runtime, index: number): Runtime {
    if (this.#max === Infinity && !this.restarts.has(index)) return runtime;
    const outer = runtime.item;
    const countFailure = async (): Promise<void> => {
      if (!this.#failed.has(index)) this.#add({ task: this.#task, failed: index });
      // A durable run stores the record together with the step.
      if (runtime.thread) await this.#progress.flush();
      await outer?.countFailure();
    };
    return { ...runtime, item: { isRestarted: this.restarts.has(index) || !!outer?.isRestarted, countFailure } };
  }

  list(): number[] {
    return [...this.#failed].sort((a, b) => a - b);
  }

  /** The failed items start again when the node next runs. */
  restart(): void {
    this.#add({ task: this.#task });
  }

  #add(record: ItemRecord): void {
    this.#apply(record);
    this.#progress.add(record);
  }

  #apply({ failed }: ItemRecord): void {
    if (failed !== undefined) return void this.#failed.add(failed);
    for (const index of this.#failed) this.restarts.set(index, (this.restarts.get(index) ?? 0) + 1);
    this.#failed.clear();
  }
}

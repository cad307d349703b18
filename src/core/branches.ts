// Work that runs side by side: a `parallel`'s branches, a `forEach`'s items, or the tool calls of one reply.
// One that pauses holds up no other, and runs again as soon as one of its waits has an outcome.

import { AsyncResource } from "node:async_hooks";
import { RunAborted } from "./steps/runtime.js";
import { Paused, unwrapRefusal } from "./waits/wait.js";

/**
 * A woken branch takes the next free place. If none comes in this time it starts without one, so that it does not
 * starve behind long steps, while many that wake together still take turns.
 */
const PATIENCE_MS = 100;

export interface Branches<T> {
  /** The indexes below it start in order, until one fails. */
  count: number;
  run(index: number): Promise<T>;
  concurrency?: number;
  /** Those that have an outcome already. They go first, and whether or not another has failed. It is emptied. */
  woken?: Set<number> | undefined;
  /** Stops further starts, as a failure does. */
  mustStop?(): boolean;
  /** Calls `wake` for each branch that gets an outcome, until the function that it gives is called. */
  watch?(wake: (index: number) => void): (() => void) | undefined;
  /** Of several failures, throws the earliest rather than the one with the lowest index. */
  byTime?: boolean;
}

/** A real failure says more than the halts that it caused. */
export function firstFailure(failures: unknown[]): unknown {
  return failures.find((each) => !(each instanceof RunAborted)) ?? failures[0];
}

/** Settles once none is running. A failure outranks a pause. */
export function runBranches<T>(branches: Branches<T>): Promise<T[]> {
  const { count, run, concurrency = Infinity, mustStop, byTime } = branches;
  const results: T[] = [];
  const failures = new Map<number, unknown>();
  const [running, stopped, wokenMeanwhile] = [new Set<number>(), new Set<number>(), new Set<number>()];
  const queue = new Set(branches.woken);
  branches.woken?.clear();
  let next = 0;
  let timer: NodeJS.Timeout | undefined;

  return new Promise((resolve, reject) => {
    const wake = (index: number): void => {
      if (index in results) return;
      (running.has(index) ? wokenMeanwhile : queue).add(index);
      fill();
    };
    // A woken branch belongs to its run's trace, not to that of whoever brought the outcome.
    const context = new AsyncResource("BatonBranches");
    const unwatch = branches.watch?.((index) => context.runInAsyncScope(wake, undefined, index));

    async function start(index: number): Promise<void> {
      running.add(index);
      stopped.delete(index);
      try {
        results[index] = await run(index);
      } catch (error) {
        stopped.add(index);
        if (!(unwrapRefusal(error) instanceof Paused) && !failures.has(index)) failures.set(index, error);
        if (wokenMeanwhile.delete(index)) queue.add(index);
      }
      running.delete(index);
      fill();
    }

    function startWoken(): void {
      const [index] = queue;
      queue.delete(index as number);
      clearTimeout(timer);
      timer = undefined;
      start(index as number);
    }

    function fill(): void {
      while (running.size < concurrency && queue.size > 0) startWoken();
      for (; running.size < concurrency && next < count && failures.size === 0 && !mustStop?.(); next += 1)
        if (!(next in results || running.has(next) || stopped.has(next))) start(next);
      if (queue.size > 0)
        timer ??= setTimeout(() => {
          startWoken();
          fill();
        }, PATIENCE_MS);
      if (running.size > 0) return;
      unwatch?.();
      const failed = byTime ? [...failures] : [...failures].sort(([a], [b]) => a - b);
      if (failed.length > 0) reject(firstFailure(failed.map(([, error]) => error)));
      else if (stopped.size > 0) reject(new Paused());
      else resolve(results);
    }

    fill();
  });
}

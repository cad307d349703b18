// A connection to a real database that dies at a chosen write, as its process would.

import { BatonError } from "../../core/errors.js";
import type { Action } from "../../core/steps/runtime.js";
import { Paused } from "../../core/waits/wait.js";
import { createDatabase, type Database } from "../../database.js";
import type { Driver, Work } from "../../durable/storage/driver.js";

export type Side = "before" | "after";

/** What every call on a connection rejects with, once that has crashed. */
export class Crashed extends BatonError {
  constructor() {
    super("storage_failed", "The test has crashed this connection.");
  }
}

export interface WatchedAction extends Action {
  /** How its code ended, and how many writes the connection had begun by then. Absent if a crash came first. */
  end?: { how: "returned" | "threw" | "paused"; writes: number };
}

/** Code cannot be killed within a process. A body that ignores its signal for longer than this is left to itself. */
const LONGEST_STRAGGLE_MS = 2000;
/** Limits are spaced by this clock, on which the last start was always long ago. */
const AFTER_EVERY_START = "(SELECT MAX(started_at) + 86400000 FROM baton_limits)";

/** How often a step asks for a place in a limit depends on the time, and those rows are no part of a run. */
function isForLimit(work: Work<unknown>): boolean {
  const first = work.next([]);
  return !first.done && "sql" in first.value && /\bbaton_(limits|places)\b/.test(first.value.sql);
}

/** It stands for one process. Any number can share a driver, which they never close, so one costs next to nothing. */
export class CrashableConnection {
  readonly db: Database;
  /** The writes so far, the one that crashed included. */
  writes = 0;
  crashed = false;
  /** In the order of their starts. */
  readonly actions: WatchedAction[] = [];
  readonly #running = new Set<Promise<unknown>>();
  #plan: { write: number; side: Side } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(driver: Driver, now?: () => Date) {
    const crashable: Driver = {
      ...driver,
      dialect: { ...driver.dialect, wallClock: AFTER_EVERY_START },
      read: (work) => this.#inTurn(() => driver.read(work)),
      // With no run named, a write shares no commit.
      write: (work) => this.#inTurn(() => (isForLimit(work()) ? driver.write(work) : this.#write(driver, work))),
      // Within a process, an owner is alive exactly as long as its call.
      startHeartbeat: () => undefined,
      probe: (action, running) => this.#watch({ ...action }, running),
      close: async () => {},
    };
    this.db = createDatabase(crashable, now);
  }

  /** Crashes at the `nth` write from now, counted from 1. It replaces any earlier plan. */
  crashAt(nth: number, side: Side): void {
    this.#plan = { write: this.writes + nth, side };
  }

  /** From now on it reads nothing, writes nothing, and starts no body, tool or undo. */
  crash(): void {
    this.crashed = true;
    void this.db.close();
  }

  /** Resolves once its leases are dead, and the bodies that were under way have ended. */
  async close(): Promise<void> {
    await this.db.close();
    await this.#last;
    if (this.#running.size === 0) return;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, LONGEST_STRAGGLE_MS);
      Promise.all(this.#running).then(() => resolve(clearTimeout(timer)));
    });
  }

  #watch(action: WatchedAction, running: Promise<unknown>): void {
    const end = (how: "returned" | "threw" | "paused"): void => {
      if (!this.crashed) action.end = { how, writes: this.writes };
      this.#running.delete(ended);
    };
    const ended = running.then(
      () => end("returned"),
      (thrown) => end(thrown instanceof Paused ? "paused" : "threw"),
    );
    this.actions.push(action);
    this.#running.add(ended);
  }

  /** One transaction at a time, so that none is under way at the crash. */
  #inTurn<T>(transact: () => Promise<T>): Promise<T> {
    const result = this.#last.then(() => (this.crashed ? Promise.reject(new Crashed()) : transact()));
    this.#last = result.catch(() => {});
    return result;
  }

  async #write<T>(driver: Driver, work: () => Work<T>): Promise<T> {
    this.writes += 1;
    if (this.writes !== this.#plan?.write) return driver.write(work);
    if (this.#plan.side === "after") await driver.write(work);
    this.crash();
    throw new Crashed();
  }
}

// Follows a run's audit as it grows. However many watchers a database has, they share one small query.

import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { type AuditEntry, loadAudit } from "../audit/entries.js";
import { BatonError } from "../errors.js";
import { checkOptions, type Rules, SIGNAL } from "../options/check-options.js";
import { type PolledRun, pollRuns } from "../storage/runs/run-recovery.js";
import type { Connection, RunRepository } from "./repository.js";
import { hasEnded } from "./run.js";

const POLL_MS = 150;
const ENTRIES_AT_ONCE = 500;

export interface WatchOptions {
  /** The `seq` of the last entry that the caller has. */
  after?: number;
  /** Ends the watch, without an error. */
  signal?: AbortSignal;
}

const OPTIONS: Rules<WatchOptions> = { after: z.int().min(0).describe("an entry's seq, or 0"), signal: SIGNAL };

interface Poll {
  threads: Set<number>;
  runs: Promise<Map<number, PolledRun>>;
}

const nextPolls = new WeakMap<Connection, Poll>();

function schedulePoll(connection: Connection): Poll {
  const threads = new Set<number>();
  const runs = sleep(POLL_MS).then(() => {
    nextPolls.delete(connection);
    return pollRuns(connection.store.driver, [...threads]);
  });
  nextPolls.set(connection, { threads, runs });
  return { threads, runs };
}

/** The run as the next poll finds it. Nothing if it has been erased, or the signal fires first. */
function pollRun(connection: Connection, thread: number, signal?: AbortSignal): Promise<PolledRun | undefined> {
  const { threads, runs } = nextPolls.get(connection) ?? schedulePoll(connection);
  threads.add(thread);
  return new Promise((resolve, reject) => {
    const stop = (): void => resolve(undefined);
    signal?.addEventListener("abort", stop);
    runs.then((found) => resolve(found.get(thread)), reject).finally(() => signal?.removeEventListener("abort", stop));
  });
}

export async function* watchRun(
  records: RunRepository,
  id: string,
  options?: WatchOptions,
): AsyncGenerator<AuditEntry, void> {
  checkOptions("watch", options, OPTIONS);
  const { connection } = records;
  const isStopped = (): boolean => connection.closing || options?.signal?.aborted === true;
  let after = options?.after ?? 0;
  let run: PolledRun | undefined = await records.load(id);
  try {
    while (run && !isStopped()) {
      if (after < run.seq) {
        const upTo = Math.min(run.seq, after + ENTRIES_AT_ONCE);
        const entries = await loadAudit(connection.store.driver, run.thread, true, { after, upTo });
        if (entries.length === 0) break;
        for (const entry of entries) if (!isStopped()) yield entry;
        after = upTo;
      } else if (hasEnded(run.status) || run.status === "failed") return;
      else run = await pollRun(connection, run.thread, options?.signal);
    }
  } catch (error) {
    if (!isStopped()) throw error;
  }
  if (!isStopped()) throw new BatonError("not_found", `The run "${id}" was erased while it was being watched.`);
}

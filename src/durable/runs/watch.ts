// Follows a run's audit as it grows. However many watchers a database has, they share one small query.

import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { BatonError } from "../../core/errors.js";
import { checkOptions, type Rules, SIGNAL } from "../../core/options.js";
import type { Values } from "../../core/values/copy.js";
import type { AuditEntry } from "../audit/entries.js";
import { hasLiveOwner } from "../execution/lease.js";
import { readEntries } from "../storage/runs/audit-rows.js";
import { type PolledRun, pollRuns } from "../storage/runs/run-recovery.js";
import type { Connection, RunRepository } from "./repository.js";
import { hasEnded, type RunRecord } from "./run.js";

const POLL_MS = 150;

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

/** The run once no call owns it. */
export async function waitForRest(records: RunRepository, given: RunRecord, signal?: AbortSignal): Promise<RunRecord> {
  let record = given;
  while (hasLiveOwner(record) && !signal?.aborted && !records.connection.closing) {
    await pollRun(records.connection, record.thread, signal);
    record = await records.load(record.id);
  }
  return record;
}

const explainErased = (id: string): BatonError =>
  new BatonError("not_found", `The run "${id}" was erased while it was being watched.`);

/** The entries after one `seq`, up to and including another. A slow reader holds only the one that it has. */
export async function* iterateAudit(
  { connection: { store }, tenant }: RunRepository,
  { id, thread }: Pick<RunRecord, "id" | "thread">,
  after: number,
  upTo: number,
): AsyncGenerator<AuditEntry, void> {
  let seq = after;
  try {
    for await (const read of readEntries(store.driver, thread, after, upTo)) {
      const entry = read as Values;
      seq = entry.seq as number;
      if (typeof entry.shape === "string") entry.shape = JSON.parse(entry.shape);
      yield read as AuditEntry;
    }
  } catch (error) {
    if ((await store.get(tenant, id))?.thread === thread) throw error;
  }
  if (seq < upTo) throw explainErased(id);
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
        for await (const entry of iterateAudit(records, { id, thread: run.thread }, after, run.seq)) {
          if (isStopped()) return;
          yield entry;
        }
        after = run.seq;
      } else if (hasEnded(run.status) || run.status === "failed") return;
      else run = await pollRun(connection, run.thread, options?.signal);
    }
  } catch (error) {
    if (!isStopped()) throw error;
  }
  if (!isStopped()) throw explainErased(id);
}

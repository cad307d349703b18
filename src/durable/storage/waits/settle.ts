// Brings outcomes into a run's audit. An answer or an event can be stored while another process owns the run, and only
// that owner may extend the audit. So they enter it in the owner's commits, or when the run changes hands.

import { isQuestion } from "../../../core/kinds.js";
import {
  type AnswerEntry,
  type DeadlineEntry,
  type EventEntry,
  toAcceptEntries,
  toEventEntry,
  toOutcomeEntries,
  toWithdrawalEntry,
  type WithdrawalEntry,
} from "../../../core/waits/entries.js";
import { type Driver, encodeNames, escapeName, execute, query, unescapeName, type Work } from "../driver.js";
import { lockRun, nextUpdatedAt, parseRunRow, type RunRow, type Status, updateQueue } from "../runs/run-rows.js";
import { deliverEvents, loadUnauditedEvents } from "./event-rows.js";
import { deliverMessages } from "./message-rows.js";
import { dropWithdrawn } from "./races.js";
import { expireWaits, type StoredWait, selectRace, selectWaits } from "./wait-rows.js";

export interface Outcomes {
  entries: (AnswerEntry | DeadlineEntry | EventEntry | WithdrawalEntry)[];
  /** The waits that have just got their outcomes, so that their steps can go on. */
  waits: StoredWait[];
  /** To be run in the transaction that stores the entries. */
  take(): Work<void>;
}

/** What is not yet in the audit. If the run `goesOn`, kept events and the time first reach its open waits. */
export function* findOutcomes(driver: Driver, thread: number, now: number, goesOn = true): Work<Outcomes> {
  const [found] = yield* query<{ waits: number | null; accepts: number | null; events: number | null }>(
    `SELECT (SELECT 1 FROM baton_waits WHERE thread = ? LIMIT 1) AS waits,
       (SELECT 1 FROM baton_waits WHERE thread = ? AND unaudited > 0 LIMIT 1) AS accepts,
       (SELECT 1 FROM baton_events WHERE thread = ? LIMIT 1) AS events`,
    ...[thread, thread, thread],
  );
  const { events = [], last = 0 } = found?.events ? yield* loadUnauditedEvents(driver, thread) : {};
  if (found?.waits && goesOn) {
    if (found.events) yield* deliverEvents(thread, now);
    if (found.events) yield* deliverMessages(driver, thread, now);
    yield* expireWaits(thread, now);
  }
  const waits = found?.waits
    ? yield* selectWaits(driver, "thread = ? AND state = 'answered' ORDER BY position", thread)
    : [];
  const entries: Outcomes["entries"] = events.map(toEventEntry);
  const accepted = found?.accepts ? yield* selectWaits(driver, "thread = ? AND unaudited > 0", thread) : [];
  for (const wait of accepted) entries.push(...toAcceptEntries(wait, (wait.acceptedBy?.length ?? 0) - wait.unaudited));
  for (const wait of waits) {
    const race = wait.race ? yield* selectRace(driver, thread, wait.race.step) : [];
    const questions = race.filter((rival) => rival.withdrawn && isQuestion(rival));
    entries.push(...toOutcomeEntries(wait, wait.outcome), ...questions.map((each) => toWithdrawalEntry(each, wait)));
  }
  function* take(): Work<void> {
    const audited = "UPDATE baton_events SET audited = 1 WHERE thread = ? AND audited = 0 AND position <= ?";
    if (events.length > 0) yield* execute(audited, thread, last);
    for (const { id, unaudited } of accepted)
      yield* execute(
        "UPDATE baton_waits SET unaudited = unaudited - ? WHERE thread = ? AND id = ?",
        unaudited,
        thread,
        id,
      );
    const taken = `UPDATE baton_waits SET state = 'taken' WHERE thread = ? AND state = 'answered' AND id ${driver.dialect.inList}`;
    if (waits.length > 0) yield* execute(taken, thread, JSON.stringify(waits.map(({ id }) => id)));
    for (const { race } of waits) if (race) yield* dropWithdrawn(thread, race.step);
    if (found?.waits && !goesOn) yield* execute("DELETE FROM baton_waits WHERE thread = ?", thread);
  }
  return { entries, waits, take };
}

/** For a run that changes hands. `status` is the one that it is about to have. */
export function* settleWaits(driver: Driver, thread: number, status: Status, now: number): Work<Outcomes> {
  const goesOn = status !== "completed" && status !== "cancelled" && status !== "rolled_back";
  const outcomes = yield* findOutcomes(driver, thread, now, goesOn);
  yield* outcomes.take();
  return outcomes;
}

/** Those of these runs in which a wait has been answered or has fallen due. */
export async function listRunsWithOutcomes(driver: Driver, threads: number[], now: number): Promise<number[]> {
  const sql = `SELECT thread FROM baton_runs r WHERE thread ${driver.dialect.inNumbers} AND (
    EXISTS (SELECT 1 FROM baton_waits w WHERE w.thread = r.thread AND state = 'answered') OR
    EXISTS (SELECT 1 FROM baton_waits w WHERE w.thread = r.thread AND unaudited > 0) OR
    EXISTS (SELECT 1 FROM baton_waits w WHERE w.thread = r.thread AND state = 'open' AND due_at <= ?))`;
  const rows = await driver.read(() => query<{ thread: number }>(sql, JSON.stringify(threads), now));
  return rows.map(({ thread }) => thread);
}

// How a worker finds the waiting runs whose time has come, and puts them in the queue.

const AT_ONCE = 100;

export async function isDue(driver: Driver, thread: number, now: number): Promise<boolean> {
  const sql = "SELECT 1 FROM baton_waits WHERE thread = ? AND state = 'open' AND due_at <= ? LIMIT 1";
  return (await driver.read(() => query(sql, thread, now))).length > 0;
}

/**
 * Queues some of a workflow's due runs, the longest due first. Gives their tenants, and whether there may be more.
 * Those that have `failed` are left to the caller, who must see that their failed steps are not tried again.
 */
export async function queueDueRuns(
  driver: Driver,
  workflow: string,
  exceptTenants: string[],
  now: number,
): Promise<{ tenants: string[]; more: boolean; failed: RunRow[] }> {
  const due = await driver.read(() =>
    query<{ thread: number; tenant: string }>(
      `SELECT thread, tenant FROM baton_waits w
       WHERE workflow = ? AND state = 'open' AND due_at <= ? AND NOT tenant ${driver.dialect.inList}
         AND (SELECT status FROM baton_runs r WHERE r.thread = w.thread) IN ('waiting', 'failed')
       ORDER BY due_at LIMIT ${AT_ONCE}`,
      escapeName(workflow),
      now,
      encodeNames(exceptTenants),
    ),
  );
  // Workers lock runs in one order, so that they cannot deadlock.
  const threads = [...new Set(due.map(({ thread }) => thread))].sort((a, b) => a - b);
  const failed = new Map<number, RunRow>();
  if (threads.length > 0) {
    await driver.write(function* () {
      for (const thread of threads) {
        const raw = yield* lockRun(driver, thread);
        if (raw?.status === "failed") failed.set(thread, parseRunRow(raw));
        // Its due waits leave the index, so that a backlog is not read again while it stands in the queue.
        if (raw?.status !== "waiting" || !(yield* expireWaits(thread, now))) continue;
        const run = parseRunRow(raw);
        const sql = "UPDATE baton_runs SET status = 'queued', epoch = epoch + 1, updated_at = ? WHERE thread = ?";
        yield* query(sql, nextUpdatedAt(run, now), thread);
        yield* updateQueue(run, "queued");
      }
    });
  }
  const tenants = [...new Set(due.map(({ tenant }) => unescapeName(tenant)))];
  return { tenants, more: due.length === AT_ONCE, failed: [...failed.values()] };
}

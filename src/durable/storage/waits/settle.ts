// Keeps a run's waits in step with its status. An answer or an event can be stored while another process owns the run,
// and only that owner may extend the audit. So they enter the audit here, whenever the run changes hands.
import {
  type AnswerEntry,
  type DeadlineEntry,
  type EventEntry,
  toEventEntry,
  toOutcomeEntries,
} from "../../../core/waits/entries.js";
import { type Driver, encodeNames, escapeName, execute, query, unescapeName, type Work } from "../driver.js";
import { lockRun, nextUpdatedAt, parseRunRow, type Status, updateQueue } from "../runs/run-rows.js";
import { deliverEvents, takeUnauditedEvents } from "./event-rows.js";
import { expireWaits, selectWaits } from "./wait-rows.js";

export interface Settled {
  entries: (AnswerEntry | DeadlineEntry | EventEntry)[];
  /** Some wait has just got its outcome, so the run has work to do. */
  ready: boolean;
}

function* move(thread: number, from: string, to: string): Work<void> {
  yield* execute("UPDATE baton_waits SET state = ? WHERE thread = ? AND state = ?", to, thread, from);
}

/** `status` is the one that the run is about to have. */
export function* settleWaits(driver: Driver, thread: number, status: Status, now: number): Work<Settled> {
  const [found] = yield* query<{ waits: number | null; events: number | null }>(
    `SELECT (SELECT 1 FROM baton_waits WHERE thread = ? LIMIT 1) AS waits,
       (SELECT 1 FROM baton_events WHERE thread = ? LIMIT 1) AS events`,
    thread,
    thread,
  );
  const events = found?.events ? (yield* takeUnauditedEvents(driver, thread)).map(toEventEntry) : [];
  if (!found?.waits) return { entries: events, ready: false };

  const goesOn = status === "running" || status === "queued" || status === "waiting";
  if (goesOn) {
    yield* move(thread, "suspended", "open");
    if (found.events) yield* deliverEvents(thread);
    yield* expireWaits(thread, now);
  }
  const answered = yield* selectWaits(driver, "thread = ? AND state = 'answered' ORDER BY position", thread);
  if (answered.length > 0) yield* move(thread, "answered", "taken");
  if (status === "failed") yield* move(thread, "open", "suspended");
  else if (!goesOn) yield* execute("DELETE FROM baton_waits WHERE thread = ?", thread);
  const outcomes = answered.flatMap((wait) => toOutcomeEntries(wait, wait.outcome));
  return { entries: [...events, ...outcomes], ready: answered.length > 0 };
}

// How a worker finds the waiting runs whose time has come, and puts them in the queue.

const AT_ONCE = 100;

export async function isDue(driver: Driver, thread: number, now: number): Promise<boolean> {
  const sql = "SELECT 1 FROM baton_waits WHERE thread = ? AND state = 'open' AND due_at <= ? LIMIT 1";
  return (await driver.read(() => query(sql, thread, now))).length > 0;
}

/** Queues some of a workflow's due runs, the longest due first. Gives their tenants, and whether there may be more. */
export async function queueDueRuns(
  driver: Driver,
  workflow: string,
  exceptTenants: string[],
  now: number,
): Promise<{ tenants: string[]; more: boolean }> {
  const due = await driver.read(() =>
    query<{ thread: number; tenant: string }>(
      `SELECT thread, tenant FROM baton_waits w
       WHERE workflow = ? AND state = 'open' AND due_at <= ? AND NOT tenant ${driver.dialect.inList}
         AND (SELECT status FROM baton_runs r WHERE r.thread = w.thread) = 'waiting'
       ORDER BY due_at LIMIT ${AT_ONCE}`,
      escapeName(workflow),
      now,
      encodeNames(exceptTenants),
    ),
  );
  // Workers lock runs in one order, so that they cannot deadlock.
  const threads = [...new Set(due.map(({ thread }) => thread))].sort((a, b) => a - b);
  if (threads.length > 0) {
    await driver.write(function* () {
      for (const thread of threads) {
        const raw = yield* lockRun(driver, thread);
        // Its due waits leave the index, so that a backlog is not read again while it stands in the queue.
        if (raw?.status !== "waiting" || !(yield* expireWaits(thread, now))) continue;
        const run = parseRunRow(raw);
        const sql = "UPDATE baton_runs SET status = 'queued', epoch = epoch + 1, updated_at = ? WHERE thread = ?";
        yield* query(sql, nextUpdatedAt(run, now), thread);
        yield* updateQueue(run, "queued");
      }
    });
  }
  return { tenants: [...new Set(due.map(({ tenant }) => unescapeName(tenant)))], more: due.length === AT_ONCE };
}

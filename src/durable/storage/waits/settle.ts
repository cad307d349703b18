// Keeps a run's waits in step with its status. An answer or an event can be stored while another process owns the run,
// and only that owner may extend the audit. So they enter the audit here, whenever the run changes hands.
import type { AnswerEntry, DeadlineEntry, EventEntry } from "../../../core/waits/entries.js";
import { toEventEntry, toOutcomeEntries } from "../../../core/waits/entries.js";
import { type Driver, execute, query, type Work } from "../driver.js";
import type { Status } from "../runs/run-rows.js";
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

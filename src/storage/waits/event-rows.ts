// Events that were sent to a run. Each is kept until a wait takes it, and its key for as long as the run exists.
import { decode, encode, hashText } from "../../serialization/codec.js";
import type { SentEvent } from "../../waits/wait.js";
import { type Driver, query, type Work } from "../driver.js";
import { loadParts, type Parts, saveParts } from "../parts.js";
import { toTopic } from "./wait-rows.js";

export const MAX_KEPT_EVENTS = 1000;

export function* hasEvent(thread: number, key: string): Work<boolean> {
  return (yield* query("SELECT 1 FROM baton_events WHERE thread = ? AND key = ?", thread, hashText(key))).length > 0;
}

/** How many more such events the run can accept. */
export function* countRoom(thread: number, event: SentEvent): Work<number> {
  const [row] = yield* query<{ room: number }>(
    `SELECT ${MAX_KEPT_EVENTS} - (SELECT count(*) FROM baton_events WHERE thread = ? AND taken = 0)
       + (SELECT count(*) FROM baton_waits WHERE thread = ? AND topic = ? AND state || '' = 'open') AS room`,
    thread,
    thread,
    toTopic(event),
  );
  return row?.room ?? 0;
}

/** Stores nothing if the key is known, or if there is no room. */
export function* saveEvent(thread: number, key: string, event: SentEvent, now: number): Work<boolean> {
  if ((yield* hasEvent(thread, key)) || (yield* countRoom(thread, event)) <= 0) return false;
  const parts: Parts = new Map();
  yield* query(
    "INSERT INTO baton_events (thread, key, topic, sent_at, taken, audited, body) VALUES (?, ?, ?, ?, 0, 0, ?)",
    thread,
    hashText(key),
    toTopic(event),
    now,
    encode(event, { parts }),
  );
  yield* saveParts(thread, parts);
  yield* deliverEvents(thread);
  return true;
}

/** Gives kept events to open waits, oldest to oldest. An event that came after a wait's deadline is not for that wait. */
export function* deliverEvents(thread: number): Work<void> {
  const events = yield* query<{ position: number; topic: string; sentAt: number }>(
    `SELECT position, topic, sent_at AS "sentAt" FROM baton_events e WHERE thread = ? AND taken = 0 AND EXISTS (
       SELECT 1 FROM baton_waits w WHERE w.thread = e.thread AND w.topic = e.topic AND w.state || '' = 'open'
     ) ORDER BY position`,
    thread,
  );
  for (const { position, topic, sentAt } of events) {
    const delivered = yield* query(
      `UPDATE baton_waits SET state = 'answered', outcome = (SELECT body FROM baton_events WHERE position = ?)
       WHERE position = (
         SELECT min(position) FROM baton_waits
         WHERE thread = ? AND topic = ? AND state || '' = 'open' AND (due_at IS NULL OR due_at > ?)
       ) RETURNING id`,
      position,
      thread,
      topic,
      sentAt,
    );
    if (delivered.length > 0) yield* query("UPDATE baton_events SET taken = 1 WHERE position = ?", position);
  }
}

/** The events that are not yet in the audit. The caller puts them there, in this transaction. */
export function* takeUnauditedEvents(driver: Driver, thread: number): Work<SentEvent[]> {
  const rows = yield* query<{ position: number; body: string }>(
    "UPDATE baton_events SET audited = 1 WHERE thread = ? AND audited = 0 RETURNING position, body",
    thread,
  );
  const bodies = rows.sort((a, b) => a.position - b.position).map(({ body }) => body);
  const parts = yield* loadParts(driver, thread, bodies);
  return bodies.map((body) => decode(body, { parts }) as SentEvent);
}

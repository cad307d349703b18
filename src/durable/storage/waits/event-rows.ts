// Events that were sent to a run. Each is kept until a wait takes it, and its key for as long as the run exists.

import { decode, encode } from "../../../core/values/codec.js";
import { hashText } from "../../../core/values/parts.js";
import type { SentEvent } from "../../../core/waits/wait.js";
import { type Driver, insert, query, type Work } from "../driver.js";
import { decryptRows, loadCipher } from "../encryption/cipher.js";
import { loadParts, type Parts, saveParts } from "../parts.js";
import { toTopic } from "./wait-rows.js";

export const MAX_KEPT_EVENTS = 1000;

export function* hasEvent(thread: number, key: string): Work<boolean> {
  const stored = (yield* loadCipher(thread)).hash(hashText(key));
  return (yield* query("SELECT 1 FROM baton_events WHERE thread = ? AND key = ?", thread, stored)).length > 0;
}

/** How many more such events the run can accept. */
export function* countRoom(thread: number, event: SentEvent): Work<number> {
  const [row] = yield* query<{ room: number }>(
    `SELECT ${MAX_KEPT_EVENTS} - (SELECT count(*) FROM baton_events WHERE thread = ? AND taken = 0)
       + (SELECT count(*) FROM baton_waits WHERE thread = ? AND topic = ? AND state || '' = 'open') AS room`,
    thread,
    thread,
    (yield* loadCipher(thread)).hash(toTopic(event)),
  );
  return row?.room ?? 0;
}

export function* insertEvent(thread: number, key: string, event: SentEvent, now: number): Work<void> {
  const parts: Parts = new Map();
  const row = [thread, hashText(key), toTopic(event), now, 0, 0, encode(event, { parts })];
  yield* insert("baton_events", ["thread", "key", "topic", "sent_at", "taken", "audited", "body"], [row]);
  yield* saveParts(thread, parts);
}

/** Stores nothing if the key is known, or if there is no room. */
export function* saveEvent(thread: number, key: string, event: SentEvent, now: number): Work<boolean> {
  if ((yield* hasEvent(thread, key)) || (yield* countRoom(thread, event)) <= 0) return false;
  yield* insertEvent(thread, key, event, now);
  yield* deliverEvents(thread);
  return true;
}

/** Gives kept events to open waits, oldest to oldest. An event that came after a wait's deadline is not for that wait. */
export function* deliverEvents(thread: number): Work<void> {
  const events = yield* query<{ position: number; key: string; topic: string; sentAt: number; body: string }>(
    `SELECT position, key, topic, sent_at AS "sentAt", body FROM baton_events e WHERE thread = ? AND taken = 0 AND EXISTS (
       SELECT 1 FROM baton_waits w WHERE w.thread = e.thread AND w.topic = e.topic AND w.state || '' = 'open'
     ) ORDER BY position`,
    thread,
  );
  for (const event of yield* decryptRows(thread, "baton_events", events)) {
    const [wait] = yield* query<{ position: number; step: string; part: string }>(
      `SELECT position, step, part FROM baton_waits
       WHERE thread = ? AND topic = ? AND state || '' = 'open' AND (due_at IS NULL OR due_at > ?) ORDER BY position LIMIT 1`,
      thread,
      event.topic,
      event.sentAt,
    );
    if (!wait) continue;
    const { outcome } = (yield* loadCipher(thread)).encrypt("baton_waits", { ...wait, outcome: event.body });
    yield* query("UPDATE baton_waits SET state = 'answered', outcome = ? WHERE position = ?", outcome, wait.position);
    yield* query("UPDATE baton_events SET taken = 1 WHERE position = ?", event.position);
  }
}

/** The events whose flag is not set, and the position of the last. */
function* readEvents(driver: Driver, thread: number, flag: string): Work<{ events: SentEvent[]; last?: number }> {
  const sql = `SELECT position, key, body FROM baton_events WHERE thread = ? AND ${flag} = 0`;
  const stored = yield* query<{ position: number; body: string }>(sql, thread);
  const rows = (yield* decryptRows(thread, "baton_events", stored)).sort((a, b) => a.position - b.position);
  const bodies = rows.map(({ body }) => body);
  const parts = yield* loadParts(driver, thread, bodies);
  return { events: bodies.map((body) => decode(body, { parts }) as SentEvent), last: rows.at(-1)?.position };
}

/** The events that no wait has taken. */
export async function loadKeptEvents(driver: Driver, thread: number): Promise<SentEvent[]> {
  return (await driver.read(() => readEvents(driver, thread, "taken"))).events;
}

export function loadUnauditedEvents(driver: Driver, thread: number): ReturnType<typeof readEvents> {
  return readEvents(driver, thread, "audited");
}

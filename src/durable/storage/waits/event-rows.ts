// Events that were sent to a run. Each is kept until a wait takes it or its `keep` runs out, and its key for as long as the run exists.

import { decode, encode } from "../../../core/values/codec.js";
import { hashText } from "../../../core/values/parts.js";
import type { SentEvent } from "../../../core/waits/wait.js";
import { type Driver, insert, query, type Work } from "../driver.js";
import { decryptRows, loadCipher } from "../encryption/cipher.js";
import { loadParts, type Parts, saveParts } from "../parts.js";
import { IN_TIME, withdrawRivals } from "./races.js";
import { toTopic } from "./wait-rows.js";

export const MAX_KEPT_EVENTS = 1000;

export function* hasEvent(thread: number, key: string): Work<boolean> {
  const stored = (yield* loadCipher(thread)).hash(hashText(key));
  return (yield* query("SELECT 1 FROM baton_events WHERE thread = ? AND key = ?", thread, stored)).length > 0;
}

/** An event, with when it was sent and when its `keep` runs out. */
export interface KeptEvent {
  event: SentEvent;
  sentAt: number;
  expiresAt: number | null;
}

const UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)";

/** How many more such events the run can accept. */
export function* countRoom(thread: number, event: SentEvent, now: number): Work<number> {
  const [row] = yield* query<{ room: number }>(
    `SELECT ${MAX_KEPT_EVENTS} - (SELECT count(*) FROM baton_events WHERE thread = ? AND taken = 0 AND ${UNEXPIRED})
       + (SELECT count(*) FROM baton_waits WHERE thread = ? AND topic = ? AND state || '' = 'open') AS room`,
    thread,
    now,
    thread,
    (yield* loadCipher(thread)).hash(toTopic(event)),
  );
  return row?.room ?? 0;
}

export function* insertEvent(thread: number, key: string, { event, sentAt, expiresAt }: KeptEvent): Work<void> {
  const parts: Parts = new Map();
  const row = [thread, hashText(key), toTopic(event), sentAt, expiresAt, 0, 0, encode(event, { parts })];
  yield* insert("baton_events", ["thread", "key", "topic", "sent_at", "expires_at", "taken", "audited", "body"], [row]);
  yield* saveParts(thread, parts);
}

/** Stores nothing if the key is known, or if there is no room. */
export function* saveEvent(thread: number, key: string, event: SentEvent, now: number, keep?: number): Work<boolean> {
  if ((yield* hasEvent(thread, key)) || (yield* countRoom(thread, event, now)) <= 0) return false;
  yield* insertEvent(thread, key, { event, sentAt: now, expiresAt: keep === undefined ? null : now + Math.ceil(keep) });
  yield* deliverEvents(thread, now);
  return true;
}

type EventRow = Omit<KeptEvent, "event"> & { position: number; key: string; topic: string; body: string };
const EVENT_COLUMNS = 'position, key, topic, sent_at AS "sentAt", expires_at AS "expiresAt", body';

/**
 * Gives kept events to open waits, oldest to oldest, and drops those whose `keep` has run out. An event that came after
 * a wait's deadline, or a rival's, is not for that wait.
 */
export function* deliverEvents(thread: number, now: number): Work<void> {
  const events = yield* query<EventRow>(
    `SELECT ${EVENT_COLUMNS} FROM baton_events e WHERE thread = ? AND taken = 0 AND EXISTS (
       SELECT 1 FROM baton_waits w WHERE w.thread = e.thread AND w.topic = e.topic AND w.state || '' = 'open'
     ) ORDER BY position`,
    thread,
  );
  for (const { position, topic, sentAt, expiresAt, body } of yield* decryptRows(thread, "baton_events", events)) {
    type Found = {
      position: number;
      step: string;
      part: string;
      race: string | null;
      askedAt: number;
      keep: number | null;
    };
    const [wait] = yield* query<Found>(
      `SELECT position, step, part, race, asked_at AS "askedAt", keep FROM baton_waits w
       WHERE thread = ? AND topic = ? AND state || '' = 'open' AND ${IN_TIME} ORDER BY position LIMIT 1`,
      ...[thread, topic, sentAt, sentAt],
    );
    if (!wait) continue;
    const { step, part, race, askedAt, keep } = wait;
    yield* query("UPDATE baton_events SET taken = 1 WHERE position = ?", position);
    // The wait's own `keep` counts too, since a deploy may have added it after the event was sent.
    if (sentAt < askedAt && askedAt >= Math.min(expiresAt ?? Infinity, sentAt + (keep ?? Infinity))) continue;
    const { outcome } = (yield* loadCipher(thread)).encrypt("baton_waits", { step, part, outcome: body });
    yield* query("UPDATE baton_waits SET state = 'answered', outcome = ? WHERE position = ?", outcome, wait.position);
    if (race !== null) yield* withdrawRivals(thread, race);
  }
  yield* query("UPDATE baton_events SET taken = 1 WHERE thread = ? AND taken = 0 AND expires_at <= ?", thread, now);
}

/** Oldest first. */
export function* readEvents<Event = SentEvent>(
  driver: Driver,
  thread: number,
  condition: string,
): Work<(Omit<KeptEvent, "event"> & { event: Event; position: number })[]> {
  const stored = yield* query<EventRow>(
    `SELECT ${EVENT_COLUMNS} FROM baton_events WHERE thread = ? AND ${condition}`,
    thread,
  );
  const rows = (yield* decryptRows(thread, "baton_events", stored)).sort((a, b) => a.position - b.position);
  const parts = yield* loadParts(
    driver,
    thread,
    rows.map(({ body }) => body),
  );
  return rows.map(({ body, ...row }) => ({ ...row, event: decode(body, { parts }) as Event }));
}

/** The events that a wait may still take. */
export async function loadKeptEvents(driver: Driver, thread: number, now: number): Promise<KeptEvent[]> {
  const untaken = await driver.read(() => readEvents(driver, thread, "taken = 0"));
  return untaken.filter(({ expiresAt }) => expiresAt === null || expiresAt > now);
}

/** With the position of the last. */
export function* loadUnauditedEvents(driver: Driver, thread: number): Work<{ events: SentEvent[]; last?: number }> {
  const rows = yield* readEvents(driver, thread, "audited = 0");
  return { events: rows.map(({ event }) => event), last: rows.at(-1)?.position };
}

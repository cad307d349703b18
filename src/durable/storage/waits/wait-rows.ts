// A wait is a row from when a step opens it until the run has come to rest past it. All changes are made under its run's lock.
//
//   open       nothing has come yet, or not all the accepts that it needs
//   suspended  its run has failed as a whole, with no branch to go on, and it opens again on `resume`
//   answered   it has an outcome, which is not yet in the audit
//   taken      its outcome is in the audit, and its step can go on
//   withdrawn  a rival in its race was settled first, and it goes once that is in the audit

import { decode, encode } from "../../../core/values/codec.js";
import { hashText } from "../../../core/values/parts.js";
import type { EventAddress, Outcome, Wait } from "../../../core/waits/wait.js";
import {
  type Argument,
  type Driver,
  encodeNames,
  escapeName,
  execute,
  insert,
  type Job,
  query,
  type Work,
} from "../driver.js";
import { loadCipher } from "../encryption/cipher.js";
import { loadParts, type Parts, saveParts } from "../parts.js";
import { hasRival, IN_TIME, withdrawRivals } from "./races.js";

/** A wait with no outcome that is neither open nor withdrawn has fallen due. */
export type StoredWait = Wait & {
  thread: number;
  open: boolean;
  withdrawn: boolean;
  outcome?: Outcome;
  /** How many of the last names in `acceptedBy` are not yet in the audit. */
  unaudited: number;
};

/** `seq` is that of the audit's last entry when it was opened. It has an outcome from the start if a rerun kept one. */
export type NewWait = Wait & { body: string; seq: number; outcome: string | null };

interface WaitRow {
  thread: number;
  id: string;
  state: string;
  askedAt: number;
  dueAt: number | null;
  body: string;
  outcome: string | null;
  accepts: string | null;
  unaudited: number;
}

export function encodeWait(wait: Wait, seq: number, parts: Parts, outcome?: Outcome): NewWait {
  const { id: _, askedAt: __, dueAt: ___, ...body } = wait;
  return { ...wait, seq, body: encode(body, { parts }), outcome: outcome ? encode(outcome, { parts }) : null };
}

/** Events and waits meet by topic. */
export function toTopic({ name, subject }: EventAddress): string {
  return hashText(JSON.stringify([name, subject ?? null]));
}

const COLUMNS =
  "thread, tenant, workflow, step, part, id, kind, role, topic, state, asked_at, due_at, seq, body, outcome, race, keep".split(
    ", ",
  );

/** A chat's turn is stored as a wait for an event with no topic, which keeps idle chats out of the inbox's indexes. */
export const TURN = "kind = 'event' AND topic IS NULL";

/** A step that runs again opens its waits again. They keep their ids and their times. */
export function* saveWaits({ thread, tenant, workflow }: Job, waits: NewWait[]): Work<void> {
  const rows = waits.map(
    ({ id, step, part, kind, role, event, askedAt, dueAt, seq, body, outcome, race, keep, turn }): Argument[] => [
      thread,
      ...[tenant, workflow, step, part].map(escapeName),
      id,
      turn ? "event" : kind,
      escapeName(role ?? ""),
      event ? toTopic(event) : null,
      outcome ? "answered" : "open",
      askedAt,
      dueAt ?? null,
      seq,
      body,
      outcome,
      race ? escapeName(race.step) : null,
      keep === undefined ? null : Math.ceil(keep),
    ],
  );
  const refresh = `ON CONFLICT (thread, step, part) DO UPDATE SET body = excluded.body, role = excluded.role,
    topic = excluded.topic, keep = excluded.keep WHERE baton_waits.state = 'open' AND baton_waits.body <> excluded.body`;
  yield* insert("baton_waits", COLUMNS, rows, refresh);
  // A deploy can add a case to a race that another process is just settling.
  for (const race of new Set(waits.flatMap(({ race }) => race?.step ?? [])))
    yield* withdrawRivals(thread, escapeName(race));
}

export function* selectWaits(driver: Driver, rest: string, ...args: Argument[]): Work<StoredWait[]> {
  const stored = yield* query<WaitRow>(
    `SELECT thread, step, part, id, state, asked_at AS "askedAt", due_at AS "dueAt", body, outcome, accepts, unaudited
     FROM baton_waits WHERE ${rest}`,
    ...args,
  );
  const rows: WaitRow[] = [];
  for (const row of stored) rows.push((yield* loadCipher(row.thread)).decrypt("baton_waits", row));
  const texts = new Map<number, string[]>(rows.map(({ thread }) => [thread, []]));
  for (const { thread, body, outcome } of rows) texts.get(thread)?.push(body, outcome ?? "");
  const partsByThread = new Map<number, Parts>();
  for (const [thread, own] of texts) partsByThread.set(thread, yield* loadParts(driver, thread, own));
  return rows.map(({ thread, id, state, askedAt, dueAt, body, outcome, accepts, unaudited }) => {
    const parts = partsByThread.get(thread);
    return {
      ...(decode(body, { parts }) as Omit<Wait, "id" | "askedAt" | "dueAt">),
      thread,
      id,
      askedAt,
      open: state === "open" || state === "suspended",
      withdrawn: state === "withdrawn",
      unaudited,
      ...(accepts !== null && { acceptedBy: JSON.parse(accepts) as string[] }),
      ...(dueAt !== null && { dueAt }),
      ...(outcome !== null && { outcome: decode(outcome, { parts }) as Outcome }),
    };
  });
}

/** All of a run's waits, or those in one state. */
export function loadWaits(driver: Driver, thread: number, state?: "open" | "taken"): Promise<StoredWait[]> {
  const [condition, args] = state ? ["thread = ? AND state = ?", [thread, state]] : ["thread = ?", [thread]];
  return driver.read(() => selectWaits(driver, `${condition} ORDER BY position`, ...args));
}

/** The open wait with this id, or else the one of a person's step at this path. */
export function findOpenWait(driver: Driver, thread: number, idOrPath: string): Promise<StoredWait | undefined> {
  const name = escapeName(idOrPath);
  return driver.read(function* () {
    const select = (test: string): Work<StoredWait[]> =>
      selectWaits(driver, `thread = ? AND ${test} AND state || '' = 'open'`, thread, name);
    return (yield* select("id = ?"))[0] ?? (yield* select(`step = ? AND part = '' AND (kind = 'human' OR ${TURN})`))[0];
  });
}

/** The waits of a `firstOf`, in the order in which they opened. */
export function selectRace(driver: Driver, thread: number, race: string): Work<StoredWait[]> {
  return selectWaits(driver, "thread = ? AND race = ? ORDER BY position", thread, escapeName(race));
}

/** Whether some item of this `forEach` has a wait that has been open since `seq` or before. */
export async function hasOpenItem(driver: Driver, thread: number, path: string, seq: number): Promise<boolean> {
  // "\" is the character after "[". The "||" keeps the planner on the index of steps.
  const sql =
    "SELECT 1 FROM baton_waits WHERE thread = ? AND step > ? AND step < ? AND state || '' = 'open' AND seq <= ? LIMIT 1";
  const name = escapeName(path);
  return (await driver.read(() => query(sql, thread, `${name}[`, `${name}\\`, seq))).length > 0;
}

/**
 * Gives a wait its outcome, or one more accept. It does neither if the wait has an outcome, has had another accept
 * since it was read, or it or a rival was due by `now`.
 */
export function* answerWait(
  driver: Driver,
  { thread, id, step, part, race, needed, acceptedBy }: StoredWait,
  outcome: Outcome,
  now: number,
): Work<boolean> {
  const parts: Parts = new Map();
  if (needed) {
    const [stored] = yield* selectWaits(driver, "thread = ? AND id = ?", thread, id);
    if (stored?.acceptedBy?.length !== acceptedBy?.length) return false;
  }
  const [change, cell, text] = outcome.pending
    ? ["unaudited = unaudited + 1", "accepts", JSON.stringify(outcome.acceptedBy)]
    : ["state = 'answered'", "outcome", encode(outcome, { parts })];
  const row: Record<string, string> = { step: escapeName(step), part: escapeName(part), [cell]: text };
  const changed = yield* query(
    `UPDATE baton_waits AS w SET ${change}, ${cell} = ?
     WHERE thread = ? AND id = ? AND state || '' = 'open' AND ${IN_TIME} RETURNING id`,
    (yield* loadCipher(thread)).encrypt("baton_waits", row)[cell] as string,
    thread,
    id,
    now,
    now,
  );
  if (race) yield* withdrawRivals(thread, escapeName(race.step));
  if (changed.length > 0) yield* saveParts(thread, parts);
  return changed.length > 0;
}

/** A step can end with a wait still open, as when changed code no longer asks. */
export function* closeWaits({ dialect }: Driver, thread: number, paths: string[]): Work<void> {
  const sql = `DELETE FROM baton_waits WHERE thread = ? AND step ${dialect.inList} AND state || '' = 'open'`;
  yield* execute(sql, thread, encodeNames(paths));
}

/** `prefix` ends with a slash, and "0" is the character after that. */
export function closeWaitsWithin(thread: number, prefix: string): Work<void> {
  const sql = "DELETE FROM baton_waits WHERE thread = ? AND step > ? AND step < ? AND state || '' = 'open'";
  const name = escapeName(prefix);
  return execute(sql, thread, name, `${name.slice(0, -1)}0`);
}

export function moveWaits(thread: number, from: "open" | "suspended", to: "open" | "suspended"): Work<void> {
  return execute("UPDATE baton_waits SET state = ? WHERE thread = ? AND state = ?", to, thread, from);
}

/** Once a run is at rest it has acted on every outcome. Only a step that still waits will ask for its own again. */
export function* dropTakenWaits(thread: number): Work<void> {
  yield* execute(
    `DELETE FROM baton_waits WHERE thread = ? AND state = 'taken' AND NOT EXISTS (
       SELECT 1 FROM baton_waits w WHERE w.thread = baton_waits.thread AND w.step = baton_waits.step AND w.state <> 'taken'
     )`,
    thread,
  );
}

/** Marks the open waits that are due by `now`, of each race only the first, and says whether there were any. */
export function* expireWaits(thread: number, now: number): Work<boolean> {
  const sql = `UPDATE baton_waits AS w SET state = 'answered' WHERE thread = ? AND state = 'open' AND due_at <= ?
    AND (race IS NULL OR NOT ${hasRival("(r.due_at, r.position) < (w.due_at, w.position)")}) RETURNING race`;
  const due = yield* query<{ race: string | null }>(sql, thread, now);
  for (const { race } of due) if (race !== null) yield* withdrawRivals(thread, race);
  return due.length > 0;
}

/** Lets the steps that failed at their deadlines wait afresh when their run is resumed. */
export function* dropExpiredWaits({ dialect }: Driver, thread: number, paths: string[]): Work<void> {
  const sql = `DELETE FROM baton_waits WHERE thread = ? AND step ${dialect.inList} AND part = '' AND outcome IS NULL`;
  yield* execute(sql, thread, encodeNames(paths));
}

/** An item that starts again may show other values, so it asks afresh. A tool's approval and a taken event still hold. */
export function* dropItemWaits(thread: number, prefix: string): Work<void> {
  // "0" is the character after "/".
  const sql = `DELETE FROM baton_waits WHERE thread = ? AND step > ? AND step < ?
    AND kind <> 'tool' AND (kind <> 'event' OR outcome IS NULL)`;
  yield* execute(sql, thread, escapeName(prefix), escapeName(`${prefix.slice(0, -1)}0`));
}

// What is still to be announced. A question's notice is two columns of its wait, so it goes when the question does.
// A failure's is a row of its own with the same two: `notify_at`, when it may next be tried, and `tries`.

import { randomUUID } from "node:crypto";
import {
  type Driver,
  encodeNames,
  escapeName,
  execute,
  insert,
  type Job,
  query,
  unescapeName,
  type Work,
} from "./driver.js";
import { decryptRows } from "./encryption/cipher.js";
import { QUESTIONS } from "./waits/inbox.js";
import { IN_TIME } from "./waits/races.js";

/** Of one run's failures that nobody has been told of, the newest are kept. */
const KEPT_FAILURES = 100;

const TABLES = { question: "baton_waits", failed: "baton_failures" } as const;

export type NoticeType = keyof typeof TABLES;

/** The notices of one type, for one tenant's runs of one workflow. */
export interface Topic {
  type: NoticeType;
  workflow: string;
  tenant: string;
}

export interface ClaimedNotice {
  type: NoticeType;
  position: number;
  thread: number;
  id: string;
  runId: string;
  /** With this one. It tells this claim from any later one. */
  tries: number;
}

/** It can serve as the `delivery` of the transition that fails the run. */
export function* saveFailure({ thread, tenant, workflow }: Job, error: object): Work<true> {
  const row = [thread, escapeName(tenant), escapeName(workflow), randomUUID(), JSON.stringify(error)];
  yield* insert(TABLES.failed, ["thread", "tenant", "workflow", "id", "body"], [row]);
  const oldest = `SELECT position FROM baton_failures WHERE thread = ? ORDER BY position DESC LIMIT 1 OFFSET ${KEPT_FAILURES}`;
  yield* execute(`DELETE FROM baton_failures WHERE thread = ? AND position <= (${oldest})`, thread, thread);
  return true;
}

export function* loadFailure({ thread, position }: ClaimedNotice): Work<unknown> {
  const stored = yield* query<{ body: string }>("SELECT id, body FROM baton_failures WHERE position = ?", position);
  const [row] = yield* decryptRows(thread, TABLES.failed, stored);
  return row && JSON.parse(row.body);
}

/** A condition on the row `w`, with its arguments. `now` is the time by which a question's deadline goes. */
function whereDue({ dialect }: Driver, type: NoticeType, now: number): [string, ...number[]] {
  const due = `notify_at <= ${dialect.wallClock}`;
  return type === "failed" ? [due] : [`${due} AND ${QUESTIONS} AND ${IN_TIME}`, now, now];
}

export function listDueTopics(driver: Driver, workflows: string[], now: number): Promise<Topic[]> {
  return driver.read(function* () {
    const topics: Topic[] = [];
    for (const type of Object.keys(TABLES) as NoticeType[]) {
      const [due, ...args] = whereDue(driver, type, now);
      const sql = `SELECT DISTINCT workflow, tenant FROM ${TABLES[type]} w WHERE workflow ${driver.dialect.inList} AND ${due}`;
      for (const { workflow, tenant } of yield* query<Topic>(sql, encodeNames(workflows), ...args))
        topics.push({ type, workflow: unescapeName(workflow), tenant: unescapeName(tenant) });
    }
    return topics;
  });
}

/** Takes a topic's next notice, which no other worker is offered for `forMs`. New ones go first, oldest first. */
export async function claimNotice(
  driver: Driver,
  { type, workflow, tenant }: Topic,
  now: number,
  forMs: number,
): Promise<ClaimedNotice | undefined> {
  const { wallClock, lock } = driver.dialect;
  const [due, ...args] = whereDue(driver, type, now);
  const sql = `UPDATE ${TABLES[type]} SET notify_at = ${wallClock} + ?, tries = tries + 1 WHERE position = (
      SELECT position FROM ${TABLES[type]} w WHERE workflow = ? AND tenant = ? AND ${due}
      ORDER BY notify_at, position LIMIT 1 ${lock && `${lock} SKIP LOCKED`}
    ) RETURNING position, thread, id, tries`;
  return driver.write(function* () {
    const [row] = yield* query<ClaimedNotice>(sql, forMs, escapeName(workflow), escapeName(tenant), ...args);
    const [run] = row ? yield* query<{ id: string }>("SELECT id FROM baton_runs WHERE thread = ?", row.thread) : [];
    return row && run && { ...row, type, runId: unescapeName(run.id) };
  });
}

/** Renews a claim, or sets when its notice is tried again. */
export function postponeNotice(driver: Driver, { type, position, tries }: ClaimedNotice, ms: number): Promise<void> {
  const sql = `UPDATE ${TABLES[type]} SET notify_at = ${driver.dialect.wallClock} + ?
    WHERE position = ? AND tries = ? AND notify_at IS NOT NULL`;
  return driver.write(() => execute(sql, ms, position, tries));
}

export function finishNotice(driver: Driver, { type, position }: ClaimedNotice): Promise<void> {
  const change = type === "failed" ? "DELETE FROM baton_failures" : "UPDATE baton_waits SET notify_at = NULL";
  return driver.write(() => execute(`${change} WHERE position = ?`, position));
}

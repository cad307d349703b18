// What unfinished steps have saved of their work so far. A step's rows go when it ends.

import { decode, encode } from "../../../core/values/codec.js";
import { type Driver, encodeNames, escapeName, execute, insert, query, unescapeName, type Work } from "../driver.js";
import { decryptRows } from "../encryption/cipher.js";
import type { Parts } from "../parts.js";
import { loadParts, saveParts } from "../parts.js";

export interface ProgressRow {
  step: string;
  body: string;
}

export function* saveProgress(thread: number, rows: ProgressRow[]): Work<void> {
  const values = rows.map(({ step, body }) => [thread, escapeName(step), body]);
  yield* insert("baton_progress", ["thread", "step", "body"], values);
}

/** For a write that is not an owner's. */
export function* addProgress(thread: number, step: string, record: unknown): Work<void> {
  const parts: Parts = new Map();
  yield* saveProgress(thread, [{ step, body: encode(record, { parts }) }]);
  yield* saveParts(thread, parts);
}

/** The records of each step, or of the one that is named. Oldest first. */
export function* selectProgress(driver: Driver, thread: number, only?: string): Work<Map<string, unknown[]>> {
  const [filter, ...values] = only === undefined ? [""] : ["AND step = ?", escapeName(only)];
  const sql = `SELECT step, body FROM baton_progress WHERE thread = ? ${filter} ORDER BY position`;
  const rows = yield* decryptRows(thread, "baton_progress", yield* query<ProgressRow>(sql, thread, ...values));
  const bodies = rows.map(({ body }) => body);
  const parts = yield* loadParts(driver, thread, bodies);
  const steps = new Map(rows.map(({ step }): [string, unknown[]] => [unescapeName(step), []]));
  for (const { step, body } of rows) steps.get(unescapeName(step))?.push(decode(body, { parts }));
  return steps;
}

export async function loadProgress(driver: Driver, thread: number, step: string): Promise<unknown[]> {
  return (await driver.read(() => selectProgress(driver, thread, step))).get(step) ?? [];
}

export function* deleteProgress({ dialect }: Driver, thread: number, paths: string[]): Work<void> {
  yield* execute(`DELETE FROM baton_progress WHERE thread = ? AND step ${dialect.inList}`, thread, encodeNames(paths));
}

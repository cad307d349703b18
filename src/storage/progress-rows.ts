// What unfinished steps have saved of their work so far. A step's rows go when it ends.
import { decode } from "../serialization/codec.js";
import { type Driver, encodeNames, escapeName, insert, query, type Work } from "./driver.js";
import { loadParts } from "./parts.js";

export interface ProgressRow {
  step: string;
  body: string;
}

export function* saveProgress(thread: number, rows: ProgressRow[]): Work<void> {
  const values = rows.map(({ step, body }) => [thread, escapeName(step), body]);
  yield* insert("baton_progress", ["thread", "step", "body"], values);
}

/** Oldest first. */
export function loadProgress(driver: Driver, thread: number, step: string): Promise<unknown[]> {
  return driver.read(function* () {
    const sql = "SELECT body FROM baton_progress WHERE thread = ? AND step = ? ORDER BY position";
    const bodies = (yield* query<{ body: string }>(sql, thread, escapeName(step))).map(({ body }) => body);
    const parts = yield* loadParts(driver, thread, bodies);
    return bodies.map((body) => decode(body, { parts }));
  });
}

export function* deleteProgress({ dialect }: Driver, thread: number, paths: string[]): Work<void> {
  yield* query(`DELETE FROM baton_progress WHERE thread = ? AND step ${dialect.inList}`, thread, encodeNames(paths));
}

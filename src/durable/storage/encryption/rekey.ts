// Brings every thread under the current key. Each changes in one transaction, so a kill leaves it as it was or done.
import { BatonError } from "../../../core/errors.js";
import { type Argument, type Driver, query, type Row, type Work } from "../driver.js";
import { encryptTerms } from "../runs/label-rows.js";
import { createCipher, ENCRYPTED_COLUMNS, type EncryptedTable, encryptRow } from "./cipher.js";
import {
  createDataKey,
  describeLockedThread,
  SELECT_THREAD_KEYS,
  type ThreadKey,
  unwrapDataKey,
  wrapDataKey,
} from "./data-keys.js";
import type { Keys } from "./keys.js";

const ROWS_AT_ONCE = 200;

/** The column that tells a thread's rows apart, where that is not `position`. */
const ROW_IDS: Partial<Record<EncryptedTable, string>> = {
  baton_runs: "thread",
  baton_values: "hash",
  baton_audit: "seq",
  baton_schedules: "thread",
};

export interface Rekeyed {
  /** Runs, threads and schedules whose data key was wrapped anew. */
  rewrapped: number;
  /** Those that had been stored in the clear. */
  encrypted: number;
}

function* encryptThread(thread: number, dataKey: Buffer): Work<void> {
  const cipher = createCipher(dataKey);
  // The triggers that keep the audit append-only let it be rewritten only under this mark.
  yield* query("UPDATE baton_threads SET key_id = '' WHERE thread = ?", thread);
  for (const table of Object.keys(ENCRYPTED_COLUMNS) as EncryptedTable[]) {
    const { cells, hashes = [] }: { cells: string[]; hashes?: string[] } = ENCRYPTED_COLUMNS[table];
    const [id, changed] = [ROW_IDS[table] ?? "position", [...cells, ...hashes]];
    const update = `UPDATE ${table} SET ${changed.map((column) => `${column} = ?`)} WHERE thread = ? AND ${id} = ?`;
    for (const row of yield* query<Row>(`SELECT * FROM ${table} WHERE thread = ?`, thread)) {
      const encrypted = encryptRow(cipher, table, row);
      yield* query(update, ...changed.map((column) => encrypted[column] as Argument), thread, row[id] as Argument);
    }
  }
  yield* encryptTerms(thread);
}

function* rekeyThread({ dialect }: Driver, keys: Keys, thread: number): Work<keyof Rekeyed | undefined> {
  yield* query(`SELECT 1 FROM baton_runs WHERE thread = ? ${dialect.lock}`, thread);
  const [row] = yield* query<ThreadKey>(`${SELECT_THREAD_KEYS} WHERE thread = ? ${dialect.lock}`, thread);
  if (!row || row.key_id === keys[0].id) return undefined;
  const dataKey = row.key_id === null ? createDataKey() : unwrapDataKey(keys, row);
  if (!dataKey) throw new BatonError("invalid_database", describeLockedThread(row));
  if (row.key_id === null) yield* encryptThread(thread, dataKey);
  const { key_id, data_key } = wrapDataKey(keys, row, dataKey);
  yield* query("UPDATE baton_threads SET key_id = ?, data_key = ? WHERE thread = ?", key_id, data_key, thread);
  if (row.kind === "labels") return undefined;
  return row.key_id === null ? "encrypted" : "rewrapped";
}

export async function rekey(driver: Driver, keys: Keys): Promise<Rekeyed> {
  const counts: Rekeyed = { rewrapped: 0, encrypted: 0 };
  for (let after = 0; ; ) {
    const sql = `SELECT thread FROM baton_threads WHERE thread > ? AND coalesce(key_id, '') <> ? ORDER BY thread LIMIT ${ROWS_AT_ONCE}`;
    const stale = await driver.read(() => query<{ thread: number }>(sql, after, keys[0].id));
    if (stale.length === 0) break;
    for (const { thread } of stale) {
      const change = await driver.write(() => rekeyThread(driver, keys, thread));
      if (change) counts[change] += 1;
      after = thread;
    }
    // SQLite answers without yielding, which would hold up this process's runs.
    await new Promise(setImmediate);
  }
  // Even with nothing changed: an earlier call may have been killed before this.
  await driver.cleanUp?.("rekey");
  return counts;
}

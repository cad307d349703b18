// A thread is the unit of storage: one run's, one schedule's, or one of a graph that uses a tenant's checkpointer.

import { BatonError } from "../../core/errors.js";
import { type Driver, escapeName, query, type Work } from "./driver.js";
import { CLEAR, loadCipher, MISSING_KEY } from "./encryption/cipher.js";
import type { ThreadKey } from "./encryption/data-keys.js";
import { THREAD_TABLES } from "./migrations/migrate.js";

export interface ThreadName {
  tenant: string;
  /** The kinds are kept apart, so that a graph cannot write to a run behind its owner's back. */
  kind: "run" | "graph" | "schedule" | "labels";
  name: string;
}

const toArguments = ({ tenant, kind, name }: ThreadName): string[] => [escapeName(tenant), kind, escapeName(name)];

/** A writer passes its dialect's `lock`, so that the thread is not deleted under it. */
export function* findThread(name: ThreadName, lock = ""): Work<number | undefined> {
  const sql = `SELECT thread, key_id FROM baton_threads WHERE tenant = ? AND kind = ? AND name = ? ${lock}`;
  const [row] = yield* query<{ thread: number; key_id: string | null }>(sql, ...toArguments(name));
  if (row?.key_id && (yield* loadCipher(row.thread)) === CLEAR)
    throw new BatonError("invalid_database", `The thread "${name.name}" has been encrypted. ${MISSING_KEY}`);
  return row?.thread;
}

/** The numbers of a tenant's runs that are named `<stem>:<number>`, highest first. */
export function* listNumberedRuns(tenant: string, stem: string): Work<number[]> {
  const prefix = `${escapeName(stem)}:`;
  // A colon sorts just after the digits.
  const sql = "SELECT name FROM baton_threads WHERE tenant = ? AND kind = 'run' AND name >= ? AND name < ?";
  const rows = yield* query<{ name: string }>(sql, escapeName(tenant), `${prefix}1`, `${prefix}:`);
  const ends = rows.map(({ name }) => name.slice(prefix.length)).filter((end) => /^\d{1,15}$/.test(end));
  return ends.map(Number).sort((a, b) => b - a);
}

/** Gives nothing if the name is taken. */
export function* createThread(name: ThreadName): Work<number | undefined> {
  const stored = { ...name, tenant: escapeName(name.tenant), name: escapeName(name.name) };
  const [{ key_id = null, data_key = null } = {}] = (yield { dataKeyFor: stored }) as Partial<ThreadKey>[];
  const sql = `INSERT INTO baton_threads (tenant, kind, name, key_id, data_key) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT DO NOTHING RETURNING thread`;
  return (yield* query<{ thread: number }>(sql, ...toArguments(name), key_id, data_key))[0]?.thread;
}

export function* deleteThread({ dialect }: Driver, thread: number): Work<void> {
  for (const table of THREAD_TABLES)
    yield* dialect.deleteRows?.(table, thread) ?? query(`DELETE FROM ${table} WHERE thread = ?`, thread);
}

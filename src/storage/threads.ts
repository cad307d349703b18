// A thread is the unit of storage: one run's, or one of a graph that uses a tenant's checkpointer.
import { type Driver, escapeName, query, type Work } from "./driver.js";
import { THREAD_TABLES } from "./migrations/migrate.js";

export interface ThreadName {
  tenant: string;
  /** The two kinds are kept apart, so that a graph cannot write to a run behind its owner's back. */
  kind: "run" | "graph";
  name: string;
}

const toArguments = ({ tenant, kind, name }: ThreadName): string[] => [escapeName(tenant), kind, escapeName(name)];

/** A writer passes its dialect's `lock`, so that the thread is not deleted under it. */
export function* findThread(name: ThreadName, lock = ""): Work<number | undefined> {
  const sql = `SELECT thread FROM baton_threads WHERE tenant = ? AND kind = ? AND name = ? ${lock}`;
  return (yield* query<{ thread: number }>(sql, ...toArguments(name)))[0]?.thread;
}

/** Gives nothing if the name is taken. */
export function* createThread(name: ThreadName): Work<number | undefined> {
  const sql = "INSERT INTO baton_threads (tenant, kind, name) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING thread";
  return (yield* query<{ thread: number }>(sql, ...toArguments(name)))[0]?.thread;
}

export function* deleteThread({ dialect }: Driver, thread: number): Work<void> {
  for (const table of THREAD_TABLES)
    yield* dialect.deleteRows?.(table, thread) ?? query(`DELETE FROM ${table} WHERE thread = ?`, thread);
}

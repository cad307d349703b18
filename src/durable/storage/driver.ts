// The narrow interface that SQLite and Postgres each implement. All else in storage is written once, on top of it.

import type { Probe } from "../../core/steps/runtime.js";
import type { Heartbeat } from "./heartbeat.js";

export type Row = Record<string, unknown>;
export type Argument = string | number | null;

export interface RunAddress {
  tenant: string;
  id: string;
  workflow: string;
}

export type Job = RunAddress & { thread: number };

export type Effect =
  /** `?` marks each argument. If its rows are `unwanted`, a driver need not wait for them. */
  | { sql: string; args: Argument[]; unwanted?: true }
  /** Several statements, with no arguments and no rows. */
  | { script: string }
  | { into: string; columns: string[]; rows: Argument[][]; onConflict?: string }
  /** The run now needs a worker. A driver with a queue of its own tells it so, in this transaction. */
  | { queued: Job; underWay?: boolean; delayMs?: number }
  /** The run has been taken, cancelled or erased. */
  | { unqueued: Job }
  /** Only a driver that encrypts gives a row for these: a thread's cipher, and a new thread's wrapped data key. */
  | { cipherOf: number }
  | { dataKeyFor: { tenant: string; kind: string; name: string } };

/**
 * A transaction, as a generator that yields effects and is given their rows. SQLite can then run it without
 * ever awaiting while it holds the file's lock. It may be run more than once.
 */
export type Work<T> = Generator<Effect, T, Row[]>;

/** One worker's view of the queued runs. A job is only an offer: the run's row says who owns it. */
export interface Queue {
  /** How long a worker that found nothing waits before it asks again, unless it is woken. */
  pollMs: number;
  /** One of a workflow's runs. Tenants take turns. */
  take(workflow: string, exceptTenants: string[]): Promise<Job | undefined>;
  /** The worker is done with the job. If its run is still queued, it is not offered for `delayMs`. */
  drop(job: Job, delayMs: number): void;
  close(): Promise<void>;
}

export interface QueueListener {
  wake(workflow: string): void;
  failed(error: unknown): void;
}

export interface Driver {
  dialect: {
    /** Milliseconds on a clock that every process using the database shares. */
    now: string;
    /** The same, exact to the millisecond, though it can step back. */
    wallClock: string;
    /** For a row of the run table: how long ago its owner last wrote to it, or sent a heartbeat. */
    silence: string;
    /** Follows a column, and takes one argument: a JSON list of strings. */
    inList: string;
    /** The same, for a list of whole numbers. */
    inNumbers: string;
    /** Follows a SELECT, to hold its rows until the transaction ends. */
    lock: string;
    /** Takes the place of a plain DELETE of a thread's rows. */
    deleteRows?(table: string, thread: number): Work<void>;
  };
  /** Sees one consistent state. */
  read<T>(work: () => Work<T>): Promise<T>;
  /** On disk when it resolves. Work that names the one `run` that it touches may share a transaction with other runs'. */
  write<T>(work: () => Work<T>, run?: string): Promise<T>;
  /** A database that no other process can open needs none. */
  startHeartbeat?(id: string): Heartbeat | undefined;
  /** How long ago this process last failed to reach the server. */
  reachableMs?(): number;
  /** Without it, the run table is the queue. */
  queue?(workflows: string[], listener: QueueListener): Promise<Queue>;
  /** Removes what deleted rows have left behind: their bytes after `erase`, and their space too after `prune`. */
  cleanUp?(after: "erase" | "prune" | "deleteThread" | "rekey"): Promise<void>;
  /** Present when it encrypts. */
  rekey?(): Promise<{ rewrapped: number; encrypted: number }>;
  /** Present when a test crashes it. Its runs are not polled, so that their writes do not depend on the time. */
  probe?: Probe;
  close(): Promise<void>;
}

/** SQLite uses the index of active runs only for a query that repeats its condition. */
export const ACTIVE = "status IN ('queued', 'running')";

export function* query<T = Row>(sql: string, ...args: Argument[]): Work<T[]> {
  return (yield { sql, args }) as T[];
}

export function* execute(sql: string, ...args: Argument[]): Work<void> {
  yield { sql, args, unwanted: true };
}

export function* insert(into: string, columns: string[], rows: Argument[][], onConflict?: string): Work<void> {
  if (rows.length > 0) yield { into, columns, rows, onConflict };
}

/** Names go in as JSON text: a NUL or half a surrogate pair would otherwise be refused, or turn into another name. */
export function escapeName(name: string): string {
  return JSON.stringify(name).slice(1, -1);
}

export function unescapeName(stored: string): string {
  return JSON.parse(`"${stored}"`);
}

/** The argument of `dialect.inList`. */
export function encodeNames(names: string[]): string {
  return JSON.stringify(names.map(escapeName));
}

export function parseJob({ thread, tenant, id }: Omit<Job, "workflow">, workflow: string): Job {
  return { thread, tenant: unescapeName(tenant), id: unescapeName(id), workflow };
}

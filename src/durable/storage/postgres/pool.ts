// Connections, and retries while a server restarts.

import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { errorCode } from "../../../core/errors.js";
import type { Row } from "../driver.js";
import type { Address } from "./address.js";

const RETRY_FOR_MS = 60_000;
/** A lost or refused connection, a shutdown, a deadlock, or a statement or transaction that took too long. */
const TRANSIENT = /^(08|57P0[1235]|57014|53300|25P03|40001|40P01|55P03)/;

const MAX_PREPARED = 200;
/** Longer statements are inserts of many rows, which seldom have the same text twice. */
const MAX_PREPARED_ARGUMENTS = 32;

/** Need not wait for the statement before: they run in order, and those sent in one tick share a round trip. */
export type Send = (sql: string, args?: unknown[]) => Promise<Row[]>;

/** What pg threw, as against what Baton's own code threw inside a transaction. */
const pgErrors = new WeakSet<object>();

function throwPgError(error: object): never {
  pgErrors.add(error);
  throw error;
}

export class Pool {
  readonly #address: Address;
  readonly #pool: pg.Pool;
  #refusedAt = Number.NEGATIVE_INFINITY;
  readonly #names = new Map<string, string>();
  readonly #inUse = new Set<Promise<unknown>>();
  #direct: boolean | undefined;
  #closed = false;

  constructor(address: Address, max: number) {
    this.#address = address;
    this.#pool = new pg.Pool({ ...address.config(), max, allowExitOnIdle: true, pipeline: true });
    // A broken connection fails the query that next uses it. Unheard, these events would end the process.
    this.#pool.on("error", () => {});
    this.#pool.on("connect", (client) => client.on("error", () => {}));
  }

  reachableMs(): number {
    return performance.now() - this.#refusedAt;
  }

  /** Planning is half the cost of a small statement. Through a pooler, a prepared one may be gone by its next use. */
  #nameStatement(sql: string, args: unknown[] | undefined): string | undefined {
    if (!this.#direct || !args?.length || args.length > MAX_PREPARED_ARGUMENTS) return undefined;
    if (!this.#names.has(sql) && this.#names.size < MAX_PREPARED) this.#names.set(sql, `baton${this.#names.size}`);
    return this.#names.get(sql);
  }

  /** If `use` throws, the connection is closed, which rolls its transaction back. */
  withConnection<T>(use: (send: Send) => Promise<T>): Promise<T> {
    const done = this.#borrow(use).finally(() => this.#inUse.delete(done));
    this.#inUse.add(done);
    return done;
  }

  async #borrow<T>(use: (send: Send) => Promise<T>): Promise<T> {
    if (this.#closed) throw this.#address.error("storage_failed", "is closed. Open it again.");
    const client = await this.#pool.connect().catch((error) => {
      this.#refusedAt = performance.now();
      return throwPgError(error);
    });
    const { connection, processID } = client as unknown as pg.Client & { processID: number };
    const send: Send = async (text, values) => {
      connection.stream.cork();
      process.nextTick(() => connection.stream.uncork());
      const results = await client.query({ text, values, name: this.#nameStatement(text, values) }).catch(throwPgError);
      return Array.isArray(results) ? results.flatMap(({ rows }) => rows) : results.rows;
    };
    try {
      // A pooler greets its clients with a process id of its own making.
      this.#direct ??= (await send("SELECT pg_backend_pid() AS pid"))[0]?.pid === processID;
      const result = await use(send);
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw error;
    }
  }

  /** Runs `attempt` again for as long as its failure may pass, up to a minute. */
  async retry<T>(attempt: (lastCode: string) => Promise<T>): Promise<T> {
    let [failingSince, lastCode] = [Number.POSITIVE_INFINITY, ""];
    for (let waitMs = 10; ; waitMs = Math.min(waitMs * 2, 500)) {
      try {
        return await attempt(lastCode);
      } catch (error) {
        if (!pgErrors.has(error as object)) throw error;
        lastCode = errorCode(error);
        failingSince = Math.min(failingSince, performance.now());
        const transient = !(error instanceof pg.DatabaseError) || TRANSIENT.test(lastCode);
        if (!transient || performance.now() - failingSince > RETRY_FOR_MS) throw this.#address.explain(error);
        await sleep(waitMs * (0.5 + Math.random()));
      }
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    // pg would leave unanswered those who are waiting for a connection.
    await Promise.allSettled(this.#inUse);
    await this.#pool.end();
  }
}

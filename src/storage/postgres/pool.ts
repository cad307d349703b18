// Connections, and patience with a server that is restarting.

import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { errorCode } from "../../errors.js";
import type { Row } from "../driver.js";
import type { Address } from "./address.js";

const PATIENCE_MS = 60_000;
/** A lost or refused connection, a shutdown, a deadlock, or a transaction that waited or idled too long. */
const PASSING = /^(08|57P0[1235]|53300|25P03|40001|40P01|55P03)/;

const MOST_PREPARED = 200;
const MOST_PREPARED_ARGUMENTS = 64;

/** Need not wait for the statement before: they run in order, and those sent in one tick share a round trip. */
export type Send = (sql: string, args?: unknown[]) => Promise<Row[]>;

/** What pg threw, as against what Baton's own code threw inside a transaction. */
const faults = new WeakSet<object>();

function blame(error: object): never {
  faults.add(error);
  throw error;
}

export class Pool {
  readonly #address: Address;
  readonly #pool: pg.Pool;
  #refusedAt = Number.NEGATIVE_INFINITY;
  readonly #names = new Map<string, string>();
  readonly #loans = new Set<Promise<unknown>>();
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
  #nameOf(sql: string, args: unknown[] | undefined): string | undefined {
    if (!this.#direct || !args?.length || args.length > MOST_PREPARED_ARGUMENTS) return undefined;
    if (!this.#names.has(sql) && this.#names.size < MOST_PREPARED) this.#names.set(sql, `baton${this.#names.size}`);
    return this.#names.get(sql);
  }

  /** Lends a connection. If `use` throws, the connection is closed, which rolls its transaction back. */
  lend<T>(use: (send: Send) => Promise<T>): Promise<T> {
    const loan = this.#lend(use).finally(() => this.#loans.delete(loan));
    this.#loans.add(loan);
    return loan;
  }

  async #lend<T>(use: (send: Send) => Promise<T>): Promise<T> {
    if (this.#closed) throw this.#address.error("storage_failed", "is closed. Open it again.");
    const client = await this.#pool.connect().catch((error) => {
      this.#refusedAt = performance.now();
      return blame(error);
    });
    const { connection, processID } = client as unknown as pg.Client & { processID: number };
    const send: Send = async (text, values) => {
      connection.stream.cork();
      process.nextTick(() => connection.stream.uncork());
      const results = await client.query({ text, values, name: this.#nameOf(text, values) }).catch(blame);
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
  async patiently<T>(attempt: (lastCode: string) => Promise<T>): Promise<T> {
    let [failingSince, lastCode] = [Number.POSITIVE_INFINITY, ""];
    for (let waitMs = 10; ; waitMs = Math.min(waitMs * 2, 500)) {
      try {
        return await attempt(lastCode);
      } catch (error) {
        if (!faults.has(error as object)) throw error;
        lastCode = errorCode(error);
        failingSince = Math.min(failingSince, performance.now());
        const mayPass = !(error instanceof pg.DatabaseError) || PASSING.test(lastCode);
        if (!mayPass || performance.now() - failingSince > PATIENCE_MS) throw this.#address.explain(error);
        await sleep(waitMs * (0.5 + Math.random()));
      }
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    // pg would leave unanswered those who are waiting for a connection.
    await Promise.allSettled(this.#loans);
    await this.#pool.end();
  }
}

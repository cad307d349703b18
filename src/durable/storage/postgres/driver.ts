import { dirname } from "node:path";
import type { Driver, Work } from "../driver.js";
import { groupCommits } from "../group-commit.js";
import { type Heartbeat, HeartbeatThread } from "../heartbeat.js";
import { FORMAT_VERSION } from "../migrations/migrate.js";
import { Address } from "./address.js";
import { findQueueSchema, inspect, upgrade } from "./format.js";
import { Jobs, QueueMissing } from "./jobs.js";
import { Pool } from "./pool.js";
import { openPostgresQueue } from "./queue.js";
import { buildBegins, END_STUCK_WRITES, runTransaction } from "./transaction.js";

/** A lock_timeout, or a shorter statement_timeout. */
const TIMED_OUT = /^(55P03|57014)$/;

export async function openPostgres(text: string): Promise<Driver> {
  const address = new Address(text);
  // pg-boss has its own connections: its upkeep must not wait behind busy runs.
  const [pool, queuePool] = [new Pool(address, address.poolSize), new Pool(address, 3)];
  let started: Jobs | undefined;

  async function close(): Promise<void> {
    await started?.boss.stop({ graceful: false });
    await pool.close();
    await queuePool.close();
  }

  const begins = buildBegins(address);

  async function start(): Promise<Jobs> {
    // A first connection that fails is not retried.
    const look = async <T>(work: Work<T>): Promise<T> =>
      (await pool.withConnection((send) => runTransaction(begins.inspect, [work], send)))[0] as T;
    if ((await look(inspect(address))) < FORMAT_VERSION)
      await pool.retry(() => pool.withConnection((send) => runTransaction(begins.migrate, [upgrade(address)], send)));
    const { schema, exists } = await look(findQueueSchema(address));
    started = new Jobs((sql, args) => queuePool.withConnection((send) => send(sql, args)), schema, !exists);
    await started.boss.start();
    return started;
  }

  const jobs = await start().catch(async (error) => {
    await close();
    throw address.explain(error);
  });

  const transaction = <T>(begin: string, work: () => Work<T>): Promise<T> =>
    pool.retry(async (lastCode) => {
      for (;;) {
        try {
          return await pool.withConnection(async (send) => {
            if (TIMED_OUT.test(lastCode)) await send(END_STUCK_WRITES);
            return (await runTransaction(begin, [work()], send, jobs))[0] as T;
          });
        } catch (error) {
          if (!(error instanceof QueueMissing)) throw error;
          await jobs.ensureQueue(error.workflow);
        }
      }
    });

  const driver: Driver = {
    dialect: {
      now: NOW,
      wallClock: NOW,
      silence: SILENCE,
      inNumbers: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)::bigint))",
      inList: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)))",
      lock: "FOR UPDATE",
    },
    read: (work) => transaction(begins.read, work),
    write: groupCommits(
      (work) => transaction(begins.write, work),
      (works) => pool.withConnection((send) => runTransaction(begins.write, works, send, jobs)),
    ),
    startHeartbeat: (id) => startHeartbeat(address, id),
    reachableMs: () => pool.reachableMs(),
    queue: (workflows, listener) => openPostgresQueue(driver, address, jobs, workflows, listener),
    // There is no cleanUp. Autovacuum frees the space, and VACUUM FULL would stop every worker while it runs.
    close,
  };
  return driver;
}

// On Postgres a heartbeat is one row, which the thread writes over a connection of its own.

const toMilliseconds = (time: string): string => `(extract(epoch FROM ${time}) * 1000)::bigint`;

export const NOW = toMilliseconds("clock_timestamp()");
/** Nobody could write before the server started. */
export const SILENCE = `ABS(${NOW} - GREATEST(beat, ${toMilliseconds("pg_postmaster_start_time()")},
  (SELECT h.beat FROM baton_heartbeats h WHERE h.id = owner::json ->> 'heartbeat')))`;

/** It also removes the rows that killed processes have left. */
function buildBeat(address: Address): string {
  const table = address.qualify("baton_heartbeats");
  return `
    WITH stale AS (DELETE FROM ${table} WHERE id IN (
      SELECT id FROM ${table} WHERE id <> $1 AND beat < ${NOW} - 60000 FOR UPDATE SKIP LOCKED))
    INSERT INTO ${table} (id, beat) SELECT $1, ${NOW} FROM ${address.qualify("baton_require_format")}(${FORMAT_VERSION})
    ON CONFLICT (id) DO UPDATE SET beat = excluded.beat`;
}

const thread = new HeartbeatThread(`
  function open(id, { config, sql, paths }) {
    const { Pool } = require(require.resolve("pg", { paths }));
    const pool = new Pool({ ...config, max: 1, connectionTimeoutMillis: 3000, query_timeout: 3000 });
    pool.on("error", () => {});
    return { beat: () => pool.query(sql, [id]), close: () => pool.end() };
  }`);

export function startHeartbeat(address: Address, id: string): Heartbeat {
  const { types: _, ...config } = address.config();
  // A thread shares no modules with its process, so it looks for pg where the app would.
  return thread.start(id, { config, sql: buildBeat(address), paths: [dirname(process.argv[1] ?? "."), process.cwd()] });
}

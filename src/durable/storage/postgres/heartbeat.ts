// On Postgres a heartbeat is one row, which the thread writes over a connection of its own.
import { dirname } from "node:path";
import { type Heartbeat, HeartbeatThread } from "../heartbeat.js";
import { FORMAT_VERSION } from "../migrations/migrate.js";
import type { Address } from "./address.js";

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

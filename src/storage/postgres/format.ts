// Recognising and creating Baton's tables. They go in the first schema of the search path, beside any others.
import type { BatonError } from "../../errors.js";
import { FORMAT_VERSION, TABLES, tablesSql } from "../tables.js";
import type { Address } from "./address.js";
import type { Send } from "./pool.js";

/** "Btn1". */
const CREATION_LOCK = 0x42746e31;
const OURS = ["baton_format", ...TABLES];

const GUARDS = `
  CREATE OR REPLACE FUNCTION baton_append_only() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
  BEGIN
    IF TG_OP = 'DELETE' THEN
      IF NOT EXISTS (SELECT 1 FROM baton_runs WHERE thread = OLD.thread) THEN RETURN OLD; END IF;
    END IF;
    RAISE EXCEPTION 'the audit is append-only';
  END $$;
  ${["baton_audit", "baton_values"]
    .map(
      (table) => `
        CREATE TRIGGER ${table}_no_change BEFORE UPDATE OR DELETE ON ${table} FOR EACH ROW EXECUTE FUNCTION baton_append_only();
        CREATE TRIGGER ${table}_no_truncate BEFORE TRUNCATE ON ${table} EXECUTE FUNCTION baton_append_only();`,
    )
    .join("")}`;

/** Whether the tables are there. Throws if there are any that this release cannot use. Writes nothing. */
async function inspect(send: Send, address: Address): Promise<boolean> {
  const refused = (fault: string, fix: string): BatonError =>
    address.error("invalid_database", `${fault}. It was left untouched. ${fix}`);
  const [found] = await send(
    `SELECT current_setting('server_encoding') AS encoding, ARRAY(
       SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
       WHERE nspname = current_schema() AND relname = ANY($1)) AS tables`,
    [OURS],
  );
  const { encoding, tables } = found as { encoding: string; tables: string[] };
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII")
    throw refused(`has the encoding ${encoding}, which cannot hold all text`, "Create one with ENCODING 'UTF8'.");
  if (tables.length === 0) return false;
  const [format] = tables.includes("baton_format") ? await send("SELECT * FROM baton_format") : [];
  const version = format?.version;
  if (typeof version !== "number" || version < 1)
    throw refused(`has a table ${tables[0]} that is not Baton's`, "Give Baton a database or a schema of its own.");
  if (version > FORMAT_VERSION)
    throw refused(
      `has format ${version}, which is newer than the ${FORMAT_VERSION} that this release reads`,
      "Upgrade Baton.",
    );
  const missing = OURS.find((table) => !tables.includes(table));
  if (missing) throw refused(`is damaged (it has no table ${missing})`, "Restore it from a backup.");
  return true;
}

/** Creates the tables if need be. `alongside` creates the queue's, and so is under the same lock. */
export async function prepare(send: Send, address: Address, alongside: () => Promise<unknown>): Promise<void> {
  if (await inspect(send, address)) return void (await alongside());
  await send(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s';
    SELECT pg_advisory_xact_lock(${CREATION_LOCK})`);
  if (!(await inspect(send, address))) {
    const counted = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY";
    // Text is compared byte by byte, as on SQLite, whatever the server's locale.
    const tables = tablesSql({ given: "BIGINT PRIMARY KEY", rising: counted, unique: counted });
    await send(`${tables.replaceAll(" TEXT", ' TEXT COLLATE "C"')} ${GUARDS}
      CREATE TABLE baton_format (version INTEGER PRIMARY KEY); INSERT INTO baton_format VALUES (${FORMAT_VERSION})`);
  }
  await alongside();
  await send("COMMIT");
}

// Recognising and migrating Baton's tables. They go in the first schema of the search path, beside any others.
import type { BatonError } from "../../../core/errors.js";
import { query, type Work } from "../driver.js";
import { FORMAT_VERSION, listTables, migrate, NewerFormatError } from "../migrations/migrate.js";
import { runScript } from "../migrations/migration.js";
import type { Address } from "./address.js";
import { nameQueueSchema } from "./jobs.js";

/** "Btn1". */
const MIGRATION_LOCK = 0x42746e31;

/** Starts every transaction. The lock keeps a migration out until the transaction ends. */
export const REQUIRE_FORMAT = `LOCK baton_format IN ACCESS SHARE MODE; SELECT baton_require_format(${FORMAT_VERSION})`;

/** The database's format, or 0 if it has no tables. Throws if this release cannot use them. Writes nothing. */
export function* inspect(address: Address): Work<number> {
  const refused = (fault: string, fix: string): BatonError =>
    address.error("invalid_database", `${fault}. It was left untouched. ${fix}`);
  const [found] = yield* query(
    `SELECT current_setting('server_encoding') AS encoding, ARRAY(
       SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
       WHERE nspname = current_schema() AND relname LIKE 'baton%') AS tables`,
  );
  const { encoding, tables } = found as { encoding: string; tables: string[] };
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII")
    throw refused(`has the encoding ${encoding}, which cannot hold all text`, "Create one with ENCODING 'UTF8'.");
  const ours = ["baton_format", ...listTables(FORMAT_VERSION)].find((table) => tables.includes(table));
  if (!ours) return 0;
  const [format] = ours === "baton_format" ? yield* query("SELECT * FROM baton_format") : [];
  const version = format?.version;
  if (typeof version !== "number" || version < 1)
    throw refused(`has a table ${ours} that is not Baton's`, "Give Baton a database or a schema of its own.");
  if (version > FORMAT_VERSION) throw new NewerFormatError(address.name, version);
  // The table is looked for again: a migration may have ended since the list was read.
  for (const table of listTables(version).filter((name) => !tables.includes(name))) {
    const [{ oid } = {}] = yield* query("SELECT to_regclass(quote_ident(current_schema()) || ?) AS oid", `.${table}`);
    if (!oid) throw refused(`is damaged (it has no table ${table})`, "Restore it from a backup.");
  }
  return version;
}

/** One process migrates. The others wait for it, and then find nothing to do. */
export function* upgrade(address: Address): Work<void> {
  yield* query(`SELECT pg_advisory_xact_lock(${MIGRATION_LOCK})`);
  const from = yield* inspect(address);
  if (from === FORMAT_VERSION) return;
  if (from === 0)
    yield* runScript("CREATE TABLE baton_format (version INTEGER PRIMARY KEY); INSERT INTO baton_format VALUES (0)");
  yield* runScript("LOCK baton_format");
  yield* migrate("postgres", from);
  yield* query("UPDATE baton_format SET version = ?", FORMAT_VERSION);
}

/** The schema of the queue's tables. Throws if it is missing and the user cannot create it. */
export function* findQueueSchema(address: Address): Work<{ schema: string; exists: boolean }> {
  const [current] = yield* query("SELECT current_schema() AS name");
  const schema = nameQueueSchema(String(current?.name));
  const [{ found, allowed } = {}] = yield* query(
    "SELECT to_regnamespace(?) AS found, has_database_privilege(current_database(), 'CREATE') AS allowed",
    schema,
  );
  if (found || allowed) return { schema, exists: !!found };
  const fix = `Have its owner run "CREATE SCHEMA ${schema} AUTHORIZATION <user>", then try again`;
  throw address.error("storage_failed", `has no schema for the queue, and this user may not create one. ${fix}.`);
}

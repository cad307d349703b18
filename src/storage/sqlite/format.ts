// Recognising Baton's SQLite file.
import type { Database } from "better-sqlite3";
import { BatonError } from "../../errors.js";
import type { Work } from "../driver.js";
import { FORMAT_VERSION, listTables, migrate, NewerFormatError } from "../migrations/migrate.js";
import { runScript } from "../migrations/migration.js";

/** "Btn1" in the file's header. */
const APPLICATION_ID = 0x42746e31;
/** A full check reads the whole file. Damage in a larger one is reported when it is reached. */
const CHECKED_BYTES = 32 * 1024 * 1024;

export function refused(path: string, fault: string, fix: string): BatonError {
  return new BatonError("invalid_database", `The database "${path}" ${fault}. It was left untouched. ${fix}`);
}

export function notOurs(path: string): BatonError {
  return refused(path, "is not a Baton database", "Give Baton a file of its own.");
}

export function damaged(path: string, detail: string): BatonError {
  return refused(path, `is damaged (${detail})`, "Restore it from a backup, or try sqlite3's .recover on a copy.");
}

export function refuseNewer(path: string, format: number): void {
  if (format > FORMAT_VERSION) throw new NewerFormatError(`The database "${path}"`, format);
}

/** The file's format, or 0 if it is empty. Throws if it holds anything that this release cannot use. Writes nothing. */
export function inspect(db: Database, path: string, bytes: number): number {
  const tables = db.prepare("SELECT name FROM sqlite_master").pluck().all();
  const application = db.pragma("application_id", { simple: true });
  const version = Number(db.pragma("user_version", { simple: true }));
  if (tables.length === 0 && application === 0 && version === 0) return 0;
  if (application !== APPLICATION_ID) throw notOurs(path);
  refuseNewer(path, version);
  const missing = [...listTables(version), "baton_unshredded"].find((table) => !tables.includes(table));
  if (missing || version < 1) throw damaged(path, missing ? `it has no table ${missing}` : "it has no format version");
  const verdict = bytes <= CHECKED_BYTES ? String(db.pragma("quick_check(1)", { simple: true })) : "ok";
  if (verdict !== "ok") throw damaged(path, verdict.split("\n").at(-1) as string);
  return version;
}

export function* upgrade(from: number): Work<void> {
  if (from === FORMAT_VERSION) return;
  yield* migrate("sqlite", from);
  yield* runScript(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${FORMAT_VERSION}`);
}

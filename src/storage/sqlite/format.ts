// Recognising and creating Baton's SQLite file.
import type { Database } from "better-sqlite3";
import { BatonError } from "../../errors.js";
import { FORMAT_VERSION, TABLES, tablesSql } from "../tables.js";

/** "Btn1" in the file's header. */
const APPLICATION_ID = 0x42746e31;
/** A full check reads the whole file. Damage in a larger one is reported when it is reached. */
const CHECKED_BYTES = 32 * 1024 * 1024;

const REFUSE = "BEGIN SELECT RAISE(ABORT, 'the audit is append-only'); END;";
const WHILE_RUN_EXISTS = "WHEN EXISTS (SELECT 1 FROM baton_runs WHERE thread = OLD.thread)";
const GUARDS = `
  CREATE TRIGGER baton_audit_no_update BEFORE UPDATE ON baton_audit ${REFUSE}
  CREATE TRIGGER baton_audit_no_delete BEFORE DELETE ON baton_audit ${WHILE_RUN_EXISTS} ${REFUSE}
  CREATE TRIGGER baton_audit_no_replace BEFORE INSERT ON baton_audit
    WHEN EXISTS (SELECT 1 FROM baton_audit WHERE thread = NEW.thread AND seq >= NEW.seq) ${REFUSE}
  CREATE TRIGGER baton_values_no_update BEFORE UPDATE ON baton_values ${REFUSE}
  CREATE TRIGGER baton_values_no_delete BEFORE DELETE ON baton_values ${WHILE_RUN_EXISTS} ${REFUSE}
  CREATE TRIGGER baton_values_no_replace BEFORE INSERT ON baton_values
    WHEN EXISTS (SELECT 1 FROM baton_values WHERE thread = NEW.thread AND hash = NEW.hash)
    BEGIN SELECT RAISE(IGNORE); END;`;

/** Has a row for each deletion whose text may still be in the file. */
const UNSHREDDED = `
  CREATE TABLE baton_unshredded (position INTEGER PRIMARY KEY AUTOINCREMENT);
  CREATE TRIGGER baton_threads_deleted AFTER DELETE ON baton_threads
    BEGIN INSERT INTO baton_unshredded (position) VALUES (NULL); END;`;

export function refused(path: string, fault: string, fix: string): BatonError {
  return new BatonError("invalid_database", `The database "${path}" ${fault}. It was left untouched. ${fix}`);
}

export function notOurs(path: string): BatonError {
  return refused(path, "is not a Baton database", "Give Baton a file of its own.");
}

export function damaged(path: string, detail: string): BatonError {
  return refused(path, `is damaged (${detail})`, "Restore it from a backup, or try sqlite3's .recover on a copy.");
}

/** Whether the file is still empty. Throws if it holds anything that this release cannot use. Writes nothing. */
export function inspect(db: Database, path: string, bytes: number): "empty" | "ready" {
  const tables = db.prepare("SELECT name FROM sqlite_master").pluck().all();
  const [application, version] = ["application_id", "user_version"].map((name) => db.pragma(name, { simple: true }));
  if (tables.length === 0 && application === 0 && version === 0) return "empty";
  if (application !== APPLICATION_ID) throw notOurs(path);
  if (Number(version) > FORMAT_VERSION) {
    const fault = `has format ${version}, which is newer than the ${FORMAT_VERSION} that this release reads`;
    throw refused(path, fault, "Upgrade Baton.");
  }
  const missing = [...TABLES, "baton_unshredded"].find((table) => !tables.includes(table));
  if (missing || version !== FORMAT_VERSION)
    throw damaged(path, missing ? `it has no table ${missing}` : "it has no format version");
  const verdict = bytes <= CHECKED_BYTES ? String(db.pragma("quick_check(1)", { simple: true })) : "ok";
  if (verdict !== "ok") throw damaged(path, verdict.split("\n").at(-1) as string);
  return "ready";
}

export function create(db: Database): void {
  const key = "INTEGER PRIMARY KEY";
  db.exec(tablesSql({ given: key, rising: key, unique: `${key} AUTOINCREMENT` }) + GUARDS + UNSHREDDED);
  db.pragma(`application_id = ${APPLICATION_ID}`);
  db.pragma(`user_version = ${FORMAT_VERSION}`);
}

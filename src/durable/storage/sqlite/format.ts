// Recognising Baton's SQLite file.

import { existsSync, readFileSync, statSync } from "node:fs";
import Sqlite, { type Database } from "better-sqlite3";
import { BatonError, errorCode, errorMessage } from "../../../core/errors.js";
import type { Work } from "../driver.js";
import { FORMAT_VERSION, listTables, migrate, NewerFormatError } from "../migrations/migrate.js";
import { runScript } from "../migrations/migration.js";

/** "Btn1" in the file's header. */
const APPLICATION_ID = 0x42746e31;
/** A full check reads the whole file. Damage in a larger one is reported when it is reached. */
const CHECKED_BYTES = 32 * 1024 * 1024;

export function refuseNewer(path: string, format: number): void {
  if (format > FORMAT_VERSION) throw new NewerFormatError(`The database "${path}"`, format);
}

/** The file's format, or 0 if it is empty. Throws if it holds anything that this release cannot use. Writes nothing. */
export function inspect(db: Database, path: string, bytes: number): number {
  const tables = db.prepare("SELECT name FROM sqlite_master").pluck().all();
  const application = db.pragma("application_id", { simple: true });
  const version = Number(db.pragma("user_version", { simple: true }));
  if (tables.length === 0 && application === 0 && version === 0) return 0;
  if (application !== APPLICATION_ID) throw foreignFileError(path);
  refuseNewer(path, version);
  const missing = [...listTables(version), "baton_unshredded"].find((table) => !tables.includes(table));
  if (missing || version < 1)
    throw damagedFileError(path, missing ? `it has no table ${missing}` : "it has no format version");
  const verdict = bytes <= CHECKED_BYTES ? String(db.pragma("quick_check(1)", { simple: true })) : "ok";
  if (verdict !== "ok") throw damagedFileError(path, verdict.split("\n").at(-1) as string);
  return version;
}

const truncatedFileError = (path: string): BatonError => damagedFileError(path, "it has been cut short");

/** The same for a file that is not open yet, with the checks that SQLite does not make. */
export function inspectFile(path: string, timeout: number): number {
  const file = statSync(path, { throwIfNoEntry: false });
  if (file && !file.isFile()) throw refusedFileError(path, "is not a file", "Name a file, such as .baton/runs.db.");
  if (!file?.size) return 0;
  // SQLite takes a file of one byte for an empty one.
  if (file.size < 512)
    throw readFileSync(path).includes("SQLite format 3") ? truncatedFileError(path) : foreignFileError(path);
  // Closing a writable connection would fold a leftover log into the file; a read-only one would leave a new log behind.
  const logged = existsSync(`${path}-wal`);
  const db = new Sqlite(path, { readonly: logged, timeout });
  try {
    const found = db.transaction(() => inspect(db, path, file.size))();
    // SQLite reads the missing part of a last page as zeros. A log may still hold that page, as after a full disk.
    if (!logged && file.size % Number(db.pragma("page_size", { simple: true })) !== 0) throw truncatedFileError(path);
    return found;
  } finally {
    db.close();
  }
}

export function* upgrade(from: number): Work<void> {
  if (from === FORMAT_VERSION) return;
  yield* migrate("sqlite", from);
  yield* runScript(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${FORMAT_VERSION}`);
}

// What went wrong with a SQLite file, and how to mend it.

export function refusedFileError(path: string, fault: string, fix: string): BatonError {
  return new BatonError("invalid_database", `The database "${path}" ${fault}. It was left untouched. ${fix}`);
}

export function foreignFileError(path: string): BatonError {
  return refusedFileError(path, "is not a Baton database", "Give Baton a file of its own.");
}

export function damagedFileError(path: string, detail: string): BatonError {
  return refusedFileError(
    path,
    `is damaged (${detail})`,
    "Restore it from a backup, or try sqlite3's .recover on a copy.",
  );
}

function unbuiltModuleError(cause: unknown): BatonError {
  const fault = `SQLite's native module is missing, or was built for another Node than this one (${process.version})`;
  const approve =
    'If install scripts are blocked, first run "npm approve-scripts better-sqlite3" (or "pnpm approve-builds")';
  return new BatonError("storage_failed", `${fault}. Run "npm rebuild better-sqlite3". ${approve}.`, { cause });
}

export function explainError(path: string, error: unknown): unknown {
  const code = errorCode(error);
  if (code === "ERR_DLOPEN_FAILED" || errorMessage(error).includes("Could not locate the bindings file"))
    return unbuiltModuleError(error);
  if (code === "SQLITE_NOTADB") return foreignFileError(path);
  if (code.startsWith("SQLITE_CORRUPT")) return damagedFileError(path, errorMessage(error));
  if (!/^(SQLITE_|E[A-Z]+$)/.test(code)) return error;
  const fixes: [RegExp, string][] = [
    [/FULL|ENOSPC|IOERR/, "The disk may be full: free some space"],
    [
      /READONLY|CANTOPEN|PERM|EACCES|EROFS/,
      "Check that the file, its folder and any -wal or -shm file beside it are writable, not read-only",
    ],
    [/BUSY|LOCKED/, "Another process has held its lock for a minute: stop that process"],
  ];
  const fix = fixes.find(([pattern]) => pattern.test(code))?.[1] ?? "Check the path";
  const message = `The database "${path}" cannot be used: ${errorMessage(error)}. ${fix}, then try again.`;
  return new BatonError("storage_failed", message, { cause: error });
}

// What went wrong with a SQLite file, and how to mend it.
import { BatonError, errorCode, errorMessage } from "../../../core/errors.js";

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

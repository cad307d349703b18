import { chmodSync, existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { uptime } from "node:os";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite, { type Database } from "better-sqlite3";
import { BatonError, errorCode, errorMessage } from "../../errors.js";
import type { Driver, Work } from "../driver.js";
import { FORMAT_VERSION } from "../migrations/migrate.js";
import { damaged, inspect, notOurs, refused, refuseNewer, upgrade } from "./format.js";
import { HeartbeatFiles } from "./heartbeat.js";
import { createWorkRunner } from "./statements.js";

/** SQLite's own wait blocks the thread, so it is kept short, and the rest of the wait is spent asleep. */
const BLOCKING_WAIT_MS = 100;
const LOCK_WAIT_MS = 60_000;
const IN_LIST = "IN (SELECT value FROM json_each(?))";
/** A time from before a reboot can lie ahead. */
const SILENCE = `MIN(ABS(baton_now() - beat), ABS(baton_now() - IFNULL(baton_heartbeat(owner ->> 'heartbeat'), beat)))`;

function unbuilt(cause: unknown): BatonError {
  const fault = `SQLite's native module is missing, or was built for another Node than this one (${process.version})`;
  const approve =
    'If install scripts are blocked, first run "npm approve-scripts better-sqlite3" (or "pnpm approve-builds")';
  return new BatonError("storage_failed", `${fault}. Run "npm rebuild better-sqlite3". ${approve}.`, { cause });
}

function explain(path: string, error: unknown): unknown {
  const code = errorCode(error);
  if (code === "ERR_DLOPEN_FAILED" || errorMessage(error).includes("Could not locate the bindings file"))
    return unbuilt(error);
  if (code === "SQLITE_NOTADB") return notOurs(path);
  if (code.startsWith("SQLITE_CORRUPT")) return damaged(path, errorMessage(error));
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

async function patiently<T>(path: string, action: () => T): Promise<T> {
  const began = performance.now();
  for (;;) {
    try {
      return action();
    } catch (error) {
      const locked = /^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(errorCode(error));
      if (!locked || performance.now() - began > LOCK_WAIT_MS) throw explain(path, error);
      await sleep(2 + Math.random() * 10);
    }
  }
}

const cutShort = (path: string): BatonError => damaged(path, "it has been cut short");

function inspectFile(path: string): number {
  const file = statSync(path, { throwIfNoEntry: false });
  if (file && !file.isFile()) throw refused(path, "is not a file", "Name a file, such as .baton/runs.db.");
  if (!file?.size) return 0;
  // SQLite takes a file of one byte for an empty one.
  if (file.size < 512) throw readFileSync(path).includes("SQLite format 3") ? cutShort(path) : notOurs(path);
  // Closing a writable connection would fold a leftover log into the file; a read-only one would leave a new log behind.
  const logged = existsSync(`${path}-wal`);
  const db = new Sqlite(path, { readonly: logged, timeout: BLOCKING_WAIT_MS });
  try {
    const found = db.transaction(() => inspect(db, path, file.size))();
    // SQLite reads the missing part of a last page as zeros. A log may still hold that page, as after a full disk.
    if (!logged && file.size % Number(db.pragma("page_size", { simple: true })) !== 0) throw cutShort(path);
    return found;
  } finally {
    db.close();
  }
}

/** SQLite gives its side files the database's mode, so ones made while that was read-only would keep it so. */
function mendSideFiles(path: string): void {
  for (const side of [`${path}-wal`, `${path}-shm`]) {
    const file = statSync(side, { throwIfNoEntry: false });
    if (file && file.uid === process.getuid?.() && !(file.mode & 0o200) && statSync(path).mode & 0o200)
      chmodSync(side, statSync(path).mode);
  }
}

let clock = { readAt: Number.NEGATIVE_INFINITY, ms: 0 };

/** Every process on a SQLite file is on one host, and its uptime does not step back as the wall clock can. */
function hostTime(): number {
  // Reading it opens a file, and a lease does not need it to the millisecond.
  if (performance.now() - clock.readAt > 50) clock = { readAt: performance.now(), ms: Math.round(uptime() * 1000) };
  return clock.ms;
}

function connect(path: string): Database {
  const inMemory = path === ":memory:";
  const format = inMemory ? 0 : inspectFile(path);
  if (format > 0) mendSideFiles(path);
  else if (!inMemory) mkdirSync(dirname(path), { recursive: true });
  const db = new Sqlite(path, { timeout: BLOCKING_WAIT_MS });
  try {
    db.pragma("journal_mode = WAL");
    // A finished step must survive a power cut too, not only a killed process.
    db.pragma("synchronous = FULL");
    // A short log is soon written over, which syncs faster than a log that grows.
    db.pragma("wal_autocheckpoint = 256");
    // Not 16777216, by which the triggers of format 2 know the release before them.
    db.pragma("journal_size_limit = 16000000");
    db.function("baton_now", hostTime);
    // Another process may have migrated it meanwhile, so the format is read again under the lock.
    if (format < FORMAT_VERSION)
      db.transaction(() => createWorkRunner(db)(upgrade(inspect(db, path, Number.POSITIVE_INFINITY)))).immediate();
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

export async function openSqlite(path: string): Promise<Driver> {
  const db = await patiently(path, () => connect(path));
  const runWork = createWorkRunner(db);
  const format = await patiently(path, () => db.prepare("PRAGMA user_version").pluck());
  const transaction = db.transaction((work: Work<unknown>): unknown => {
    refuseNewer(path, format.get() as number);
    return runWork(work);
  });
  const whileOpen = <T>(action: () => unknown): Promise<T> =>
    patiently(path, () => {
      if (!db.open) throw new BatonError("storage_failed", `The database "${path}" is closed. Open it again.`);
      return action() as T;
    });

  const heartbeats = db.memory ? undefined : new HeartbeatFiles(path);
  db.function("baton_heartbeat", (id) => (heartbeats && id ? heartbeats.read(String(id)) : null));

  return {
    dialect: { now: "baton_now()", silence: SILENCE, inList: IN_LIST, inNumbers: IN_LIST, lock: "" },
    startHeartbeat: (id) => heartbeats?.start(id),
    read: (work) => whileOpen(() => transaction.deferred(work())),
    write: (work) => whileOpen(() => transaction.immediate(work())),
    async shred() {
      const last = await whileOpen(() => db.prepare("SELECT max(position) FROM baton_unshredded").pluck().get());
      if (last === null) return;
      // secure_delete is not enough: a page that was rebalanced can keep a stale copy of a row that moved.
      await whileOpen(() => db.exec("VACUUM"));
      await whileOpen(() => {
        const busy = db.pragma("wal_checkpoint(TRUNCATE)", { simple: true }) === 1;
        if (busy) throw Object.assign(new Error("a reader is holding its log"), { code: "SQLITE_BUSY" });
      });
      await whileOpen(() => db.prepare("DELETE FROM baton_unshredded WHERE position <= ?").run(last));
    },
    close: async () => void db.close(),
  };
}

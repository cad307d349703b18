import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite, { type Database, type Statement } from "better-sqlite3";
import { BatonError, errorCode } from "../../../core/errors.js";
import type { Driver, Effect, Row, Work } from "../driver.js";
import { groupCommits } from "../group-commit.js";
import { FORMAT_VERSION } from "../migrations/migrate.js";
import { explainError, inspect, inspectFile, refuseNewer, upgrade } from "./format.js";
import { HeartbeatFiles } from "./heartbeat.js";
import { deleteBlankedRows, deleteRows, findLeftovers, forgetLeftovers, rewriteSmallTables } from "./shred.js";

/** SQLite's own wait blocks the thread, so it is kept short, and the rest of the wait is spent asleep. */
const BLOCKING_WAIT_MS = 100;
const LOCK_WAIT_MS = 60_000;
const IN_LIST = "IN (SELECT value FROM json_each(?))";
/** A time from before a reboot can lie ahead. */
const SILENCE = `MIN(ABS(baton_now() - beat), ABS(baton_now() - IFNULL(baton_heartbeat(owner ->> 'heartbeat'), beat)))`;

async function retryWhileLocked<T>(path: string, action: () => T): Promise<T> {
  const began = performance.now();
  for (;;) {
    try {
      return action();
    } catch (error) {
      const locked = /^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(errorCode(error));
      if (!locked || performance.now() - began > LOCK_WAIT_MS) throw explainError(path, error);
      await sleep(2 + Math.random() * 10);
    }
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

/** For its owner alone. SQLite would let everyone read it, and gives its side files the same mode. */
function createFile(path: string): void {
  // Nothing is left behind if the native module cannot load.
  new Sqlite(":memory:").close();
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  // Appending leaves it whole if another process has just made it.
  writeFileSync(path, "", { flag: "a", mode: 0o600 });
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
  const format = inMemory ? 0 : inspectFile(path, BLOCKING_WAIT_MS);
  if (format > 0) mendSideFiles(path);
  else if (!inMemory && !existsSync(path)) createFile(path);
  const db = new Sqlite(path, { timeout: BLOCKING_WAIT_MS });
  try {
    db.pragma("journal_mode = WAL");
    // A finished step must survive a power cut too, not only a killed process.
    db.pragma("synchronous = FULL");
    // A short log is soon written over, which syncs faster than a log that grows.
    db.pragma("wal_autocheckpoint = 256");
    // Not 16777216, by which the triggers of format 2 know the release before them.
    db.pragma("journal_size_limit = 16000000");
    db.pragma("secure_delete = ON");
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
  const db = await retryWhileLocked(path, () => connect(path));
  const runWork = createWorkRunner(db);
  const format = await retryWhileLocked(path, () => db.prepare("PRAGMA user_version").pluck());
  const transaction = db.transaction((works: Work<unknown>[]): unknown[] => {
    refuseNewer(path, format.get() as number);
    return works.map(runWork);
  });
  const whileOpen = <T>(action: () => unknown): Promise<T> =>
    retryWhileLocked(path, () => {
      if (!db.open) throw new BatonError("storage_failed", `The database "${path}" is closed. Open it again.`);
      return action() as T;
    });

  const heartbeats = db.memory ? undefined : new HeartbeatFiles(path);
  db.function("baton_heartbeat", (id) => (heartbeats && id ? heartbeats.read(String(id)) : null));

  const read: Driver["read"] = (work) => whileOpen(() => transaction.deferred([work()])[0]);
  const write = groupCommits(
    (work) => whileOpen(() => transaction.immediate([work()])[0]),
    async (works) => transaction.immediate(works),
  );
  const emptyLog = (): Promise<void> =>
    whileOpen(() => {
      const busy = db.pragma("wal_checkpoint(TRUNCATE)", { simple: true }) === 1;
      if (busy) throw Object.assign(new Error("a reader is holding its log"), { code: "SQLITE_BUSY" });
    });

  async function vacuum(): Promise<void> {
    const last = await write(deleteBlankedRows);
    await whileOpen(() => db.exec("VACUUM"));
    await emptyLog();
    await write(() => forgetLeftovers(last));
  }

  return {
    dialect: {
      now: "baton_now()",
      wallClock: "round(unixepoch('subsec') * 1000)",
      silence: SILENCE,
      inList: IN_LIST,
      inNumbers: IN_LIST,
      lock: "",
      deleteRows,
    },
    startHeartbeat: (id) => heartbeats?.start(id),
    read,
    write,
    async cleanUp(after) {
      if (after === "rekey") return vacuum();
      const { last, scattered, wasteful } = await read(findLeftovers);
      if (last === null) return;
      if (after === "prune" || wasteful || (after === "erase" && scattered)) return vacuum();
      if (after !== "erase") return;
      await write(rewriteSmallTables);
      await emptyLog();
    },
    close: async () => void db.close(),
  };
}

// Effects as SQLite statements.

export type RunWork = <T>(work: Work<T>) => T;

/** Gives a function that runs work to its end, inside its caller's transaction. */
export function createWorkRunner(db: Database): RunWork {
  const statements = new Map<string, Statement>();
  const prepared = (sql: string): Statement => {
    if (!statements.has(sql)) statements.set(sql, db.prepare(sql));
    return statements.get(sql) as Statement;
  };

  function apply(effect: Effect): Row[] {
    if ("sql" in effect) {
      const statement = prepared(effect.sql);
      if (statement.reader) return statement.all(effect.args) as Row[];
      statement.run(effect.args);
    } else if ("script" in effect) {
      db.exec(effect.script);
    } else if ("into" in effect) {
      const { into, columns, rows, onConflict = "" } = effect;
      const statement = prepared(`INSERT INTO ${into} (${columns}) VALUES (${columns.map(() => "?")}) ${onConflict}`);
      for (const row of rows) statement.run(row);
    }
    return [];
  }

  return (work) => {
    let step = work.next([]);
    while (!step.done) step = work.next(apply(step.value));
    return step.value;
  };
}

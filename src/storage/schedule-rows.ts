// How far each schedule has got. It is kept apart from the runs, so that erasing a run does not bring its tick back.
import { type Driver, insert, query, type Work } from "./driver.js";
import { decryptRows } from "./encryption/cipher.js";
import { createThread, findThread } from "./threads.js";

export interface ScheduleAddress {
  tenant: string;
  /** Stands for all but its input, since a name stays readable under a key. */
  name: string;
  /** A hash. */
  input: string;
}

/** Gives the schedule's thread, which is the same in every worker. One that is new starts from `now`. */
export function registerSchedule(
  driver: Driver,
  { tenant, name, input }: ScheduleAddress,
  now: number,
): Promise<number> {
  return driver.write(function* () {
    // Schedules that differ only in their input are numbered.
    for (let number = 1; ; number += 1) {
      const threadName = { tenant, kind: "schedule" as const, name: `${name}-${number}` };
      const created = yield* createThread(threadName);
      if (created !== undefined) {
        yield* insert("baton_schedules", ["thread", "input", "done_until"], [[created, input, now]]);
        return created;
      }
      const thread = (yield* findThread(threadName, driver.dialect.lock)) as number;
      const rows = yield* query<{ input: string }>("SELECT input FROM baton_schedules WHERE thread = ?", thread);
      const [known] = yield* decryptRows(thread, "baton_schedules", rows);
      if (known?.input === input) return thread;
    }
  });
}

/** The schedule's last tick, or else when it was first seen. */
export async function loadDoneUntil(driver: Driver, thread: number): Promise<number | undefined> {
  const sql = 'SELECT done_until AS "doneUntil" FROM baton_schedules WHERE thread = ?';
  return (await driver.read(() => query<{ doneUntil: number }>(sql, thread)))[0]?.doneUntil;
}

/** Gives `false` if another worker has moved the schedule on from `seen`. */
export function* claimTick(thread: number, seen: number, tick: number): Work<boolean> {
  const sql = "UPDATE baton_schedules SET done_until = ? WHERE thread = ? AND done_until = ? RETURNING thread";
  return (yield* query(sql, tick, thread, seen)).length > 0;
}

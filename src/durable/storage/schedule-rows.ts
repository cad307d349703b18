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

interface ScheduleRow {
  thread: number;
  input: string;
  doneUntil: number;
  replaced: number;
}

/** Schedules that differ only in their input are numbered. Gives them all, with a new one if none has this input. */
function* lockAlike(driver: Driver, { tenant, name, input }: ScheduleAddress): Work<ScheduleRow[]> {
  const alike: ScheduleRow[] = [];
  for (let number = 1; ; number += 1) {
    const threadName = { tenant, kind: "schedule" as const, name: `${name}-${number}` };
    const created = alike.some((row) => row.input === input) ? undefined : yield* createThread(threadName);
    // Like one that was replaced, it has yet to take its place.
    if (created !== undefined)
      yield* insert("baton_schedules", ["thread", "input", "done_until", "replaced"], [[created, input, 0, 1]]);
    const thread = yield* findThread(threadName, driver.dialect.lock);
    if (thread === undefined) return alike;
    const sql = `SELECT thread, input, done_until AS "doneUntil", replaced FROM baton_schedules WHERE thread = ?`;
    alike.push(...(yield* decryptRows(thread, "baton_schedules", yield* query<ScheduleRow>(sql, thread))));
  }
}

/**
 * Gives the schedule's thread, which is the same in every worker. One that is new or has come back goes on from a like one
 * whose input is not among those `served`, and otherwise starts from `now`.
 */
export function registerSchedule(
  driver: Driver,
  address: ScheduleAddress,
  served: string[],
  now: number,
): Promise<number> {
  return driver.write(function* () {
    const alike = yield* lockAlike(driver, address);
    const { thread, doneUntil, replaced } = alike.find(({ input }) => input === address.input) as ScheduleRow;
    if (!replaced) return thread;
    const [previous] = alike
      .filter((row) => !row.replaced && !served.includes(row.input))
      .sort((a, b) => b.doneUntil - a.doneUntil);
    if (previous) yield* query("UPDATE baton_schedules SET replaced = 1 WHERE thread = ?", previous.thread);
    const from = Math.max(doneUntil, previous?.doneUntil ?? now);
    yield* query("UPDATE baton_schedules SET replaced = 0, done_until = ? WHERE thread = ?", from, thread);
    return thread;
  });
}

/** The schedule's last tick, or else when it was first seen. */
export async function loadDoneUntil(driver: Driver, thread: number): Promise<number | undefined> {
  const sql = 'SELECT done_until AS "doneUntil" FROM baton_schedules WHERE thread = ?';
  return (await driver.read(() => query<{ doneUntil: number }>(sql, thread)))[0]?.doneUntil;
}

/** Gives `false` if another worker has moved the schedule on from `seen`. One that still ticks was not replaced after all. */
export function* claimTick(thread: number, seen: number, tick: number): Work<boolean> {
  const sql =
    "UPDATE baton_schedules SET replaced = 0, done_until = ? WHERE thread = ? AND done_until = ? RETURNING thread";
  return (yield* query(sql, tick, thread, seen)).length > 0;
}

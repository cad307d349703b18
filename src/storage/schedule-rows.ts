// How far each schedule has got. It is kept apart from the runs, so that erasing a run does not bring its tick back.
import { type Driver, query, type Work } from "./driver.js";

/** A schedule that is new starts from `now`. */
export async function registerSchedule(driver: Driver, key: string, now: number): Promise<void> {
  const sql = "INSERT INTO baton_schedules (key, done_until) VALUES (?, ?) ON CONFLICT DO NOTHING";
  await driver.write(() => query(sql, key, now));
}

/** The schedule's last tick, or else when it was first seen. */
export async function loadDoneUntil(driver: Driver, key: string): Promise<number | undefined> {
  const sql = 'SELECT done_until AS "doneUntil" FROM baton_schedules WHERE key = ?';
  return (await driver.read(() => query<{ doneUntil: number }>(sql, key)))[0]?.doneUntil;
}

/** Gives `false` if another worker has moved the schedule on from `seen`. */
export function* claimTick(key: string, seen: number, tick: number): Work<boolean> {
  const sql = "UPDATE baton_schedules SET done_until = ? WHERE key = ? AND done_until = ? RETURNING key";
  return (yield* query(sql, tick, key, seen)).length > 0;
}

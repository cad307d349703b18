// The limits that all processes share. A place belongs to one ownership of a run, and so lasts no longer than its lease.
import { computeSpacing } from "../../core/steps/limit.js";
import type { Limit } from "../../core/steps/runtime.js";
import { type Driver, escapeName, insert, query, type Work } from "./driver.js";
import { parseRunRow, type RunRow, selectRuns } from "./runs/run-rows.js";

export interface PlaceRow {
  id: string;
  thread: number;
  epoch: number;
}

/** `"full"` when others hold the places or are first in line, which only asking again can show to have changed. */
export type Admission = "taken" | "full" | { waitMs: number };

function* lockLimit(dialect: Driver["dialect"], name: string): Work<{ startedAt: number; now: number }> {
  const [found] = yield* query<{ startedAt: number }>(
    `SELECT started_at AS "startedAt" FROM baton_limits WHERE name = ? ${dialect.lock}`,
    name,
  );
  if (!found) {
    yield* insert("baton_limits", ["name", "started_at"], [[name, 0]], "ON CONFLICT DO NOTHING");
    return yield* lockLimit(dialect, name);
  }
  const [{ now } = { now: 0 }] = yield* query<{ now: number }>(`SELECT ${dialect.wallClock} AS now`);
  // The clock has stepped back.
  if (found.startedAt > now) yield* markStart(name, now);
  return { startedAt: Math.min(found.startedAt, now), now };
}

function* markStart(name: string, now: number): Work<void> {
  yield* query("UPDATE baton_limits SET started_at = ? WHERE name = ?", now, name);
}

/** A place that cannot be had yet is put in line, so that a busy process cannot keep the others out. */
export function* takePlace(driver: Driver, limit: Limit, { id, thread, epoch }: PlaceRow): Work<Admission> {
  const name = escapeName(limit.name);
  const { startedAt, now } = yield* lockLimit(driver.dialect, name);
  const places = yield* query<{ id: string; held: number }>(
    "SELECT id, held FROM baton_places WHERE name = ? ORDER BY position",
    name,
  );
  const own = places.find((place) => place.id === id);
  // An earlier try at this transaction has landed.
  if (own?.held) return "taken";
  const held = places.filter((place) => place.held).length;
  const ahead = places.slice(0, own && places.indexOf(own)).filter((place) => !place.held).length;
  const waitMs = computeSpacing(limit, now - startedAt);
  const isFull = held + ahead >= (limit.concurrency ?? Infinity) || (limit.perMinute !== undefined && ahead > 0);
  const isTaken = waitMs === 0 && !isFull;
  if (isTaken) yield* markStart(name, now);
  if (isTaken && limit.concurrency === undefined) yield* leavePlace(id);
  else if (isTaken || !own) {
    const row = [id, name, Number(isTaken), thread, epoch];
    const hold = "ON CONFLICT (id) DO UPDATE SET held = 1";
    yield* insert("baton_places", ["id", "name", "held", "thread", "epoch"], [row], hold);
  }
  return isTaken ? "taken" : waitMs > 0 ? { waitMs } : "full";
}

export function* leavePlace(id: string): Work<void> {
  yield* query("DELETE FROM baton_places WHERE id = ?", id);
}

/** Frees the places of runs whose owner has died, or has given them up. */
export function* freeDeadPlaces(driver: Driver, hasLiveOwner: (run: RunRow) => boolean): Work<void> {
  const places = yield* query<PlaceRow>("SELECT id, thread, epoch FROM baton_places");
  const threads = JSON.stringify(places.map(({ thread }) => thread));
  const runs = (yield* selectRuns(driver, `thread ${driver.dialect.inNumbers}`, threads)).map(parseRunRow);
  const live = new Map(runs.filter(hasLiveOwner).map(({ thread, epoch }) => [thread, epoch]));
  for (const { id, thread, epoch } of places) if (live.get(thread) !== epoch) yield* leavePlace(id);
}

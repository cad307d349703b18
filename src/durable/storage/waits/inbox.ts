// A tenant's open questions across its runs, oldest first.
import { awaits } from "../../../core/waits/signers.js";
import { type Argument, type Driver, escapeName, query, unescapeName, type Work } from "../driver.js";
import { IN_TIME } from "./races.js";
import { type StoredWait, selectWaits } from "./wait-rows.js";

/** A place in the inbox's order. */
export interface InboxPlace {
  askedAt: number;
  position: number;
}

/** Only the questions of one workflow, or of one kind. */
export interface InboxPart {
  workflow?: string | undefined;
  kind?: string | undefined;
}

export interface InboxFilter extends InboxPart {
  tenant: string;
  /** Without it, every question. */
  roles: string[] | undefined;
  /** Only the questions that wait for this person. */
  name?: string | undefined;
  after: InboxPlace;
  /** Questions that were due by then take no answer, and are left out. */
  now: number;
  limit: number;
}

export type InboxRow = InboxPlace & { runId: string; workflow: string; wait: StoredWait };
type Found = InboxPlace & { thread: number; id: string; runId: string; workflow: string };

/** The database uses the inbox's indexes only for a query that repeats their condition. */
export const QUESTIONS = "state = 'open' AND kind NOT IN ('sleep', 'event')";

function* findOldest(filter: InboxFilter, role: string | undefined): Work<Found[]> {
  const { tenant, workflow, kind, after, now, limit } = filter;
  const equal = Object.entries({ tenant, role, workflow, kind }).filter(([, value]) => value !== undefined);
  const whose: Argument[] = equal.map(([, value]) => escapeName(value as string));
  return yield* query<Found>(
    `SELECT thread, id, workflow, position, asked_at AS "askedAt",
       (SELECT id FROM baton_runs r WHERE r.thread = w.thread) AS "runId"
     FROM baton_waits w
     WHERE ${equal.map(([column]) => `${column} = ?`).join(" AND ")} AND ${QUESTIONS}
       AND (asked_at, position) > (?, ?) AND ${IN_TIME}
     ORDER BY asked_at, position LIMIT ?`,
    ...whose,
    ...[after.askedAt, after.position, now, now, limit],
  );
}

export function loadInbox(driver: Driver, filter: InboxFilter): Promise<InboxRow[]> {
  return driver.read(function* () {
    const { name, limit } = filter;
    const rows: InboxRow[] = [];
    // Names are values, and may be encrypted, so a page that they thin out is filled from the next.
    for (let after: InboxPlace | undefined = filter.after; after; ) {
      // One walk of the index for each role costs the same however many questions wait.
      const found: Found[] = [];
      for (const role of filter.roles ?? [undefined]) found.push(...(yield* findOldest({ ...filter, after }, role)));
      found.sort((a, b) => a.askedAt - b.askedAt || a.position - b.position);
      for (const { thread, id, runId, workflow, ...place } of found.slice(0, limit)) {
        const [wait] = yield* selectWaits(driver, "thread = ? AND id = ?", thread, id);
        if (!wait || (name !== undefined && !awaits(wait, name))) continue;
        if (rows.push({ ...place, runId: unescapeName(runId), workflow: unescapeName(workflow), wait }) === limit)
          return rows;
      }
      after = found[limit - 1];
    }
    return rows;
  });
}

export async function findPlace(driver: Driver, thread: number, id: string): Promise<InboxPlace | undefined> {
  const sql = 'SELECT position, asked_at AS "askedAt" FROM baton_waits WHERE thread = ? AND id = ?';
  return (await driver.read(() => query<InboxPlace>(sql, thread, escapeName(id))))[0];
}

/** A run's wait with this id, whether it is still open or not. */
export async function findWait(driver: Driver, thread: number, id: string): Promise<StoredWait | undefined> {
  return (await driver.read(() => selectWaits(driver, "thread = ? AND id = ?", thread, escapeName(id))))[0];
}

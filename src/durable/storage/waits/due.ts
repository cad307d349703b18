// How a worker finds the waiting runs whose time has come, and puts them in the queue.
import { type Driver, encodeNames, escapeName, query, unescapeName } from "../driver.js";
import { lockRun, nextUpdatedAt, parseRunRow, updateQueue } from "../runs/run-rows.js";
import { expireWaits } from "./wait-rows.js";

const AT_ONCE = 100;

export async function isDue(driver: Driver, thread: number, now: number): Promise<boolean> {
  const sql = "SELECT 1 FROM baton_waits WHERE thread = ? AND state = 'open' AND due_at <= ? LIMIT 1";
  return (await driver.read(() => query(sql, thread, now))).length > 0;
}

/** Queues some of a workflow's due runs, the longest due first. Gives their tenants, and whether there may be more. */
export async function queueDueRuns(
  driver: Driver,
  workflow: string,
  exceptTenants: string[],
  now: number,
): Promise<{ tenants: string[]; more: boolean }> {
  const due = await driver.read(() =>
    query<{ thread: number; tenant: string }>(
      `SELECT thread, tenant FROM baton_waits w
       WHERE workflow = ? AND state = 'open' AND due_at <= ? AND NOT tenant ${driver.dialect.inList}
         AND (SELECT status FROM baton_runs r WHERE r.thread = w.thread) = 'waiting'
       ORDER BY due_at LIMIT ${AT_ONCE}`,
      escapeName(workflow),
      now,
      encodeNames(exceptTenants),
    ),
  );
  // Workers lock runs in one order, so that they cannot deadlock.
  const threads = [...new Set(due.map(({ thread }) => thread))].sort((a, b) => a - b);
  if (threads.length > 0) {
    await driver.write(function* () {
      for (const thread of threads) {
        const raw = yield* lockRun(driver, thread);
        // Its due waits leave the index, so that a backlog is not read again while it stands in the queue.
        if (raw?.status !== "waiting" || !(yield* expireWaits(thread, now))) continue;
        const run = parseRunRow(raw);
        const sql = "UPDATE baton_runs SET status = 'queued', epoch = epoch + 1, updated_at = ? WHERE thread = ?";
        yield* query(sql, nextUpdatedAt(run, now), thread);
        yield* updateQueue(run, "queued");
      }
    });
  }
  return { tenants: [...new Set(due.map(({ tenant }) => unescapeName(tenant)))], more: due.length === AT_ONCE };
}

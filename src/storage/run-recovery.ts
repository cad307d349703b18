// How a worker gets a run that nobody is running back into the queue.
import { ACTIVE, type Driver, type Job, namesList, query } from "./driver.js";
import { announce, lockRun, type RunRow, rowOf, selectRuns, silenceSql, touched } from "./run-rows.js";

/** These workflows' running runs whose owner has not written for a while. */
export async function silentRuns(driver: Driver, workflows: string[], forMs: number): Promise<RunRow[]> {
  const sql = `${ACTIVE} AND status = 'running' AND workflow ${driver.dialect.inList} AND ${silenceSql(driver)} >= ?`;
  return (await driver.read(() => selectRuns(driver, sql, namesList(workflows), forMs))).map(rowOf);
}

/** Takes a run from its owner and queues it, unless the owner has written since `seen`. */
export function requeue(driver: Driver, seen: RunRow): Promise<void> {
  return driver.write(function* () {
    const changed = yield* query(
      `UPDATE baton_runs SET status = 'queued', owner = NULL, epoch = epoch + 1, running = '[]', last_commit = '', updated_at = ?
       WHERE thread = ? AND epoch = ? AND status = 'running' AND updated_at = ? RETURNING thread`,
      touched(seen),
      seen.thread,
      seen.epoch,
      seen.updatedAt,
    );
    if (changed.length > 0) yield* announce(seen, "queued");
  });
}

/** For a job that a worker took and could not act on: offers it again later, or removes it if its run needs none. */
export function putBack(driver: Driver, job: Job, delayMs: number): Promise<void> {
  return driver.write(function* () {
    const raw = yield* lockRun(driver, job.thread);
    const run = raw && rowOf(raw);
    const status = run?.workflow === job.workflow ? run.status : undefined;
    if (run && status === "queued") yield { queued: run, delayMs };
    else if (status !== "running") yield { unqueued: job };
  });
}

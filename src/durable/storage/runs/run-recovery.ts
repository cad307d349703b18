// Watching running runs, and getting those that nobody is running back into the queue.
import { ACTIVE, type Driver, encodeNames, type Job, query } from "../driver.js";
import { lockRun, nextUpdatedAt, parseRunRow, type RunRow, selectRuns, updateQueue } from "./run-rows.js";

export type PolledRun = Pick<RunRow, "thread" | "epoch" | "status" | "seq" | "silentMs">;

/** By thread. A run that has been erased is left out. */
export async function pollRuns(driver: Driver, threads: number[]): Promise<Map<number, PolledRun>> {
  const { silence, inNumbers } = driver.dialect;
  const sql = `SELECT thread, epoch, status, seq, ${silence} AS "silentMs" FROM baton_runs WHERE thread ${inNumbers}`;
  const runs = await driver.read(() => query<PolledRun>(sql, JSON.stringify(threads)));
  return new Map(runs.map((run) => [run.thread, run]));
}

/** Leaves any run that these owners still have without one, so that it can be taken over. */
export async function disownRuns(driver: Driver, owners: string[]): Promise<void> {
  const sql = `UPDATE baton_runs SET owner = NULL WHERE ${ACTIVE} AND status = 'running' AND owner ${driver.dialect.inList}`;
  await driver.write(() => query(sql, JSON.stringify(owners)));
}

/** These workflows' running runs whose owner has been silent for a while. */
export async function listSilentRuns(driver: Driver, workflows: string[], forMs: number): Promise<RunRow[]> {
  const sql = `${ACTIVE} AND status = 'running' AND workflow ${driver.dialect.inList} AND ${driver.dialect.silence} >= ?`;
  return (await driver.read(() => selectRuns(driver, sql, encodeNames(workflows), forMs))).map(parseRunRow);
}

/** Takes a run from its owner and queues it, unless the owner has come back while this waited for the lock. */
export function requeue(
  driver: Driver,
  thread: number,
  hasLiveOwner: (run: RunRow) => boolean,
  now = Date.now(),
): Promise<void> {
  return driver.write(function* () {
    const raw = yield* lockRun(driver, thread);
    const run = raw && parseRunRow(raw);
    if (run?.status !== "running" || hasLiveOwner(run)) return;
    yield* query(
      `UPDATE baton_runs SET status = 'queued', owner = NULL, epoch = epoch + 1, running = '[]', last_commit = '', updated_at = ?
       WHERE thread = ?`,
      nextUpdatedAt(run, now),
      thread,
    );
    yield* updateQueue(run, "queued");
  });
}

/** For a job that a worker took and could not act on: offers it again later, or removes it if its run needs none. */
export function putBack(driver: Driver, job: Job, delayMs: number): Promise<void> {
  return driver.write(function* () {
    const raw = yield* lockRun(driver, job.thread);
    const run = raw && parseRunRow(raw);
    yield run?.workflow === job.workflow && run.status === "queued" ? { queued: run, delayMs } : { unqueued: job };
  });
}

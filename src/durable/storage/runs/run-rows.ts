// The rows of the run table.
import { qualifyName } from "../../../core/flow/paths.js";
import type { Budget } from "../../../core/steps/runtime.js";
import {
  type Argument,
  type Driver,
  escapeName,
  execute,
  insert,
  query,
  type RunAddress,
  unescapeName,
  type Work,
} from "../driver.js";
import { loadCipher } from "../encryption/cipher.js";
import type { Chain } from "./audit-rows.js";
import type { StoredLabels } from "./label-rows.js";
import { findThreads, type RunSearch } from "./run-search.js";

export type Status = "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled" | "rolled_back";

export interface RunRow extends RunAddress, Chain {
  status: Status;
  epoch: number;
  owner: string | null;
  /** How long ago the owner last wrote or sent a heartbeat, by the database's clock. */
  silentMs: number;
  createdAt: string;
  updatedAt: string;
  running: string[];
  labels: StoredLabels;
}

interface Failure {
  code: string;
  step: string;
}

/** What storage knows of a run's state. */
export interface Failures<F = Failure> {
  error?: F | undefined;
  replacedBy?: string;
  rollback?: { cause?: F | undefined };
}

/** The error that a run shows, and is found by. One that has been resumed still holds its last, and shows none. */
export function findError<F>(status: Status, { error, replacedBy, rollback }: Failures<F>): F | undefined {
  return status === "failed" || (replacedBy && !rollback) ? error : rollback?.cause;
}

export const ERROR_COLUMNS = "error_path, error_step, error_code";

export function toErrorCells(status: Status, state: Failures): Argument[] {
  const error = findError(status, state);
  return error ? [error.step, qualifyName(error.step), error.code].map(escapeName) : [null, null, null];
}

export type RawRunRow = Omit<RunRow, "running" | "labels"> & {
  running: string;
  labels: string | null;
  state: string;
  lastCommit: string;
};

export function parseRunRow({ state: _, lastCommit: __, ...raw }: RawRunRow): RunRow {
  const [tenant, id, workflow] = [raw.tenant, raw.id, raw.workflow].map(unescapeName) as [string, string, string];
  return { ...raw, tenant, id, workflow, running: JSON.parse(raw.running), labels: JSON.parse(raw.labels || "{}") };
}

/** The clock may step back; a run's time of change does not. */
export function nextUpdatedAt({ updatedAt }: RunRow, time: number): string {
  const now = new Date(time).toISOString();
  return now > updatedAt ? now : updatedAt;
}

/** Stores a run that has just changed hands. Its first epoch is its creation. */
export function saveRun(
  { dialect }: Driver,
  run: RunRow & { state: string },
  commit: string,
  error: Argument[],
): Work<void> {
  const columns = `${ERROR_COLUMNS}, status, owner, epoch, last_commit, updated_at, seq, head, state, running, beat`;
  const marks = `?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '[]', ${dialect.now}`;
  const values = [
    ...error,
    run.status,
    run.owner,
    run.epoch,
    commit,
    run.updatedAt,
    run.seq,
    run.head,
    run.state,
    run.thread,
  ];
  if (run.epoch > 1) return execute(`UPDATE baton_runs SET (${columns}) = (${marks}) WHERE thread = ?`, ...values);
  return execute(
    `INSERT INTO baton_runs (${columns}, thread, tenant, id, workflow, created_at) VALUES (${marks}, ?, ?, ?, ?, ?)`,
    ...values,
    ...[run.tenant, run.id, run.workflow].map(escapeName),
    run.createdAt,
  );
}

/** A run has a job in the queue only while it is queued. `run` is as it was before the change. */
export function* updateQueue(run: RunRow, status: Status): Work<void> {
  if (status === "queued") yield { queued: run, underWay: run.epoch > 0 };
  else if (run.status === "queued") yield { unqueued: run };
}

export function* selectRuns(driver: Driver, rest: string, ...args: Argument[]): Work<RawRunRow[]> {
  const raws = yield* query<RawRunRow>(
    `SELECT thread, tenant, id, workflow, status, epoch, owner, ${driver.dialect.silence} AS "silentMs", created_at AS "createdAt",
       updated_at AS "updatedAt", seq, head, running, state, labels, last_commit AS "lastCommit" FROM baton_runs WHERE ${rest}`,
    ...args,
  );
  // An outage that cut this process off may have cut the owner off too, so it does not count as silence.
  const reachableMs = driver.reachableMs?.() ?? Number.POSITIVE_INFINITY;
  for (const raw of raws) {
    raw.silentMs = Math.min(raw.silentMs, reachableMs);
    // The state is left for whoever needs it, so that a damaged run can still be found, verified and erased.
    const { head, labels } = raw;
    Object.assign(raw, (yield* loadCipher(raw.thread)).decrypt("baton_runs", { head, labels }, ""));
  }
  return raws;
}

export function* findRun(driver: Driver, tenant: string, id: string): Work<RawRunRow | undefined> {
  const sql = "thread = (SELECT thread FROM baton_threads WHERE tenant = ? AND kind = 'run' AND name = ?)";
  return (yield* selectRuns(driver, sql, escapeName(tenant), escapeName(id)))[0];
}

export function* lockRun(driver: Driver, thread: number): Work<RawRunRow | undefined> {
  return (yield* selectRuns(driver, `thread = ? ${driver.dialect.lock}`, thread))[0];
}

export function* matchingRuns(driver: Driver, search: RunSearch): Work<RawRunRow[]> {
  const sql = `thread ${driver.dialect.inNumbers} ORDER BY thread ${search.from === undefined ? "DESC" : "ASC"}`;
  return yield* selectRuns(driver, sql, JSON.stringify(yield* findThreads(search)));
}

/** How many of a workflow's runs have each status. It reads an index alone. */
export async function countRuns(
  driver: Driver,
  tenant: string,
  workflow: string,
): Promise<Partial<Record<Status, number>>> {
  const sql = "SELECT status, count(*) AS runs FROM baton_runs WHERE tenant = ? AND workflow = ? GROUP BY status";
  const rows = await driver.read(() =>
    query<{ status: Status; runs: number }>(sql, ...[tenant, workflow].map(escapeName)),
  );
  return Object.fromEntries(rows.map(({ status, runs }) => [status, runs]));
}

// A budget has a row of its own, so that a call can replace it while another process owns the run.

export function* saveBudget(thread: number, budget: Budget | undefined): Work<void> {
  if (!budget) return;
  // 0 stands for no bound.
  const { tokens = 0, cost = 0 } = budget;
  const replace = "ON CONFLICT (thread) DO UPDATE SET tokens = excluded.tokens, cost = excluded.cost";
  yield* insert("baton_budgets", ["thread", "tokens", "cost"], [[thread, tokens, cost]], replace);
}

export async function loadBudget(driver: Driver, thread: number): Promise<Budget | undefined> {
  const sql = "SELECT tokens, cost FROM baton_budgets WHERE thread = ?";
  const [row] = await driver.read(() => query<{ tokens: number; cost: number }>(sql, thread));
  return row && { tokens: row.tokens || undefined, cost: row.cost || undefined };
}

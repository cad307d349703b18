// One action on every run that a filter finds, a page at a time.
import pLimit from "p-limit";
import { errorCode } from "../../core/errors.js";
import type { RunRow } from "../storage/runs/run-rows.js";
import type { RunFilter } from "./filter.js";
import type { RunRepository } from "./repository.js";
import { hasEnded, type Run, type RunStatus } from "./run.js";

const PAGE = 200;
const AT_ONCE = 20;

export interface BulkResult {
  /** How many runs it changed. One that needed nothing, such as a completed run, is in neither count. */
  done: number;
  refused: { id: string; code: string }[];
}

/** The actions on every run that a filter finds. One run's refusal does not stop the rest. */
export interface BulkActions {
  /** Queues each for a worker. */
  resumeAll(filter?: RunFilter): Promise<BulkResult>;
  cancelAll(filter?: RunFilter): Promise<BulkResult>;
}

/** Which runs each action is tried on, and the status that shows that it acted. */
const RULES: Record<keyof BulkActions, { concerns(status: RunStatus): boolean; leaves: RunStatus }> = {
  resumeAll: { concerns: (status) => status !== "completed" && status !== "queued", leaves: "queued" },
  cancelAll: { concerns: (status) => !hasEnded(status), leaves: "cancelled" },
};

export interface BulkScope {
  records: RunRepository;
  /** Acts on one run. To resume it takes its workflow's code, which each caller finds in its own way. */
  act(run: RunRow): Promise<Pick<Run, "status">>;
  /** From `survey`: runs that have started since are left alone. */
  before?: number | undefined;
  /** Called for each run that has been tried. */
  onTried?(): void;
  signal?: AbortSignal;
}

async function* listConcerned(
  action: keyof BulkActions,
  records: RunRepository,
  filter: RunFilter,
  start?: number,
): AsyncGenerator<RunRow[]> {
  const { store } = records.connection;
  const search = await records.prepareSearch(filter);
  for (let before = start; search; ) {
    const page = await store.rows({ ...search, before, limit: PAGE });
    yield page.filter(({ status }) => RULES[action].concerns(status));
    if (page.length < PAGE) return;
    before = page.at(-1)?.thread;
    // SQLite answers without yielding, which would hold up this process's runs.
    await new Promise(setImmediate);
  }
}

export interface Survey {
  count: number;
  byStatus: Partial<Record<RunStatus, number>>;
  /** Besides those: the runs that will refuse, since they were cancelled or rolled back. */
  ended: number;
  before: number;
}

/** What the action would be tried on, to show before asking. */
export async function survey(
  action: keyof BulkActions,
  records: RunRepository,
  filter: RunFilter,
  before?: number,
): Promise<Survey> {
  const found: Survey = { count: 0, byStatus: {}, ended: 0, before: 0 };
  for await (const page of listConcerned(action, records, filter, before)) {
    for (const { status, thread } of page) {
      found[hasEnded(status) ? "ended" : "count"] += 1;
      if (!hasEnded(status)) found.byStatus[status] = (found.byStatus[status] ?? 0) + 1;
      found.before = Math.max(found.before, thread + 1);
    }
  }
  return found;
}

export async function actOnAll(
  action: keyof BulkActions,
  scope: BulkScope,
  filter: RunFilter = {},
): Promise<BulkResult> {
  const { records, act, before, onTried, signal } = scope;
  const result: BulkResult = { done: 0, refused: [] };
  const limit = pLimit(AT_ONCE);

  async function attempt(run: RunRow): Promise<BulkResult["refused"]> {
    if (signal?.aborted) return [];
    try {
      const { status } = await act(run);
      if (status === RULES[action].leaves) result.done += 1;
      return [];
    } catch (error) {
      const code = errorCode(error);
      if (code && code !== "storage_failed") return [{ id: run.id, code }];
      limit.clearQueue();
      throw error;
    } finally {
      onTried?.();
    }
  }

  for await (const page of listConcerned(action, records, filter, before)) {
    result.refused.push(...(await Promise.all(page.map((run) => limit(attempt, run)))).flat());
    if (signal?.aborted) break;
  }
  return result;
}

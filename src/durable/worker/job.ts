// What a worker does with one job from the queue: take the run and execute it, or put the job back.

import { BatonError, errorMessage } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { quoted } from "../../core/text/wording.js";
import type { Listener } from "../execution/recorder.js";
import { type Connection, RunRepository } from "../runs/repository.js";
import type { RunRecord, RunState } from "../runs/run.js";
import { Runner } from "../runs/runner.js";
import type { Job } from "../storage/driver.js";
import { putBack } from "../storage/runs/run-recovery.js";
import { countCrashes, failForCrashes, MOST_CRASHES, recordAttempt, SUSPECT_CRASHES } from "./crashes.js";
import type { Backoff, ErrorReporter } from "./failures.js";
import type { WorkOptions } from "./options.js";

const CONTEXT_WAIT_MS = 30_000;
const SUSPECT_WAIT_MS = 1000;

/** What all of one worker's jobs share. */
export interface WorkerState {
  connection: Connection;
  options: WorkOptions;
  errors: ErrorReporter;
  /** Fires when the worker is told to stop. */
  drain: AbortSignal;
  /** The job whose run may be what has been killing workers. */
  suspect?: Job | undefined;
}

export interface ServedWorkflow {
  definition: WorkflowDefinition;
  /** By thread. */
  runBackoff: Backoff<number>;
  /** A context that fails would fail for the tenant's whole backlog, so none of that is tried for a while. */
  tenantBackoff: Backoff<string>;
}

/** A function that hangs must not hold a slot for ever, nor keep the worker from stopping. */
function loadContext(tenant: string, { options: { context }, drain }: WorkerState): unknown {
  if (typeof context !== "function") return context;
  return new Promise((resolve, reject) => {
    const fail = (fault: string, cause?: unknown): void =>
      reject(new BatonError("invalid_input", `The worker's context function ${fault}.`, { cause }));
    const timer = setTimeout(() => fail(`gave nothing within ${CONTEXT_WAIT_MS / 1000} s`), CONTEXT_WAIT_MS).unref();
    drain.addEventListener("abort", resolve);
    (async () => context(tenant))()
      .then(resolve, (error) => fail(`threw "${errorMessage(error)}"`, error))
      .finally(() => {
        clearTimeout(timer);
        drain.removeEventListener("abort", resolve);
      });
  });
}

/** Gives nothing if the run was executed, and otherwise how long its job should wait. */
async function executeJob(job: Job, definition: WorkflowDefinition, worker: WorkerState): Promise<number | undefined> {
  const { connection, options, drain } = worker;
  const context = drain.aborted ? undefined : await loadContext(job.tenant, worker);
  if (drain.aborted) return 0;
  const records = new RunRepository(connection, job.tenant, job.workflow);
  let delayMs: number | undefined;

  async function admit(record: RunRecord): Promise<RunState | undefined> {
    delayMs = 0;
    // It may have been taken, cancelled or failed since it was offered.
    if (record.status !== "queued") return undefined;
    const crashes = await countCrashes(records, record);
    if (crashes >= MOST_CRASHES) {
      await failForCrashes(records, record, definition);
      return undefined;
    }
    if (crashes >= SUSPECT_CRASHES) worker.suspect ??= job;
    delayMs = crashes >= SUSPECT_CRASHES && worker.suspect !== job ? SUSPECT_WAIT_MS : undefined;
    return delayMs ? undefined : recordAttempt(record);
  }

  const onEvent: Listener = (event) => {
    if (event.type === "step_end" && event.status === "completed") clearSuspect(job, worker);
    return options.onEvent?.(event);
  };
  const runner = await new Runner(records, definition, {
    model: options.model,
    prices: options.prices,
    callbacks: options.callbacks,
    context,
  }).forRun(job.id);
  await runner.resumeIf(job.id, admit, { drain, onEvent });
  return delayMs;
}

function clearSuspect(job: Job, worker: WorkerState): void {
  if (worker.suspect === job) worker.suspect = undefined;
}

/** Reports why a job failed, and gives how long it should wait. */
function backOff(job: Job, error: unknown, workflow: ServedWorkflow, errors: ErrorReporter): number {
  const code = error instanceof BatonError ? error.code : undefined;
  if (code === "not_found") return 0;
  const what = `The run ${quoted([job.id])} of "${job.workflow}", for the tenant ${quoted([job.tenant])},`;
  const cause = JSON.stringify([job.workflow, job.tenant, code]);
  if (code === "busy") {
    errors.report(`${what} has passed to another owner`, error, cause);
    return 0;
  }
  errors.report(`${what} cannot go on in this worker, and stays queued`, error, cause);
  return code === "invalid_input" ? workflow.tenantBackoff.fail(job.tenant) : workflow.runBackoff.fail(job.thread);
}

/** Never throws. Gives how long to leave the run alone. */
export async function processJob(job: Job, workflow: ServedWorkflow, worker: WorkerState): Promise<number> {
  const { connection, errors } = worker;
  const delayMs = await executeJob(job, workflow.definition, worker).catch((error) =>
    backOff(job, error, workflow, errors),
  );
  clearSuspect(job, worker);
  if (delayMs === undefined) return 0;
  // If this fails too, the queue offers the job again by itself.
  await putBack(connection.store.driver, job, delayMs).catch((error) => errors.reportDatabase(error));
  return delayMs;
}

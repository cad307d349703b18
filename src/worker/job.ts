// A worker's go at one run.

import { BatonError, errorMessage } from "../errors.js";
import { hasLiveOwner } from "../runs/lease.js";
import type { Listener } from "../runs/recorder.js";
import { type Connection, RunRepository } from "../runs/repository.js";
import type { Run, RunRecord } from "../runs/run.js";
import { Runner } from "../runs/runner.js";
import type { Job } from "../storage/driver.js";
import { putBack } from "../storage/run-recovery.js";
import type { WorkflowDefinition } from "../workflow/definition.js";
import type { Setbacks } from "./backoff.js";
import { crashesOf, failForCrashes, MOST_CRASHES, marked, SUSPECT_CRASHES } from "./crashes.js";
import type { WorkOptions } from "./options.js";

const CONTEXT_WAIT_MS = 30_000;
const SUSPECT_WAIT_MS = 1000;

export interface Crew {
  connection: Connection;
  options: WorkOptions;
  setbacks: Setbacks;
  drain: AbortSignal;
  /** The job whose run may be what has been killing workers. */
  suspect?: Job | undefined;
}

/** The run needs nothing from this worker. */
class Unwanted extends Error {}
/** It must wait for another suspect. */
class Postponed extends Error {}

/** `resume` would also retry a run that has failed since it was offered, which is for a person to ask for. */
class Unattended extends RunRepository {
  readonly #job: Job;
  readonly #crew: Crew;

  constructor(job: Job, crew: Crew) {
    super(crew.connection, job.tenant, job.workflow);
    this.#job = job;
    this.#crew = crew;
  }

  override async load(id: string): Promise<RunRecord> {
    const record = await super.load(id);
    if (record.status !== "queued" && (record.status !== "running" || hasLiveOwner(record))) throw new Unwanted();
    const crashes = await crashesOf(this, record);
    if (crashes >= MOST_CRASHES) {
      await failForCrashes(this, record);
      throw new Unwanted();
    }
    if (crashes >= SUSPECT_CRASHES) {
      this.#crew.suspect ??= this.#job;
      if (this.#crew.suspect !== this.#job) throw new Postponed();
    }
    return marked(record);
  }

  override async get(id: string): Promise<Run> {
    return this.view(await super.load(id));
  }
}

/** A function that hangs must not hold a place for ever, nor keep the worker from stopping. */
function contextFor(tenant: string, { options: { context }, drain }: Crew): unknown {
  if (typeof context !== "function") return context;
  return new Promise((resolve, reject) => {
    const fail = (fault: string, cause?: unknown): void =>
      reject(new BatonError("invalid_input", `The worker's context function ${fault}.`, { cause }));
    const timer = setTimeout(() => fail(`gave nothing within ${CONTEXT_WAIT_MS / 1000} s`), CONTEXT_WAIT_MS).unref();
    const giveUp = (): void => reject(new Unwanted());
    drain.addEventListener("abort", giveUp);
    (async () => context(tenant))()
      .then(resolve, (error) => fail(`threw "${errorMessage(error)}"`, error))
      .finally(() => {
        clearTimeout(timer);
        drain.removeEventListener("abort", giveUp);
      });
  });
}

function setBack(job: Job, error: unknown, setbacks: Setbacks): number {
  const code = error instanceof BatonError ? error.code : undefined;
  if (error instanceof Unwanted || code === "not_found") return 0;
  if (error instanceof Postponed) return SUSPECT_WAIT_MS;
  const what = `The run "${job.id}" of "${job.workflow}", for the tenant "${job.tenant}",`;
  const cause = JSON.stringify([job.workflow, job.tenant, code]);
  if (code === "busy") {
    setbacks.report(`${what} has passed to another owner`, error, cause);
    return 0;
  }
  setbacks.report(`${what} cannot go on in this worker, and stays queued`, error, cause);
  return code === "invalid_input" ? setbacks.ofTenant(job) : setbacks.ofRun(job);
}

/** Never throws. Gives how long to leave the run alone. */
export async function doJob(job: Job, definition: WorkflowDefinition, crew: Crew): Promise<number> {
  const { connection, options, setbacks, drain } = crew;
  const acquit = (): void => {
    if (crew.suspect === job) crew.suspect = undefined;
  };
  const onEvent: Listener = (event) => {
    if (event.type === "step_end" && event.status === "completed") acquit();
    return options.onEvent?.(event);
  };
  try {
    if (drain.aborted) throw new Unwanted();
    const settings = { model: options.model, context: await contextFor(job.tenant, crew) };
    const runner = new Runner(new Unattended(job, crew), definition, settings);
    await runner.resume(job.id, { drain, onEvent });
    return 0;
  } catch (error) {
    const delayMs = setBack(job, error, setbacks);
    // If this fails too, the job's heartbeat stops, and it is offered again.
    await putBack(connection.store.driver, job, delayMs).catch((fault) => setbacks.report(DATABASE_FAULT, fault));
    return delayMs;
  } finally {
    acquit();
  }
}

export const DATABASE_FAULT = "The worker cannot use its database, and will keep trying";

// A worker keeps its slots filled from the queue, and queues again the runs whose owner is gone.

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { BatonError } from "../../core/errors.js";
import type { AnyWorkflow, WorkflowDefinition } from "../../core/flow/definition.js";
import { checkOptions } from "../../core/options.js";
import { outsideGraph } from "../../langgraph/internals.js";
import { hasLiveOwner } from "../execution/lease.js";
import type { Connection } from "../runs/repository.js";
import type { Queue, QueueListener } from "../storage/driver.js";
import { listSilentRuns, requeue } from "../storage/runs/run-recovery.js";
import { tableQueue } from "../storage/sqlite/queue.js";
import { Backoff, ErrorReporter } from "./failures.js";
import { processJob, type ServedWorkflow, type WorkerState } from "./job.js";
import { watchNotices } from "./notices.js";
import { indexByName, WORK_OPTIONS, type WorkOptions } from "./options.js";
import { type OpenSchedule, openSchedules, queueAllDue, startDueTick } from "./schedules.js";

const TIMERS_MS = 400;
const RECOVERY_MS = 500;
/** A heartbeat comes every second, so an owner that was heard from this recently needs no check. */
const MISSED_HEARTBEAT_MS = 1500;

export interface Worker {
  /** Takes no more runs, lets the current steps end, and resolves once their runs are handed back. */
  stop(): Promise<void>;
  /** Resolves once it has stopped. It gives an error if it stopped by itself, as when a newer release has migrated the database. */
  readonly stopped: Promise<Error | undefined>;
}

class WorkerLoop implements QueueListener {
  readonly #state: WorkerState;
  readonly #workflows = new Map<string, ServedWorkflow>();
  /** When to next poll for each workflow's runs. The one that was polled longest ago comes first. */
  readonly #pollAt = new Map<string, number>();
  #endSleep = (): void => {};

  constructor(definitions: Map<string, WorkflowDefinition>, state: WorkerState) {
    this.#state = state;
    for (const [name, definition] of definitions) {
      this.#workflows.set(name, { definition, runBackoff: new Backoff(), tenantBackoff: new Backoff() });
      this.#pollAt.set(name, 0);
    }
    state.drain.addEventListener("abort", () => this.#endSleep());
  }

  wake(workflow: string): void {
    this.#pollAt.set(workflow, 0);
    this.#endSleep();
  }

  failed(error: unknown): void {
    this.#state.errors.reportDatabase(error);
  }

  async run(queue: Queue, schedules: OpenSchedule[]): Promise<void> {
    await Promise.all([
      this.#pollQueue(queue),
      this.#recoverRuns(),
      this.#watchNotices(),
      this.#watchSchedules(schedules),
      ...Array.from(this.#workflows.keys(), (name) => this.#watchTimers(name)),
    ]);
    await queue.close();
  }

  #sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#endSleep(), ms);
      this.#endSleep = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  async #pollQueue(queue: Queue): Promise<void> {
    const { drain, options } = this.#state;
    const jobs = new Set<Promise<void>>();
    while (!drain.aborted) {
      const free = jobs.size < (options.concurrency ?? 10);
      const name = free ? [...this.#pollAt].find(([, at]) => at <= performance.now())?.[0] : undefined;
      if (name === undefined) {
        await this.#sleep(free ? Math.max(1, Math.min(...this.#pollAt.values()) - performance.now()) : RECOVERY_MS);
        continue;
      }
      // Set before asking, so that a wake-up in the meantime is not lost.
      this.#pollAt.delete(name);
      this.#pollAt.set(name, performance.now() + queue.pollMs);
      const workflow = this.#workflows.get(name) as ServedWorkflow;
      const job = await queue.take(name, workflow.tenantBackoff.listWaiting()).catch((error) => this.failed(error));
      if (!job) continue;
      this.#pollAt.set(name, 0);
      const done = processJob(job, workflow, this.#state).then((delayMs) => {
        queue.drop(job, delayMs);
        jobs.delete(done);
        this.#endSleep();
      });
      jobs.add(done);
      // SQLite answers without yielding, which would keep timers waiting.
      await new Promise(setImmediate);
    }
    await Promise.all(jobs);
  }

  async #watchNotices(): Promise<void> {
    const { drain, connection, options, errors } = this.#state;
    const { notify } = options;
    if (notify) await watchNotices({ store: connection.store, notify, drain, errors }, [...this.#workflows.keys()]);
  }

  async #watchTimers(workflow: string): Promise<void> {
    const { drain, connection } = this.#state;
    while (!drain.aborted) {
      await queueAllDue(connection.store, workflow, drain, () => this.wake(workflow)).catch((error) =>
        this.failed(error),
      );
      await sleep(TIMERS_MS, undefined, { signal: drain }).catch(() => {});
    }
  }

  async #watchSchedules(schedules: OpenSchedule[]): Promise<void> {
    const { drain, connection } = this.#state;
    while (!drain.aborted && schedules.length > 0) {
      for (const schedule of schedules) {
        const started = await startDueTick(connection.store, schedule).catch((error) => this.failed(error));
        if (started) this.wake(schedule.definition.spec.name);
      }
      await sleep(TIMERS_MS, undefined, { signal: drain }).catch(() => {});
    }
  }

  async #recoverRuns(): Promise<void> {
    const { drain, connection } = this.#state;
    const { driver } = connection.store;
    for (let silentMs = 0; !drain.aborted; silentMs = MISSED_HEARTBEAT_MS) {
      try {
        for (const run of await listSilentRuns(driver, [...this.#workflows.keys()], silentMs)) {
          if (drain.aborted || hasLiveOwner(run)) continue;
          await requeue(driver, run.thread, hasLiveOwner, connection.store.now());
          this.wake(run.workflow);
        }
      } catch (error) {
        this.failed(error);
      }
      for (const { runBackoff, tenantBackoff } of this.#workflows.values()) {
        runBackoff.forgetOld();
        tenantBackoff.forgetOld();
      }
      await sleep(RECOVERY_MS, undefined, { signal: drain }).catch(() => {});
    }
  }
}

/** The worker is in `workers` until it has stopped. */
export async function startWorker(
  connection: Connection,
  workers: Set<Worker>,
  workflows: readonly AnyWorkflow[],
  options: WorkOptions = {},
): Promise<Worker> {
  const definitions = indexByName(workflows);
  checkOptions("work", options, WORK_OPTIONS);
  if (connection.closing) throw new BatonError("storage_failed", "The database is closed. Open it again.");
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const errors = new ErrorReporter(options.onError, (fatal) => stopping.abort(fatal));
  const state = { connection, options, errors, drain: stopping.signal };
  const loop = new WorkerLoop(definitions, state);
  const { driver } = connection.store;
  const opened = openSchedules(connection.store, definitions, options.schedules).then(async (schedules) => ({
    schedules,
    queue: (await driver.queue?.([...definitions.keys()], loop)) ?? tableQueue(driver),
  }));
  const ended = opened
    .then(
      ({ queue, schedules }) => outsideGraph(() => loop.run(queue, schedules)),
      () => {},
    )
    .finally(() => workers.delete(worker));
  const worker: Worker = {
    stopped: ended.then(() => (stopping.signal.reason instanceof BatonError ? stopping.signal.reason : undefined)),
    stop() {
      stopping.abort();
      return ended;
    },
  };
  workers.add(worker);
  await opened;
  return worker;
}

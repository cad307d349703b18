// A worker keeps its places filled from the queue, and queues again the runs whose owner is gone.

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { BatonError } from "../errors.js";
import { outsideGraph } from "../langgraph/internals.js";
import { checkOptions } from "../options/check-options.js";
import { hasLiveOwner } from "../runs/lease.js";
import type { Connection } from "../runs/repository.js";
import type { Queue } from "../storage/driver.js";
import { requeue, silentRuns } from "../storage/run-recovery.js";
import { tableQueue } from "../storage/sqlite/queue.js";
import type { AnyWorkflow, WorkflowDefinition } from "../workflow/definition.js";
import { Setbacks } from "./backoff.js";
import { type Crew, DATABASE_FAULT, doJob } from "./job.js";
import { indexByName, WORK_OPTIONS, type WorkOptions } from "./options.js";

const SWEEP_MS = 500;
/** An owner writes every second, so there is no need to ask after one that has written since. */
const SUSPECT_MS = 1500;

export interface Worker {
  /** Takes no more runs, lets the current steps end, and resolves once their runs are handed back. */
  stop(): Promise<void>;
}

class Shift {
  readonly #definitions: Map<string, WorkflowDefinition>;
  readonly #crew: Crew;
  /** When to next ask for each workflow's runs, in the order of their turns. */
  readonly #due = new Map<string, number>();
  #rouse = (): void => {};

  constructor(definitions: Map<string, WorkflowDefinition>, crew: Crew) {
    this.#definitions = definitions;
    this.#crew = crew;
    for (const workflow of definitions.keys()) this.#due.set(workflow, 0);
    crew.drain.addEventListener("abort", () => this.#rouse());
  }

  wake(workflow: string): void {
    this.#due.set(workflow, 0);
    this.#rouse();
  }

  failed(error: unknown): void {
    this.#crew.setbacks.report(DATABASE_FAULT, error);
  }

  async work(queue: Queue): Promise<void> {
    await Promise.all([this.#fill(queue), this.#sweep()]);
    await queue.close();
  }

  #rest(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#rouse(), ms);
      this.#rouse = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  async #fill(queue: Queue): Promise<void> {
    const { drain, setbacks, options } = this.#crew;
    const jobs = new Set<Promise<void>>();
    while (!drain.aborted) {
      const free = jobs.size < (options.concurrency ?? 10);
      const workflow = free ? [...this.#due].find(([, at]) => at <= performance.now())?.[0] : undefined;
      if (workflow === undefined) {
        await this.#rest(free ? Math.max(1, Math.min(...this.#due.values()) - performance.now()) : SWEEP_MS);
        continue;
      }
      // Set before asking, so that a wake-up in the meantime is not lost.
      this.#due.delete(workflow);
      this.#due.set(workflow, performance.now() + queue.pollMs);
      const job = await queue.take(workflow, setbacks.shunned(workflow)).catch((error) => this.failed(error));
      if (!job) continue;
      this.#due.set(workflow, 0);
      const done = doJob(job, this.#definitions.get(workflow) as WorkflowDefinition, this.#crew).then((delayMs) => {
        queue.drop(job, delayMs);
        jobs.delete(done);
        this.#rouse();
      });
      jobs.add(done);
      // SQLite answers without yielding, which would keep timers and heartbeats waiting.
      await new Promise(setImmediate);
    }
    await Promise.all(jobs);
  }

  async #sweep(): Promise<void> {
    const { drain, setbacks, connection } = this.#crew;
    for (let silentMs = 0; !drain.aborted; silentMs = SUSPECT_MS) {
      try {
        for (const run of await silentRuns(connection.store.driver, [...this.#definitions.keys()], silentMs)) {
          if (drain.aborted || hasLiveOwner(run)) continue;
          await requeue(connection.store.driver, run);
          this.wake(run.workflow);
        }
      } catch (error) {
        this.failed(error);
      }
      setbacks.forgetOld();
      await sleep(SWEEP_MS, undefined, { signal: drain }).catch(() => {});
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
  const crew = { connection, options, setbacks: new Setbacks(options.onError), drain: stopping.signal };
  const shift = new Shift(definitions, crew);
  const { driver } = connection.store;
  const opened = driver.queue?.([...definitions.keys()], shift) ?? Promise.resolve(tableQueue(driver));
  const ended = opened
    .then(
      (queue) => outsideGraph(() => shift.work(queue)),
      () => {},
    )
    .finally(() => workers.delete(worker));
  const worker: Worker = {
    stop() {
      stopping.abort();
      return ended;
    },
  };
  workers.add(worker);
  await opened;
  return worker;
}

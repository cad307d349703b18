// One worker's use of pg-boss: fetching jobs, and hearing of new ones.
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { type Driver, escapeName, type Job, parseJob, type Queue, type QueueListener } from "../driver.js";
import type { Address } from "./address.js";
import type { Jobs } from "./jobs.js";

const UPKEEP_MS = 2000;
const LONGEST_ROUND = 1000;
const SLOW_SEARCH_MS = 50;

/** In a round, each tenant that has a run queued is served once. */
interface Round {
  served: Set<string>;
  /** Searching a huge backlog for another tenant is slow, so after a vain search there is none until then. */
  searchFrom: number;
}

export async function openPostgresQueue(
  driver: Driver,
  address: Address,
  jobs: Jobs,
  workflows: string[],
  listener: QueueListener,
): Promise<Queue> {
  const { boss } = jobs;
  const explain = (error: unknown): never => {
    throw address.explain(error);
  };
  const workflowOf = new Map<string, string>();
  for (const workflow of workflows) {
    const queue = await jobs.ensureQueue(workflow).catch(explain);
    workflowOf.set(queue, workflow);
    for (let more = true; more; ) more = await driver.write(() => jobs.restore(workflow, queue));
  }
  const rounds = new Map(workflows.map((name): [string, Round] => [name, { served: new Set(), searchFrom: 0 }]));
  const closing = new AbortController();
  let listening: pg.Client | undefined;

  async function fetch(workflow: string, except: string[]): Promise<Job | undefined> {
    const [found] = await boss.fetch<Job>(await jobs.ensureQueue(workflow), { ignoreGroups: except.map(escapeName) });
    return found && parseJob(found.data, workflow);
  }

  async function take(workflow: string, except: string[]): Promise<Job | undefined> {
    const round = rounds.get(workflow) as Round;
    const began = performance.now();
    const searching = round.served.size > 0 && round.served.size < LONGEST_ROUND && began >= round.searchFrom;
    let job = searching ? await fetch(workflow, [...except, ...round.served]) : undefined;
    if (!job) {
      const tookMs = performance.now() - began;
      if (tookMs > SLOW_SEARCH_MS) round.searchFrom = began + Math.min(tookMs * 4, 2000);
      round.served.clear();
      job = await fetch(workflow, except);
    }
    if (!job) return undefined;
    round.served.add(job.tenant);
    return job;
  }

  /** Ends when the connection does. Meanwhile, polling finds the new jobs. */
  async function listen(): Promise<void> {
    const client = new pg.Client(address.config());
    const ended = new Promise((resolve) => client.on("error", resolve).on("end", () => resolve(undefined)));
    client.on("notification", ({ payload = "" }) => {
      const workflow = workflowOf.get(payload);
      if (workflow !== undefined) listener.wake(workflow);
    });
    try {
      await client.connect();
      listening = client;
      await client.query(`LISTEN ${jobs.schema}`);
      for (const workflow of workflows) listener.wake(workflow);
      if (!closing.signal.aborted) await ended;
    } finally {
      void client.end();
    }
  }

  async function keep(doing: () => Promise<void>): Promise<void> {
    const { signal } = closing;
    while (!signal.aborted) {
      await doing().catch((error) => signal.aborted || listener.failed(address.explain(error)));
      await sleep(UPKEEP_MS, undefined, { signal }).catch(() => {});
    }
  }

  // Supervising is what offers again a job whose worker died before it took the run.
  for (const chore of [listen, () => boss.supervise()]) void keep(chore);
  return {
    pollMs: 1000,
    take: (workflow, except) => take(workflow, except).catch(explain),
    drop: () => {},
    async close() {
      closing.abort();
      await listening?.end();
    },
  };
}

// Runs as pg-boss jobs. A workflow is a queue and a tenant is a group. A run has one job, which is sent and deleted
// in the transactions that queue the run and take it.
import { createHash } from "node:crypto";
import { type Clock, type Db, PgBoss } from "pg-boss";
import { type Effect, escapeName, type Job, parseJob, query, type Work } from "../driver.js";
import type { Send } from "./pool.js";

const DAY = 86_400;
const ID_PREFIX = "00000000-0000-4000-8000-";
const RESTORED_AT_ONCE = 100;

/**
 * A job lasts until its run is taken. Nobody sends its heartbeat, so one that is fetched and not acted on is offered
 * again after ten seconds, the shortest time that pg-boss allows.
 */
const QUEUE_OPTIONS = {
  heartbeatSeconds: 10,
  retryLimit: 2 ** 31 - 1,
  expireInSeconds: 7 * DAY,
  retentionSeconds: 20_000 * DAY,
};

/** An open database does not keep a process alive; only a worker does. */
const CLOCK: Clock = {
  now: () => Date.now(),
  setTimeout: (callback, ms) => setTimeout(callback, ms).unref(),
  setInterval: (callback, ms) => setInterval(callback, ms).unref(),
  clearTimeout: (timer) => clearTimeout(timer as NodeJS.Timeout),
  clearInterval: (timer) => clearInterval(timer as NodeJS.Timeout),
};

const digest = (name: string): string => createHash("sha256").update(escapeName(name)).digest("hex").slice(0, 16);

const through = (send: Send): Db => ({ executeSql: async (sql, args) => ({ rows: await send(sql, args) }) });

/** Creating a queue inside a transaction takes a second connection, which a small pooler may never give. */
export class QueueMissing {
  readonly workflow: string;

  constructor(workflow: string) {
    this.workflow = workflow;
  }
}

function buildJobId({ thread }: Job): string {
  return `${ID_PREFIX}${thread.toString(16).padStart(12, "0")}`;
}

/** The jobs are kept apart from any other pg-boss in the database, and from a Baton in another schema. */
export function nameQueueSchema(tablesSchema: string): string {
  return tablesSchema === "public" ? "baton_pgboss" : `baton_pgboss_${digest(tablesSchema)}`;
}

export class Jobs {
  readonly boss: PgBoss;
  /** Also the channel on which workers hear of new jobs. */
  readonly schema: string;
  readonly #queues = new Map<string, Promise<string>>();
  readonly #ready = new Map<string, string>();

  /** Postgres wants the right to create schemas even for one that exists, so pg-boss is told whether to try. */
  constructor(send: Send, schema: string, createSchema: boolean) {
    this.schema = schema;
    this.boss = new PgBoss({
      db: through(send),
      schema: this.schema,
      createSchema,
      clock: CLOCK,
      schedule: false,
      // Workers ask for it, so that a process that only reads does none.
      supervise: false,
      monitorIntervalSeconds: 2,
      registerInstance: false,
      openTelemetry: { enabled: false },
    });
    // These come from refreshing its caches. A fault that matters also fails a call of ours.
    this.boss.on("error", () => {});
  }

  /** The name of a workflow's queue, once it exists. pg-boss allows few characters in a name. */
  ensureQueue(workflow: string): Promise<string> {
    let created = this.#queues.get(workflow);
    if (!created) {
      const name = `${workflow.replace(/\W+/g, "-").slice(0, 40)}.${digest(workflow)}`;
      created = this.boss.createQueue(name, QUEUE_OPTIONS).then(async () => {
        // This deletes nothing, but makes pg-boss look the queue up now, and not inside a transaction of ours.
        await this.boss.deleteJob(name, ID_PREFIX.padEnd(36, "0"));
        this.#ready.set(workflow, name);
        return name;
      });
      created.catch(() => this.#queues.delete(workflow));
      this.#queues.set(workflow, created);
    }
    return created;
  }

  /** Sends the jobs that are missing, as after a restore that left out their schema. Gives whether there may be more. */
  *restore(workflow: string, queue: string): Work<boolean> {
    const lost = yield* query<Job>(
      `SELECT thread, tenant, id FROM baton_runs r WHERE status = 'queued' AND workflow = ? AND NOT EXISTS (
         SELECT FROM ${this.schema}.job j WHERE j.name = ? AND j.id = ('${ID_PREFIX}' || lpad(to_hex(r.thread), 12, '0'))::uuid
       ) LIMIT ${RESTORED_AT_ONCE} FOR UPDATE SKIP LOCKED`,
      escapeName(workflow),
      queue,
    );
    for (const job of lost) yield { queued: parseJob(job, workflow) };
    return lost.length === RESTORED_AT_ONCE;
  }

  /** `send` is the transaction's. */
  async apply(effect: Extract<Effect, { queued: Job } | { unqueued: Job }>, send: Send): Promise<void> {
    const job = "queued" in effect ? effect.queued : effect.unqueued;
    const [queue, id, db] = [this.#ready.get(job.workflow), buildJobId(job), through(send)];
    if (!queue) throw new QueueMissing(job.workflow);
    await this.boss.deleteJob(queue, id, { db });
    if (!("queued" in effect)) return;
    const { underWay, delayMs } = effect;
    const data = { thread: job.thread, tenant: escapeName(job.tenant), id: escapeName(job.id) };
    const startAfter = delayMs ? Math.ceil(delayMs / 1000) : undefined;
    await this.boss.send(queue, data, { db, id, group: { id: data.tenant }, priority: underWay ? 1 : 0, startAfter });
    if (!delayMs) await send("SELECT pg_notify($1, $2)", [this.schema, queue]);
  }
}

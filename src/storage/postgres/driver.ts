import type { Driver, Row, Work } from "../driver.js";
import { FORMAT_VERSION } from "../migrations/migrate.js";
import { Address } from "./address.js";
import { inspect, REQUIRE_FORMAT, upgrade } from "./format.js";
import { NOW, SILENCE, startHeartbeat } from "./heartbeat.js";
import { Jobs } from "./jobs.js";
import { Pool, type Send } from "./pool.js";
import { postgresQueue } from "./queue.js";
import { type Insert, numbered, together } from "./statements.js";

const BEGIN_READ = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '60s';
  ${REQUIRE_FORMAT}`;
const BEGIN_MIGRATION = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s';
  SET LOCAL statement_timeout = 0`;
/** The server ends the transaction of a frozen process well before its lease does, so its locks delay no successor. */
const BEGIN_WRITE = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s';
  SET LOCAL lock_timeout = '2s'; SET LOCAL application_name = 'baton writer'; ${REQUIRE_FORMAT}`;
/** One that froze halfway through sending a statement does not count as idle. Whoever waits for a lock ends it. */
const END_STUCK_WRITES = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE datname = current_database() AND usename = current_user AND application_name = 'baton writer'
    AND state = 'active' AND wait_event = 'ClientRead' AND state_change < clock_timestamp() - interval '10s'`;
const LOCK_TIMED_OUT = "55P03";

/** Waits for the server only when it needs an answer, so a step's commit takes two round trips. */
async function perform<T>(begin: string, work: Work<T>, send: Send, jobs: Jobs): Promise<T> {
  const inserts: Insert[] = [];
  const unsent: Parameters<Send>[] = [[begin]];
  // Once a statement fails, the server refuses those behind it, and takes a COMMIT for a ROLLBACK.
  const ask: Send = async (...statement) => {
    const statements = [...unsent.splice(0), ...together(inserts.splice(0)), statement];
    return (await Promise.all(statements.map(([sql, args]) => send(sql, args)))).at(-1) as Row[];
  };
  let step = work.next([]);
  while (!step.done) {
    const effect = step.value;
    if ("into" in effect) inserts.push(effect);
    else if ("script" in effect) await ask(effect.script);
    else if (!("sql" in effect)) await jobs.apply(effect, ask);
    step = work.next("sql" in effect ? await ask(numbered(effect.sql), effect.args) : []);
  }
  await ask("COMMIT");
  return step.value;
}

export async function openPostgres(text: string): Promise<Driver> {
  const address = new Address(text);
  // pg-boss has its own connections: it is called from inside transactions, which may hold all the others.
  const [pool, queuePool] = [new Pool(address, address.poolSize), new Pool(address, 3)];
  let started: Jobs | undefined;

  async function close(): Promise<void> {
    await started?.boss.stop({ graceful: false });
    await pool.close();
    await queuePool.close();
  }

  const jobs = await pool
    .lend(async (send) => {
      const [{ schema } = {}] = await send("SELECT current_schema() AS schema");
      const jobs = new Jobs((sql, args) => queuePool.lend((own) => own(sql, args)), String(schema));
      started = jobs;
      return { jobs, format: await perform("BEGIN", inspect(address), send, jobs) };
    })
    .then(async ({ jobs, format }) => {
      if (format < FORMAT_VERSION)
        await pool.patiently(() => pool.lend((send) => perform(BEGIN_MIGRATION, upgrade(address), send, jobs)));
      await jobs.boss.start();
      return jobs;
    })
    .catch(async (error) => {
      await close();
      throw address.explain(error);
    });

  const transaction = <T>(begin: string, work: () => Work<T>): Promise<T> =>
    pool.patiently((lastCode) =>
      pool.lend(async (send) => {
        if (lastCode === LOCK_TIMED_OUT) await send(END_STUCK_WRITES);
        return perform(begin, work(), send, jobs);
      }),
    );

  const driver: Driver = {
    dialect: {
      now: NOW,
      silence: SILENCE,
      inNumbers: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)::bigint))",
      inList: "= ANY(ARRAY(SELECT json_array_elements_text(?::json)))",
      lock: "FOR UPDATE",
    },
    read: (work) => transaction(BEGIN_READ, work),
    write: (work) => transaction(BEGIN_WRITE, work),
    startHeartbeat: (id) => startHeartbeat(address, id),
    reachableMs: () => pool.reachableMs(),
    queue: (workflows, listener) => postgresQueue(driver, address, jobs, workflows, listener),
    // Autovacuum frees the space. Overwriting it would take VACUUM FULL, which stops every worker while it runs.
    shred: async () => {},
    close,
  };
  return driver;
}

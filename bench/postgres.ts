// Workers on Postgres: takeover, scaling, fairness and writes.
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { type Database, openDatabase } from "../src/index.js";
import { askPostgres, withPostgres } from "./databases.js";
import { long, short } from "./postgres-worker.js";
import { target } from "./report.js";

type Message = { type: string; runId?: string };

interface Trial {
  db: Database;
  number(sql: string): Promise<number>;
  /** Processes that have loaded their code, and take no run until `begin`. */
  workers(count: number, concurrency: number): Promise<ChildProcess[]>;
}

/** Runs one measurement on a database of its own. */
function trial<T>(measure: (trial: Trial) => Promise<T>): Promise<T> {
  return withPostgres((address) => runTrial(address, measure));
}

async function runTrial<T>(address: string, measure: (trial: Trial) => Promise<T>): Promise<T> {
  const [db, client, children] = [await openDatabase(address), new pg.Client(address), [] as ChildProcess[]];
  await client.connect();
  const launch = async (concurrency: number): Promise<ChildProcess> => {
    const child = fork(new URL("postgres-worker.ts", import.meta.url), [address, String(concurrency)]);
    children.push(child);
    await heard([child], ({ type }) => type === "loaded");
    return child;
  };
  try {
    return await measure({
      db,
      number: async (sql) => Number((await client.query({ text: sql, rowMode: "array" })).rows[0]?.[0]),
      workers: (count, concurrency) => Promise.all(Array.from({ length: count }, () => launch(concurrency))),
    });
  } finally {
    await Promise.all(children.map((child) => child.kill("SIGKILL") && once(child, "exit")));
    await Promise.all([db.close(), client.end()]);
  }
}

function heard(children: ChildProcess[], wanted: (message: Message) => boolean): Promise<void> {
  return new Promise((resolve, reject) => {
    for (const child of children) {
      child.on("message", (message: Message) => wanted(message) && resolve());
      child.once("exit", (status) => reject(new Error(`A worker ended early, with status ${status}.`)));
    }
  });
}

async function begin(children: ChildProcess[]): Promise<void> {
  await Promise.all(children.map((child) => child.send("go") && heard([child], ({ type }) => type === "working")));
}

async function queue(
  { db }: Trial,
  count: number,
  input: { waitMs: number; bytes: number },
  flow = short,
  lanes = 4,
): Promise<void> {
  const runs = db.tenant("big").runs(flow);
  let left = count;
  const lane = async (): Promise<void> => {
    while (left-- > 0) await runs.start(input, { wait: false });
  };
  await Promise.all(Array.from({ length: lanes }, lane));
}

const completed = ({ number }: Trial): Promise<number> =>
  number("SELECT count(*) FROM baton_runs WHERE status = 'completed'");

async function secondsFor(event: Promise<unknown>): Promise<number> {
  const began = performance.now();
  await event;
  return (performance.now() - began) / 1000;
}

/** From the signal until the other worker starts the step. */
function takeover(signal: "SIGKILL" | "SIGSTOP"): Promise<number> {
  return trial(async (on) => {
    const [first, second] = (await on.workers(2, 1)) as [ChildProcess, ChildProcess];
    await begin([first]);
    await Promise.all([
      heard([first], ({ type }) => type === "step_start"),
      queue(on, 1, { waitMs: 600_000, bytes: 0 }),
    ]);
    await begin([second]);
    first.kill(signal);
    return secondsFor(heard([second], ({ type }) => type === "step_start"));
  });
}

/** Counted over 8 s, after 3 s to warm up, from a backlog that must outlast both. */
function runsPerSecond(count: number, concurrency: number): Promise<{ rate: number; text: string }> {
  return trial(async (on) => {
    const backlog = count * concurrency * 25;
    const [children] = await Promise.all([
      on.workers(count, concurrency),
      queue(on, backlog, { waitMs: 100, bytes: 100 }),
    ]);
    await begin(children);
    await sleep(3000);
    const idleMs = (): number => cpus().reduce((sum, { times }) => sum + times.idle, 0) / cpus().length;
    const [before, idleBefore] = [await completed(on), idleMs()];
    const seconds = await secondsFor(sleep(8000));
    const after = await completed(on);
    if (after === backlog) throw new Error("The backlog ran out.");
    const [rate, busy] = [(after - before) / seconds, 100 - (idleMs() - idleBefore) / seconds / 10];
    return { rate, text: `${rate.toFixed(1)}/s (CPUs ${busy.toFixed(0)}% busy)` };
  });
}

function fairness(): Promise<string> {
  return trial(async (on) => {
    const input = { waitMs: 100, bytes: 100 };
    const children = await on.workers(1, 10);
    await begin(children);
    const single = async (tenant: string): Promise<string> => {
      const runs = on.db.tenant(tenant).runs(short);
      const began = performance.now();
      const started = secondsFor(heard(children, ({ runId }) => runId === tenant));
      await runs.start(input, { id: tenant, wait: false });
      while ((await runs.get(tenant)).status !== "completed") await sleep(20);
      return `starts after ${(await started).toFixed(2)} s, ends after ${((performance.now() - began) / 1000).toFixed(2)} s`;
    };
    await single("warm-up");
    const idle = await single("alone");
    await queue(on, 1000, input);
    const queued = (): Promise<number> => on.number("SELECT count(*) FROM baton_runs WHERE status = 'queued'");
    await queue(on, 1020 - (await queued()), input);
    const ahead = await queued();
    return `on an idle worker: ${idle}\n  behind another tenant's ${ahead}: ${await single("small")}, with ${await queued()} still queued`;
  });
}

const ROWS = ["threads", "runs", "audit", "values", "checkpoints", "writes"].map(
  (name) => `(SELECT count(*) FROM baton_${name})`,
);
const COUNTERS = {
  "write transactions": "pg_snapshot_xmax(pg_current_snapshot())::text",
  "new rows": ROWS.join(" + "),
  "WAL bytes": "pg_current_wal_insert_lsn() - '0/0'",
  "bytes on disk": "pg_database_size(current_database())",
};

/** The difference between runs of 25 steps and of 5 is the cost of steps; what is left is the cost of a run. */
function writes(bytes: number, atOnce: number): Promise<string> {
  const runs = 40;
  return trial(async (on) => {
    await begin(await on.workers(1, atOnce));
    const read = async (): Promise<number[]> => {
      const counts = [];
      for (const sql of Object.values(COUNTERS)) counts.push(await on.number(`SELECT ${sql}`));
      return counts;
    };
    const costOf = async (flow: typeof short): Promise<number[]> => {
      const [before, done] = [await read(), await completed(on)];
      for (let started = atOnce; started <= runs; started += atOnce) {
        await queue(on, atOnce, { waitMs: 0, bytes }, flow, atOnce);
        while ((await completed(on)) < done + started) await sleep(10);
      }
      return (await read()).map((count, at) => (count - (before[at] as number)) / runs);
    };
    await costOf(short);
    const [five, twentyFive] = [await costOf(short), await costOf(long)];
    const step = five.map((cost, at) => ((twentyFive[at] as number) - cost) / 20);
    const line = (costs: number[]): string =>
      Object.keys(COUNTERS)
        .map((name, at) => `${costs[at]?.toFixed(at < 2 ? 1 : 0)} ${name}`)
        .join(", ");
    return `each step: ${line(step)}\n  each run besides: ${line(five.map((cost, at) => cost - 5 * (step[at] as number)))}`;
  });
}

export async function measureWorkers(): Promise<void> {
  console.log(
    `\n### Workers on Postgres ${await withPostgres((address) => askPostgres(address, "SHOW server_version"))}\n`,
  );
  target("Takeover from a killed worker on this host", [await takeover("SIGKILL")], "at most", 15, " s");
  target("Takeover from a frozen worker, as for a lost host", [await takeover("SIGSTOP")], "at most", 15, " s");
  for (const concurrency of [4, 10]) {
    const [one, four] = [await runsPerSecond(1, concurrency), await runsPerSecond(4, concurrency)];
    console.log(`Runs of five 100 ms steps, concurrency ${concurrency}: 1 worker ${one.text}, 4 workers ${four.text}`);
    target(`4 workers over 1, at concurrency ${concurrency}`, [four.rate / one.rate], "at least", 3);
  }
  console.log(`A tenant's single run\n  ${await fairness()}`);
  // One at a time, no two runs can share a commit.
  for (const [bytes, atOnce] of [
    [100, 1],
    [10_000, 1],
    [100, 10],
  ] as const)
    console.log(`Writes, with ${bytes} bytes of output a step and ${atOnce} at once\n  ${await writes(bytes, atOnce)}`);
}

// What sleeping runs cost an idle worker, how late a timer fires, and whether a backlog holds up another tenant.
// It measures SQLite, or Postgres if BATON_TEST_DATABASE_URL is set.
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { defineState, fact, openDatabase, workflow } from "../src/index.js";
import { withFile, withPostgres } from "./databases.js";
import { multiplyRuns } from "./multiply.js";
import { printTable, rounded, target } from "./report.js";

const YEAR_MS = 365 * 86_400_000;
const TIMERS = 10;
const FEW = 1000;
const IDLE_MS = 20_000;

const state = defineState({ at: fact(z.date()) });
const rest = state.sleep("rest", { reads: ["at"], until: ({ at }) => at });
const wake = state.step("wake", { reads: [], writes: [], run: () => ({}) });
const sleeper = workflow({ name: "sleeper", state, input: ["at"], result: [], flow: [rest, wake] });

interface Idle {
  cpuMs: number;
  megabytes: number;
}

/** In a process of its own, so that nothing else counts. */
async function beIdleWorker(address: string): Promise<void> {
  const db = await openDatabase(address);
  await db.work([sleeper]);
  await sleep(IDLE_MS / 2);
  const before = process.cpuUsage();
  await sleep(IDLE_MS);
  const { user, system } = process.cpuUsage(before);
  process.send?.({ cpuMs: (user + system) / IDLE_MS, megabytes: process.memoryUsage.rss() / 2 ** 20 } satisfies Idle);
  await db.close();
  process.disconnect?.();
}

async function measureIdle(address: string): Promise<Idle> {
  const child = fork(new URL(import.meta.url), [address]);
  const [[idle]] = await Promise.all([once(child, "message"), once(child, "exit")]);
  return idle;
}

/** How late another tenant's timers fire, while the worker's clock is `aheadMs` ahead. */
async function measureLateness(address: string, aheadMs: number): Promise<{ worstMs: number; others: number }> {
  let ahead = 0;
  const db = await openDatabase(address, { now: () => new Date(Date.now() + ahead) });
  const [dueAt, lateMs] = [new Map<string, number>(), [] as number[]];
  let others = 0;
  await db.work([sleeper], {
    onEvent({ type, step, runId }) {
      if (type !== "step_start" || step !== "wake") return;
      if (dueAt.has(runId)) lateMs.push(Date.now() - (dueAt.get(runId) as number));
      else others += 1;
    },
  });
  const first = Date.now() + 3000;
  for (let at = 0; at < TIMERS; at += 1) {
    const [id, due] = [`${aheadMs}-${at}`, first + at * 330];
    dueAt.set(id, due);
    await db
      .tenant("small")
      .runs(sleeper)
      .start({ at: new Date(due + aheadMs) }, { id });
  }
  await sleep(Math.max(0, first - Date.now()));
  ahead = aheadMs;
  while (lateMs.length < TIMERS) await sleep(50);
  await db.close();
  return { worstMs: Math.max(...lateMs), others };
}

async function measure(address: string): Promise<void> {
  const db = await openDatabase(address);
  const at = new Date(Date.now() + YEAR_MS);
  for (let count = 0; count < FEW; count += 1) {
    const { error } = await db.tenant("large").runs(sleeper).start({ at });
    if (error) throw new Error(error.message);
  }
  await db.close();
  const small = await measureIdle(address);
  await multiplyRuns(address, 99);
  const large = await measureIdle(address);
  const idle = await measureLateness(address, 0);
  const backlog = await measureLateness(address, 2 * YEAR_MS);

  const rows = [small, large].map(({ cpuMs, megabytes }, at) => [FEW * 100 ** at, rounded(cpuMs), rounded(megabytes)]);
  printTable("An idle worker", ["Sleeping runs", "CPU, ms a second", "Memory, MB"], rows);
  target("Idle CPU beside 100 times the sleeping runs", [large.cpuMs / small.cpuMs], "at most", 2);
  target("Idle memory, the same", [large.megabytes / small.megabytes], "at most", 2);
  target(`The latest of ${TIMERS} timers, on an idle worker`, [idle.worstMs], "at most", 1000, " ms");
  const what = `Another tenant's runs that fell due with them and ran first (the latest timer: ${backlog.worstMs} ms)`;
  target(what, [backlog.others], "at most", FEW * 10 - 1, "");
}

export function measureTimers(): Promise<void> {
  return (process.env.BATON_TEST_DATABASE_URL ? withPostgres : withFile)(measure);
}

if (process.send) await beIdleWorker(process.argv[2] as string);

// What sleeping runs cost an idle worker, how late a timer fires, and whether a backlog holds up another tenant.
// `node --import=tsx bench/timers.ts [runs]` measures SQLite, or Postgres if BATON_TEST_DATABASE_URL is set.
import { fork } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { z } from "zod";
import { defineState, fact, openDatabase, workflow } from "../src/index.js";
import { multiplyRuns } from "./multiply.js";

const YEAR_MS = 365 * 86_400_000;
const TIMERS = 10;

const state = defineState({ at: fact(z.date()) });
const rest = state.sleep("rest", { reads: ["at"], until: ({ at }) => at });
const wake = state.step("wake", { reads: [], writes: [], run: () => ({}) });
const sleeper = workflow({ name: "sleeper", state, input: ["at"], result: [], flow: [rest, wake] });

interface Idle {
  cpuMs: number;
  megabytes: number;
}

/** In a process of its own, so that nothing else counts. */
async function beIdleWorker(address: string, idleMs: number): Promise<void> {
  const db = await openDatabase(address);
  await db.work([sleeper]);
  await sleep(idleMs / 2);
  const before = process.cpuUsage();
  await sleep(idleMs);
  const { user, system } = process.cpuUsage(before);
  process.send?.({ cpuMs: (user + system) / idleMs, megabytes: process.memoryUsage.rss() / 2 ** 20 } satisfies Idle);
  await db.close();
  process.disconnect?.();
}

async function measureIdle(address: string, idleMs: number): Promise<Idle> {
  const child = fork(new URL(import.meta.url), [address, String(idleMs)]);
  const [[idle]] = await Promise.all([once(child, "message"), once(child, "exit")]);
  return idle;
}

/** How late another tenant's timers fire, while the worker's clock is `aheadMs` ahead. */
async function measureTimers(address: string, aheadMs: number): Promise<{ worstMs: number; others: number }> {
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

async function measure(store: string, address: string, many: number): Promise<void> {
  const [few, idleMs] = [Math.ceil(many / 100), many < 100_000 ? 2000 : 20_000];
  const db = await openDatabase(address);
  const at = new Date(Date.now() + YEAR_MS);
  for (let count = 0; count < few; count += 1) {
    const { error } = await db.tenant("large").runs(sleeper).start({ at });
    if (error) throw new Error(error.message);
  }
  await db.close();
  const small = await measureIdle(address, idleMs);
  await multiplyRuns(address, 99);
  const large = await measureIdle(address, idleMs);
  const idle = await measureTimers(address, 0);
  const backlog = await measureTimers(address, 2 * YEAR_MS);

  const compare = (key: keyof Idle, unit: string): [string, boolean] => [
    `${small[key].toFixed(1)} → ${large[key].toFixed(1)} ${unit}`,
    large[key] <= 2 * small[key],
  ];
  const rows: [string, string, string, boolean][] = [
    [`Idle CPU, ${few} → ${few * 100} sleeping runs`, "at most twice", ...compare("cpuMs", "ms a second")],
    ["Idle memory, the same", "at most twice", ...compare("megabytes", "MB")],
    [`The latest of ${TIMERS} timers, on an idle worker`, "within 1 s", `${idle.worstMs} ms`, idle.worstMs <= 1000],
    [
      "The same, as all of another tenant's runs fall due",
      "before a tenth of those",
      `${backlog.worstMs} ms; ${backlog.others} of those had run`,
      backlog.others < few * 10,
    ],
  ];
  console.log(`\n| ${store} | Target | Measured | |\n|---|---|---|---|`);
  for (const [what, target, measured, met] of rows)
    console.log(`| ${what} | ${target} | ${measured} | ${met ? "met" : "MISSED"} |`);
}

async function measureStore(many: number): Promise<void> {
  const server = process.env.BATON_TEST_DATABASE_URL;
  if (!server) {
    const dir = mkdtempSync(join(tmpdir(), "baton-bench-"));
    return measure("SQLite", join(dir, "runs.db"), many).finally(() => rmSync(dir, { recursive: true }));
  }
  const [admin, name] = [new pg.Client(server), `baton_bench_${randomBytes(6).toString("hex")}`];
  await admin.connect();
  await admin.query(`CREATE DATABASE ${name}`);
  try {
    await measure("Postgres", Object.assign(new URL(server), { pathname: name }).href, many);
  } finally {
    await admin.query(`DROP DATABASE ${name} WITH (FORCE)`);
    await admin.end();
  }
}

const [first, second] = process.argv.slice(2);
await (process.send ? beIdleWorker(first as string, Number(second)) : measureStore(Number(first ?? 100_000)));

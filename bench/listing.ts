// The list, the inbox and an answer, in the library and over HTTP, among 1,000 runs and among 100,000.
// And a search by labels among 10,000 and among 100,000, on both stores.
import { copyFileSync } from "node:fs";
import { z } from "zod";
import { type Database, defineState, fact, openDatabase, workflow } from "../src/index.js";
import { createHandler } from "../src/tooling/server/index.js";
import { withFile, withPostgres } from "./databases.js";
import { multiplyRuns } from "./multiply.js";
import { printTable, ratios, spread, target } from "./report.js";
import { check, upTo } from "./workloads.js";

const RUNS = 1000;
/** `BENCH_COPIES=1` tries the benchmark quickly. */
const COPIES = Number(process.env.BENCH_COPIES ?? 99);
const ROUNDS = 41;

const state = defineState({ amount: fact(z.number()), ok: fact(z.boolean()) });
const route = state.branch("route", {
  reads: ["amount"],
  choose: ({ amount }) => (amount % 10 === 0 ? "ask" : "pass"),
  cases: {
    ask: state.human("approve", { reads: ["amount"], writes: ["ok"], question: "Approve?", role: "credit" }),
    pass: state.step("pass", { reads: [], writes: ["ok"], run: () => ({ ok: true }) }),
  },
});
const approval = workflow({ name: "approval", state, input: ["amount"], result: ["ok"], flow: [route] });

/** Each is asked for by a user with that role, and must hold a page of this text. */
const PAGES = [
  ["/api/inbox", "credit", '"runId"'],
  ["/inbox", "credit", "Approve?"],
  ["/inbox", "operator", "Approve?"],
  ["/api/runs", "operator", '"createdAt"'],
  ["/runs?workflow=approval&status=waiting", "operator", 'scope="row"'],
] as const;

/** Milliseconds for each round, by what was called. */
type Timings = Map<string, number[]>;

async function measureRound(db: Database, timings: Timings): Promise<void> {
  async function timed<T>(name: string, call: () => Promise<T>): Promise<T> {
    const began = performance.now();
    const result = await call();
    timings.set(name, [...(timings.get(name) ?? []), performance.now() - began]);
    return result;
  }
  const tenant = db.tenant("bench");
  check((await timed("`inbox`", () => tenant.inbox())).questions.length, 50);
  for (const [path, role, text] of PAGES) {
    const authenticate = () => ({ tenant: "bench", name: "kim", roles: [role] });
    const handler = createHandler({ db, workflows: [approval], authenticate });
    const page = await timed(`\`GET ${path}\` as ${role}`, async () =>
      (await handler(new Request(`http://localhost${path}`))).text(),
    );
    check(page.split(text).length - 1, 50);
  }
  const runs = tenant.runs(approval);
  const page = await timed("`list`", () => runs.list({ status: "waiting" }));
  check(page.runs.length, 50);
  const { id = "", waiting = [] } = page.runs.at(-1) ?? {};
  check((await timed("`answer`", () => runs.answer(id, waiting[0]?.id ?? "", { ok: true }))).status, "completed");
}

/** Timings among few runs, and among many. */
async function measure(few: string): Promise<Timings[]> {
  const many = `${few}.many`;
  const first = await openDatabase(few);
  for (const amount of upTo(RUNS)) await first.tenant("bench").runs(approval).start({ amount });
  await first.close();
  copyFileSync(few, many);
  await multiplyRuns(many, COPIES);

  const sides = await Promise.all(
    [few, many].map(async (file) => ({ db: await openDatabase(file), timings: new Map() })),
  );
  for (const _ of upTo(ROUNDS)) for (const { db, timings } of sides) await measureRound(db, timings);
  for (const { db } of sides) await db.close();
  return sides.map(({ timings }) => timings);
}

const tickets = defineState({ customer: fact(z.string()), phase: fact(z.string()) });
const ticket = workflow({
  name: "ticket",
  state: tickets,
  input: ["customer", "phase"],
  result: [],
  flow: [tickets.step("file", { reads: [], writes: [], run: () => ({}) })],
  labels: ["customer", "phase"],
});

/** Each with how many runs it finds. Every customer has one run, and half of all runs are in each phase. */
const SEARCHES = [
  ["one customer", { labels: { customer: "C-7" } }, 1],
  ["a phase and a customer", { labels: { phase: "open", customer: "C-7" }, status: "completed" }, 1],
  ["a page of one phase", { labels: { phase: "open" } }, 50],
] as const;

async function fill(address: string, runs: number): Promise<Database> {
  const first = await openDatabase(address);
  const own = first.tenant("bench").runs(ticket);
  await Promise.all(upTo(100).map((at) => own.start({ customer: `C-${at}`, phase: at % 2 ? "open" : "closed" })));
  await first.close();
  await multiplyRuns(address, runs / 100 - 1);
  return openDatabase(address);
}

async function searchBoth(store: string, few: string, many: string): Promise<string[][]> {
  const sides = [await fill(few, 10_000), await fill(many, 100_000)];
  const rows: string[][] = [];
  for (const [what, filter, expected] of SEARCHES) {
    const [small, large]: [number[], number[]] = [[], []];
    for (const _ of upTo(ROUNDS)) {
      for (const [at, db] of sides.entries()) {
        const began = performance.now();
        check((await db.tenant("bench").list(filter)).runs.length, expected);
        (at === 0 ? small : large).push(performance.now() - began);
      }
    }
    target(`${store}, ${what}: time among 100,000 runs over 10,000`, ratios(large, small), "at most", 1.5);
    rows.push([`${store}, ${what}`, spread(small), spread(large)]);
  }
  for (const db of sides) await db.close();
  return rows;
}

export async function measureLabels(store: "SQLite" | "Postgres"): Promise<void> {
  const rows = await (store === "SQLite"
    ? withFile((file) => searchBoth(store, file, `${file}.many`))
    : withPostgres((few) => withPostgres((many) => searchBoth(store, few, many))));
  printTable("Finding runs by their labels", ["Search", "Among 10,000, ms", "Among 100,000, ms"], rows);
}

export async function measureListing(): Promise<void> {
  const [few, many] = (await withFile(measure)) as [Timings, Timings];
  const rows = Array.from(few, ([call, small]) => {
    const large = many.get(call) ?? [];
    target(`${call}: time among 100,000 runs over 1,000`, ratios(large, small), "at most", 2);
    return [call, spread(small), spread(large)];
  });
  printTable("Among many runs", ["Call", "Among 1,000, ms", "Among 100,000, ms"], rows);
}

// Work whose cost must grow no faster than the job, each at a usual size and at a much larger one.
import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { type Database, defineState, fact, openDatabase, output, parallel, workflow } from "../src/index.js";
import { withFile } from "./databases.js";
import { median, printTable, ratios, spread, target } from "./report.js";
import { check, upTo } from "./workloads.js";

const ROUNDS = 5;
const ANSWERS = 41;

const state = defineState({
  items: fact(z.array(z.number())),
  item: output(z.number()),
  ok: output(z.boolean()),
  oks: fact(z.array(z.boolean())),
  n: output(z.number()),
  rounds: fact(z.number()),
  log: output(z.array(z.string())),
});

const approve = state.human("approve", { reads: ["item"], writes: ["ok"], question: "Approve?" });
const each = state.forEach("each", { over: "items", as: "item", flow: [approve], collect: { oks: "ok" } });
const questions = workflow({ name: "questions", state, input: ["items"], result: ["oks"], flow: [each] });

const paid = state.event("paid", { reads: ["item"], writes: ["ok"], subject: ({ item }) => String(item) });
const bills = state.forEach("bills", { over: "items", as: "item", flow: [paid], collect: { oks: "ok" } });
const events = workflow({ name: "events", state, input: ["items"], result: ["oks"], flow: [bills] });

const count = state.step("count", { reads: ["n"], writes: ["n"], run: ({ n }) => ({ n: n + 1 }) });
const review = state.human("review", { reads: ["n"], writes: ["ok"], question: "Enough?" });
const revise = state.repeat("revise", { flow: [count, review], reads: ["ok"], until: ({ ok }) => ok, max: 5000 });
const reviews = workflow({ name: "reviews", state, input: ["n"], result: ["n"], flow: [revise] });

const life = state.machine("life", {
  start: "work",
  max: 5000,
  states: {
    work: { flow: [count], next: "wait" },
    wait: {
      flow: [review],
      next: { reads: ["ok"], to: ["work", "closed"], choose: ({ ok }) => (ok ? "closed" : "work") },
    },
    closed: { flow: [] },
  },
});
const ticket = workflow({ name: "ticket", state, input: ["n"], result: ["n"], flow: [life] });

const append = state.step("append", {
  reads: ["log"],
  writes: ["log"],
  run: ({ log }) => ({ log: [...log, randomBytes(375).toString("base64")] }),
});
const grow = state.repeat("grow", {
  flow: [append],
  reads: ["log", "rounds"],
  until: ({ log, rounds }) => log.length === rounds,
  max: 5000,
});
const list = workflow({ name: "list", state, input: ["log", "rounds"], result: ["log"], flow: [grow] });

function withDatabase(measure: (db: Database) => Promise<number>): Promise<number> {
  return withFile(async (file) => {
    const db = await openDatabase(file);
    return measure(db).finally(() => db.close());
  });
}

/** The median time of some answers or events, spread over the list. */
function timeDelivery(flow: typeof questions, open: number): Promise<number> {
  return withDatabase(async (db) => {
    const runs = db.tenant("bench").runs(flow);
    const { id, waiting } = await runs.start({ items: upTo(open) });
    const times: number[] = [];
    for (const at of upTo(ANSWERS)) {
      const { id: question = "", subject } = waiting[Math.floor((at * open) / ANSWERS)] ?? {};
      const began = performance.now();
      const run = await (subject
        ? runs.send(id, "paid", { ok: true }, { subject, brief: true })
        : runs.answer(id, question, { ok: true }, { brief: true }));
      times.push(performance.now() - began);
      check(run.status, "waiting");
    }
    check((await runs.get(id)).waiting.length, open - ANSWERS);
    return median(times);
  });
}

/** From an answer to the start of the step after it, beside a step that is busy until then. */
function timeBesideBusy(isOwnConnection: boolean): Promise<number> {
  return withFile(async (file) => {
    let act = (_: number): void => {};
    const acted = new Promise<number>((resolve) => {
      act = resolve;
    });
    const busy = state.step("busy", { reads: [], writes: [], run: () => acted.then(() => ({})) });
    const note = state.step("note", { reads: [], writes: [], run: async () => act(performance.now()) ?? {} });
    const flow = workflow({
      name: "beside",
      state,
      input: ["n"],
      result: [],
      flow: [parallel([busy], [review, note])],
    });
    const [owner, other] = [await openDatabase(file), await openDatabase(file)];
    const running = owner.tenant("bench").runs(flow).start({ n: 0 }, { id: "run" });
    // Anywhere between two of the owner's polls.
    await sleep(Math.random() * 250);
    while ((await other.tenant("bench").inbox()).questions.length === 0) await sleep(5);
    const began = performance.now();
    await (isOwnConnection ? owner : other).tenant("bench").runs(flow).answer("run", "review", { ok: true });
    check((await running).status, "completed");
    await Promise.all([owner.close(), other.close()]);
    return (await acted) - began;
  });
}

async function measureDelays(): Promise<void> {
  const rows: unknown[][] = [];
  for (const through of ["the owner's", "another"]) {
    const delays: number[] = [];
    for (const _ of upTo(4 * ROUNDS)) delays.push(await timeBesideBusy(through !== "another"));
    rows.push([through, spread(delays)]);
    target(`Longest delay of an answer through ${through} connection, ms`, [Math.max(...delays)], "at most", 500);
  }
  printTable("An answer beside a busy branch", ["Connection", "Delay, ms"], rows);
}

function measureReviewCpu(flow: typeof reviews, rounds: number): Promise<number> {
  return withDatabase(async (db) => {
    const runs = db.tenant("bench").runs(flow);
    const before = process.cpuUsage();
    let run = await runs.start({ n: 0 });
    for (const round of upTo(rounds))
      run = await runs.answer(run.id, run.waiting[0]?.id ?? "", { ok: round === rounds - 1 });
    const { user, system } = process.cpuUsage(before);
    check(run.result?.n, rounds);
    return (user + system) / 1000;
  });
}

/** What the run adds to an empty file, in KB. */
function measureListBytes(rounds: number): Promise<number> {
  return withFile(async (file) => {
    await (await openDatabase(file)).close();
    const [empty, db] = [statSync(file).size, await openDatabase(file)];
    check((await db.tenant("bench").runs(list).start({ log: [], rounds })).result?.log.length, rounds);
    await db.close();
    return (statSync(file).size - empty) / 1000;
  });
}

const MEASURES = [
  ["One answer among open questions, ms", (open: number) => timeDelivery(questions, open), 50, 5000, 3],
  ["One event among open waits, ms", (open: number) => timeDelivery(events, open), 100, 1000, 1.5],
  [
    "Rounds of a `repeat` with a person in each, CPU ms",
    (rounds: number) => measureReviewCpu(reviews, rounds),
    100,
    1000,
    12,
  ],
  [
    "Visits of a machine with a person in every other, CPU ms",
    (visits: number) => measureReviewCpu(ticket, visits / 2),
    100,
    1000,
    12,
  ],
  ["Rounds in which a list gains 500 bytes, KB stored", measureListBytes, 100, 1000, 12],
] as const;

export async function measureGrowth(): Promise<void> {
  const rows: unknown[][] = [];
  for (const [what, measure, few, many, limit] of MEASURES) {
    // Warm, or the small size would pay for the compiler and flatter the ratio.
    await measure(many);
    const [small, large]: [number[], number[]] = [[], []];
    for (const _ of upTo(ROUNDS)) {
      small.push(await measure(few));
      large.push(await measure(many));
    }
    rows.push([what, `${few} and ${many}`, spread(small), spread(large), spread(ratios(large, small))]);
    target(`${what}: ${many} over ${few}`, ratios(large, small), "at most", limit);
  }
  printTable("Growth", ["Measure", "Sizes", "Small", "Large", "Ratio"], rows);
  await measureDelays();
}

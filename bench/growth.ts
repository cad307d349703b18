// Work whose cost must grow no faster than the job, each at a usual size and at a much larger one.
import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { z } from "zod";
import { type Database, defineState, fact, openDatabase, output, workflow } from "../src/index.js";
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

const count = state.step("count", { reads: ["n"], writes: ["n"], run: ({ n }) => ({ n: n + 1 }) });
const review = state.human("review", { reads: ["n"], writes: ["ok"], question: "Enough?" });
const revise = state.repeat("revise", { flow: [count, review], reads: ["ok"], until: ({ ok }) => ok, max: 5000 });
const reviews = workflow({ name: "reviews", state, input: ["n"], result: ["n"], flow: [revise] });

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

/** The median time of some answers, spread over the list. */
function timeAnswer(open: number): Promise<number> {
  return withDatabase(async (db) => {
    const runs = db.tenant("bench").runs(questions);
    const { id, waiting } = await runs.start({ items: upTo(open) });
    const times: number[] = [];
    for (const at of upTo(ANSWERS)) {
      const question = waiting[Math.floor((at * open) / ANSWERS)]?.id ?? "";
      const began = performance.now();
      check((await runs.answer(id, question, { ok: true }, { brief: true })).status, "waiting");
      times.push(performance.now() - began);
    }
    check((await runs.get(id)).waiting.length, open - ANSWERS);
    return median(times);
  });
}

function measureReviewCpu(rounds: number): Promise<number> {
  return withDatabase(async (db) => {
    const runs = db.tenant("bench").runs(reviews);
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
  ["One answer among open questions, ms", timeAnswer, 50, 5000, 3],
  ["Rounds of a `repeat` with a person in each, CPU ms", measureReviewCpu, 100, 1000, 12],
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
}

// Listing the waiting runs and answering one, among 1,000 runs and among 100,000.
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { defineState, fact, openDatabase, workflow } from "../src/index.js";
import { multiplyRuns } from "./multiply.js";
import { check, upTo } from "./workloads.js";

const RUNS = 1000;
const COPIES = 99;
const ROUNDS = 41;

const state = defineState({ amount: fact(z.number()), ok: fact(z.boolean()) });
const route = state.branch("route", {
  reads: ["amount"],
  choose: ({ amount }) => (amount % 10 === 0 ? "ask" : "pass"),
  cases: {
    ask: state.human("approve", { reads: ["amount"], writes: ["ok"], question: "Approve?" }),
    pass: state.step("pass", { reads: [], writes: ["ok"], run: () => ({ ok: true }) }),
  },
});
const approval = workflow({ name: "approval", state, input: ["amount"], result: ["ok"], flow: [route] });

async function timed<T>(times: number[], call: () => Promise<T>): Promise<T> {
  const began = performance.now();
  const result = await call();
  times.push(performance.now() - began);
  return result;
}

export interface Timings {
  list: number[];
  answer: number[];
}

/** Timings among few runs, and among many. */
export async function measureListing(): Promise<Timings[]> {
  const dir = mkdtempSync(join(tmpdir(), "baton-bench-"));
  const [few, many] = [join(dir, "few.db"), join(dir, "many.db")];
  try {
    const first = await openDatabase(few);
    for (const amount of upTo(RUNS)) await first.tenant("bench").runs(approval).start({ amount });
    await first.close();
    copyFileSync(few, many);
    await multiplyRuns(many, COPIES);

    const sides = await Promise.all(
      [few, many].map(async (file) => ({ db: await openDatabase(file), list: [], answer: [] })),
    );
    for (const _ of upTo(ROUNDS)) {
      for (const { db, list, answer } of sides) {
        const runs = db.tenant("bench").runs(approval);
        const page = await timed(list, () => runs.list({ status: "waiting" }));
        check(page.runs.length, 50);
        const { id = "", waiting = [] } = page.runs.at(-1) ?? {};
        check((await timed(answer, () => runs.answer(id, waiting[0]?.id ?? "", { ok: true }))).status, "completed");
      }
    }
    for (const { db } of sides) await db.close();
    return sides;
  } finally {
    rmSync(dir, { recursive: true });
  }
}

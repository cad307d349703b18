// A long history is stored only now and then. What a run shows must never depend on when.
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, output, workflow } from "../../../src/index.js";
import { newAddress, sql } from "../../support/databases.js";
import { answers, mockOpenAI } from "../../support/mock-openai.js";
import { runsOf } from "../../support/runs.js";

const ITEMS = 60;
const state = defineState({
  items: fact(z.array(z.number())),
  item: output(z.number()),
  ok: output(z.boolean()),
  oks: fact(z.array(z.boolean())),
});

const note = state.step("note", {
  reads: ["item"],
  writes: [],
  run: ({ item }) => handoff({ decisions: [`Item ${item} is in order. ${"It was checked. ".repeat(20)}`] }),
});
const ask = state.human("ask", { reads: ["item"], writes: ["ok"], question: "Approve?" });

async function startLong(last) {
  const each = state.forEach("each", { over: "items", as: "item", flow: [note, ask, last], collect: { oks: "ok" } });
  const address = await newAddress();
  const runs = await runsOf(
    workflow({ name: "w", state, input: ["items"], result: ["oks"], flow: [each] }),
    {},
    address,
  );
  await runs.start({ items: Array.from({ length: ITEMS }, (_, at) => at) }, { id: "r" });
  const answer = (at, options?) =>
    runs.answer("r", `each[${(at * 37) % ITEMS}]/ask`, { ok: true }, { brief: true, ...options });
  return { address, runs, answer };
}

test("progress, decisions and failures are those of the audit after every answer, in any order", async () => {
  const tried = new Set();
  const flaky = state.step("flaky", {
    reads: ["item"],
    writes: [],
    run: ({ item }) => {
      if (item % 25 === 0 && !tried.has(item) && tried.add(item)) throw new Error("Not yet.");
      return handoff({ decisions: [`Item ${item} is done.`] });
    },
  });
  const { runs, answer } = await startLong(flaky);
  for (let at = 0; at < ITEMS; at += 1) {
    if ((await answer(at)).status === "failed") await runs.resume("r");
    const [run, audit] = [await runs.get("r"), await runs.audit("r")];
    const steps = audit.filter(({ kind }) => kind === "step");
    expect(run.progress.completed).toEqual(steps.map(({ step }) => step));
    expect(new Set(run.decisions)).toEqual(new Set(steps.flatMap(({ decisions = [] }) => decisions)));
    expect(Object.keys(run.progress.failures)).toHaveLength(tried.size);
    expect((await runs.list()).runs).toEqual([run]);
  }
  expect(await runs.get("r")).toMatchObject({ status: "completed", progress: { remaining: [] } });
  expect(tried.size).toBe(3);
});

test("most answers do not store the history again", async () => {
  const { address, answer } = await startLong(state.step("last", { reads: [], writes: [], run: () => {} }));
  const countBytes = async () =>
    Number((await sql(address, "SELECT sum(length(body)) AS bytes FROM baton_values"))[0].bytes);
  const added = [];
  for (let at = 0; at < 30; at += 1) {
    const before = await countBytes();
    await answer(at);
    added.push((await countBytes()) - before);
  }
  expect(added.filter((bytes) => bytes > 1000).length).toBeLessThan(8);
});

test("a budget counts the replies that the stored history does not hold yet", async () => {
  // Each of the mock's replies uses 18 tokens.
  const mock = await mockOpenAI(() => answers({ ok: true }));
  const { answer, runs } = await startLong(state.agent("judge", { reads: [], writes: ["ok"], instructions: "Judge." }));
  const statuses = [];
  for (let at = 0; at < 3; at += 1) statuses.push((await answer(at, { budget: { tokens: 36 } })).status);
  expect([statuses, mock.requests.length]).toEqual([["waiting", "waiting", "failed"], 2]);
  expect(await runs.get("r")).toMatchObject({ usage: { input: 22, output: 14 }, error: { code: "over_budget" } });
});

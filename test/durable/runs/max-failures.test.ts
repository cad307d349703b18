import { MemorySaver } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { newAddress } from "../../support/databases.js";
import { entriesOf, latch, runsOf } from "../../support/runs.js";

const ITEMS = { items: [0, 1, 2, 3, 4] };
const PRICES = { prices: [0, 10, 20, 30, 40] };

/** `arrange` gives an item's flow. The items in `down` fail to get a price. */
function pricing(down, arrange = ({ reserve, quote }) => [reserve, quote], { maxFailures = 1, version } = {}) {
  const state = defineState({
    items: fact(z.array(z.number())),
    item: fact(z.number()),
    price: output(z.number()),
    prices: output(z.array(z.number())),
  });
  const ran = { reserve: [], quote: [], keys: new Set() };
  const steps = {
    reserve: state.step("reserve", { reads: ["item"], writes: [], run: ({ item }) => void ran.reserve.push(item) }),
    quote: state.step("quote", {
      ...{ reads: ["item"], writes: ["price"], onError: "continue", version },
      run({ item }, { idempotencyKey }) {
        ran.quote.push(item);
        ran.keys.add(idempotencyKey);
        if (down.has(item)) throw new Error("The service is down.");
        return { price: item * 10 };
      },
    }),
    allow: state.human("allow", { reads: ["item"], writes: [], question: "Ask for a price?" }),
    check: state.human("check", { reads: ["price?"], writes: [], question: "Is it fair?" }),
  };
  const options = { over: "items", as: "item", collect: { prices: "price?" }, concurrency: 1, maxFailures };
  const each = state.forEach("each", { ...options, flow: arrange(steps) });
  return { ran, flow: workflow({ name: "pricing", state, input: ["items"], result: ["prices"], flow: [each] }) };
}

test("lets as many items fail as it says", async () => {
  const run = await (await runsOf(pricing(new Set([1])).flow, {}, await newAddress())).start(ITEMS);
  expect(run).toMatchObject({ result: { prices: [0, 20, 30, 40] }, openIssues: [{ step: "each[1]/quote" }] });
});

test("fails the run at one more, and resume tries the failed steps again under their keys, and no others", async () => {
  const down = new Set([0, 2]);
  const { flow, ran } = pricing(down);
  const runs = await runsOf(flow, {}, await newAddress());
  const failed = await runs.start(ITEMS, { id: "R" });
  expect(failed.error).toMatchObject({ code: "step_failed", step: "each" });
  expect(failed.error.message).toContain("2 failed items (0, 2), and maxFailures is 1");
  expect(failed.openIssues.map(({ step }) => step)).toEqual(["each[0]/quote", "each[2]/quote"]);
  expect((await runs.resume("R")).status).toBe("failed");

  down.clear();
  const run = await runs.resume("R");
  expect(run).toMatchObject({ result: PRICES, openIssues: [] });
  expect(run.progress.completed).toHaveLength(10);
  expect(ran).toMatchObject({ reserve: ITEMS.items, quote: [0, 1, 2, 0, 2, 0, 2, 3, 4] });
  expect(ran.keys.size).toBe(5);
});

test("counts across pauses and connections, and keeps the answers, also under mended code", async () => {
  const address = await newAddress();
  const reopen = (down, version) =>
    runsOf(pricing(new Set(down), ({ allow, quote }) => [allow, quote], { version }).flow, {}, address);
  await (await reopen([])).start(ITEMS, { id: "R" });
  const statuses = [];
  for (const at of [0, 1, 2]) statuses.push((await (await reopen([0, 2])).answer("R", `each[${at}]/allow`, {})).status);
  expect(statuses).toEqual(["waiting", "waiting", "failed"]);

  const runs = await reopen([], 2);
  const resumed = await runs.resume("R");
  expect(resumed.waiting.map(({ step }) => step)).toEqual(["each[3]/allow", "each[4]/allow"]);
  expect(resumed.openIssues).toEqual([]);
  await runs.answer("R", "each[3]/allow", {});
  expect((await runs.answer("R", "each[4]/allow", {})).result).toEqual(PRICES);
});

test("asks again what a person answered or was asked about a failed item", async () => {
  const down = new Set([0, 1]);
  const { flow } = pricing(down, ({ allow, quote, check }) => [allow, quote, check]);
  const runs = await runsOf(flow, {}, await newAddress());
  await runs.start({ items: [0, 1] }, { id: "R" });
  const [stale] = (await runs.answer("R", "each[0]/allow", {})).waiting;
  await runs.answer("R", "each[1]/allow", {}, { wait: false });
  await runs.answer("R", stale.id, {}, { wait: false });
  expect((await runs.resume("R")).status).toBe("failed");

  down.clear();
  expect((await runs.resume("R")).waiting).toMatchObject([
    { step: "each[0]/check", shown: { price: 0 } },
    { step: "each[1]/check", shown: { price: 10 } },
  ]);
  await expect(runs.answer("R", stale.id, {})).rejects.toMatchObject({ code: "not_waiting" });
  await runs.answer("R", "each[0]/check", {});
  expect((await runs.answer("R", "each[1]/check", {})).result).toEqual({ prices: [0, 10] });
});

test("counts the failures from before a run was cut short", async () => {
  const { flow } = pricing(new Set([0, 3]));
  const runs = await runsOf(flow, {}, await newAddress());
  const controller = new AbortController();
  const onEvent = ({ step }) => step === "each[2]/reserve" && controller.abort();
  expect((await runs.start(ITEMS, { id: "R", signal: controller.signal, onEvent })).status).toBe("queued");
  expect((await runs.resume("R")).error.message).toContain("(0, 3)");
});

test("on a plain graph it throws, and invoke(null) tries the items again", async () => {
  const down = new Set([1]);
  const graph = pricing(down, undefined, { maxFailures: 0 }).flow.compile({ checkpointer: new MemorySaver() });
  const config = { configurable: { thread_id: "T" } };
  await expect(graph.invoke(ITEMS, config)).rejects.toMatchObject({ code: "step_failed", step: "each" });
  down.clear();
  expect(await graph.invoke(null, config)).toMatchObject(PRICES);
});

test("refuses a maxFailures that is no whole number", () => {
  for (const maxFailures of [-1, 0.5, "2"])
    expect(() => pricing(new Set(), undefined, { maxFailures })).toThrow("maxFailures");
});

test("stores the items' restart only together with the run's failure, so that no crash can part them", async () => {
  const state = defineState({ items: fact(z.array(z.number())), item: fact(z.number()) });
  const ended = latch();
  const quote = state.step("quote", { onError: "continue", run: () => Promise.reject(new Error("Down.")) });
  const each = state.forEach("each", { over: "items", as: "item", flow: [quote], maxFailures: 0 });
  const listRestarts = async () => (await entriesOf(runs, { id: "R" }, "error")).filter(({ restarted }) => restarted);
  const meanwhile = [];
  const beside = [
    state.step("wait", { run: () => ended.reached }),
    ...["one", "two", "three"].map((name) => state.step(name, { run: () => ({}) })),
    state.step("look", { run: async () => void meanwhile.push(await listRestarts()) }),
  ];
  const flow = [parallel(each, beside)];
  const runs = await runsOf(workflow({ name: "w", state, input: ["items"], result: [], flow }), {}, await newAddress());
  const onEvent = ({ type, step }) => type === "step_end" && step === "each[0]/quote" && ended.release();
  expect((await runs.start({ items: [1] }, { id: "R", onEvent })).status).toBe("failed");
  expect([meanwhile, await listRestarts()]).toMatchObject([[[]], [{ restarted: [0] }]]);
});

import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { runsOf, thrownBy } from "../../support/runs.js";

const state = defineState({
  secret: fact(z.unknown(), { sensitive: true }),
  name: fact(z.string(), { sensitive: true }),
  address: fact(z.strictObject({})),
  cents: fact(z.bigint(), { sensitive: true }),
  list: fact(z.array(z.number())),
  item: output(z.number()),
});
const flow = workflow({
  name: "limits",
  state,
  input: ["secret?", "name?", "address?", "cents?", "list?"],
  result: [],
  flow: [
    state.forEach("each", { over: "list?", as: "item", flow: [] }),
    state.human("ask", { reads: [], writes: [], question: "Go on?" }),
  ],
});
const deep = () => JSON.parse(`${"[".repeat(10_000)}${"]".repeat(10_000)}`);
const keys = () => Object.fromEntries(Array.from({ length: 50_000 }, (_, at) => [`key${at}`, 1]));

test.each([
  ["deep nesting in a sensitive field", () => ({ secret: deep() }), "256 levels"],
  ["deep nesting where sensitive text belongs", () => ({ name: deep() }), "expected string"],
  ["50,000 unknown keys", keys, "49,990 more keys"],
  ["50,000 unknown keys inside a field", () => ({ address: keys() }), "Unrecognized keys"],
  ["an unknown key of 10 MB", () => ({ ["k".repeat(1e7)]: 1 }), "not declared"],
  ["a BigInt of a million digits", () => ({ cents: 1n << 3_400_000n }), "10,000 digits"],
  ["a million digits as text", () => ({ cents: "9".repeat(1e6) }), "10,000 digits"],
  ["a million items for a forEach", () => ({ list: Array(1e6).fill(1) }), "100,000 items"],
])("%s gets a short refusal, and nothing is stored", async (_, input, words) => {
  const runs = await runsOf(flow);
  const { code, message } = await thrownBy(() => runs.start(input()));
  expect([code, message.length < 1500, (await runs.list()).runs]).toEqual(["invalid_input", true, []]);
  expect(message).toContain(words);
});

test("an integer of 10,000 digits and a name of 1,000 characters are taken, and a longer name is not", async () => {
  const runs = await runsOf(flow);
  const run = await runs.start({ cents: `-${"9".repeat(10_000)}` });
  const answer = (length) => runs.answer(run.id, run.waiting[0].id, {}, { by: "k".repeat(length) });
  for (const length of [1001, 1e8]) {
    const { code, message } = await thrownBy(() => answer(length));
    expect([code, message.length < 300, message.includes("1,000")]).toEqual(["invalid_answer", true, true]);
  }
  expect(await runs.get(run.id)).toEqual(run);
  expect((await answer(1000)).status).toBe("completed");
});

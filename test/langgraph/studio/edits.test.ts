// The edits that Studio makes, on a plain checkpointer.
import { Command, MemorySaver } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, output, parallel, workflow } from "../../../src/index.js";

const state = defineState({
  amount: fact(z.number()),
  cents: fact(z.number().transform((units) => units * 100)),
  rank: output(z.number().default(3)),
  due: fact(z.date()),
  ok: output(z.boolean()),
  key: fact(z.string()),
});
const ask = state.human("ask", { reads: ["amount"], writes: ["ok"], question: "Go on?" });
const note = state.step("note", {
  reads: ["amount"],
  writes: ["due"],
  run: ({ amount }) => handoff({ output: { due: new Date(amount) }, decisions: [`Saw ${amount}`] }),
});
const config = { configurable: { thread_id: "1" } };
const yes = () => new Command({ resume: { ok: true } });

async function started(flow, result = ["ok"]) {
  const graph = workflow({ name: "edited", state, input: ["amount", "cents", "rank"], result, flow }).compile({
    checkpointer: new MemorySaver(),
  });
  await graph.invoke({ amount: 1, cents: 2, rank: 9 }, config);
  return graph;
}

const route = state.branch("route", { choose: () => "a", cases: { a: [ask], b: [ask] } });
const loop = state.repeat("loop", { flow: [ask], reads: ["ok"], until: ({ ok }) => ok, max: 3 });

test.for([
  ["at its first step", [ask], undefined],
  ["after a branch", [route], undefined],
  ["after a branch, in the branch's name", [route], "route"],
  ["after a parallel", [parallel(note, []), ask], undefined],
  ["beside a finished sibling", [parallel(note, ask)], undefined],
  ["in a repeat", [loop], undefined],
])("an edit keeps the place of a thread that waits %s", async ([, flow, asNode]) => {
  const graph = await started(flow);
  await graph.updateState(config, { amount: 5 }, asNode);
  await graph.updateState(config, { amount: 7 }, asNode);
  expect((await graph.invoke(null, config)).__interrupt__[0].value.shown).toEqual({ amount: 7 });
  expect(await graph.invoke(yes(), config)).toMatchObject({ ok: true });
});

test("an edit in a later round of a repeat stays in that round", async () => {
  const graph = await started([loop]);
  await graph.invoke(new Command({ resume: { ok: false } }), config);
  await graph.updateState(config, { amount: 7 }, "loop");
  expect((await graph.invoke(null, config)).__interrupt__[0].value.step).toBe("loop[1]/ask");
});

test("after an edit, a finished sibling works from the new value and reports once", async () => {
  const graph = await started([parallel(note, ask)], ["due"]);
  await graph.updateState(config, { amount: 7 });
  await graph.invoke(null, config);
  expect(await graph.invoke(yes(), config)).toMatchObject({ due: new Date(7), decisions: [{ settled: "Saw 7" }] });
});

test("an edit cannot stand in for one branch while another waits", async () => {
  const other = state.human("other", { writes: ["key"], question: "Which key?" });
  const graph = await started([parallel(ask, other)]);
  await expect(graph.updateState(config, { ok: true }, "ask")).rejects.toThrow("would skip the branches");
  expect((await graph.getState(config)).next).toEqual(["ask", "other"]);
});

test("an edit neither transforms a value again nor resets one to its default", async () => {
  const graph = await started([ask], ["cents", "rank"]);
  await graph.updateState(config, { cents: 200, amount: 7 });
  expect((await graph.getState(config)).values).toMatchObject({ cents: 200, rank: 9, amount: 7 });
});

test("a fork's edit is checked, and is stored with its real type", async () => {
  const graph = await started([note, ask], ["due"]);
  const { parentConfig } = await graph.getState(config);
  await expect(graph.updateState(parentConfig, [[{ due: 5 }, "note"]], "__copy__")).rejects.toThrow(
    '"due": expected date',
  );
  await graph.invoke(null, await graph.updateState(parentConfig, [[{ due: "2026-01-31" }, "note"]], "__copy__"));
  expect((await graph.invoke(yes(), config)).due).toEqual(new Date("2026-01-31"));
});

test("an edited input is checked whole, and starts a run with idempotency keys of its own", async () => {
  const keyed = state.step("keyed", { writes: ["key"], run: (_, { idempotencyKey }) => ({ key: idempotencyKey }) });
  const graph = await started([keyed], ["key"]);
  const history = [];
  for await (const snapshot of graph.getStateHistory(config)) history.push(snapshot);
  const fork = (input) => graph.updateState(history.at(-1).config, input, "__start__");
  await expect(fork({ amount: 2 })).rejects.toThrow('"cents" is missing');
  const keys = [history[0].values.key];
  for (const amount of [2, 3]) keys.push((await graph.invoke(null, await fork({ amount, cents: 1 }))).key);
  expect(new Set(keys).size).toBe(3);
});

test("history shows what a step wrote with its real type", async () => {
  const graph = await started([note, ask], ["due"]);
  const { tasks } = await graph.getState((await graph.getState(config)).parentConfig);
  expect(tasks[0].result.due).toEqual(new Date(1));
});

test("away from the server, a caller's own graph_id changes no value's type", async () => {
  const graph = await started([note], ["due"]);
  const named = { configurable: { thread_id: "2", graph_id: "mine" } };
  expect((await graph.invoke({ amount: 1, cents: 2 }, named)).due).toEqual(new Date(1));
  expect((await graph.getState(named)).values.due).toEqual(new Date(1));
});

import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { runInNewContext } from "node:vm";
import { Command } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, output, parallel, workflow } from "../../../src/index.js";
import { tempDir } from "../../support/files.js";
import { entriesOf, runsOf } from "../../support/runs.js";
import { goOn, INPUT, sketch } from "../../support/sketch.js";

const KINDS = {
  "dates, BigInts and odd numbers": [new Date(-1), 2n ** 80n, -1n, Number.NaN, -0, Number.POSITIVE_INFINITY, 5e-324],
  null: null,
  false: false,
  zero: 0,
  "empty text": "",
  "an empty list": [],
  "a date alone": new Date(0),
  "bytes alone": new Uint8Array([0, 255]),
  "undefined inside": [undefined, { key: undefined }, new Map([[undefined, undefined]])],
  "maps and sets": new Map([
    [{ key: 1n }, new Set([new Date(1), "a"])],
    ["__proto__", new Map()],
  ]),
  bytes: [
    Buffer.from("pooled"),
    new Uint8Array([1, 2, 3]).subarray(1),
    new Float64Array([Number.NaN]),
    new BigInt64Array([-1n]),
    new ArrayBuffer(2),
  ],
  "patterns and addresses": [/a"b/giu, new URL("https://example.com/?a=1#b")],
  "awkward text": [
    "\0",
    "\ud800",
    "\u2028",
    "e\u0301",
    "\ufeff",
    "2026-01-31T09:30:00.000Z",
    `\udc00${"\0".repeat(600)}`,
  ],
  "a key named __proto__": JSON.parse('{ "__proto__": { "polluted": true }, "constructor": 1, "toJSON": 2 }'),
  "an object with no prototype": Object.assign(Object.create(null), { a: 1 }),
  "LangChain's markers": [
    { lc: 1, type: "constructor", id: ["langchain_core", "messages", "HumanMessage"], kwargs: {} },
    { lc: 2, type: "undefined" },
  ],
  "a command": { lg_name: "Command", goto: "__end__", update: {} },
  "a send": { lg_name: "Send", node: "a", args: {} },
  "a send without its marker": { node: "a", args: {} },
  "an overwrite": { __overwrite__: 1 },
  "an interrupt": { __interrupt__: [{ id: "1", value: 1 }] },
  "a map of answers": { ["a".repeat(32)]: 1 },
  "Baton's own markers": [{ $: "ref", v: "abc" }, { $: "date", v: 0 }, '{"$":"ref","v":"abc"}', { __baton__: "[1]" }],
  "long lists": Array.from({ length: 1100 }, (_, at) => (at % 500 ? [at] : Array(40).fill([new Date(at)]))),
};

const names = ["given", "drafted", "claimed", "item", "made", "answered", "last"];
const state = defineState({
  ...Object.fromEntries(names.map((name) => [name, output(z.unknown(), name === "claimed" ? { merge: "fail" } : {})])),
  list: output(z.array(z.unknown())),
  collected: fact(z.array(z.unknown())),
});
const pass = (name, from, to, status?) =>
  state.step(name, {
    reads: [from],
    writes: [to],
    run: (inputs) => handoff({ status, output: { [to]: inputs[from] } }),
  });
const relay = workflow({
  name: "relay",
  state,
  input: ["given"],
  result: ["given", "collected", "last"],
  flow: [
    parallel(
      [pass("draft", "given", "drafted", "needs_review"), pass("slow", "drafted", "claimed")],
      pass("quick", "given", "claimed"),
    ),
    state.step("wrap", { reads: ["claimed"], writes: ["list"], run: ({ claimed }) => ({ list: [claimed] }) }),
    state.forEach("each", {
      over: "list",
      as: "item",
      flow: [pass("make", "item", "made", "needs_review")],
      collect: { collected: "made" },
    }),
    state.human("ask", { reads: ["collected"], writes: ["answered"], question: "Well?" }),
    pass("end", "answered", "last"),
  ],
});
const accept = { action: "accept" };

/** Stricter than the matchers, which overlook prototypes and trip over a key named `constructor`. */
function expectSame(actual, expected) {
  if (!isDeepStrictEqual(actual, expected)) expect.fail(actual, expected, "The value has changed.");
}

async function throughRuns(runs, given) {
  let run = await runs.start({ given });
  const stored = async () => (await runs.get(run.id)).waiting[0];
  expectSame((await stored()).shown, { drafted: given });
  for (const value of [accept, accept]) run = await runs.answer(run.id, run.waiting[0].id, value);
  expectSame((await stored()).shown, { collected: [given] });
  await runs.answer(run.id, run.waiting[0].id, { answered: given }, { wait: false });
  const result = { given, collected: [given], last: given };
  expectSame([(await runs.resume(run.id)).result, (await runs.get(run.id)).result], [result, result]);
  const { input, output } = (await entriesOf(runs, run)).at(-1);
  expectSame([input, output, (await runs.verify(run.id)).ok], [{ answered: given }, { last: given }, true]);
}

async function throughGraph(checkpointer, given) {
  const config = { configurable: { thread_id: crypto.randomUUID() } };
  const graph = relay.compile({ checkpointer });
  await graph.invoke({ given }, config);
  for (const resume of [accept, accept]) await graph.invoke(new Command({ resume }), config);
  const {
    decisions: _,
    openIssues: __,
    ...result
  } = await graph.invoke(new Command({ resume: { answered: given } }), config);
  expectSame([result, (await graph.getState(config)).values.last], [{ given, collected: [given], last: given }, given]);
}

describe.each([
  ["Baton's database", async () => throughRuns.bind(null, await runsOf(relay, {}, join(tempDir(), "runs.db")))],
  ["LangGraph's SqliteSaver", () => throughGraph.bind(null, SqliteSaver.fromConnString(":memory:"))],
])("on %s, values cross pauses, branches, items and answers unchanged", (_, prepare) => {
  test.each(Object.keys(KINDS))("%s", async (kind) => {
    await (await prepare())(KINDS[kind]);
    expect({}.polluted).toBeUndefined();
  });

  test("generated ones", async () => {
    const key = fc.oneof(fc.constantFrom("$", "v", "lc", "lg_name", "__baton__", "0"), fc.string({ unit: "binary" }));
    const all = {
      withBigInt: true,
      withDate: false,
      withMap: true,
      withSet: true,
      withTypedArray: true,
      withNullPrototype: true,
    };
    const value = fc.tuple(fc.anything({ ...all, key, stringUnit: "binary" }), fc.date({ noInvalidDate: true }));
    await fc.assert(fc.asyncProperty(value, await prepare()), { seed: 4, numRuns: 20 });
  });
});

test("a plain object from another realm is plain data", async () => {
  const runs = await runsOf(sketch(() => [], { fields: { given: fact(z.unknown()) }, result: "given" }));
  const { result } = await runs.start(runInNewContext("({ given: { a: [{ b: new Date(1) }] }, list: [] })"));
  expectSame(result, { given: { a: [{ b: new Date(1) }] } });
});

test.each([
  ["a function", () => {}],
  ["a symbol", Symbol("key")],
  ["an instance of Client", new (class Client {})()],
  ["an instance of Error", new Error("Out of order.")],
  ["an instance of Rows", new (class Rows extends Array {})()],
  ["an instance of Promise", Promise.resolve()],
])("a value that holds %s fails its step, naming the field", async (kind, value) => {
  const flow = ({ step }) => [step("a", "", "x", { values: { x: { inside: [value] } } })];
  const { error } = await (await runsOf(sketch(flow, { fields: { x: output(z.unknown()) } }))).start(INPUT);
  expect(error).toMatchObject({
    code: "contract_violation",
    step: "a",
    message: expect.stringContaining(`"x" holds ${kind}`),
  });
});

test("what a caller gives or is given is its own copy", async () => {
  const flow = ({ state, ask, step }) => [
    state.step("a", { reads: [], writes: [], run: () => handoff({ decisions: ["Settled."], openIssues: ["Open."] }) }),
    ask("q", "list"),
    step("b", "list", "all", { values: ({ list }) => ({ all: list }) }),
  ];
  const runs = await runsOf(sketch(flow, { result: "all list" }));
  const spoil = (value) => {
    if (typeof value !== "object" || value === null) return;
    for (const key of Object.keys(value)) [value[key]] = ["spoilt", spoil(value[key])];
  };
  const input = structuredClone(INPUT);
  const given = await runs.start(input, { id: "1", onEvent: () => spoil(input) });
  const waiting = structuredClone(given);
  spoil([given, await runs.get("1"), await runs.list(), await runs.audit("1")]);
  expect([await runs.get("1"), waiting.waiting[0].shown]).toEqual([waiting, { list: INPUT.list }]);
  expect((await runs.start(INPUT)).waiting[0].schema).toEqual(waiting.waiting[0].schema);
  const { result } = await goOn(runs, waiting);
  result.all.push("added");
  expect([result.list, (await runs.get("1")).result.all]).toEqual([INPUT.list, INPUT.list]);
});

import { tool } from "@langchain/core/tools";
import { expect, test } from "vitest";
import { z } from "zod";
import {
  conversation,
  defineState,
  fact,
  handoff,
  output,
  parallel,
  redactAudit,
  workflow,
} from "../../../src/index.js";
import { buildTrees } from "../../../src/tooling/insight/lineage/tree.js";
import { explainField } from "../../../src/tooling/insight/lineage/why.js";
import { loadFixture } from "../../durable/storage/migrations/fixtures/load.js";
import { open, runsOf, thrownBy } from "../../support/runs.js";

const text = (options?) => output(z.string(), options);
const state = defineState({
  ...{ a: text(), b: text(), c: text(), x: text(), y: text(), out: text(), item: text() },
  pin: fact(z.string(), { sensitive: true }),
  list: output(z.array(z.string())),
  all: output(z.array(z.string())),
  best: text({ merge: "highestConfidence" }),
  messages: conversation(),
});
const step = (name, reads, writes, run?) =>
  state.step(name, { reads, writes, run: run ?? (() => Object.fromEntries(writes.map((field) => [field, name]))) });
const INPUT = { a: "a", b: "b", c: "c" };
const define = (flow, input = INPUT) => workflow({ name: "w", state, input: Object.keys(input), result: [], flow });

async function start(flow, input = INPUT) {
  const runs = await runsOf(define(flow, input));
  const run = await runs.start(input, { id: "r" });
  expect(run.error).toBeUndefined();
  return { runs, run, why: (field = "out") => runs.why("r", field) };
}
const whyOut = async (flow, input?) => (await start(flow, input)).why();
const flatten = (lines, depth = 0) =>
  lines.flatMap(({ text, children }) => [" ".repeat(depth) + text, ...flatten(children, depth + 1)]);
const draw = async (runs, field) => flatten(buildTrees(explainField(redactAudit(await runs.audit("r")), field).causes));

test("gives the steps and inputs behind a value, and leaves out the rest", async () => {
  const decide = (settled, output) => () => handoff({ output, decisions: [settled] });
  const flow = [
    step("old", ["c"], ["x"], decide("Old", { x: "1" })),
    step("new", ["a"], ["x"], decide("New", { x: "2" })),
    state.step("last", { reads: ["x"], refs: ["b"], writes: ["out"], run: () => ({ out: "3" }) }),
  ];
  const { why } = await start(flow);
  expect(await why()).toEqual({
    ...{ field: "out", steps: ["new", "last"], inputs: ["a", "b"], unused: ["c"], answers: [] },
    decisions: [{ step: "new", settled: "New" }],
  });
  expect(await why("a")).toMatchObject({ steps: [], inputs: ["a"], unused: ["b", "c"] });
});

test("counts a claim that lost its merge, and shows it as rejected", async () => {
  const claim = (name, read, confidence) =>
    step(name, [read], ["best"], () => handoff({ output: { best: name }, confidence }));
  const { runs, why } = await start([
    parallel(claim("win", "a", 0.9), claim("lose", "b", 0.1), step("aside", ["c"], ["x"])),
  ]);
  expect(await why("best")).toMatchObject({ inputs: ["a", "b"], unused: ["c"], decisions: [{ rejected: [{}] }] });
  expect((await draw(runs, "best")).join("\n")).toMatch(/the merge of 2 claims.*\n.*decided.*\n.*rejected lose/);
});

test("counts a choice that kept a writer from running, even when the read then found nothing", async () => {
  const skip = state.branch("route", {
    reads: ["y"],
    choose: () => "no",
    cases: { yes: [step("set", ["c"], ["x"])], no: [] },
  });
  const { runs, why } = await start([step("pick", ["a"], ["y"]), skip, step("last", ["x?"], ["out"])]);
  expect(await why()).toMatchObject({ steps: ["pick", "last"], inputs: ["a"], unused: ["b", "c"] });
  expect(await draw(runs, "out")).toEqual([
    'out = "last"  ← step last',
    " what could have changed x",
    '  branch route took "no"',
    '   y = "pick"  ← step pick',
    '    a = "a"  ← input',
  ]);
});

test("explains a result that fell back on its default", async () => {
  const own = defineState({ a: text(), b: text(), ok: output(z.boolean().default(false)) });
  const allow = own.step("allow", { reads: ["b"], writes: ["ok"], run: () => ({ ok: true }) });
  const flow = [own.branch("route", { reads: ["a"], choose: () => "no", cases: { yes: [allow], no: [] } })];
  const runs = await runsOf(workflow({ name: "w", state: own, input: ["a", "b"], result: ["ok"], flow }));
  await runs.start({ a: "a", b: "b" }, { id: "r" });
  expect(await runs.why("r", "ok")).toMatchObject({ steps: [], inputs: ["a"], unused: ["b"] });
  expect((await draw(runs, "ok"))[0]).toBe("ok = false  ← its default");
});

test("counts every earlier step for a built-in read, since its silence counts too, but no sibling", async () => {
  const flow = [step("quiet", ["a"], []), parallel(step("sibling", ["b"], []), step("last", ["decisions"], ["out"]))];
  expect(await whyOut(flow)).toMatchObject({ steps: ["quiet", "last"], inputs: ["a"] });
});

test("follows items and calls field by field, and explains a value inside one", async () => {
  const flow = [step("one", ["x"], ["out"]), step("two", ["y"], ["c"])];
  const sub = workflow({ name: "sub", state, input: ["x", "y"], result: ["out", "c"], flow });
  const call = state.call("sub", { workflow: sub, input: { x: "item", y: "b" }, result: { x: "out", y: "c" } });
  const each = state.forEach("each", { over: "list", as: "item", flow: [call], collect: { all: "x" }, concurrency: 1 });
  const { why } = await start([each], { list: ["p", "q"], b: "b" });
  expect(await why("all")).toMatchObject({ steps: ["each[0]/sub/one", "each[1]/sub/one"], unused: ["b"] });
  expect(await why("each[1]/y")).toMatchObject({ steps: ["each[1]/sub/two"], inputs: ["list", "b"] });
  expect((await thrownBy(() => why("y"))).message).toContain('ask for "each[0]/y"');
});

test("takes a collected value from where the item read it, not from the merge that follows", async () => {
  const claim = step("claim", ["c"], ["best"], () => handoff({ output: { best: "new" }, confidence: 1 }));
  const cases = { yes: [claim], no: [] };
  const some = state.branch("some", { reads: ["item"], choose: ({ item }) => item, cases });
  const each = state.forEach("each", { over: "list", as: "item", flow: [some], collect: { all: "best" } });
  const { why } = await start([each], { list: ["yes", "no"], best: "old", b: "b", c: "c" });
  expect(await why("all")).toMatchObject({ inputs: ["list", "best", "c"], unused: ["b"] });
});

test("follows rounds and the choice that ended them, in a tree that grows with the run", async () => {
  const grow = step("grow", ["x?"], ["x"], ({ x = "" }) => ({ x: `${x}.` }));
  const loop = state.repeat("loop", { flow: [grow], reads: ["x", "b"], until: ({ x }) => x.length === 60, max: 99 });
  const { runs, why } = await start([loop]);
  const { steps, inputs } = await why("x");
  expect([steps, inputs]).toEqual([Array.from({ length: 60 }, (_, at) => `loop[${at}]/grow`), ["b"]]);
  const lines = await draw(runs, "x");
  expect(lines.length).toBeLessThan(60 * 7);
  expect(Math.max(...lines.map((line) => line.search(/\S/)))).toBeLessThan(14);
});

test("gives the answers and approvals behind a conversation, and follows events and reused steps", async () => {
  const pay = tool(() => "paid", { name: "pay", description: "Pays.", schema: z.object({}) });
  const agent = state.agent("agent", {
    ...{
      reads: ["x"],
      writes: [],
      conversation: "messages",
      instructions: "Pay.",
      tools: [pay],
      approve: { pay: true },
    },
    offline: async (_, { callTool }) => handoff({ reply: JSON.stringify(await callTool("pay", {})), output: {} }),
  });
  const user = state.human("user", { reads: ["y"], writes: [], conversation: "messages", question: "Well?" });
  const { runs, why } = await start([step("first", ["a"], ["x"]), state.event("ping", { writes: ["y"] }), user, agent]);
  await runs.send("r", "ping", { y: "pong" }, { by: "hook" });
  const { waiting } = await runs.answer("r", "user", { message: "Pay." }, { by: "ana" });
  await runs.answer("r", waiting[0].id, { action: "reject", reason: "Too much" }, { by: "kim" });
  expect(await why("messages")).toMatchObject({
    steps: ["first", "ping", "user", "agent"],
    inputs: ["a"],
    answers: [
      { step: "user", by: "ana" },
      { step: "agent", by: "kim", action: "reject" },
    ],
  });
  expect((await draw(runs, "messages")).join("\n")).toMatch(/kim rejected the call of pay.*Too much.*sent by hook/s);
  await runs.rerun("r", { id: "again" });
  expect(await runs.why("again", "x")).toMatchObject({ steps: ["first"], inputs: ["a"] });
});

test("uses the reads that a step had when it ran, after a deploy has changed them", async () => {
  const tenant = (await open()).tenant("acme");
  const ask = state.human("ask", { reads: ["x"], writes: ["out"], question: "?" });
  await tenant.runs(define([step("first", ["a"], ["x"]), ask])).start(INPUT, { id: "r" });
  await tenant.runs(define([step("first", ["b"], ["x"]), ask])).answer("r", "ask", { out: "ok" });
  expect(await tenant.why("r", "out")).toMatchObject({ inputs: ["a"], unused: ["b", "c"] });
});

test("masks sensitive values and their copies", async () => {
  const leak = step("leak", ["pin"], ["out"], ({ pin }) => handoff({ output: { out: `is ${pin}` }, decisions: [pin] }));
  const { runs, why } = await start([leak], { pin: "s3cret-pin" });
  const shown = JSON.stringify([await why(), await draw(runs, "out")]);
  expect(shown).toContain("[sensitive]");
  expect(shown).not.toContain("s3cret");
});

test("refuses an unknown or unwritten field, and another tenant's run", async () => {
  const db = await open();
  const ask = state.human("ask", { reads: [], writes: ["out"], question: "?" });
  await db
    .tenant("acme")
    .runs(define([ask]))
    .start(INPUT, { id: "r" });
  const refusal = (field, tenant = "acme") => thrownBy(() => db.tenant(tenant).why("r", field));
  expect(await refusal("outt")).toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining('mean "out"'),
  });
  expect((await refusal("out")).message).toContain('"ask" has not written it');
  for (const field of [undefined, "constructor", "nowhere/x"])
    expect((await refusal(field)).code).toBe("invalid_input");
  expect((await refusal("a", "other")).code).toBe("not_found");
});

test("explains a run that an earlier release stored, without its code", async () => {
  const tenant = (await open(await loadFixture("1.db"))).tenant("acme");
  expect(await tenant.why("finished", "prices")).toMatchObject({
    inputs: ["items"],
    unused: ["note", "placedAt"],
    answers: [{ step: "each[1]/price", by: "kim" }],
  });
  expect(await tenant.why("finished", "receipt")).toMatchObject({ unused: [], decisions: [{ settled: "Checked" }] });
});

import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fact, output, parallel } from "../../../src/index.js";
import { entriesOf, open, thrownBy } from "../../support/runs.js";
import { finish, goOn, INPUT, sketch } from "../../support/sketch.js";

const broken = { fails: () => true };
const draft = { status: "needs_review" };
const when = (condition, ...items) => (condition ? items : []);

/** `flow` and `settings` are told whether they are the new code. The run is taken `turns` further before the deploy. */
async function deploy(flow, { settings = () => ({}), turns = 0, input = INPUT, call } = {}) {
  const tenant = (await open()).tenant("acme");
  const ran = [];
  const [before, after] = [false, true].map((now) =>
    tenant.runs(sketch((kit) => flow(kit, now), { ...settings(now), ...(now && { ran }) })),
  );
  let run = await before.start(input, call);
  for (let turn = 0; turn < turns; turn += 1) run = await goOn(before, run);
  expect(run.status).not.toBe("completed");
  return { before, after, run, ran };
}

const typed = (field, before, after, layer = output) => ({
  settings: (now) => ({ fields: { [field]: layer(now ? after : before) } }),
});
const person = z.object({ name: z.string() });
const storesPerson = ({ step, ask }) => [
  step("a", "", "x", { values: { x: { name: "Ada" } } }),
  ask("q", "x"),
  step("b", "x"),
];
const escalating = { settings: () => ({ fields: { x: output(z.string(), { merge: "escalate" }) } }) };

describe("a run goes on under new code", () => {
  // Each case ends with the steps that then run, and what they are given.
  test.each([
    [
      "a step is added just after its question",
      ({ step, ask }, now) => [step("a", "", "f"), ask("q"), when(now, step("new", "f")), step("b")],
      {},
      "new(a) b()",
    ],
    [
      "a later step is removed or renamed",
      ({ step, ask }, now) => [ask("q"), step(now ? "c" : "b"), when(!now, step("d"))],
      {},
      "c()",
    ],
    [
      "later steps change places",
      ({ step, ask }, now) => [ask("q"), now ? [step("c"), step("b")] : [step("b"), step("c")]],
      {},
      "c() b()",
    ],
    [
      "later steps are made parallel",
      ({ step, ask }, now) => [ask("q"), now ? parallel(step("b"), step("c")) : [step("b"), step("c")]],
      {},
      "b() c()",
    ],
    [
      "a finished step has a new version and new reads",
      ({ step, ask }, now) => [step("a", now ? "given" : "", "x", { version: +now }), ask("q"), step("b", "x")],
      {},
      "b(a)",
    ],
    [
      "a finished step gains a write that nothing reads",
      ({ step, ask }, now) => [step("a", "", now ? "x y" : "x"), ask("q"), step("b", "x")],
      {},
      "b(a)",
    ],
    [
      "a later step reads an output that was kept for another",
      ({ step, ask }, now) => [step("a", "", "x"), ask("q", "x"), step("b", now ? "x" : "")],
      {},
      "b(a)",
    ],
    [
      "its question is worded anew",
      ({ step, ask }, now) => [ask("q", "", "x", `Version ${now}?`), step("b", "x")],
      { settings: (now) => ({ result: now ? "x" : "" }) },
      "b(q)",
    ],
    [
      "a shown field's schema gains an optional key",
      storesPerson,
      typed("x", person, person.extend({ age: z.number().optional() })),
      "b([object Object])",
    ],
    [
      "its answer's schema lists its keys in another order",
      ({ step }, now) => [step("a", "", "x", { ...draft, values: { x: { a: 1, b: 2 } } }), when(now, step("b"))],
      typed("x", z.object({ a: z.number(), b: z.number() }), z.object({ b: z.number(), a: z.number() })),
      "b()",
    ],
    ["a stored field's schema loses a key", storesPerson, typed("x", person, z.object({})), "b([object Object])"],
    [
      "a stored value meets its tighter schema",
      ({ step, ask }) => [step("a", "", "x"), ask("q"), step("b", "x")],
      typed("x", z.string().trim(), z.string().trim().max(5)),
      "b(a)",
    ],
    [
      "the schema of a value that nothing will read changes",
      ({ step, ask }) => [step("a", "", "f"), ask("q"), step("b")],
      typed("f", z.string(), z.number(), fact),
      "b()",
    ],
    [
      "a new input has a default",
      ({ step, ask }, now) => [ask("q"), step("b", now ? "f" : "")],
      {
        settings: (now) => ({
          input: now ? "given list f" : "given list",
          fields: { f: fact(z.string().default("usual")) },
        }),
      },
      "b(usual)",
    ],
    [
      "an input that may be undefined was left out",
      ({ step, ask }, now) => [ask("q"), step(now ? "c" : "b", "f")],
      { settings: () => ({ input: "given list f", fields: { f: fact(z.string().optional()) } }) },
      "c()",
    ],
    [
      "a step wrote undefined, as its schema allows",
      ({ step, ask }, now) => [step("a", "", "x", { values: { x: undefined } }), ask("q"), step(now ? "c" : "b", "x")],
      typed("x", z.string().optional(), z.string().optional()),
      "c()",
    ],
    [
      "a failed step is mended, with another contract",
      ({ step }, now) => [
        step("a", "", "f"),
        now ? step("b", "f", "y") : step("b", "", "x", broken),
        step("c", now ? "y" : "x"),
      ],
      {},
      "b(a) c(b)",
    ],
    [
      "a case that it did not take changes",
      ({ step, ask, route }, now) => [route({ one: [ask("q")], [now ? "three" : "two"]: [step("other")] }), step("b")],
      {},
      "b()",
    ],
    [
      "the case that it took gains a later step",
      ({ step, ask, route }, now) => [route({ one: [ask("q"), when(now, step("new"))] })],
      {},
      "new()",
    ],
    [
      "the branch would now choose another case",
      ({ step, ask, route }, now) => [
        route({ one: [ask("q"), step("b")], two: [step("c")] }, now ? "two" : "one"),
        when(now, step("new")),
      ],
      {},
      "b() new()",
    ],
    [
      "a branch that failed gains the case that it chose",
      ({ step, route }, now) => [route({ one: [], ...(now && { two: [step("new")] }) }, "two")],
      {},
      "new()",
    ],
    [
      "its waiting branch gains a later step",
      ({ step, ask }, now) => [step("a", "", "x"), parallel(step("b", "x"), [ask("q"), when(now, step("new", "x"))])],
      {},
      "new(a)",
    ],
    [
      "a step after the join reads a finished branch's fact",
      ({ step, ask }, now) => [parallel(step("a", "", "f"), ask("q")), when(now, step("new", "f"))],
      {},
      "new(a)",
    ],
    [
      "a step is added after an open conflict",
      ({ step }, now) => [parallel(step("a", "", "x"), step("b", "", "x")), when(now, step("new", "x"))],
      escalating,
      "new(a)",
    ],
    [
      "a step is added after a draft under review",
      ({ step }, now) => [step("a", "", "x", draft), when(now, step("new", "x"))],
      {},
      "new(a)",
    ],
    [
      "a loop's first round gains a later step",
      ({ step, ask, loop }, now) => [loop([ask("q"), when(now, step("new"))])],
      {},
      "new() new()",
    ],
    [
      "a loop that waits at its limit gets a higher one",
      ({ step, loop }, now) => [loop([step("a")], { max: now ? 5 : 2 }), step("b")],
      {},
      "b()",
    ],
    [
      "items that all wait gain a later step",
      ({ step, ask, each }, now) => [each([ask("q"), when(now, step("new", "item"))])],
      {},
      "new(a) new(b)",
    ],
    [
      "a step is added three levels down",
      ({ step, ask, each, loop }, now) => [
        each([loop([parallel(step("a"), [ask("q"), when(now, step("new", "item"))])], { until: () => true })]),
      ],
      {},
      "new(a) new(b)",
    ],
    [
      "it is still queued, and its first step is another",
      ({ step }, now) => [now ? step("new", "x") : step("a")],
      { call: { wait: false }, input: { x: "in" }, settings: () => ({ input: "x" }) },
      "new(in)",
    ],
  ])("when %s", async (_, flow, options, expected) => {
    const { after, run, ran } = await deploy(flow, options);
    const finished = await finish(after, run);
    expect([finished.status, finished.error, finished.progress.remaining]).toEqual(["completed", undefined, []]);
    expect(ran.map(({ name, inputs }) => `${name}(${Object.values(inputs)})`).join(" ")).toBe(expected);
    expect(await entriesOf(after, run, "deploy")).toHaveLength(1);
    expect((await after.verify(run.id)).ok).toBe(true);
  });
});

describe("new code is refused, with the reason, and the old can still finish the run", () => {
  test.each([
    [
      "a step is added just before its question",
      ({ step, ask }, now) => [step("a"), when(now, step("new")), ask("q")],
      {},
      '"new"',
    ],
    [
      "a step is added at the start",
      ({ step, ask }, now) => [when(now, step("new")), step("a"), ask("q")],
      {},
      '"new"',
    ],
    ["a finished step is removed", ({ step, ask }, now) => [when(!now, step("a")), ask("q")], {}, '"a"'],
    [
      "finished steps change places",
      ({ step, ask }, now) => [now ? [step("b"), step("a")] : [step("a"), step("b")], ask("q")],
      {},
      '"a"',
    ],
    ["its question is renamed", ({ ask }, now) => [ask(now ? "r" : "q")], {}, '"q"'],
    [
      "its question is removed",
      ({ step, ask }, now) => [step("a"), when(!now, ask("q"))],
      {},
      '"q", which the run has reached, is gone',
    ],
    ["its question becomes code", ({ step, ask }, now) => [(now ? step : ask)("q")], {}, '"q"'],
    ["its question asks for more", ({ ask }, now) => [ask("q", "", now ? "x y" : "x")], {}, 'writes "y"'],
    [
      "its question shows more than the person saw",
      ({ ask }, now) => [ask("q", now ? "given" : "")],
      {},
      'reads "given"',
    ],
    [
      "its answer has another schema",
      ({ ask }) => [ask("q", "", "x")],
      typed("x", z.string(), z.string().max(9)),
      'writes "x"',
    ],
    [
      "a draft under review has other writes",
      ({ step }, now) => [step("a", "", now ? "x y" : "x", draft)],
      {},
      'writes "y"',
    ],
    [
      "a stored field's schema gains a required key",
      storesPerson,
      typed("x", person, person.extend({ age: z.number() })),
      '"x.age"',
    ],
    [
      "a stored field's schema gains a key with a default",
      storesPerson,
      typed("x", person, person.extend({ age: z.number().default(1) })),
      '"x"',
    ],
    [
      "a stored field's schema gains a refinement that its value fails",
      storesPerson,
      typed(
        "x",
        person,
        person.refine(({ name }) => name !== "Ada"),
      ),
      '"x"',
    ],
    [
      "a stored field's schema gains a transform",
      storesPerson,
      typed(
        "x",
        person,
        person.transform(({ name }) => name),
      ),
      '"x"',
    ],
    [
      "an input's type changes",
      ({ step, ask }) => [ask("q"), step("b", "given")],
      typed("given", z.string(), z.number(), fact),
      '"given"',
    ],
    [
      "an undefined value is no longer allowed",
      ({ step, ask }) => [step("a", "", "x", { values: { x: undefined } }), ask("q"), step("b", "x")],
      typed("x", z.string().optional(), z.string()),
      '"x"',
    ],
    [
      "a later step reads a dropped output",
      ({ step, ask }, now) => [step("a", "", "x"), ask("q"), step("b", now ? "x" : "")],
      {},
      '"x", which this run has already dropped',
    ],
    [
      "a later step would quietly miss a dropped output",
      ({ step, ask }, now) => [step("a", "", "x"), ask("q"), step("b", now ? "x?" : "")],
      {},
      '"x"',
    ],
    [
      "a dropped output joins the result",
      ({ step, ask }) => [step("a", "", "x"), ask("q")],
      { settings: (now) => ({ result: now ? "x" : "" }) },
      '"x"',
    ],
    [
      "a later step reads previous outputs, which were not kept",
      ({ step, ask }, now) => [step("a", "", "x"), ask("q"), step("b", now ? "previousOutputs" : "")],
      {},
      '"previousOutputs"',
    ],
    [
      "a finished step gains a write that is read",
      ({ step, ask }, now) => [step("a", "", now ? "x" : ""), ask("q"), step("b", now ? "x" : "")],
      {},
      '"x", which this run has not written',
    ],
    [
      "a finished step now replaces a value that is read",
      ({ step, ask }, now) => [step("a", "", "x"), step("b", "", now ? "x" : ""), ask("q"), step("c", "x")],
      {},
      '"x"',
    ],
    [
      "a new input is required",
      ({ step, ask }, now) => [ask("q"), step("b", now ? "f" : "")],
      { settings: (now) => ({ input: now ? "given list f" : "given list" }) },
      '"f"',
    ],
    [
      "it is still queued, and a new input is required",
      ({ step }, now) => [step("b", now ? "f" : "")],
      { call: { wait: false }, settings: (now) => ({ input: now ? "given list f" : "given list" }) },
      '"f"',
    ],
    [
      "the case that it took is gone",
      ({ ask, route }, now) => [route({ [now ? "two" : "one"]: [] }), ask("q")],
      {},
      'case "one"',
    ],
    [
      "the empty case that it took gains a step",
      ({ step, ask, route }, now) => [route({ one: when(now, step("new")) }), ask("q")],
      {},
      '"new"',
    ],
    [
      "its parallel gains a branch",
      ({ step, ask }, now) => [parallel(step("a"), ask("q"), when(now, step("new")))],
      {},
      '"new"',
    ],
    [
      "a finished branch gains a step",
      ({ step, ask }, now) => [parallel([step("a"), when(now, step("new"))], ask("q"))],
      {},
      '"new"',
    ],
    [
      "a step after the join reads what a finished branch dropped",
      ({ step, ask }, now) => [parallel(step("a", "", "x"), ask("q")), step("b", now ? "x" : "")],
      {},
      '"x"',
    ],
    [
      "a branch reads what was dropped before the parallel",
      ({ step, ask }, now) => [step("a", "", "x"), parallel(step("b"), [ask("q"), step("c", now ? "x" : "")])],
      {},
      '"x"',
    ],
    [
      "an open conflict gets another merge",
      ({ step }) => [parallel(step("a", "", "x"), step("b", "", "x"))],
      { settings: (now) => ({ fields: { x: output(z.string(), { merge: now ? "lastWrite" : "escalate" }) } }) },
      'merges "x"',
    ],
    [
      "a loop that waits at its limit gains a step",
      ({ step, loop }, now) => [loop([step("a"), when(now, step("new"))])],
      {},
      '"new"',
    ],
    [
      "a finished item would have had another step",
      ({ step, ask, each }, now) => [each([ask("q"), when(now, step("new"))])],
      { turns: 1 },
      '"new"',
    ],
    [
      "the items of a default list gain an earlier step",
      ({ step, ask, each }, now) => [each([step("a"), when(now, step("new")), ask("q")])],
      {
        input: { given: "" },
        settings: () => ({ input: "given", fields: { list: fact(z.array(z.string()).default(["a", "b"])) } }),
      },
      '"new"',
    ],
    [
      "a finished item has dropped what is now collected",
      ({ step, ask, each }, now) => [each([ask("q"), step("a", "", "x")], now ? { collect: { all: "x" } } : {})],
      { turns: 1 },
      '"x"',
    ],
    [
      "a finished loop now collects another field",
      ({ step, ask, each }, now) => [
        each([step("a", "", "x y")], { collect: { all: now ? "y" : "x" } }),
        ask("q"),
        step("b", "all"),
      ],
      {},
      '"all"',
    ],
    [
      "a finished loop's items now write a field that merges",
      ({ step, ask, each }, now) => [
        step("a", "", "x"),
        each([step("b", "", now ? "x" : "")]),
        ask("q"),
        step("c", "x"),
      ],
      { settings: () => ({ fields: { x: output(z.string(), { merge: "lastWrite" }) } }) },
      '"x"',
    ],
    [
      "its items' writes gain a merge",
      ({ step, ask, each }) => [each([step("a", "", "f"), ask("q")])],
      { settings: (now) => ({ fields: { f: fact(z.string(), now ? { merge: "lastWrite" } : {}) } }) },
      '"f" gained a merge',
    ],
    [
      "its loop goes over another list",
      ({ step, ask, each }, now) => [
        step("a", "", "all", { values: { all: [] } }),
        each([ask("q")], { over: now ? "all" : "list" }),
      ],
      {},
      '"each"',
    ],
  ])("when %s", async (_, flow, options, reason) => {
    const { before, after, run, ran } = await deploy(flow, options);
    const audit = await before.audit(run.id);
    for (const call of [() => goOn(after, run), () => after.resume(run.id), () => goOn(after, run, { wait: false })]) {
      expect(await thrownBy(call)).toMatchObject({
        code: "workflow_changed",
        message: expect.stringContaining(reason),
      });
    }
    expect([ran, await after.get(run.id), await after.audit(run.id)]).toEqual([[], run, audit]);
    expect((await finish(before, run)).status).toBe("completed");
  });
});

test("a step added before one that failed is not skipped, and rerun moves the run to the new code", async () => {
  const { after, run, ran } = await deploy(({ step }, now) => [
    step("a"),
    when(now, step("new")),
    step("b", "", "", now ? {} : broken),
  ]);
  expect((await thrownBy(() => after.resume(run.id))).code).toBe("workflow_changed");
  expect((await after.rerun(run.id)).status).toBe("completed");
  expect(ran.map(({ name }) => name)).toEqual(["new", "b"]);
});

test("an answer is not thrown away by code that has swapped its step's body", async () => {
  const asking = sketch(({ ask }) => [ask("q", "", "x")], { result: "x" });
  const tenant = (await open()).tenant("acme");
  const run = await tenant.runs(asking).start(INPUT);
  const swapped = tenant.runs(asking.replace({ name: "q" }, () => ({ x: "yes" })));
  expect((await thrownBy(() => swapped.answer(run.id, run.waiting[0].id, { x: "no" }))).code).toBe("workflow_changed");
  await tenant.runs(asking).answer(run.id, run.waiting[0].id, { x: "no" }, { wait: false });
  expect((await thrownBy(() => swapped.resume(run.id))).code).toBe("workflow_changed");
});

test("a fact that one deploy removed is not taken for stored when the next brings it back", async () => {
  const tenant = (await open()).tenant("acme");
  const [withFact, without] = [true, false].map((kept) =>
    tenant.runs(
      sketch(
        ({ step, ask }) => [step("a", "", kept ? "note" : ""), ask("q"), ask("r"), step("b", kept ? "note?" : "")],
        {
          fields: kept ? { note: fact(z.string()) } : {},
        },
      ),
    ),
  );
  const run = await goOn(without, await withFact.start(INPUT));
  expect((await thrownBy(() => goOn(withFact, run))).message).toContain('"note", which this run has already dropped');
});

test("a refusal does not show a sensitive value's parts", async () => {
  const schemaOf = (now) => z.record(z.string(), now ? z.number() : z.string());
  const { after, run } = await deploy(
    ({ step, ask }) => [step("a", "", "x", { values: { x: { "123-45-6789": "" } } }), ask("q"), step("b", "x")],
    { settings: (now) => ({ fields: { x: output(schemaOf(now), { sensitive: true }) } }) },
  );
  const { message } = await thrownBy(() => goOn(after, run));
  expect([message.includes('"x"'), message.includes("6789")]).toEqual([true, false]);
});

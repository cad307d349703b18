import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, output, parallel, workflow } from "../../../src/index.js";
import { reaches } from "../../support/databases.js";
import { entriesOf, open, thrownBy } from "../../support/runs.js";
import { INPUT, sketch } from "../../support/sketch.js";

/** Starts a run under the old code, and gives it with the calls of both. */
async function deploy(build) {
  const tenant = (await open()).tenant("acme");
  const [before, after] = [false, true].map((now) => tenant.runs(build(now)));
  return { before, after, run: await before.start(INPUT) };
}

const WAITS = {
  question: [({ ask }) => [ask("q", "", "x")], (runs, { id }, x) => runs.answer(id, "q", { x })],
  event: [({ state }) => [state.event("q", { writes: ["x"] })], (runs, { id }, x) => runs.send(id, "q", { x })],
};
const typed = (flow, was, is) => (now) => sketch(flow, { fields: { x: output(now ? is : was) }, result: "x" });

const person = z.object({ name: z.string() });
const tagged = (...tags) =>
  z.discriminatedUnion(
    "tag",
    tags.map((tag) => z.object({ tag: z.literal(tag) })),
  );
function tree(label) {
  const node = z.object({
    label,
    get children() {
      return z.array(node);
    },
  });
  return node;
}
const even = z.number().refine((n) => n % 2 === 0);

describe.each(Object.keys(WAITS))("an open %s", (kind) => {
  const [flow, give] = WAITS[kind];

  test.each([
    ["an option", z.enum(["a", "b"]), z.enum(["a", "b", "c"]), "c"],
    ["an optional key", person, person.extend({ age: z.number().optional() }), { name: "Ada", age: 36 }],
    ["a key made optional", person, person.partial(), {}],
    ["another description", person.describe("Who"), z.object({ name: z.string().describe("Name") }), { name: "Ada" }],
    ["another description beside a refinement", even.describe("Even"), even.describe("Not odd"), 2],
    ["a lost refinement", even, z.number(), 3],
    ["null", z.string(), z.string().nullable(), null],
    ["looser limits", z.int().min(1).max(5), z.number().min(0), 7.5],
    ["a variant", tagged("a", "b"), tagged("a", "b", "c"), { tag: "c" }],
    ["any text", z.array(z.enum(["a"])), z.array(z.string()), ["z"]],
    ["a record's option", z.record(z.string(), z.literal(1)), z.record(z.string(), z.literal([1, 2])), { a: 2 }],
    ["an option in a tree", tree(z.enum(["a"])), tree(z.enum(["a", "b"])), { label: "b", children: [] }],
  ])("survives %s, and takes the wider answer", async (_, was, is, x) => {
    const { after, run } = await deploy(typed(flow, was, is));
    expect(await give(after, run, x)).toMatchObject({ status: "completed", result: { x } });
  });

  test.each([
    ["a lost option", z.enum(["a", "b"]), z.enum(["a", "c"]), "a"],
    ["a required key", person, person.extend({ age: z.number() }), { name: "Ada", age: 36 }],
    ["a lost key", person, z.object({}), {}],
    ["a tighter limit", z.number().max(5), z.number().max(4), 1],
    ["a pattern", z.string(), z.email(), "ada@example.com"],
    ["a refinement", z.number(), even, 2],
    ["no null", z.string().nullable(), z.string(), "a"],
    ["a lost variant", tagged("a", "b", "c"), tagged("a", "b"), { tag: "a" }],
    ["a lost option in a tree", tree(z.enum(["a", "b"])), tree(z.enum(["a"])), { label: "a", children: [] }],
  ])("does not survive %s", async (_, was, is, x) => {
    const { after, run } = await deploy(typed(flow, was, is));
    const error = await thrownBy(() => give(after, run, x));
    expect([error.code, error.message]).toEqual(["workflow_changed", expect.stringContaining('writes "x"')]);
  });
});

test("an open question takes a write that was added as optional", async () => {
  const { after, run } = await deploy((now) =>
    sketch(({ ask }) => [ask("q", "", now ? "x y?" : "x")], { result: now ? "x y?" : "x" }),
  );
  expect((await after.answer(run.id, "q", { x: "1", y: "2" })).result).toEqual({ x: "1", y: "2" });
});

test("a review and a conflict take a new option", async () => {
  const fields = (now) => ({ x: output(z.enum(now ? ["a", "b", "c"] : ["a", "b"]), { merge: "escalate" }) });
  for (const [flow, answer] of [
    [({ step }) => [step("a", "", "x", { status: "needs_review" })], { action: "edit", output: { x: "c" } }],
    [({ step }) => [parallel(step("a", "", "x"), step("b", "", "x"))], { value: "c" }],
  ]) {
    const { after, run } = await deploy((now) => sketch(flow, { fields: fields(now), result: "x" }));
    expect((await after.answer(run.id, run.waiting[0].id, answer)).result).toEqual({ x: "c" });
  }
});

test("an answer or an early event that is stored already must fit the new code as it is", async () => {
  const aged = person.extend({ age: z.number().default(1) });
  const answered = await deploy(typed(WAITS.question[0], person, aged));
  await answered.before.answer(answered.run.id, "q", { x: { name: "Ada" } }, { wait: false });
  await expect(answered.after.resume(answered.run.id)).rejects.toMatchObject({ code: "workflow_changed" });

  const sent = await deploy(typed(({ ask, state }) => [ask("q"), state.event("e", { writes: ["x"] })], person, aged));
  await sent.before.send(sent.run.id, "e", { x: { name: "Ada" } });
  await expect(sent.after.answer(sent.run.id, "q", {})).rejects.toThrow('an event that was sent to "e" does not fit');
});

test.each([
  ["becomes code", ({ state, step }, now) => (now ? step("e") : state.event("e", { writes: [] })), "another kind"],
  [
    "is no longer a sleep",
    ({ state, step }, now) => (now ? step("e") : state.sleep("e", { for: "1d" })),
    "another kind",
  ],
  [
    "gains a subject",
    ({ state }, now) => state.event("e", { writes: [], subject: now ? () => "s" : undefined }),
    "gained its subject",
  ],
])("new code is refused when the step that waits %s", async (_, flow, reason) => {
  const { after, run } = await deploy((now) => sketch((kit) => [flow(kit, now)]));
  await expect(after.resume(run.id)).rejects.toThrow(reason);
});

describe("previous", () => {
  /** From version 3 on, a step comes before the wait, which strands the runs that wait already. */
  function version(number, previous?) {
    const state = defineState({ by: output(z.number()) });
    const mark = (name) => state.step(name, { reads: [], writes: ["by"], run: () => ({ by: number }) });
    const waits = [state.human("ask", { reads: [], writes: [], question: "?" }), state.event("paid", { writes: [] })];
    const flow = [number >= 3 ? mark("first") : [], waits, state.sleep("rest", { for: 30 }), mark("last")];
    return workflow({ name: "order", state, input: [], result: ["by"], flow, previous });
  }

  test.each([
    ["lists", () => version(3, [version(2), version(1)])],
    ["nests", () => version(4, [version(3, [version(2)])])],
  ])("a stranded run goes on under the newest older code that fits, when the workflow %s it", async (_, build) => {
    const [db, newest] = [await open(), build()];
    const runs = db.tenant("acme").runs(newest);
    await db.tenant("acme").runs(version(1)).start({}, { id: "old" });
    await runs.start({}, { id: "new" });
    await db.work([newest]);
    for (const id of ["old", "new"]) {
      await runs.answer(id, "ask", {});
      await runs.send(id, "paid");
    }
    expect((await reaches(runs, "old")).result).toEqual({ by: 2 });
    expect((await reaches(runs, "new")).result.by).toBeGreaterThan(2);
    expect(await entriesOf(runs, { id: "new" }, "deploy")).toEqual([]);
    expect((await runs.rerun("old")).progress.completed).toEqual(["first"]);
  });

  test("a run that nothing fits is refused for the newest code's reason", async () => {
    const tenant = (await open()).tenant("acme");
    const { id } = await tenant.runs(version(1)).start({});
    const runs = tenant.runs(version(4, [version(3)]));
    await expect(runs.answer(id, "ask", {})).rejects.toThrow(/"first".*"previous"/);
  });

  test.each([[[sketch(({ step }) => [step("a")])]], [[undefined]], [version(1)]])(
    "anything but a list of workflows of the same name is refused: %#",
    (previous) => expect(() => version(3, previous)).toThrow('each named "order"'),
  );
});

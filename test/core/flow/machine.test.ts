import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { getDefinition } from "../../../src/core/flow/definition.js";
import { defineState, output, parallel, workflow } from "../../../src/index.js";
import { mermaidOf } from "../../../src/tooling/cli/check/mermaid.js";
import { entriesOf, runsOf } from "../../support/runs.js";
import { goOn, INPUT, sketch } from "../../support/sketch.js";

const either = (...to) => ({ reads: [], to, choose: () => to[0] });

/** A machine that starts in its first state. */
const machine = (statesOf, { after = () => [], result = "", ran = [], fields = {}, ...options } = {}) =>
  sketch(
    (kit) => {
      const states = statesOf(kit);
      return [kit.state.machine("life", { start: Object.keys(states)[0], max: 9, states, ...options }), after(kit)];
    },
    { result, ran, fields },
  );

function problemsOf(define) {
  try {
    define();
    return [];
  } catch (error) {
    return error.problems.map(({ code, message }) => `${code}: ${message}`);
  }
}

const ticket = (options?) =>
  machine(
    ({ step, ask }) => ({
      triage: { flow: [step("classify", "w", "x")], next: "wait" },
      wait: { flow: [ask("hear", "x", "y")], next: { reads: ["y"], to: ["triage", "done"], choose: ({ y }) => y } },
      done: { flow: [] },
    }),
    { as: "w", result: "w x", ...options },
  );

describe("a run", () => {
  test("goes from state to state, with a path for each visit and the state's name in `as`", async () => {
    const ran = [];
    const runs = await runsOf(ticket({ ran }));
    let run = await runs.start(INPUT);
    expect([run.waiting[0].step, run.progress.remaining]).toEqual(["life[1]/hear", ["life[1]/hear"]]);
    for (const y of ["triage", "done"]) run = await runs.answer(run.id, run.waiting[0].id, { y });
    expect(run.result).toEqual({ w: "done", x: "classify" });
    expect(run.progress.completed).toEqual(["life[0]/classify", "life[1]/hear", "life[2]/classify", "life[3]/hear"]);
    expect(ran.map(({ inputs }) => inputs)).toEqual([{ w: "triage" }, { w: "triage" }]);
    const choices = (await entriesOf(runs, run, "route")).map(({ choice }) => choice);
    expect(choices).toEqual(["triage", "wait", "triage", "wait", "done", "(end)"]);
    expect((await runs.why(run.id, "w")).steps).toContain("life[3]/hear");
  });

  test("does the same as a compiled graph, whose picture has the edges", async () => {
    const graph = ticket().compile({ checkpointer: new MemorySaver() });
    const config = { configurable: { thread_id: "t" } };
    await graph.invoke(INPUT, config);
    await graph.invoke(new Command({ resume: { y: "triage" } }), config);
    expect((await graph.getState(config)).values.w).toBe("wait");
    expect(await graph.invoke(new Command({ resume: { y: "done" } }), config)).toMatchObject({ w: "done" });
    const { edges } = await graph.getGraphAsync();
    const ways = edges.filter(({ source }) => source === "life_wait").map(({ data, target }) => `${data} ${target}`);
    expect(ways.sort()).toEqual(["done life_done", "triage classify"]);
    expect(mermaidOf(getDefinition(ticket()).spec)).toMatch(/n\d+ -->\|"triage"\| n2\n/);
  });

  test("fails when choose gives a state that `to` does not list", async () => {
    const runs = await runsOf(ticket());
    const run = await runs.start(INPUT);
    const { error } = await runs.answer(run.id, run.waiting[0].id, { y: "wait" });
    expect(error).toMatchObject({ code: "contract_violation", step: "life" });
    expect(error.message).toContain('Return "triage" or "done"');
  });

  const spinning = ({ step }) => ({
    open: { flow: [step("work", "", "x")], next: either("open", "closed") },
    closed: { flow: [step("close", "", "y")] },
  });

  test.each([
    [{ action: "accept" }, { status: "completed", result: { x: "work" } }],
    [
      { action: "reject", reason: "No." },
      { status: "failed", error: { code: "rejected" } },
    ],
  ])("pauses for review at max, and takes %j", async (answer, outcome) => {
    const runs = await runsOf(machine(spinning, { max: 3, result: "x y?" }));
    const run = await runs.start(INPUT);
    expect([run.progress.completed.length, run.waiting]).toMatchObject([3, [{ kind: "review", step: "life" }]]);
    expect(await runs.answer(run.id, run.waiting[0].id, answer)).toMatchObject(outcome);
  });

  test("is not left at max without a value that is needed after it", async () => {
    const runs = await runsOf(machine(spinning, { max: 1, result: "y" }));
    const run = await runs.start(INPUT);
    expect(run.waiting[0].question).toContain('What follows it needs "y". Go on to "open"?');
    expect(await goOn(runs, run)).toMatchObject({ status: "waiting", progress: { completed: { length: 2 } } });
  });

  test("has a machine of its own in each item and branch", async () => {
    const flow = sketch(
      ({ state, step, each }) => {
        const states = { a: { flow: [step("one", "item", "x")], next: "b" }, b: { flow: [step("two", "x", "y")] } };
        const inner = parallel(state.machine("life", { start: "a", max: 2, states }), step("other"));
        return [each([inner], { collect: { all: "y" } })];
      },
      { result: "all" },
    );
    const run = await (await runsOf(flow)).start(INPUT);
    expect(run.result).toEqual({ all: ["two", "two"] });
    expect(run.progress.completed).toContain("each[1]/life[1]/two");
  });
});

describe("workflow()", () => {
  test("shows the way by which a read is unwritten", () => {
    const states = ({ step }) => ({
      triage: { flow: [], next: either("work", "wait") },
      work: { flow: [step("answer", "", "x")], next: "wait" },
      wait: { flow: [], next: either("triage", "closed") },
      closed: { flow: [step("close", "x")] },
    });
    const gap = 'which is not written on the way "triage" → "wait" → "closed" through "life".';
    expect(problemsOf(() => machine(states, { result: "x" }))).toEqual([
      `missing_producer: Step "close" reads "x", ${gap}`,
      `missing_producer: The result has "x", ${gap}`,
    ]);
  });

  test("finds a value that is lost only on the way back", () => {
    const states = ({ step }) => ({
      open: { flow: [step("write", "", "x")], next: "use" },
      use: { flow: [step("read", "x")], next: either("lose", "closed") },
      lose: { flow: [step("maybe", "", "x?")], next: "use" },
      closed: { flow: [] },
    });
    expect(problemsOf(() => machine(states))).toEqual([expect.stringContaining('on the way "lose" → "use"')]);
  });

  const end = { flow: [] };
  test.each([
    [{ a: end, b: end }, 'the state "b", which cannot be reached from "a"'],
    [{ a: { flow: [], next: either("b", "c") }, b: { flow: [], next: "b" }, c: end }, '"b", which cannot reach an end'],
    [{ a: { flow: [], next: "closd" }, closed: end }, 'goes from "a" to "closd", which is not one of its states'],
    [{ a: { flow: [], next: "toString" } }, "not one of its states"],
    [{ a: { flow: [], nxt: "a" } }, 'The state "a" of "life" has the unknown option "nxt"'],
    [{ a: { flow: [], next: { reads: [], choose: () => "a" } } }, 'as its "to"'],
  ])("refuses the states %j", (states, message) => {
    expect(problemsOf(() => machine(() => states))).toEqual([expect.stringContaining(message)]);
  });

  test("takes a fact only from a state to which no way leads back", () => {
    const writingIn = (where) => () =>
      machine(({ step }) => {
        const flow = (name) => (name === where ? [step("note", "", "f")] : []);
        return { open: { flow: flow("open"), next: either("open", "closed") }, closed: { flow: flow("closed") } };
      });
    expect(problemsOf(writingIn("closed"))).toEqual([]);
    expect(problemsOf(writingIn("open"))).toEqual([expect.stringContaining("fact_rewritten")]);
  });

  test("refuses a read that a skipped writer leaves stale in the next state, unless it is cleared or kept", () => {
    const define = (own?, options?) => () =>
      machine(
        ({ step, route }) => ({
          look: { flow: [step("recall", "x?"), route({ one: [step("find", "", "x")], two: [] })], next: "use", ...own },
          use: { flow: [step("read", "x?")], next: either("look", "closed") },
          closed: end,
        }),
        options,
      );
    expect(problemsOf(define())).toEqual([expect.stringContaining('stale_read: Step "read" reads "x?"')]);
    expect([problemsOf(define({ clear: ["x"] })), problemsOf(define({}, { keep: ["x"] }))]).toEqual([[], []]);
  });

  test("follows the edges for independent", () => {
    const state = defineState({ age: output(z.number()), note: output(z.number()), score: output(z.number()) });
    const score = state.step("rate", { reads: ["note?"], writes: ["score"], run: () => ({ score: 1 }) });
    const note = state.step("jot", { reads: ["age"], writes: ["note"], run: ({ age }) => ({ note: age }) });
    const define = (next) => () => {
      const states = { a: { flow: [score], next: "b" }, b: { flow: [note], next }, c: end };
      const flow = [state.machine("life", { start: "a", max: 9, states })];
      return workflow({ name: "w", state, input: ["age"], result: ["score"], flow, independent: { score: ["age"] } });
    };
    expect(problemsOf(define("c"))).toEqual([]);
    expect(problemsOf(define(either("a", "c")))).toEqual([expect.stringContaining('"note" → step "rate" → "score"')]);
  });
});

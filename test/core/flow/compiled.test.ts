import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { Annotation, Command, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { z } from "zod";
import { handoff, output, parallel, workflow } from "../../../src/index.js";
import { bundleProgram } from "../../support/bundles.js";
import { root, tempDir } from "../../support/files.js";
import { kit } from "../../support/steps.js";

const thread = { configurable: { thread_id: "t" } };
const resume = (value) => new Command({ resume: value });
const graphOf = (state, flow, result = [], checkpointer = new MemorySaver()) =>
  workflow({ name: "w", state, input: [], result, flow }).compile({ checkpointer });

test.each(["plain", "durable"])(
  "a pause three levels deep is answered in a new process, and no step runs again (%s)",
  async (mode) => {
    const file = join(tempDir(), "runs.db");
    const call = async (action) => {
      const args = [bundleProgram("test/core/flow/fixtures/deep-pause.ts"), mode, file, action];
      return JSON.parse((await promisify(execFile)(process.execPath, args, { cwd: root })).stdout);
    };
    expect(await call("start")).toEqual({ calls: ["before", "beside", "sibling"] });
    expect(await call("answer")).toEqual({ calls: ["finish"], line: "1970 18446744073709551617 yes" });
  },
);

test("a wrong answer leaves the question open for a right one", async () => {
  const { state } = kit("who", { ok: output(z.boolean()) });
  const graph = graphOf(
    state,
    [parallel(state.human("q", { reads: [], writes: ["ok"], by: "who", question: "?" }))],
    ["ok", "who"],
  );
  await graph.invoke({}, thread);
  for (const wrong of [{ ok: "yes" }, "yes", false]) {
    await expect(graph.invoke(resume(wrong), thread)).rejects.toMatchObject({ code: "invalid_answer" });
  }
  expect(await graph.invoke(resume({ ok: false, who: "kim" }), thread)).toMatchObject({ ok: false, who: "kim" });
});

test("one bare answer never serves two questions, at once or in turn", async () => {
  const { state, ask } = kit("a b c");
  const graph = graphOf(state, [parallel(ask("x", [], ["a"]), [ask("y", [], ["b"]), ask("z", [], ["b"])])]);
  const { __interrupt__: open } = await graph.invoke({}, thread);
  await expect(graph.invoke(resume({ a: 1 }), thread)).rejects.toThrow("2 questions are open");
  await graph.invoke(resume({ [open.find(({ value }) => value.step === "x").id]: { a: 1 } }), thread);
  expect((await graph.invoke(resume({ b: 1 }), thread)).__interrupt__).toMatchObject([{ value: { step: "z" } }]);
});

test("resuming an unknown or finished thread is refused", async () => {
  const { state, put } = kit("x");
  const graph = graphOf(state, [put("a")]);
  await expect(graph.invoke(resume({}), thread)).rejects.toMatchObject({ code: "not_found" });
  await graph.invoke({}, thread);
  await expect(graph.invoke(resume({}), thread)).rejects.toMatchObject({ code: "not_waiting" });
});

test("new code that renames the paused step, or adds one before it, is refused", async () => {
  const { state, put, ask } = kit("x");
  const [saver, question] = [new MemorySaver(), ask("q", [], ["x"])];
  await graphOf(state, [question], [], saver).invoke({}, thread);
  for (const flow of [[ask("renamed", [], ["x"])], [put("check"), question]]) {
    await expect(graphOf(state, flow, [], saver).invoke(resume({ x: 1 }), thread)).rejects.toMatchObject({
      code: "workflow_changed",
    });
  }
  expect((await graphOf(state, [question, put("later")], ["x"], saver).invoke(resume({ x: 1 }), thread)).x).toBe(1);
});

test("an approval is not applied to data that was edited after it was shown", async () => {
  const { state, put, ask } = kit("ok", { amount: output(z.number()) });
  const graph = graphOf(state, [put("quote", { amount: 10 }), ask("q", ["amount"], ["ok"])]);
  await graph.invoke({}, thread);
  await expect(graph.updateState(thread, { amount: "lots" })).rejects.toMatchObject({ code: "invalid_input" });
  await graph.updateState(thread, { amount: 9000 });
  await expect(graph.invoke(resume({ ok: true }), thread)).rejects.toMatchObject({ code: "not_waiting" });
  expect((await graph.invoke(null, thread)).__interrupt__).toMatchObject([{ value: { shown: { amount: 9000 } } }]);
});

test("a pause with no checkpointer says what is missing", async () => {
  const { state, ask } = kit("x");
  const graph = workflow({ name: "w", state, input: [], result: [], flow: [ask("q", [], [])] }).compile();
  await expect(graph.invoke({})).rejects.toThrow("checkpointer");
});

test("it works as one node of another graph, pauses included", async () => {
  const { state, step, calls } = kit("amount ok");
  const check = step("check", ["amount"], ["ok"], ({ amount }) =>
    handoff({ status: "needs_review", output: { ok: amount < 5 } }),
  );
  const inner = workflow({
    name: "inner",
    state,
    input: ["amount"],
    result: ["ok"],
    flow: [parallel(check)],
  }).compile();
  const outer = new StateGraph(Annotation.Root({ amount: Annotation(), other: Annotation(), ok: Annotation() }))
    .addNode("inner", inner)
    .addEdge(START, "inner")
    .compile({ checkpointer: new MemorySaver() });
  expect((await outer.invoke({ amount: 1, other: "kept" }, thread)).__interrupt__).toHaveLength(1);
  expect(await outer.invoke(resume({ action: "accept" }), thread)).toEqual({ amount: 1, other: "kept", ok: true });
  expect(calls).toEqual(["check"]);
});

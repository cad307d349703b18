import { Command, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, handoff, output, workflow } from "../../../src/index.js";
import { answers, mockOpenAI } from "../../support/mock-openai.js";
import { entriesOf, runsOf, thrownBy } from "../../support/runs.js";

const stateWith = (schema, options?) => defineState({ x: output(schema, options), seen: output(z.unknown()) });
const writing = (schema, flow) => workflow({ name: "w", state: stateWith(schema), input: [], result: ["x"], flow });
const reading = (schema, flow) =>
  workflow({ name: "w", state: stateWith(schema), input: ["x"], result: ["seen"], flow });
const writer = (schema, x) => stateWith(schema).step("s", { reads: [], writes: ["x"], run: () => ({ x }) });
const reader = (schema, spec = "x") =>
  stateWith(schema).step("s", { reads: [spec], writes: ["seen"], run: ({ x }) => ({ seen: x }) });
const even = () => z.number().refine((value) => value % 2 === 0, "must be even");
const contract = { reads: [], writes: ["x"] };

describe("a step from another state", () => {
  test.each([
    ["a flag and an enum", z.boolean(), z.enum(["yes", "no"])],
    ["two enums", z.enum(["a", "b"]), z.enum(["yes", "no"]).optional()],
    ["a nested key", z.array(z.object({ id: z.string() })), z.array(z.object({ id: z.int() }))],
    ["two transforms", z.string().transform(Number), z.number().transform(String)],
  ])("is refused before the run if no value can fit both: %s", async (_, own, host) => {
    for (const define of [() => writing(host, [writer(own, 0)]), () => reading(host, [reader(own)])]) {
      expect((await thrownBy(define)).problems).toMatchObject([{ code: "field_mismatch", step: "s", field: "x" }]);
    }
  });

  test("stores nothing that this state refuses, from code, a swapped body, offline rules or a model", async () => {
    const own = stateWith(z.number());
    const good = writer(z.number(), 2);
    const { model } = await mockOpenAI(...Array(5).fill(answers({ x: 3 })));
    const flows = [
      writing(even(), [writer(z.number(), 3)]),
      writing(even(), [good]).replace(good, () => ({ x: 3 })),
      writing(even(), [own.agent("s", { ...contract, instructions: "Pick.", offline: () => ({ x: 3 }) })]),
      writing(even(), [own.agent("s", { ...contract, instructions: "Pick.", model })]),
    ];
    for (const flow of flows) {
      const runs = await runsOf(flow);
      const run = await runs.start({});
      expect(run.error).toMatchObject({ code: "contract_violation", message: expect.stringContaining("must be even") });
      expect(await entriesOf(runs, run)).toEqual([]);
    }
  });

  test("takes no answer and no reviewer's edit that this state refuses", async () => {
    const own = stateWith(z.number());
    const ask = own.human("s", { ...contract, question: "Which?" });
    const draft = own.step("s", { ...contract, run: () => handoff({ status: "needs_review", output: { x: 2 } }) });
    for (const [step, answer] of [
      [ask, (x) => ({ x })],
      [draft, (x) => ({ action: "edit", output: { x } })],
    ]) {
      const runs = await runsOf(writing(even(), [step]));
      const { id, waiting } = await runs.start({});
      expect((await thrownBy(() => runs.answer(id, waiting[0].id, answer(3)))).code).toBe("invalid_answer");
      expect((await runs.answer(id, waiting[0].id, answer(4))).result).toEqual({ x: 4 });

      const graph = writing(even(), [step]).compile({ checkpointer: new MemorySaver() });
      const config = { configurable: { thread_id: "t" } };
      await graph.invoke({}, config);
      await graph.invoke(new Command({ resume: answer(3) }), config).catch(() => {});
      expect((await graph.invoke(new Command({ resume: answer(4) }), config)).x).toBe(4);
    }
  });

  test("is never given a value that its own state refuses", async () => {
    const runs = await runsOf(reading(z.number(), [reader(even())]));
    expect((await runs.start({ x: 3 })).error).toMatchObject({ code: "contract_violation", step: "s" });
    expect((await runs.start({ x: 4 })).result).toEqual({ seen: 4 });
  });

  test("is checked in a hand-written graph too, where the field merges", async () => {
    const own = stateWith(z.boolean(), { merge: "lastWrite" });
    const step = own.step("s", { ...contract, run: () => ({ x: false }) });
    const graph = new StateGraph(stateWith(z.enum(["yes", "no"])).annotation)
      .addNode("s", step.node)
      .addEdge(START, "s");
    await expect(graph.compile().invoke({})).rejects.toThrow(/yes/);
  });

  test.each([
    ["like schemas", z.date(), z.date().describe("When"), new Date(0), new Date(0)],
    ["a narrower one", z.enum(["a"]), z.string(), "a", "a"],
    ["like transforms, run once", z.number().transform((n) => n + 1), z.number().transform((n) => n + 1), 1, 2],
  ])("works where the fields agree: %s", async (_, own, host, written, x) => {
    expect(
      await writing(host, [writer(own, written)])
        .compile()
        .invoke({}),
    ).toMatchObject({ x });
  });
});

// What workflow.compile() promises on any checkpointer.
import { Annotation, Command, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, parallel, workflow } from "../../src/index.js";
import { helpDesk, linesOf } from "../support/chat.js";
import { newAddress } from "../support/databases.js";
import { ledger } from "../support/ledger.js";
import { calls, fails, mockOpenAI, says } from "../support/mock-openai.js";
import { latch, open, thrownBy } from "../support/runs.js";

const thread = { configurable: { thread_id: "t" } };
const resume = (answer) => new Command({ resume: answer });
const saved = (flow) => flow.compile({ checkpointer: new MemorySaver() });

const state = defineState({
  data: fact(z.any()),
  card: fact(z.string(), { sensitive: true }),
  ok: fact(z.boolean()),
  seen: fact(z.string()),
});
const ask = state.human("ask", { reads: ["data"], writes: ["ok"], question: "Pay?" });
const define = (...flow) => workflow({ name: "w", state, input: ["data", "card?"], result: ["seen?"], flow });
const acting = (run) => state.step("act", { reads: ["ok", "tenant"], writes: ["seen"], run });

describe("one call at a time", () => {
  test("of an approval and a rejection at once, one goes on", async () => {
    const acted = [];
    const graph = saved(
      define(
        ask,
        acting(({ ok }) => ({ seen: `${acted.push(ok)}` })),
      ),
    );
    await graph.invoke({ data: 1 }, thread);
    const outcomes = await Promise.allSettled([true, false].map((ok) => graph.invoke(resume({ ok }), thread)));
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, "busy"]);
    expect(acted).toEqual([true]);
  });

  test("holds across connections on a tenant's checkpointer, whose tenant a step reads", async () => {
    const [address, began, done] = [await newAddress(), latch(), latch()];
    const flow = define(
      ask,
      acting(({ tenant }) => {
        began.release();
        return done.reached.then(() => ({ seen: tenant }));
      }),
    );
    const connect = async (id) => flow.compile({ checkpointer: (await open(address)).tenant(id).checkpointer });
    const [one, two, other] = [await connect("acme"), await connect("acme"), await connect("globex")];
    await one.invoke({ data: 1 }, thread);
    const first = one.invoke(resume({ ok: true }), thread);
    await began.reached;
    expect(await thrownBy(() => two.invoke(null, thread))).toMatchObject({ code: "busy" });
    expect(await other.invoke({ data: 1 }, thread)).toHaveProperty("__interrupt__");
    done.release();
    expect((await first).seen).toBe("acme");
    expect((await two.invoke(null, thread)).seen).toBe("acme");
  });

  test("a stream that nobody reads does not keep its thread", async () => {
    const graph = saved(
      define(
        ask,
        acting(() => ({ seen: "yes" })),
      ),
    );
    await graph.stream({ data: 1 }, { ...thread, streamMode: "debug" });
    await expect.poll(() => graph.invoke(resume({ ok: true }), thread).catch(String)).toMatchObject({ seen: "yes" });
  });
});

test("a thread that new code does not fit goes on under its previous code", async () => {
  const act = acting(() => ({ seen: "yes" }));
  const [old, checkpointer] = [define(ask, act), new MemorySaver()];
  await old.compile({ checkpointer }).invoke({ data: 1 }, thread);
  const flow = [state.human("other", { reads: [], writes: ["ok"], question: "Well?" }), act];
  const deploy = (previous) =>
    workflow({ name: "w", state, input: ["data"], result: ["seen"], flow, previous }).compile({ checkpointer });
  expect(await thrownBy(() => deploy([]).invoke(null, thread))).toMatchObject({ code: "workflow_changed" });
  const graph = deploy([old]);
  expect((await graph.getState(thread)).next).toEqual(["ask"]);
  expect((await graph.invoke(resume({ ok: true }), thread)).seen).toBe("yes");
  expect((await graph.invoke({ data: 2 }, thread)).__interrupt__[0].value.step).toBe("other");
});

test("a question may show what looks like one of LangChain's objects", async () => {
  const data = { lc: 1, type: "constructor", id: ["x"], kwargs: {} };
  const graph = saved(
    define(
      ask,
      acting(() => ({ seen: "yes" })),
    ),
  );
  expect((await graph.invoke({ data }, thread)).__interrupt__[0].value.shown).toEqual({ data });
  expect((await graph.getState(thread)).tasks[0].interrupts[0].value.shown).toEqual({ data });
  expect((await graph.invoke(resume({ ok: true }), thread)).seen).toBe("yes");
});

test.for(["compile", "withConfig", "the call"])("callbacks given to %s get no sensitive value", async (where) => {
  const heard = [];
  const hear = (...given) => void heard.push(JSON.stringify(given));
  const callbacks = [{ handleChainStart: hear, handleChainEnd: hear, awaitHandlers: true }];
  const copy = state.step("copy", {
    reads: ["card?"],
    writes: ["seen"],
    run: ({ card }) => ({ seen: `Card ${card}` }),
  });
  let graph = define(parallel(copy, [])).compile(where === "compile" ? { callbacks } : {});
  if (where === "withConfig") graph = graph.withConfig({ callbacks });
  const options = { version: "v2", ...(where === "the call" && { callbacks }) };
  const events = [];
  for await (const event of graph.streamEvents({ data: 1, card: "4111-1111-1111" }, options)) events.push(event);
  expect(events.at(-1).data.output.seen).toBe("Card 4111-1111-1111");
  await expect.poll(() => heard.join()).toContain("Card [sensitive]");
  expect(heard.join()).not.toContain("4111");
});

describe("a new chat message", () => {
  const both = calls(["refund", { amount: 50 }], ["refund", { amount: 500 }]);

  test("keeps the finished call and the open approval", async () => {
    const mock = await mockOpenAI(both, says("Both are paid."), says("Bye."));
    const { assist, define, refunds } = helpDesk();
    const graph = saved(define([assist]));
    await graph.invoke({ messages: "Refund both." }, thread);
    for (const messages of ["Any news?", "Hello?"])
      expect((await graph.invoke({ messages }, thread)).__interrupt__).toMatchObject([{ value: { kind: "tool" } }]);
    const { messages } = await graph.invoke(resume({ action: "accept" }), thread);
    expect(refunds).toEqual([50, 500]);
    expect(linesOf(messages).slice(0, 3)).toEqual(["user: Refund both.", "user: Any news?", "user: Hello?"]);
    expect(JSON.stringify(mock.requests.at(-1))).toContain("Any news?");
    expect(linesOf((await graph.invoke({ messages: "Thanks" }, thread)).messages).at(-1)).toBe("assistant: Bye.");
  });

  test("keeps the call of a turn that failed", async () => {
    await mockOpenAI(calls(["refund", { amount: 50 }]), fails(400, { message: "No." }), says("It is paid."));
    const { assist, define, refunds } = helpDesk();
    const graph = saved(define([assist]));
    await thrownBy(() => graph.invoke({ messages: "Refund." }, thread));
    expect(linesOf((await graph.invoke({ messages: "Well?" }, thread)).messages)).toContain("tool: refund-1");
    expect(refunds).toEqual([50]);
  });
});

describe('onFailure: "rollback"', () => {
  const rolling = (spec) => workflow({ ...spec, onFailure: "rollback" });

  test("runs the undos in reverse and once, across a pause, and throws again after", async () => {
    const { state, step, flow, faults, undone, find } = ledger();
    const wait = state.human("wait", { reads: [], writes: [], question: "Go on?" });
    const each = state.forEach("each", { over: "lines", as: "line", flow: [step("b")], concurrency: 1 });
    const graph = saved(rolling(flow(step("a"), each, wait, step("c"))));
    await graph.invoke({ lines: ["x", "y"] }, thread);
    faults.c = 1;
    for (const input of [resume({}), null])
      expect(await thrownBy(() => graph.invoke(input, thread))).toMatchObject({ code: "step_failed", step: "c" });
    expect(undone()).toEqual(["c", "each[1]/b", "each[0]/b", "a"]);
    expect(find("undo a")).toMatchObject([{ output: { a: "a-id" }, undoes: find("a")[0].key }]);
    expect(find("c")).toHaveLength(1);
  });

  test("finishes its undos with null, and covers only the current input", async () => {
    const { step, flow, faults, undone } = ledger();
    const graph = saved(rolling(flow(step("a"), step("b"))));
    await graph.invoke({}, thread);
    Object.assign(faults, { b: 1, "undo a": 1 });
    expect(await thrownBy(() => graph.invoke({}, thread))).toMatchObject({ code: "undo_failed", step: "a" });
    expect(await thrownBy(() => graph.invoke({}, thread))).toMatchObject({ code: "busy" });
    expect(await thrownBy(() => graph.invoke(null, thread))).toMatchObject({ code: "step_failed", step: "b" });
    await graph.invoke({}, thread);
    expect(undone()).toEqual(["b", "a", "a"]);
  });

  test.for(["no checkpointer", "another graph"])("undoes with %s", async (where) => {
    const { step, flow, faults, undone } = ledger();
    let graph = rolling(flow(step("a"), step("b"))).compile();
    if (where === "another graph")
      graph = new StateGraph(Annotation.Root({ amount: Annotation }))
        .addNode("inner", graph)
        .addEdge(START, "inner")
        .compile({ checkpointer: new MemorySaver() });
    faults.b = 1;
    await thrownBy(() => graph.invoke({ amount: 1 }, thread));
    if (where === "another graph") await thrownBy(() => graph.invoke(null, thread));
    expect(undone()).toEqual(["b", "a"]);
  });

  test("names what stands in a thread that has no record of its effects", async () => {
    const { state, step, flow, faults, undone } = ledger();
    const wait = state.human("wait", { reads: [], writes: [], question: "Go on?" });
    const [spec, checkpointer] = [flow(step("a"), wait, step("b"), step("c")), new MemorySaver()];
    await workflow(spec).compile({ checkpointer }).invoke({}, thread);
    faults.b = 1;
    const error = await thrownBy(() => rolling(spec).compile({ checkpointer }).invoke(resume({}), thread));
    expect(error.message).toContain('what "a" did then was not undone');
    expect(undone()).toEqual(["b"]);
  });
});

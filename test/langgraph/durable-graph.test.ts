import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { Annotation, Command, MemorySaver, Send, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, output, parallel, workflow } from "../../src/index.js";
import { helpDesk, linesOf } from "../support/chat.js";
import { calls, mockOpenAI, says } from "../support/mock-openai.js";
import { latch, open, runsOf, thrownBy } from "../support/runs.js";
import { serve } from "../tooling/server/workflows.js";

const thread = { configurable: { thread_id: "L-1" } };
const resume = (answer) => new Command({ resume: answer });
const idsOf = async (runs) => (await runs.list()).runs.map(({ id, status }) => `${id} ${status}`).reverse();

const state = defineState({
  name: fact(z.string().default("Ada Lovelace"), { sensitive: true }),
  amount: fact(z.number()),
  risk: output(z.number()),
  approved: fact(z.boolean()),
  checked: fact(z.boolean()),
  paid: fact(z.date()),
  letter: fact(z.string()),
});
const score = state.step("score", {
  reads: ["amount"],
  writes: ["risk"],
  run: ({ amount }) => handoff({ output: { risk: amount / 10 }, decisions: ["Scored."] }),
});
const review = state.human("review", { reads: ["risk"], writes: ["approved"], question: "Approve?" });
const check = state.human("check", { reads: ["amount"], writes: ["checked"], question: "Checked?" });
const write = state.step("write", {
  reads: ["approved", "amount", "name"],
  writes: ["letter"],
  run: ({ approved, amount }) => ({ letter: `${amount} ${approved ? "approved" : "declined"}` }),
});
const define = (flow, more = {}) =>
  workflow({ name: "loan", state, input: ["name", "amount"], result: ["letter"], flow, ...more });
const loan = define([score, review, write]);

async function collect(stream) {
  const items = [];
  for await (const item of await stream) items.push(item);
  return items;
}

/** Ids differ from one thread to the next. */
const withoutIds = (value) => JSON.parse(JSON.stringify(value, (key, part) => (key === "id" ? undefined : part)));

describe("a program written for workflow.compile()", () => {
  const programs = {
    invoke: (graph, input) => graph.invoke(input, thread),
    updates: (graph, input) => collect(graph.stream(input, thread)),
    values: (graph, input) => collect(graph.stream(input, { ...thread, streamMode: "values" })),
    "two modes": (graph, input) => collect(graph.stream(input, { ...thread, streamMode: ["updates", "values"] })),
    getState: async (graph, input) => {
      await graph.invoke(input, thread);
      const { values, next, tasks } = await graph.getState(thread);
      return { values, next, tasks: tasks.map(({ name, interrupts }) => ({ name, interrupts })) };
    },
  };

  test.for(Object.keys(programs))("sees the same through %s", async (name) => {
    const play = async (graph) => {
      const seen = [];
      for (const input of [{ amount: 50 }, resume({ approved: true }), { amount: 70 }])
        seen.push(await programs[name](graph, input));
      return withoutIds(seen);
    };
    expect(await play((await runsOf(loan)).compile())).toEqual(
      await play(loan.compile({ checkpointer: new MemorySaver() })),
    );
  });

  test("has a run with the thread's id, in the inbox, and one more for each later input", async () => {
    const tenant = (await open()).tenant("acme");
    const runs = tenant.runs(loan);
    const graph = runs.compile();
    const paused = await graph.invoke({ amount: 50 }, thread);
    expect((await tenant.inbox()).questions).toMatchObject([{ runId: "L-1", id: paused.__interrupt__[0].id }]);
    await graph.invoke(resume({ approved: true }), thread);
    for (let amount = 2; amount <= 11; amount++) await graph.invoke({ amount }, thread);
    expect((await graph.invoke(resume({ approved: false }), thread)).letter).toBe("11 declined");
    const ids = await idsOf(runs);
    expect([ids[0], ids[1], ids[10]]).toEqual(["L-1 completed", "L-1:2 cancelled", "L-1:11 completed"]);
    expect((await runs.verify("L-1")).ok).toBe(true);

    await runs.erase("L-1");
    expect((await graph.getState(thread)).values.letter).toBe("11 declined");
    const other = { configurable: { thread_id: "L-1:11" } };
    expect(await thrownBy(() => graph.invoke({ amount: 1 }, other))).toMatchObject({ code: "id_taken" });
  });

  test("has one interrupt for each wait, and takes answers, events and times", async () => {
    let now = Date.UTC(2030, 0, 1);
    const payment = state.event("payment", { reads: [], writes: ["paid"] });
    const nap = state.sleep("nap", { for: "1m" });
    const flow = define([score, parallel(review, check, payment, nap), write]);
    const runs = (await open(":memory:", { now: () => new Date(now) })).tenant("acme").runs(flow);
    const graph = runs.compile();
    const { __interrupt__: open4 } = await graph.invoke({ amount: 50 }, thread);
    const ids = Object.fromEntries(open4.map(({ id, value }) => [value.step, id]));
    expect(Object.keys(ids)).toEqual(["review", "check", "payment", "nap"]);
    expect((await graph.getState(thread)).tasks.map(({ interrupts }) => interrupts.length)).toEqual([1, 1, 1, 1]);

    const refusal = (answer) => thrownBy(() => graph.invoke(resume(answer), thread));
    expect((await refusal({ approved: true })).message).toContain("4 questions are open");
    expect(await refusal({ [ids.review]: { approved: "yes" } })).toMatchObject({ code: "invalid_answer" });
    expect(await refusal({ [ids.nap]: {} })).toMatchObject({ code: "not_waiting" });
    const answers = { [ids.review]: { approved: true }, [ids.payment]: { paid: new Date(now) } };
    expect((await graph.invoke(resume(answers), thread)).__interrupt__).toHaveLength(2);
    await runs.answer("L-1", ids.check, { checked: true });
    now += 60_000;
    expect((await graph.invoke(null, thread)).letter).toBe("50 approved");
  });

  test("sees an answer that was given in the console", async () => {
    const { acme, api } = await serve([loan], onTestFinished);
    const graph = acme.runs(loan).compile();
    const { __interrupt__ } = await graph.invoke({ amount: 50 }, thread);
    const answer = { question: __interrupt__[0].id, value: { approved: true } };
    expect(await api("olga", "/runs/L-1/answer", answer)).toMatchObject({ http: 200 });
    expect(await graph.getState(thread)).toMatchObject({ values: { letter: "50 approved" }, next: [] });
    expect(await thrownBy(() => graph.invoke(resume({ approved: false }), thread))).toMatchObject({
      code: "not_waiting",
    });
    expect((await graph.invoke(null, thread)).letter).toBe("50 approved");
  });

  test("follows a rerun that has taken its run's place", async () => {
    const runs = await runsOf(loan);
    const graph = runs.compile();
    await graph.invoke({ amount: 50 }, thread);
    await runs.rerun("L-1", { input: { amount: 60 } });
    expect((await graph.invoke(resume({ approved: true }), thread)).letter).toBe("60 approved");
  });

  test("lets one of two calls go on", async () => {
    const graph = (await runsOf(loan)).compile();
    for (const inputs of [
      [{ amount: 50 }, { amount: 50 }],
      [resume({ approved: true }), resume({ approved: false })],
    ]) {
      const outcomes = await Promise.allSettled(inputs.map((input) => graph.invoke(input, thread)));
      expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
      expect(outcomes.find(({ reason }) => reason).reason.code).toMatch(/busy|not_waiting/);
    }
  });

  test("gets a failure thrown, once the undos have run", async () => {
    const log = [];
    const charge = state.step("charge", {
      reads: ["amount"],
      writes: [],
      run: () => void log.push("charge"),
      undo: () => void log.push("refund"),
    });
    const ship = state.step("ship", { reads: [], writes: ["letter"], run: () => Promise.reject(new Error("No van.")) });
    const graph = (await runsOf(define([charge, ship], { onFailure: "rollback" }))).compile();
    for (const input of [{ amount: 1 }, null])
      expect(await thrownBy(() => graph.invoke(input, thread))).toMatchObject({ name: "StepError", step: "ship" });
    expect(log).toEqual(["charge", "refund"]);
  });

  test("gives its run up when it is stopped, and goes on with null", async () => {
    const [began, stop] = [latch(), new AbortController()];
    const slow = state.step("slow", {
      reads: [],
      writes: ["letter"],
      run: async (_, { signal }) => {
        began.release();
        if (!stop.signal.aborted) await new Promise((_, reject) => signal.addEventListener("abort", reject));
        return { letter: "done" };
      },
    });
    const runs = await runsOf(define([slow]));
    const call = thrownBy(() => runs.compile().invoke({ amount: 1 }, { ...thread, signal: stop.signal }));
    await began.reached;
    expect(await thrownBy(() => runs.compile().invoke({ amount: 2 }, thread))).toMatchObject({ code: "busy" });
    stop.abort();
    await call;
    await expect.poll(() => idsOf(runs)).toEqual(["L-1 queued"]);
    expect((await runs.compile().invoke(null, thread)).letter).toBe("done");
  });

  test("is refused an edit, a fork, a missing thread and an unknown one", async () => {
    const graph = (await runsOf(loan)).compile();
    await graph.invoke({ amount: 50 }, thread);
    const { config } = await graph.getState(thread);
    await graph.invoke(resume({ approved: true }), config);
    for (const call of [
      () => graph.updateState(thread, { amount: 1 }),
      () => graph.invoke(new Command({ update: { amount: 1 } }), thread),
      () => graph.invoke(null, config),
    ])
      expect((await thrownBy(call)).message).toContain("Use rerun");
    expect((await thrownBy(() => graph.invoke({ amount: 1 }))).message).toContain("thread_id");
    const unknown = { configurable: { thread_id: "L-2" } };
    expect(await thrownBy(() => graph.invoke(null, unknown))).toMatchObject({ code: "not_found" });
    expect(await graph.getState(unknown)).toMatchObject({ values: {}, next: [] });
  });

  test("tells its callbacks of each step, and of no sensitive value", async () => {
    const heard = [];
    const hear = (...given) => void heard.push(JSON.stringify(given));
    const listener = BaseCallbackHandler.fromMethods({ handleChainStart: hear, handleChainEnd: hear });
    listener.awaitHandlers = true;
    const graph = (await runsOf(loan)).compile();
    await graph.invoke({ name: "Grace Hopper", amount: 50 }, { ...thread, callbacks: [listener] });
    await graph.withConfig({ ...thread, callbacks: [listener] }).invoke(resume({ approved: true }));
    expect(heard.join()).toContain('"score"');
    expect(heard.join()).toContain('"write"');
    expect(heard.join()).not.toContain("Grace");
  });
});

describe("a conversation", () => {
  test("streams its messages, and carries over to the next input", async () => {
    await mockOpenAI(says("Hello there, Ana."), says("Bye."));
    const { assist, define } = helpDesk();
    const graph = (await runsOf(define([assist]))).compile();
    const chunks = await collect(
      graph.stream({ customerId: "C-7", messages: "Hi" }, { ...thread, streamMode: "messages" }),
    );
    expect(chunks.map(([message]) => message.text).join("")).toBe("Hello there, Ana.");
    expect(chunks[0][1]).toMatchObject({ langgraph_node: "assist", step: "assist" });
    const { messages } = await graph.invoke({ messages: "Thanks" }, thread);
    expect(linesOf(messages)).toEqual(["user: Hi", "assistant: Hello there, Ana.", "user: Thanks", "assistant: Bye."]);
  });

  test.for(["graph", "console"])("keeps calls and approvals when the user writes again (%s)", async (where) => {
    await mockOpenAI(calls(["refund", { amount: 50 }], ["refund", { amount: 500 }]), says("Done."), says("All paid."));
    const { assist, define, refunds } = helpDesk();
    const runs = await runsOf(define([assist]));
    const graph = runs.compile();
    const first = await graph.invoke({ messages: "Refund both." }, thread);
    const second = await graph.invoke({ messages: "Any news?" }, thread);
    expect(second.__interrupt__).toEqual(first.__interrupt__);
    expect(linesOf(second.messages)).toEqual(["user: Refund both.", "user: Any news?"]);

    if (where === "console") await runs.answer("L-1", first.__interrupt__[0].id, { action: "accept" });
    const last = await graph.invoke(where === "graph" ? resume({ action: "accept" }) : null, thread);
    expect(refunds).toEqual([50, 500]);
    expect(linesOf(last.messages).slice(-3)).toEqual(["assistant: Done.", "user: Any news?", "assistant: All paid."]);
    expect(await graph.invoke(null, thread)).toEqual(last);
  });
});

describe("as a node of another graph", () => {
  const Outer = Annotation.Root({
    amount: Annotation,
    other: Annotation,
    letter: Annotation({ reducer: (all, letter) => [...all, letter], default: () => [] }),
  });
  const twice = define([score, review, check, write]);
  const around = (node) =>
    new StateGraph(Outer).addNode("loan", node).addEdge(START, "loan").compile({ checkpointer: new MemorySaver() });
  const stepsOf = ({ __interrupt__ = [] }) => __interrupt__.map(({ value }) => value.step);

  test.for(["added", "invoked"])("%s, pauses that graph, and each execution is a run", async (how) => {
    const runs = await runsOf(twice);
    const inner = runs.compile();
    const graph = around(how === "added" ? inner : ({ amount }) => inner.invoke({ amount }));
    for (const amount of [50, 50]) {
      expect(stepsOf(await graph.invoke({ amount, other: 1 }, thread))).toEqual(["review"]);
      // It would fit the next question too, and must not be taken for its answer.
      expect(stepsOf(await graph.invoke(resume({ approved: true }), thread))).toEqual(["check"]);
      const again = await graph.invoke(null, thread);
      expect(stepsOf(again)).toEqual(["check"]);
      await graph.invoke(resume({ [again.__interrupt__[0].id]: { checked: true } }), thread);
    }
    expect((await graph.getState(thread)).values.letter).toEqual(["50 approved", "50 approved"]);
    expect(await idsOf(runs)).toEqual(["L-1:1 completed", "L-1:2 completed"]);
  });

  test("does not give an answer to a question that its giver has not seen", async () => {
    const runs = await runsOf(twice);
    const graph = around(runs.compile());
    await graph.invoke({ amount: 50 }, thread);
    await runs.answer("L-1:1", "review", { approved: false });
    expect(await thrownBy(() => graph.invoke(resume({ checked: true }), thread))).toMatchObject({
      code: "not_waiting",
    });
    expect(stepsOf(await graph.invoke(null, thread))).toEqual(["check"]);
    await runs.answer("L-1:1", "check", { checked: true });
    expect((await graph.invoke(null, thread)).letter).toEqual(["50 declined"]);
  });

  test("gives equal inputs side by side a run each", async () => {
    const runs = await runsOf(loan);
    const graph = new StateGraph(Outer)
      .addNode("loan", runs.compile())
      .addConditionalEdges(START, () => [5, 5, 5].map((amount) => new Send("loan", { amount })))
      .compile({ checkpointer: new MemorySaver() });
    const { __interrupt__ } = await graph.invoke({}, thread);
    const answers = Object.fromEntries(__interrupt__.map(({ id }, at) => [id, { approved: at === 1 }]));
    expect((await graph.invoke(resume(answers), thread)).letter.sort()).toEqual([
      "5 approved",
      "5 declined",
      "5 declined",
    ]);
    expect(await idsOf(runs)).toHaveLength(3);
  });

  test("streams what its agent says to that graph's caller", async () => {
    await mockOpenAI(says("Hello there."));
    const { assist, define } = helpDesk();
    const graph = new StateGraph(Annotation.Root({ messages: Annotation }))
      .addNode("desk", (await runsOf(define([assist]))).compile())
      .addEdge(START, "desk")
      .compile();
    const chunks = await collect(graph.stream({ messages: "Hi" }, { streamMode: "messages" }));
    expect(chunks.map(([message]) => message.text).join("")).toBe("Hello there.");
  });
});

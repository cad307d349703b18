// Approvals on a stock checkpointer. Each call gets a new graph and a new saver, as after a restart.
import { join } from "node:path";
import { Command, START, StateGraph } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { describe, expect, test, vi } from "vitest";
import { parallel } from "../../src/index.js";
import { tempDir } from "../support/files.js";
import { calls, message, mockOpenAI } from "../support/mock-openai.js";
import { ACCEPT, callsThenDone, done, forEachTicket, LOOK_UP, refundOf, refunds } from "../support/refunds.js";
import { thrownBy } from "../support/runs.js";

const config = { configurable: { thread_id: "t" } };

function threadOf(compile) {
  const file = join(tempDir(), "stock.db");
  async function use(call) {
    const checkpointer = SqliteSaver.fromConnString(file);
    return call(compile(checkpointer)).finally(() => checkpointer.db.close());
  }
  const invoke = (input) => use((graph) => graph.invoke(input, config));
  return { use, invoke, answer: (resume, more?) => invoke(new Command({ resume, ...more })) };
}

const compiled = (flow) => (checkpointer) => flow.compile({ checkpointer });
const byHand = (flow, options?) => (checkpointer) =>
  new StateGraph(flow.parts.state.annotation)
    .addNode("assist", flow.parts.agent.node, options)
    .addEdge(START, "assist")
    .compile({ checkpointer });
const inParallel = (agent, state) => [parallel(agent, state.step("other", { run: () => ({}) }))];
const twoRounds = (agent, state) => {
  let rounds = 0;
  return [state.repeat("talk", { flow: [agent], reads: [], until: () => ++rounds === 2, max: 3 })];
};
const LAYOUTS = {
  "a plain flow": { agents: 1, compile: (build) => compiled(build()) },
  "a parallel": { agents: 1, compile: (build) => compiled(build({}, inParallel)), nested: true },
  "a forEach": { agents: 2, compile: (build) => compiled(build({}, forEachTicket)), nested: true },
  "a repeat": { agents: 2, compile: (build) => compiled(build({}, twoRounds)) },
  "a hand-written graph": { agents: 1, compile: (build) => byHand(build()) },
};
const ANSWERS = {
  500: ACCEPT,
  600: { action: "edit", args: { amount: 60 } },
  700: { action: "reject", reason: "No." },
};

describe.each(Object.entries(LAYOUTS))("in %s", (name, { agents, compile, nested }) => {
  const input = name === "a forEach" ? { tickets: ["a", "b"] } : { ticket: "T" };

  async function paused() {
    const mock = await mockOpenAI(callsThenDone(calls(LOOK_UP, refundOf(500), refundOf(600), refundOf(700))));
    const { build, ran } = refunds();
    const thread = threadOf(compile(build));
    async function finish(from) {
      let state = from;
      for (let answered = 0; state.__interrupt__; answered += 1) {
        expect(answered).toBeLessThan(3 * agents);
        const { id, value } = state.__interrupt__.at(-1);
        state = await thread.answer({ [id]: ANSWERS[value.shown.args.amount] });
      }
      const each = (items) => Array(agents).fill(items).flat().toSorted();
      expect(ran.map(({ args }) => args.amount ?? 0).toSorted()).toEqual(each([0, 500, 60]));
      expect([new Set(ran.map(({ key }) => key)).size, mock.requests.length]).toEqual([3 * agents, 2 * agents]);
    }
    return { ...thread, finish, first: await thread.invoke(input) };
  }

  test("each call is answered alone, a wrong answer loses nothing, and no pause repeats a call", async () => {
    const { first, answer, invoke, finish } = await paused();
    const [{ id, value }] = first.__interrupt__;
    expect(value).toMatchObject({ kind: "tool", shown: { tool: "refund", args: { amount: 500 } } });
    expect(await thrownBy(() => answer({ [id]: { action: "edit", args: { amount: -1 } } }))).toMatchObject({
      code: "invalid_answer",
    });
    const again = await invoke(null);
    expect(again.__interrupt__).toEqual(first.__interrupt__);
    await finish(again);
  });

  test(`an edit of the state ${nested ? "is refused" : "keeps the finished calls"}`, async () => {
    const { first, answer, use, invoke, finish } = await paused();
    await answer({ [first.__interrupt__[0].id]: ACCEPT });
    const edit = () =>
      use((graph) => graph.updateState(config, { note: "x" }, name.includes("hand") ? START : undefined));
    if (nested) expect((await thrownBy(edit)).message).toMatch(/assist" again, and repeat the tool calls/);
    else await edit().then(edit);
    await finish(await invoke(null));
  });

  test("an update that comes with an answer keeps the finished calls", async () => {
    const { first, answer, finish } = await paused();
    await finish(await answer({ [first.__interrupt__[0].id]: ACCEPT }, { update: { note: "x" } }));
  });
});

test.each([
  ["compiled", compiled],
  ["hand-written", byHand],
])("a bare answer serves one call of a %s graph, and no later one", async (_, compile) => {
  await mockOpenAI(calls(refundOf(500)), calls(refundOf(600)), done);
  const { build, amounts } = refunds();
  const { invoke, answer } = threadOf(compile(build()));
  await invoke({ ticket: "T" });
  const [{ id, value }] = (await answer(ACCEPT)).__interrupt__;
  expect(value.shown.args.amount).toBe(600);
  await invoke(null).catch((error) => expect(error.message).toContain(`the id is "${id}"`));
  expect(amounts()).toEqual([500]);
  expect((await answer({ [id]: ACCEPT })).outcome).toBe("done");
  expect(amounts()).toEqual([500, 600]);
});

test("a thread goes on after a refusal, as does a node that its graph retries", async () => {
  const refused = [calls(LOOK_UP), message({ refusal: "No." }), done];
  await mockOpenAI(...refused, ...refused);
  const { build, ran } = refunds();
  const { invoke } = threadOf(compiled(build()));
  expect(await thrownBy(() => invoke({}))).toMatchObject({ code: "model_refused" });
  expect((await invoke(null)).outcome).toBe("done");
  const retryPolicy = { initialInterval: 1, jitter: false, logWarning: false, retryOn: () => true };
  expect((await threadOf(byHand(build(), { retryPolicy })).invoke({ ticket: "T" })).outcome).toBe("done");
  expect(ran).toHaveLength(2);
});

test("a fork from before an agent that has ended runs it afresh", async () => {
  await mockOpenAI(callsThenDone(calls(LOOK_UP)));
  const { build, ran } = refunds();
  await threadOf(compiled(build())).use(async (graph) => {
    await graph.invoke({}, config);
    let before = config;
    for await (const state of graph.getStateHistory(config)) if (state.next[0] === "assist") before = state.config;
    await graph.invoke(null, await graph.updateState(before, { ticket: "other" }));
  });
  expect(new Set(ran.map(({ key }) => key)).size).toBe(2);
});

test("a call is rejected once its deadline has passed", async () => {
  await mockOpenAI(calls(refundOf(500)), done);
  const { build, ran } = refunds();
  const { invoke, answer } = threadOf(compiled(build({ deadline: { after: "1h" } })));
  const { dueAt } = (await invoke({})).__interrupt__[0].value;
  const clock = vi.spyOn(Date, "now").mockReturnValue(Date.parse(dueAt));
  try {
    expect(await thrownBy(() => answer(ACCEPT))).toMatchObject({ code: "not_waiting" });
    expect([(await invoke(null)).outcome, ran]).toEqual(["done", []]);
  } finally {
    clock.mockRestore();
  }
});

test("the state lists only the open questions, once one branch's has been answered", async () => {
  await mockOpenAI(callsThenDone(calls(refundOf(500))));
  const beside = (agent, state) => [parallel(agent, state.human("check", { writes: ["ok"], question: "Fine?" }))];
  const { invoke, answer, use } = threadOf(compiled(refunds().build({}, beside)));
  const { id } = (await invoke({})).__interrupt__.find(({ value }) => value.kind === "tool");
  await answer({ [id]: ACCEPT });
  const { tasks } = await use((graph) => graph.getState(config));
  expect(tasks.flatMap(({ interrupts }) => interrupts.map(({ value }) => value.step))).toEqual(["check"]);
});

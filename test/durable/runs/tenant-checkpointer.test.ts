import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AIMessage, HumanMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import {
  Annotation,
  Command,
  DeltaChannel,
  entrypoint,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { expect, onTestFinished, test, vi } from "vitest";
import { openDatabase } from "../../../src/index.js";
import { tempDir } from "../../support/files.js";
import { open, thrownBy } from "../../support/runs.js";
import { goOn, INPUT, sketch } from "../../support/sketch.js";

const thread = (thread_id = "1") => ({ configurable: { thread_id } });
const Log = Annotation.Root({
  value: Annotation(),
  log: Annotation({ reducer: (a, b) => a.concat(b), default: () => [] }),
});
const twoSteps = () =>
  new StateGraph(Log)
    .addNode("a", ({ value }) => ({ log: [`a ${value}`] }))
    .addNode("b", ({ value }) => ({ log: [`b ${value}`] }))
    .addEdge(START, "a")
    .addEdge("a", "b");

/** Gives a new checkpointer each time, so that nothing is served from memory. */
async function compiler(builder) {
  const db = await open();
  return (tenant = "acme") => builder.compile({ checkpointer: db.tenant(tenant).checkpointer });
}

async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

test("50 tenants under one thread id each see, list and delete only their own", async () => {
  const graphFor = await compiler(twoSteps());
  const tenants = [...Array.from({ length: 44 }, (_, at) => `${at}`), "a", "A", "a\0", "%", "\ud800", "\ufffd"];
  await Promise.all(tenants.map((tenant) => graphFor(tenant).invoke({ value: tenant }, thread())));
  const { config: foreign } = await graphFor("0").getState(thread());
  await graphFor("%").checkpointer.deleteThread("1");
  for (const tenant of tenants.slice(1)) {
    const graph = graphFor(tenant);
    expect((await graph.getState(thread())).values.log).toEqual(
      tenant === "%" ? undefined : [`a ${tenant}`, `b ${tenant}`],
    );
    expect(await all(graph.checkpointer.list({}))).toHaveLength(tenant === "%" ? 0 : 4);
    expect(await graph.checkpointer.getTuple(foreign)).toBeUndefined();
  }
});

test("a graph's thread and a run of the same name do not meet", async () => {
  const tenant = (await open()).tenant("acme");
  const runs = tenant.runs(sketch(({ ask }) => [ask("q")]));
  const run = await runs.start(INPUT, { id: "1" });
  expect(await all(tenant.checkpointer.list({}))).toEqual([]);
  await twoSteps().compile({ checkpointer: tenant.checkpointer }).invoke({ value: 1 }, thread());
  await tenant.checkpointer.deleteThread("1");
  expect((await goOn(runs, run)).status).toBe("completed");
});

test("messages come back as their own classes", async () => {
  const reply = () => [
    new AIMessage({ id: "2", content: "", tool_calls: [{ id: "call", name: "look", args: { at: 1 } }] }),
    new ToolMessage({ id: "3", content: "found ".repeat(200), tool_call_id: "call" }),
  ];
  const graphFor = await compiler(
    new StateGraph(MessagesAnnotation).addNode("reply", () => ({ messages: reply() })).addEdge(START, "reply"),
  );
  await graphFor().invoke({ messages: [new HumanMessage({ id: "1", content: "Hello" })] }, thread());
  await graphFor().updateState(thread(), { messages: [new RemoveMessage({ id: "1" })] });
  const { messages } = (await graphFor().getState(thread())).values;
  expect(messages.map((message) => message.constructor)).toEqual([AIMessage, ToolMessage]);
  expect(messages).toMatchObject([{ tool_calls: [{ args: { at: 1 } }] }, { content: reply()[1].content }]);
});

test.each(["sync", "async", "exit"])(
  "sends and subgraphs resume after a pause, with durability %s",
  async (durability) => {
    const ran = [];
    const inner = new StateGraph({ state: Log, output: Annotation.Root({ log: Log.spec.log }) })
      .addNode("before", ({ value }) => void ran.push(value))
      .addNode("ask", ({ value }) => ({ log: [[value, interrupt(value.at)]] }))
      .addEdge(START, "before")
      .addEdge("before", "ask")
      .compile();
    const values = [
      { at: 0, on: new Date(0) },
      { at: 1, sum: 10n },
    ];
    const graphFor = await compiler(
      new StateGraph(Log)
        .addNode("inner", inner)
        .addConditionalEdges(START, () => values.map((value) => new Send("inner", { value }))),
    );
    const config = { ...thread(), durability };
    const { __interrupt__: questions } = await graphFor().invoke({}, config);
    const resume = Object.fromEntries(questions.map(({ id, value }) => [id, `answer ${value}`]));
    const { log } = await graphFor().invoke(new Command({ resume }), config);
    expect([log, ran]).toEqual([values.map((value) => [value, `answer ${value.at}`]), values]);
  },
);

test("the functional API does not run a finished task again", async () => {
  const tenant = (await open()).tenant("acme");
  let charges = 0;
  const charge = task("charge", () => ++charges);
  const pay = entrypoint({ name: "pay", checkpointer: tenant.checkpointer }, async () => [
    await charge(),
    interrupt("Well?"),
  ]);
  await pay.invoke({}, thread());
  expect(await pay.invoke(new Command({ resume: "yes" }), thread())).toEqual([1, "yes"]);
});

test("a DeltaChannel reloads parallel writes in the order that they were applied", async () => {
  const builder = new StateGraph(
    Annotation.Root({ log: new DeltaChannel((log, writes) => [...(log ?? []), ...writes.flat()]) }),
  );
  for (const [at, name] of [..."abcde"].entries())
    builder.addNode(name, () => sleep(5 - at, { log: [name] })).addEdge(START, name);
  const graphFor = await compiler(builder);
  for (let round = 1; round <= 10; round += 1) {
    const { log } = await graphFor().invoke({ log: [round] }, thread());
    expect([log.length, (await graphFor().getState(thread())).values.log]).toEqual([round * 6, log]);
  }
});

test("history, edits and replays match LangGraph's own saver", async () => {
  const historyOn = async (checkpointerOf) => {
    const graph = () => twoSteps().compile({ checkpointer: checkpointerOf() });
    await graph().invoke({ value: 1 }, thread());
    await graph().updateState(thread(), { value: 2 }, "a");
    await graph().invoke(null, thread());
    const past = await all(graph().getStateHistory(thread()));
    await graph().invoke(null, past.find(({ next }) => next[0] === "a").config);
    await graph().updateState(past[1].config, undefined, "__copy__");
    const pages = [{}, { limit: 2, before: past[1].config }, { filter: { source: "update" } }];
    const histories = await Promise.all(pages.map((options) => all(graph().getStateHistory(thread(), options))));
    return histories.map((states) =>
      states.map(({ values, next, metadata }) => [values, next, metadata.source, metadata.step]),
    );
  };
  const [db, memory] = [await open(), new MemorySaver()];
  expect(await historyOn(() => db.tenant("acme").checkpointer)).toEqual(await historyOn(() => memory));
});

test("two forks of one checkpoint each read their own value", async () => {
  const graphFor = await compiler(twoSteps());
  const graph = graphFor();
  await graph.invoke({ value: "first" }, thread());
  const { config } = (await all(graph.getStateHistory(thread()))).find(({ next }) => next[0] === "b");
  const values = ["left ".repeat(200), "right ".repeat(200)];
  const forks = [
    await graph.updateState(config, { value: values[0] }),
    await graph.updateState(config, { value: values[1] }),
  ];
  for (const [at, fork] of forks.entries()) {
    expect((await graphFor().getState(fork)).values.value).toBe(values[at]);
    expect((await graph.invoke(null, fork)).log).toEqual(["a first", `b ${values[at]}`]);
  }
  expect((await graphFor().getState(config)).values.value).toBe("first");
});

test("the latest checkpoint is still the latest after the clock steps back an hour", async () => {
  const graphFor = await compiler(twoSteps());
  await graphFor().invoke({ value: 1 }, thread());
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 3_600_000 });
  onTestFinished(() => vi.useRealTimers());
  await graphFor().invoke({ value: 2 }, thread());
  const [latest] = await all(graphFor().getStateHistory(thread()));
  expect([latest.values.log, (await graphFor().getState(thread())).config]).toEqual([
    ["a 1", "b 1", "a 2", "b 2"],
    latest.config,
  ]);
});

test("a long thread grows with its length, and any point of it can be read", async () => {
  const file = join(tempDir(), "runs.db");
  const db = await openDatabase(file);
  const entry = (at) => `${at} `.padEnd(10_000, ".");
  const builder = new StateGraph(Log)
    .addNode("add", ({ log }) => ({ log: [entry(log.length)] }))
    .addEdge(START, "add")
    .addConditionalEdges("add", ({ log }) => (log.length < 100 ? "add" : []));
  await builder
    .compile({ checkpointer: db.tenant("acme").checkpointer })
    .invoke({}, { ...thread(), recursionLimit: 300 });
  await db.close();
  expect(statSync(file).size).toBeLessThan(2 * 100 * 10_000);
  const graph = builder.compile({ checkpointer: (await open(file)).tenant("acme").checkpointer });
  let length = 100;
  for await (const { values, metadata } of graph.getStateHistory(thread())) {
    if (metadata.step > 0) expect([values.log.length, values.log.at(-1)]).toEqual([length, entry(--length)]);
  }
  expect(length).toBe(0);
});

test("a deleted thread starts afresh, and one deleted while it runs says so", async () => {
  const db = await open();
  const { checkpointer } = db.tenant("acme");
  await checkpointer.deleteThread("never made");
  const graph = twoSteps().compile({ checkpointer });
  await graph.invoke({ value: 1 }, thread());
  await db.tenant("acme").checkpointer.deleteThread("1");
  expect((await graph.invoke({ value: 2 }, thread())).log).toEqual(["a 2", "b 2"]);

  const deleting = twoSteps()
    .addNode("c", () => db.tenant("acme").checkpointer.deleteThread("2"))
    .addEdge("b", "c");
  const error = await thrownBy(() =>
    deleting.compile({ checkpointer }).invoke({}, { ...thread("2"), durability: "sync" }),
  );
  expect(error.message).toContain("deleted while it ran");
});

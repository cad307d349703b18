import { inspect } from "node:util";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { tool } from "@langchain/core/tools";
import { RunCollectorCallbackHandler } from "@langchain/core/tracers/run_collector";
import { getConfig, getCurrentTaskInput, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { context, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { answers, calls, fails, mockOpenAI, says } from "../../support/mock-openai.js";
import { open, runsOf } from "../../support/runs.js";

const [SSN, IBAN] = ["078-05-1120", "DE89370400440532013000"];
const state = defineState({
  name: fact(z.string()),
  ssn: fact(z.string(), { sensitive: true }),
  iban: output(z.string(), { sensitive: true }),
  note: output(z.string()),
});
const input = { name: "Ada Lovelace", ssn: SSN };
const flowOf = (...flow) => workflow({ name: "onboard", state, input: ["name", "ssn"], result: ["note?"], flow });
const gpt = () => new ChatOpenAI({ model: "gpt-4o", maxRetries: 0 });
const toolOf = (run) => tool(run, { name: "bank", description: "Asks.", schema: z.object({ who: z.string() }) });
const bank = toolOf(() => trace.getTracer("app").startSpan("query").end());
const agentOf = (options) =>
  state.agent("find", { reads: ["name"], writes: ["note"], instructions: "Find.", tools: [bank], ...options });
const own = state.step("own", {
  reads: ["note"],
  writes: [],
  run: async ({ note }) => {
    await gpt().invoke(`About ${note}`);
    expect(() => getCurrentTaskInput()).toThrow();
    expect(getConfig()?.configurable).toBeUndefined();
    return {};
  },
});
const confirm = state.human("confirm", { reads: [], writes: [], question: "Go on?" });
const script = () => mockOpenAI(calls(["bank", { who: "Ada" }]), answers({ note: "Found" }), says("Noted"));

function collect() {
  const collector = new RunCollectorCallbackHandler();
  const list = (run, above = "") =>
    run.tags?.includes("langsmith:hidden")
      ? []
      : [
          `${above}${run.name}${run.error ? "!" : ""}`,
          ...run.child_runs.flatMap((child) => list(child, `${above}${run.name}/`)),
        ];
  const paths = () => awaitAllCallbacks().then(() => collector.tracedRuns.flatMap((run) => list(run)));
  return { callbacks: [collector], paths };
}

function registerSdk() {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register({ propagator: null });
  onTestFinished(() => [trace, context].forEach((api) => void api.disable()));
  const spans = () => exporter.getFinishedSpans();
  const pathOf = ({ name, parentSpanContext, status }) => {
    const parent = spans().find((span) => span.spanContext().spanId === parentSpanContext?.spanId);
    return `${parent ? `${pathOf(parent)}/` : ""}${name}${status.code === SpanStatusCode.ERROR ? "!" : ""}`;
  };
  return { spans, paths: () => spans().map(pathOf).sort() };
}

const WAYS = {
  "a durable run": async (flow, callbacks) => (await runsOf(flow, { callbacks })).start(input),
  "a worker": async (flow, callbacks) => {
    const db = await open();
    const runs = db.tenant("acme").runs(flow);
    const { id } = await runs.start(input, { wait: false });
    const worker = await db.work([flow], { callbacks });
    await vi.waitFor(async () => expect((await runs.get(id)).status).toMatch(/completed|waiting|failed/), 10_000);
    await worker.stop();
  },
  "a compiled graph": (flow, callbacks) =>
    flow.compile({ checkpointer: new MemorySaver() }).invoke(input, { callbacks, configurable: { thread_id: "t" } }),
};

describe.for(Object.entries(WAYS))("%s", ([, start]) => {
  test("gives callbacks and OpenTelemetry one tree, in which a pause is no error", async () => {
    await script();
    const [{ callbacks, paths }, sdk] = [collect(), registerSdk()];
    await start(flowOf(agentOf({ model: gpt().withConfig({ callbacks: [{}] }) }), own, confirm), callbacks);
    expect(await paths()).toEqual([
      "onboard",
      "onboard/find",
      "onboard/find/ChatOpenAI",
      "onboard/find/bank",
      "onboard/find/ChatOpenAI",
      "onboard/own",
      "onboard/own/ChatOpenAI",
      "onboard/confirm",
    ]);
    expect(sdk.paths().map((path) => path.replace("invoke_workflow onboard", ""))).toEqual([
      "",
      "/invoke_agent find",
      "/invoke_agent find/chat gpt-4o",
      "/invoke_agent find/chat gpt-4o",
      "/invoke_agent find/execute_tool bank",
      "/invoke_agent find/execute_tool bank/query",
      "/step confirm",
      "/step own",
      "/step own/chat gpt-4o",
    ]);
    for (const { attributes } of sdk.spans().filter(({ name }) => name.startsWith("chat")))
      expect(attributes).toMatchObject({
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
      });
    expect(JSON.stringify(sdk.spans().map(({ attributes, events }) => [attributes, events]))).not.toMatch(/Ada|Found/);
  });

  test("keeps the spans of branches in the tree, with no callbacks", async () => {
    const sdk = registerSdk();
    const idle = (name) => state.step(name, { reads: [], writes: [], run: () => ({}) });
    await start(flowOf(parallel(idle("a"), idle("b"))));
    expect(sdk.paths()).toEqual(["", "/step a", "/step b"].map((path) => `invoke_workflow onboard${path}`));
  });
});

test("a failure marks its spans, by its kind and without its words", async () => {
  await mockOpenAI(calls(["bank", { who: "Ada" }]), fails(400, { message: "Ada is unknown." }));
  const [{ callbacks, paths }, sdk] = [collect(), registerSdk()];
  const tools = [toolOf(() => Promise.reject(new Error("No Ada here.")))];
  await (await runsOf(flowOf(agentOf({ tools, model: gpt() })), { callbacks })).start(input);
  expect((await paths()).filter((path) => path.endsWith("!"))).toHaveLength(4);
  expect(sdk.paths().filter((path) => path.endsWith("!"))).toHaveLength(4);
  expect(sdk.spans().at(-1).attributes["error.type"]).toBe("model_failed");
  expect(inspect(sdk.spans().map(({ attributes, events, status }) => [attributes, events, status]))).not.toMatch(/Ada/);
});

test("a durable run tells its callbacks no sensitive value, not even one that is streamed or yet to be written", async () => {
  await mockOpenAI(calls(["bank", { who: SSN }]), answers({ iban: IBAN, note: `${SSN} has ${IBAN}` }), says(IBAN));
  const told = [];
  const events = [
    "ChatModelStart",
    "LLMNewToken",
    "LLMEnd",
    "ChainStart",
    "ChainEnd",
    "ChainError",
    "ToolStart",
    "ToolError",
  ];
  const handler = Object.fromEntries(events.map((event) => [`handle${event}`, (...args) => void told.push(args)]));
  const tools = [toolOf(() => Promise.reject(new Error(`Try ${IBAN}`)))];
  const find = agentOf({ reads: ["ssn"], writes: ["iban", "note"], allowSensitive: ["ssn", "iban"], tools });
  const fail = state.step("fail", {
    reads: ["note"],
    writes: [],
    run: async ({ note }) => {
      for await (const _ of await gpt().stream(`About ${note}`));
      throw new Error(`Gave up on ${note}`);
    },
  });
  await (await runsOf(flowOf(find, fail), { callbacks: [handler] })).start(input);
  await awaitAllCallbacks();
  const text = inspect(told, { depth: null, maxArrayLength: null }) + JSON.stringify(told);
  expect(text).toContain("About [sensitive] has [sensitive]");
  expect(text).toContain("Gave up on [sensitive] has [sensitive]");
  expect(text).toContain('"input_tokens":11');
  expect(text).not.toMatch(new RegExp(`${SSN}|${IBAN.slice(0, 5)}`));
});

test('streamMode "messages" shows no raw reply, and makes no request stream', async () => {
  const mock = await script();
  const chunks = [];
  for await (const chunk of await flowOf(agentOf(), own).compile().stream(input, { streamMode: "messages" }))
    chunks.push(chunk);
  expect([chunks, mock.requests.map(({ stream }) => Boolean(stream))]).toEqual([[], [false, false, false]]);
});

test("with nobody listening, a step is given no config at all", async () => {
  const spy = state.step("spy", { reads: [], writes: ["note"], run: () => ({ note: String(getConfig()) }) });
  expect((await (await runsOf(flowOf(spy))).start(input)).result).toEqual({ note: "undefined" });
});

test("callbacks that are no list are refused", async () => {
  await expect(runsOf(flowOf(confirm), { callbacks: () => {} })).rejects.toThrow(/"callbacks".*a list of LangChain/);
});

test("an undo has its place in both trees, which hold no sensitive value", async () => {
  const [sdk, listener] = [registerSdk(), collect()];
  const open = state.step("open", {
    reads: ["ssn"],
    writes: ["iban"],
    run: () => ({ iban: IBAN }),
    undo: ({ ssn }, { iban }) => bank.invoke({ who: `${ssn} ${iban}` }),
  });
  const runs = await runsOf(flowOf(open), { callbacks: listener.callbacks });
  await runs.rollback((await runs.start(input)).id);
  expect(await listener.paths()).toContain("onboard/undo open/bank");
  expect(sdk.paths()).toContain("invoke_workflow onboard/undo open/execute_tool bank");
  expect(inspect(listener.callbacks[0].tracedRuns, { depth: null })).not.toMatch(new RegExp(`${SSN}|${IBAN}`));
});

import { inspect } from "node:util";
import { tool } from "@langchain/core/tools";
import { Command, getConfig, getCurrentTaskInput, interrupt } from "@langchain/langgraph";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { agentWriting, audited, errorOf } from "../support/agents.js";
import { answers, calls, fails, mockOpenAI, says } from "../support/mock-openai.js";

const good = answers({ answer: "ok" });
const toolOf = (name, run, schema = z.object({})) => tool(run, { name, description: `Does ${name}.`, schema });
const resultsIn = (request) => request.messages.filter(({ role }) => role === "tool").map(({ content }) => content);

test("when one of two calls throws, the model gets both results, and both are in the audit", async () => {
  const mock = await mockOpenAI(calls(["rate", { on: "2026-01-31" }], ["broken", {}]), good);
  const rate = toolOf(
    "rate",
    ({ on }) => ({ year: on.getUTCFullYear(), cents: 5n, tags: new Set(["a"]) }),
    z.object({ on: z.date() }),
  );
  const broken = toolOf("broken", () => Promise.reject(new Error("The feed is down.")));
  const { run, entries } = await audited(
    agentWriting(undefined, { tools: [rate, broken], readOnly: ["rate", "broken"] }).flow,
  );
  expect(run.result).toEqual({ answer: "ok" });
  expect(resultsIn(mock.requests[1])).toEqual(['{"year":2026,"cents":"5","tags":["a"]}', "Error: The feed is down."]);
  expect(entries("tool").toSorted((a, b) => a.tool.localeCompare(b.tool))).toMatchObject([
    { step: "ask", tool: "broken", input: {}, output: { error: "The feed is down." }, tokens: { input: 1, output: 7 } },
    { step: "ask", tool: "rate", input: { on: new Date("2026-01-31") }, output: { result: { year: 2026, cents: 5n } } },
  ]);
  expect(entries("model")[0].output.toolCalls).toMatchObject([{ name: "rate" }, { name: "broken" }]);
  expect(entries("step")).toMatchObject([{ executor: "model", tokens: { input: 22, output: 14 } }]);
});

test("the calls of one reply run together", async () => {
  await mockOpenAI(calls(["wait", {}], ["release", {}]), good);
  let release = null;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const tools = [toolOf("wait", () => released), toolOf("release", () => release("go"))];
  expect((await agentWriting(undefined, { tools, approve: { "*": false } }).ask()).status).toBe("completed");
});

test("many calls at once raise no warning", async () => {
  await mockOpenAI(calls(...Array(30).fill(["one", {}])), good);
  const warn = vi.spyOn(process, "emitWarning");
  await agentWriting(undefined, { tools: [toolOf("one", () => new Promise(setImmediate))] }).ask();
  expect(warn).not.toHaveBeenCalled();
});

test("a call that cannot be made is explained to the model, and the tool does not run", async () => {
  const mock = await mockOpenAI(calls(["ad", { n: 1 }], ["add", { n: "one" }], ["add", '{"n":'], ["add", "[1]"]), good);
  const add = vi.fn();
  await agentWriting(undefined, { tools: [toolOf("add", add, z.object({ n: z.number() }))] }).ask();
  const [asked, ...results] = mock.requests[1].messages.slice(2);
  expect(results.map(({ tool_call_id }) => tool_call_id)).toEqual(asked.tool_calls.map(({ id }) => id));
  expect(resultsIn(mock.requests[1])).toEqual([
    'Error: There is no tool "ad". You may call "add".',
    expect.stringContaining("expected number"),
    expect.stringContaining("not valid JSON at line 1, column 6"),
    expect.stringContaining("expected object"),
  ]);
  expect(add).not.toHaveBeenCalled();
});

test("a tool may take nothing, and return nothing or what cannot be stored", async () => {
  const mock = await mockOpenAI(calls(["client", {}], ["jump", {}], ["ping", ""]), good);
  class Client {
    id = 7;
  }
  const tools = [
    toolOf("ping", () => {}),
    toolOf("client", () => new Client()),
    toolOf("jump", () => new Command({ goto: "x" })),
  ];
  const { run } = await audited(agentWriting(undefined, { tools, approve: { "*": false } }).flow);
  expect(run.status).toBe("completed");
  expect(resultsIn(mock.requests[1])).toEqual(['{"id":7}', expect.stringContaining("should return data"), "Done."]);
});

test("a tool does not run again when the model is asked again", async () => {
  const mock = await mockOpenAI(calls(["charge", {}]), fails(503), says("Charged!"), good);
  const charge = vi.fn(() => "paid");
  await agentWriting(undefined, { tools: [toolOf("charge", charge)] }).ask();
  expect(charge).toHaveBeenCalledOnce();
  expect(resultsIn(mock.requests[3])).toEqual(["paid"]);
});

test("after a timeout, only the call that had not finished runs again", async () => {
  const mock = await mockOpenAI(calls(["quick", {}], ["slow", {}]), good);
  const quick = vi.fn(() => "first");
  const signals = [];
  const slow = (_, { signal }) => (signals.push(signal) === 1 ? new Promise(() => {}) : "second");
  const retry = { attempts: 30, backoffMs: 0 };
  await agentWriting(undefined, {
    tools: [toolOf("quick", quick), toolOf("slow", slow)],
    approve: { "*": false },
    timeoutMs: 3000,
    retry,
  }).ask();
  expect([quick.mock.calls.length, signals[0].aborted]).toEqual([1, true]);
  expect(resultsIn(mock.requests.at(-1))).toEqual(["first", "second"]);
});

test.each([
  [3, 3],
  [undefined, 10],
])("a model that never stops calling tools fails at maxTurns %s", async (maxTurns, requests) => {
  const mock = await mockOpenAI(() => calls(["more", {}]));
  const more = vi.fn(() => "more");
  const error = await errorOf(agentWriting(undefined, { tools: [toolOf("more", more)], maxTurns }).ask());
  expect(error).toMatchObject({ code: "model_failed", message: expect.stringContaining(`maxTurns (${requests})`) });
  expect([mock.requests.length, more.mock.calls.length]).toEqual([requests, requests - 1]);
});

test("a corrected answer does not use up a turn", async () => {
  await mockOpenAI(says("Fine."), good);
  expect((await agentWriting(undefined, { maxTurns: 1 }).ask()).status).toBe("completed");
});

test("a tool that calls getCurrentTaskInput() or getConfig() finds no undeclared field", async () => {
  const mock = await mockOpenAI(calls(["config", {}], ["input", {}]), good);
  const configs = [];
  const tools = [
    toolOf("config", (_, given) => configs.push(given, getConfig())),
    toolOf("input", () => getCurrentTaskInput()),
  ];
  await agentWriting(undefined, { tools, approve: { "*": false } })
    .flow.compile()
    .invoke({ question: "Why?", secret: "hidden-41" });
  expect(configs).toHaveLength(2);
  expect(inspect(configs, { depth: 12 })).not.toMatch(/hidden-41|__pregel/);
  expect(resultsIn(mock.requests[1])[1]).toMatch(/^Error: /);
  expect(JSON.stringify(mock.requests)).not.toContain("hidden-41");
});

test("a tool that calls interrupt() fails the step, pointing to state.human", async () => {
  const mock = await mockOpenAI(calls(["pause", {}]), good);
  const { flow } = agentWriting(undefined, { tools: [toolOf("pause", () => interrupt("May I?"))] });
  const error = await errorOf(flow.compile().invoke({ question: "Why?" }));
  expect([error.code, mock.requests.length]).toEqual(["step_failed", 1]);
  expect(error.message).toContain("state.human");
});

test("tools may be made from the inputs and the context, whose secrets stay out of their errors", async () => {
  const mock = await mockOpenAI(calls(["search", {}]), good);
  const tools = async ({ question }, { context }) => [
    toolOf("search", () => Promise.reject(new Error(`No answer to ${question} with ${context.token}`))),
  ];
  await agentWriting(undefined, { tools }).ask({ context: { token: "tok-0123456789abc" } });
  expect(resultsIn(mock.requests[1])).toEqual(["Error: No answer to Why? with [sensitive]"]);
});

test("tools that a model could not tell apart or name are refused, before any request", async () => {
  const mock = await mockOpenAI();
  const tools = [toolOf("a", () => 1), toolOf("a", () => 2), toolOf("web search", () => 3)];
  const { problems } = await errorOf(() => agentWriting(undefined, { tools }));
  expect(problems.map(({ code }) => code)).toEqual(["duplicate_name", "invalid_option"]);
  expect((await errorOf(agentWriting(undefined, { tools: () => tools }).ask())).message).toContain(
    'two tools named "a"',
  );
  expect(mock.requests).toEqual([]);
});

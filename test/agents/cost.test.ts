import { expect, test } from "vitest";
import { computeSignals } from "../../src/tooling/insight/signals/signals.js";
import { agentWriting, audited } from "../support/agents.js";
import { anthropic, gemini, openAI } from "../support/mock-clients.js";
import { answers, calls, mockOpenAI } from "../support/mock-openai.js";
import { anthropicSays, double, geminiSays, responds, responseMessage } from "../support/mock-providers.js";
import { open, runsOf } from "../support/runs.js";

const QUESTION = { question: "Why?" };
const ANSWER = '{"answer":"done"}';
const done = answers({ answer: "done" });
const using = ({ body }, usage, model = "mock-1") => ({ body: { ...body, usage, model } });
const USAGE = { prompt_tokens: 1000, completion_tokens: 100, total_tokens: 1100 };
const CACHED = { ...USAGE, prompt_tokens_details: { cached_tokens: 800 } };
const anthropicUsage = {
  input_tokens: 50,
  cache_creation_input_tokens: 150,
  cache_read_input_tokens: 800,
  output_tokens: 100,
};
const anthropicReply = anthropicSays([{ type: "text", text: ANSWER }], "end_turn", {
  model: "claude-sonnet-4-5",
  usage: anthropicUsage,
});
const geminiUsage = {
  promptTokenCount: 1000,
  cachedContentTokenCount: 800,
  candidatesTokenCount: 100,
  totalTokenCount: 1100,
};
const responsesUsage = {
  input_tokens: 1000,
  input_tokens_details: { cached_tokens: 800 },
  output_tokens: 100,
  total_tokens: 1100,
};
/** Each of the mock's replies costs $0.25. */
const prices = { local: { input: 10_000, output: 20_000 } };
const looping = (options = {}) => agentWriting(undefined, { tools: [double], ...options }).flow;

test.each([
  ["Chat Completions", (mock) => openAI(mock), using(done, CACHED)],
  ["DeepSeek", (mock) => openAI(mock), using(done, { ...USAGE, prompt_cache_hit_tokens: 800 })],
  [
    "Responses",
    (mock) => openAI(mock, { useResponsesApi: true }),
    using(responds(responseMessage(ANSWER))({}), responsesUsage),
  ],
  [
    "Anthropic",
    (mock) => anthropic(mock, { model: "local" }),
    anthropicSays([{ type: "text", text: ANSWER }], "end_turn", { usage: anthropicUsage }),
  ],
  [
    "Gemini",
    (mock) => gemini(mock, { model: "local" }),
    geminiSays([{ text: ANSWER }], "STOP", { usageMetadata: geminiUsage }),
  ],
])("keeps the count of cached tokens, and charges them at their own price: %s", async (_, connect, reply) => {
  const settings = { model: connect(await mockOpenAI(reply)), prices: { local: { input: 10, cached: 1, output: 20 } } };
  const { run } = await audited(agentWriting().flow, QUESTION, settings);
  expect(run.usage).toEqual({ input: 1000, cached: 800, output: 100, cost: 0.0048 });
});

test("prices a known model with no option set, writes to its cache included, and shows it by step", async () => {
  const { run, audit } = await audited(looping(), QUESTION, { model: anthropic(await mockOpenAI(anthropicReply)) });
  expect(run.usage.cost).toBeCloseTo((50 * 3 + 150 * 3.75 + 800 * 0.3 + 100 * 15) / 1e6, 9);
  expect(computeSignals(audit).steps).toMatchObject([{ step: "ask", cost: run.usage.cost }]);
});

test("turns Anthropic's cache on for a loop, and not for a single request", async () => {
  const mock = await mockOpenAI(anthropicReply);
  for (const options of [{ tools: [double] }, {}])
    await agentWriting(undefined, options).ask({ model: anthropic(mock) });
  expect(mock.requests.map(({ cache_control }) => cache_control)).toEqual([{ type: "ephemeral" }, undefined]);
});

test("gives no cost once one reply has no price", async () => {
  await mockOpenAI(calls(["double", { n: 1 }]), using(done, USAGE, "gpt-4.1-mini"));
  const { run, entries } = await audited(looping());
  expect(entries("model").map(({ tokens }) => "cost" in tokens)).toEqual([false, true]);
  expect(run.usage).toEqual({ input: 1011, output: 107, cached: 0 });
});

test("stops at a budget of cost, under a worker too, and goes on under a larger one", async () => {
  const mock = await mockOpenAI(...[1, 2, 3].map((n) => calls(["double", { n }])), done);
  const [db, flow, settings] = [await open(), looping(), { model: openAI(mock), prices }];
  const runs = db.tenant("acme").runs(flow, settings);
  await runs.start(QUESTION, { id: "R", budget: { cost: 0.4 }, wait: false });
  const worker = await db.work([flow], settings);
  await expect.poll(async () => (await runs.get("R")).status, { timeout: 20_000 }).toBe("failed");
  await worker.stop();
  expect((await runs.resume("R")).error).toMatchObject({
    code: "over_budget",
    message: expect.stringContaining("has cost $0.50, and its budget is $0.40."),
  });
  expect(await runs.resume("R", { budget: { cost: 0.8 } })).toMatchObject({ status: "completed", usage: { cost: 1 } });
});

test("refuses a budget of cost for a model with no price, before any request", async () => {
  const mock = await mockOpenAI(done);
  const [model, budget] = [openAI(mock).withRetry(), { cost: 1 }];
  const start = (await runsOf(looping(), { model })).start(QUESTION, { budget });
  await expect(start).rejects.toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining('"local" has no price'),
  });
  const { error } = await (await runsOf(looping({ model }))).start(QUESTION, { budget });
  expect([error.message, mock.requests]).toEqual([expect.stringContaining('"local" has no price'), []]);
});

test("refuses prices that are not dollars", async () => {
  for (const local of [{ input: 1 }, { input: -1, output: 1 }, { input: "1", output: 1 }, 3])
    await expect(runsOf(looping(), { prices: { local } })).rejects.toMatchObject({ code: "invalid_input" });
});

import { describe, expect, test } from "vitest";
import { agentWriting, errorOf } from "../../../support/agents.js";
import { anthropic, gemini, ollama, openRouter } from "../../../support/mock-clients.js";
import { events, fails, message, mockOpenAI } from "../../../support/mock-openai.js";
import {
  anthropicServer,
  askWithTool,
  call,
  chatServer,
  geminiServer,
  ollamaServer,
} from "../../../support/mock-providers.js";

const thinking = { type: "enabled", budget_tokens: 2000 };
const failure = (model) => errorOf(agentWriting().ask({ model }));

test.each([
  ["Anthropic", anthropicServer, anthropic, { thinking }],
  ["Anthropic, streamed", anthropicServer, anthropic, { thinking, streaming: true }],
  ["Anthropic, with so many tokens that it must stream", anthropicServer, anthropic, { thinking, maxTokens: 32000 }],
  ["Gemini", geminiServer, gemini, {}],
  ["Gemini, streamed", geminiServer, gemini, { streaming: true }],
  ["Ollama", ollamaServer, ollama, {}],
  ["OpenRouter", chatServer(), openRouter, {}],
])("an agent on %s is told the schema, calls its tool and answers", async (_, server, create, fields) => {
  const mock = await mockOpenAI(server);
  expect(await askWithTool(create(mock, fields))).toBe("42");
  expect(mock.requests).toHaveLength(2);
  expect(JSON.stringify(mock.requests[0])).toContain("The JSON Schema of your answer");
});

test.each([
  ["Anthropic", anthropic],
  ["Gemini", gemini],
  ["Ollama", ollama],
  ["OpenRouter", openRouter],
])("%s is asked once for each attempt while it is down", async (_, create) => {
  const mock = await mockOpenAI(fails(503));
  expect([(await failure(create(mock))).code, mock.requests.length]).toEqual(["model_failed", 3]);
});

test.each([
  ["Anthropic's 401", anthropic, fails(401), "ANTHROPIC_API_KEY"],
  ["Gemini's 400 for a bad key", gemini, fails(400, { message: "API key not valid." }), "GOOGLE_API_KEY"],
  ["Ollama's 404", ollama, { status: 404, body: { error: "model 'qwen3' not found" } }, "ollama pull"],
  ["OpenRouter's 402", openRouter, fails(402), "no quota"],
])("%s is asked once, and names its own cause", async (_, create, reply, words) => {
  const mock = await mockOpenAI(reply);
  const error = await failure(create(mock));
  expect([error.code, mock.requests.length]).toEqual(["model_failed", 1]);
  expect(error.message).toContain(words);
  expect(error.message).not.toContain("OPENAI");
});

test("a reply that OpenRouter ends with an error is not blamed on its JSON", async () => {
  const mock = await mockOpenAI(message({ content: '{"out' }, "error"));
  expect((await failure(openRouter(mock))).message).toContain('ended its reply with "error"');
});

describe("Anthropic", () => {
  test("keeps a tool of its own that the model has bound", async () => {
    const mock = await mockOpenAI(anthropicServer);
    const search = { type: "web_search_20250305", name: "web_search" };
    expect(await askWithTool(anthropic(mock).bindTools([search]))).toBe("42");
    expect(mock.requests[1].tools).toMatchObject([search, { name: "double" }]);
  });

  test("is offered a tool whose schema is a choice at its root", async () => {
    const mock = await mockOpenAI(anthropicServer);
    const properties = { n: { type: "number" }, word: { type: "string" } };
    const parameters = { type: "object", properties, anyOf: [{ required: ["n"] }, { required: ["word"] }] };
    const { toolCalls } = await call(anthropic(mock), { tools: [{ name: "find", description: "", parameters }] });
    expect(toolCalls).toMatchObject([{ name: "find" }]);
    expect(mock.requests[0].tools[0].description).toContain('"required":["word"]');
  });
});

describe("Gemini", () => {
  const limited = (quotaId) =>
    fails(429, {
      message: "You exceeded your current quota, please check your plan and billing details.",
      details: [{ violations: [{ quotaId }] }, { retryDelay: "0.05s" }],
    });

  test("is asked again after the delay of a limit for the minute", async () => {
    const mock = await mockOpenAI(limited("GenerateRequestsPerMinutePerProjectPerModel"), geminiServer);
    expect(await askWithTool(gemini(mock))).toBe("42");
    expect(mock.arrivals[1].at - mock.arrivals[0].at).toBeGreaterThanOrEqual(50);
  });

  test("is not asked again once the day's quota is spent", async () => {
    const mock = await mockOpenAI(limited("GenerateRequestsPerDayPerProjectPerModel"));
    expect([(await failure(gemini(mock))).message, mock.requests.length]).toEqual([
      expect.stringContaining("no quota"),
      1,
    ]);
  });

  test.each([
    [{ promptFeedback: { blockReason: "OTHER" } }, "model_refused", "OTHER"],
    [{ candidates: [{ finishReason: "SAFETY" }] }, "model_refused", "SAFETY"],
    [{ candidates: [{ finishReason: "MAX_TOKENS" }] }, "model_failed", "cut off"],
  ])("that sends only %j fails with %s", async (body, code, words) => {
    const mock = await mockOpenAI({ body });
    expect(await failure(gemini(mock))).toMatchObject({ code, message: expect.stringContaining(words) });
    expect(mock.requests).toHaveLength(1);
  });

  test("has a block named, though its stream does not say why it is empty", async () => {
    const body = { promptFeedback: { blockReason: "SAFETY" } };
    const mock = await mockOpenAI(events([body]), { body });
    expect((await failure(gemini(mock, { streaming: true }))).code).toBe("model_refused");
  });
});

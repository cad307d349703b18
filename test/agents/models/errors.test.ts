import { inspect } from "node:util";
import { ChatOpenAI } from "@langchain/openai";
import { describe, expect, test } from "vitest";
import { agentWriting, errorOf } from "../../support/agents.js";
import { answers, fails, message, mockOpenAI } from "../../support/mock-openai.js";

const good = answers({ answer: "ok" });
const OWN_KEY = "own-key-0123456789";

describe.each([
  ["the default model", () => ({})],
  [
    "a ChatOpenAI of the user's",
    ({ url }) => ({ model: new ChatOpenAI({ model: "gpt-4o", apiKey: OWN_KEY, configuration: { baseURL: url } }) }),
  ],
])("with %s", (_, optionsFor) => {
  test.each([
    ["a 500", fails(500)],
    ["a 503 that is not JSON", { status: 503, headers: { "content-type": "text/html" }, body: "<h1>Down</h1>" }],
    [
      "a rate limit",
      fails(429, { code: "rate_limit_exceeded", message: "Rate limit reached. See your billing page." }),
    ],
    ["a lost connection", { drop: true }],
    ["a 200 with no message", { body: { choices: [] } }],
    ["a 200 that is not JSON", { body: "{" }],
  ])("%s is asked again, once for each attempt and no more", async (_, failure) => {
    const mock = await mockOpenAI(failure, failure, failure, failure, good);
    const { ask } = agentWriting();
    const error = await errorOf(ask(optionsFor(mock)));
    expect([error.code, mock.requests.length]).toEqual(["model_failed", 3]);
    expect((await ask(optionsFor(mock))).output).toEqual({ answer: "ok" });
    expect(mock.requests[4]).toEqual(mock.requests[0]);
  });

  test.each([
    ["a bad key", fails(401, { code: "invalid_api_key" }), "OPENAI_API_KEY"],
    ["a forbidden model", fails(403), "OPENAI_API_KEY"],
    ["an unknown model", fails(404, { code: "model_not_found" }), "BATON_MODEL"],
    ["no quota", fails(429, { code: "insufficient_quota" }, { "retry-after": "0" }), "no quota"],
    ["a request over the context", fails(400, { code: "context_length_exceeded" }), "never fit"],
    ["a request over the rate limit", fails(429, { message: "Request too large for the model." }), "never fit"],
    ["a bad request", fails(400, { message: "No such parameter." }), "No such parameter."],
    ["a wait of an hour", fails(429, {}, { "retry-after": "3600" }), "60 minutes"],
  ])("%s is asked once", async (_, failure, words) => {
    const mock = await mockOpenAI(failure, good);
    const error = await errorOf(agentWriting().ask(optionsFor(mock)));
    expect([error.code, mock.requests.length]).toEqual(["model_failed", 1]);
    expect(error.message).toContain(words);
  });

  test("a refusal keeps its words and is not retried", async () => {
    const mock = await mockOpenAI(message({ refusal: "I won't do that." }), good);
    const error = await errorOf(agentWriting().ask(optionsFor(mock)));
    expect([error.code, mock.requests.length]).toEqual(["model_refused", 1]);
    expect(error.message).toContain("I won't do that.");
  });

  test("a reply that a content filter stopped is a refusal", async () => {
    const mock = await mockOpenAI(message({}, "content_filter"));
    const error = await errorOf(agentWriting().ask(optionsFor(mock)));
    expect(error).toMatchObject({ code: "model_refused", message: expect.stringContaining("content_filter") });
  });

  test("a cut reply says so, even when what came is whole JSON", async () => {
    const mock = await mockOpenAI(message({ content: '{"answer":"ok"}' }, "length"));
    const error = await errorOf(agentWriting().ask(optionsFor(mock)));
    expect(error).toMatchObject({
      code: "model_failed",
      message: expect.stringContaining("cut off at its token limit"),
    });
  });

  test("a key that the server echoes is nowhere in the error", async () => {
    const mock = await mockOpenAI(() => fails(401, { message: `Bad key: ${mock.arrivals[0].headers.authorization}` }));
    const error = await errorOf(agentWriting().ask(optionsFor(mock)));
    expect(error.message).toContain("Bad key: Bearer [sensitive]");
    expect(inspect(error, { depth: 9 })).not.toContain("0123456789");
  });
});

test.each([
  ["seconds", (now) => [{ "retry-after": "1" }, now + 1000]],
  ["milliseconds", (now) => [{ "retry-after-ms": "300", "retry-after": "3600" }, now + 300]],
  ["a date", (now) => [{ "retry-after": new Date(now + 1500).toUTCString() }, Math.floor((now + 1500) / 1000) * 1000]],
])("waits as long as Retry-After asks, in %s", async (_, waitFrom) => {
  let earliest = Infinity;
  const limited = () => {
    const [headers, at] = waitFrom(Date.now());
    earliest = at;
    return fails(429, {}, headers);
  };
  const mock = await mockOpenAI(limited, good);
  await agentWriting().ask();
  expect(mock.arrivals[1].at).toBeGreaterThanOrEqual(earliest);
});

test("an agent with no retry option makes three attempts", async () => {
  const mock = await mockOpenAI(fails(500, {}, { "retry-after-ms": "0" }));
  await errorOf(agentWriting(undefined, { retry: undefined }).ask());
  expect(mock.requests).toHaveLength(3);
});

test("a server that is not there is named as the cause", async () => {
  const mock = await mockOpenAI();
  await mock.close();
  expect((await errorOf(agentWriting().ask())).message).toContain("ECONNREFUSED");
});

test("an abort closes the request, and asks no more", async () => {
  const controller = new AbortController();
  let closed = null;
  const mock = await mockOpenAI((_, response) => {
    closed = new Promise((resolve) => response.on("close", () => resolve({ drop: true })));
    controller.abort();
    return closed;
  });
  expect((await errorOf(agentWriting().ask({ signal: controller.signal }))).name).toBe("AbortError");
  await closed;
  expect(mock.requests).toHaveLength(1);
});

test("a model that never answers ends in a timeout", async () => {
  await mockOpenAI(() => new Promise(() => {}));
  expect((await errorOf(agentWriting(undefined, { timeoutMs: 30 }).ask())).code).toBe("timeout");
});

import { ChatAnthropic } from "@langchain/anthropic";
import { ChatOpenAI, ChatOpenAICompletions } from "@langchain/openai";
import { initChatModel } from "langchain/chat_models/universal";
import { describe, expect, test, vi } from "vitest";
import { agentWriting, errorOf } from "../../support/agents.js";
import { answers, fails, message, mockOpenAI, says } from "../../support/mock-openai.js";
import {
  anthropicServer,
  askWithTool,
  call,
  chatServer,
  question,
  responds,
  responseMessage,
} from "../../support/mock-providers.js";

const good = answers({ answer: "ok" });
const openAI = (fields = {}) => new ChatOpenAICompletions({ model: "gpt-4o", ...fields });
const anthropic = ({ origin }) =>
  new ChatAnthropic({ model: "claude-sonnet-4-5", apiKey: "key", anthropicApiUrl: origin });

describe.each([
  ["withConfig", () => openAI().withConfig({ tags: ["mine"] })],
  ["withRetry", () => openAI().withRetry()],
  ["withFallbacks", () => openAI().withFallbacks([openAI({ model: "other" })])],
  ["initChatModel", () => initChatModel("openai:gpt-4o")],
  [
    "all of them",
    async () => (await initChatModel("openai:gpt-4o")).withConfig({}).withRetry().withFallbacks([openAI()]),
  ],
])("a model wrapped by %s", (_, create) => {
  test("calls tools in strict mode", async () => {
    const mock = await mockOpenAI(chatServer({ reasoning_content: "Hm." }));
    expect(await askWithTool(await create())).toBe("42");
    expect(mock.requests[0].tools[0].function.strict).toBe(true);
  });

  test("is sent the format, and its refusal is final", async () => {
    const mock = await mockOpenAI(message({ refusal: "Not this." }));
    const error = await errorOf(agentWriting().ask({ model: await create() }));
    expect(error).toMatchObject({ code: "model_refused", message: expect.stringContaining("Not this.") });
    expect(mock.requests).toMatchObject([{ response_format: { json_schema: { strict: true } } }]);
  });

  test("keeps its key out of an error", async () => {
    const mock = await mockOpenAI(fails(401, { message: "Bad key own-0123456789" }));
    vi.stubEnv("OPENAI_API_KEY", "own-0123456789");
    const { message } = await errorOf(agentWriting().ask({ model: await create() }));
    expect([message.includes("0123456789"), message.includes("Bad key"), mock.requests.length > 0]).toEqual([
      false,
      true,
      true,
    ]);
  });
});

test("withRetry asks as often as it says, within one attempt", async () => {
  const mock = await mockOpenAI(fails(500, {}, { "retry-after-ms": "0" }));
  await errorOf(askWithTool(openAI().withRetry({ stopAfterAttempt: 2 }), { retry: { attempts: 1 } }));
  expect(mock.requests).toHaveLength(2);
});

test("a fallback at another provider takes over in mid-conversation, and gets only text and calls", async () => {
  const made = { id: "functions.double:0", type: "function", function: { name: "double", arguments: '{"n":21}' } };
  const second = await mockOpenAI(anthropicServer);
  await mockOpenAI(message({ reasoning_content: "Private.", tool_calls: [made] }, "tool_calls"), fails(503));
  expect(await askWithTool(openAI().withFallbacks([anthropic(second)]))).toBe("42");
  expect(JSON.stringify(second.requests)).not.toContain("Private.");
});

test.each([
  ["a compatible server", chatServer({ reasoning_content: "Hm." }), () => openAI()],
  ["Anthropic", anthropicServer, anthropic],
])("a reply of %s is plain data that another client can send back", async (_, server, create) => {
  const mock = await mockOpenAI(server);
  const tools = [{ name: "math.double", description: "", parameters: { type: "object" }, strict: false }];
  const first = await call(create(mock), { tools });
  const stored = JSON.parse(JSON.stringify(first.message));
  expect(stored).toStrictEqual(first.message);
  expect(stored.toolCalls).toMatchObject([{ name: "math.double", args: { n: 21 } }]);
  const result = { role: "tool", toolCallId: stored.toolCalls[0].id, content: "42" };
  expect((await call(create(mock), { tools, messages: [question, stored, result] })).text).toContain("42");
  expect(JSON.stringify(mock.requests)).not.toContain("math.double");
});

test("half of an emoji is never sent", async () => {
  const mock = await mockOpenAI(good);
  await agentWriting(undefined, { instructions: () => "Great 🎉 day".slice(0, 7) }).ask();
  await call(openAI(), { messages: [{ role: "user", content: `🎉${"🎉".slice(1)}` }] });
  expect(mock.requests[0].messages[0].content).toContain("Great \uFFFD");
  expect(mock.requests[1].messages[1].content).toBe("🎉\uFFFD");
});

test("a call's callbacks and tags join those that the model has bound", async () => {
  await mockOpenAI(says("Hello"));
  const [own, given] = [vi.fn(), vi.fn()];
  const handlers = (handleChatModelStart) => [{ handleChatModelStart, awaitHandlers: true }];
  const model = new ChatOpenAI({ model: "gpt-4o" }).withConfig({ callbacks: handlers(own), tags: ["own"] });
  await call(model, { config: { callbacks: handlers(given), tags: ["given"] } });
  expect([own, given].map(({ mock }) => mock.calls[0][5])).toEqual(Array(2).fill(["own", "given"]));
});

describe("a listener", () => {
  const TEXT = "Your order has shipped.";
  const final = responseMessage(TEXT, "final_answer");

  test.each([
    ["reasoning_content", message({ content: TEXT, reasoning_content: "Hm." }), {}],
    ["thinking in tags", says(`<think>Is it late?</think>\n\n${TEXT}`), {}],
    [
      "commentary and a second copy",
      responds(responseMessage("Looking.", "commentary"), final, final),
      { useResponsesApi: true },
    ],
  ])("hears the answer in pieces, without %s", async (_, reply, fields) => {
    await mockOpenAI(reply);
    const heard = [];
    await call(new ChatOpenAI({ model: "gpt-4o", ...fields }), { onText: (text) => heard.push(text) });
    expect([heard.join(""), heard.length > 1]).toEqual([TEXT, true]);
  });

  test("hears it whole from a model that may not stream", async () => {
    const mock = await mockOpenAI(says(TEXT));
    const onText = vi.fn();
    await call(openAI({ disableStreaming: true }), { onText });
    expect([onText.mock.calls, mock.requests[0].stream]).toEqual([[[TEXT]], false]);
    expect(mock.requests[0].messages[0].content).toBe("Say.");
  });
});

describe("a call that does not end", () => {
  const once = { retry: { attempts: 1 } };

  test.each([
    ["OpenAI's client", () => undefined],
    ["another", anthropic],
  ])("is given up by %s after the limit on silence", async (_, create) => {
    const mock = await mockOpenAI(() => new Promise(() => {}));
    vi.stubEnv("BATON_MODEL_SILENCE_MS", "50");
    expect((await errorOf(askWithTool(create(mock), once))).message).toContain("raise BATON_MODEL_SILENCE_MS");
  });

  test("is closed at the limit on total time, though bytes keep coming", async () => {
    let closed = null;
    await mockOpenAI((_, response) => {
      const drip = setInterval(() => response.write(" "), 10);
      closed = new Promise((resolve) => response.on("close", () => resolve({ drop: true })));
      return closed.finally(() => clearInterval(drip));
    });
    vi.stubEnv("BATON_MODEL_TOTAL_MS", "1000");
    expect((await errorOf(askWithTool(undefined, once))).message).toContain("raise BATON_MODEL_TOTAL_MS");
    await closed;
  });

  test("is not left to the 300 s that fetch allows", async () => {
    await mockOpenAI(good);
    await fetch("data:,");
    const dispatch = vi.spyOn(globalThis[Symbol.for("undici.globalDispatcher.1")], "dispatch");
    await agentWriting().ask();
    expect(dispatch.mock.calls[0][0]).toMatchObject({ headersTimeout: 0, bodyTimeout: 0 });
    dispatch.mockRestore();
  });

  test("has a limit that is no number refused", async () => {
    const mock = await mockOpenAI(good);
    vi.stubEnv("BATON_MODEL_TOTAL_MS", "long");
    expect([(await errorOf(agentWriting().ask())).message, mock.requests]).toEqual([
      expect.stringContaining("milliseconds"),
      [],
    ]);
  });
});

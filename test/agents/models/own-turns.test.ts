import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { tool } from "@langchain/core/tools";
import { ChatDeepSeek } from "@langchain/deepseek";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agentWriting, audited } from "../../support/agents.js";
import { anthropic, gemini, ollama, openAI, openRouter } from "../../support/mock-clients.js";
import { answers, calls, fails, message, mockOpenAI, toJsonText } from "../../support/mock-openai.js";
import {
  anthropicSays,
  askWithTool,
  call,
  geminiSays,
  ollamaServer,
  question,
  responds,
  responseMessage,
} from "../../support/mock-providers.js";

const ANSWER = '{"output":{"answer":"ok"}}';
const good = answers({ answer: "ok" });
const text = (words) => ({ type: "text", text: words });
const use = (id, input, name = "double") => ({ type: "tool_use", id, name, input });
const thinking = (signature) => ({ type: "thinking", thinking: "Double it.", signature });
const functionCall = (args, rest = {}) => ({ functionCall: { name: "double", args, ...rest } });
const item = (id, args, name = "double") => ({
  type: "function_call",
  id: `fc_${id}`,
  call_id: id,
  name,
  arguments: args,
});

const BLOCKS = [
  thinking("one"),
  { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "twice one" } },
  { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [{ type: "web_search_result", title: "2" }] },
  { type: "web_fetch_tool_result", tool_use_id: "srvtoolu_2", content: { type: "web_fetch_result" } },
  { ...text("It is known."), citations: [{ type: "web_search_result_location", cited_text: "2" }] },
  use("t1", { n: 1 }),
  { type: "redacted_thinking", data: "sealed" },
  thinking("two"),
  { ...use("t2", { n: 2 }), caller: { type: "direct" } },
];
const PARTS = [
  { text: "Hm.", thought: true },
  { text: "First this.", thoughtSignature: "on-text" },
  { ...functionCall({ n: 1 }, { id: "g1" }), thoughtSignature: "on-call" },
  functionCall({ n: 2 }),
  { text: "", thoughtSignature: "last" },
];

describe.each([false, true])("with streaming: %s,", (streaming) => {
  test("Anthropic gets every block back in its place, and its own search is no call", async () => {
    const mock = await mockOpenAI(anthropicSays(BLOCKS, "tool_use"), anthropicSays([text(ANSWER)]));
    expect(await askWithTool(anthropic(mock, { streaming }))).toBe("ok");
    expect(mock.requests[1].messages.slice(1)).toEqual([
      { role: "assistant", content: BLOCKS },
      {
        role: "user",
        content: ["t1", "t2"].map((id, at) => ({ type: "tool_result", tool_use_id: id, content: `${2 * at + 2}` })),
      },
    ]);
  });

  test("an answer that follows Anthropic's own search is taken at once", async () => {
    const mock = await mockOpenAI(anthropicSays([...BLOCKS.slice(1, 3), text(ANSWER)]));
    expect([await askWithTool(anthropic(mock, { streaming })), mock.requests.length]).toEqual(["ok", 1]);
  });

  test("Gemini gets every part back with its signature, and the results in one turn", async () => {
    const mock = await mockOpenAI(geminiSays(PARTS), geminiSays([{ text: ANSWER }]));
    expect(await askWithTool(gemini(mock, { streaming }))).toBe("ok");
    const results = [
      { functionResponse: { id: "g1", name: "double", response: { result: "2" } } },
      { functionResponse: { name: "double", response: { result: "4" } } },
    ];
    expect(mock.requests[1].contents.slice(1)).toEqual([
      { role: "model", parts: PARTS },
      { role: "user", parts: results },
    ]);
  });

  test.each([
    ["ChatOpenRouter", openRouter],
    ["ChatOpenAI", openAI],
  ])("%s sends its server's message back, with fields that it does not know", async (_, create) => {
    const made = {
      id: "c1",
      type: "function",
      function: { name: "double", arguments: '{ "n": 1.0 }' },
      mark: { a: 1 },
    };
    const own = {
      content: "Let me see.",
      reasoning_details: [{ type: "reasoning.encrypted", data: "sealed", index: 0 }],
      thinking_blocks: [thinking("one")],
      tool_calls: [made],
    };
    const mock = await mockOpenAI(message({ ...own, annotations: [], audio: null }, "tool_calls"), good);
    expect(await askWithTool(create(mock, { streaming }))).toBe("ok");
    expect(mock.requests[1].messages[2]).toEqual({ role: "assistant", ...own });
  });

  test.each([false, true])("the Responses API gets every item back, with zdrEnabled: %s", async (zdrEnabled) => {
    const reasoning = (id) => ({ type: "reasoning", id, summary: [], encrypted_content: id });
    const items = [reasoning("rs_1"), item("c1", '{ "n": 1 }'), reasoning("rs_2"), item("c2", '{"n":2}')];
    const mock = await mockOpenAI(responds(...items), responds(responseMessage(ANSWER)));
    expect(await askWithTool(openAI(mock, { streaming, zdrEnabled, useResponsesApi: true }))).toBe("ok");
    expect(mock.requests[1].input.slice(2, -2)).toEqual(items);
    expect(mock.requests[1].store).toBe(zdrEnabled ? false : undefined);
  });

  test("a fallback gets a turn that it can read, with nothing of the first provider's", async () => {
    const first = await mockOpenAI(anthropicSays(BLOCKS, "tool_use"), fails(503));
    const second = await mockOpenAI(geminiSays([{ text: ANSWER }]));
    expect(await askWithTool([anthropic(first, { streaming }), gemini(second)])).toBe("ok");
    const [, turn, results] = second.requests[0].contents;
    expect(turn.parts).toMatchObject([{ text: "It is known." }, functionCall({ n: 1 }), functionCall({ n: 2 })]);
    expect(results.parts).toHaveLength(2);
    expect(JSON.stringify(second.requests)).not.toMatch(/sealed|srvtoolu|Double it/);
  });
});

test("a server that stores nothing is not referred to reasoning that it did not send", async () => {
  const items = [{ type: "reasoning", id: "rs_1", summary: [] }, item("c1", '{"n":1}')];
  const mock = await mockOpenAI(responds(...items), responds(responseMessage(ANSWER)));
  await askWithTool(openAI(mock, { zdrEnabled: true, useResponsesApi: true }));
  expect(mock.requests[1].input.slice(2, -1)).toEqual([{ ...items[1], id: undefined }]);
});

test.each([
  ["Gemini", gemini, geminiSays(PARTS), geminiSays([{ text: ANSWER }])],
  [
    "OpenRouter",
    openRouter,
    message({ ...calls(["double", { n: 1 }]).body.choices[0].message, reasoning: "on-call" }),
    good,
  ],
])("another model of %s is not sent the first one's signatures", async (_, create, first, last) => {
  const mock = await mockOpenAI(first, fails(503), last);
  expect(await askWithTool([create(mock), create(mock, { model: "gemini-3-flash" })])).toBe("ok");
  expect(mock.requests.map((request) => JSON.stringify(request).includes("on-call"))).toEqual([false, true, false]);
});

test("Ollama gets its thinking back", async () => {
  const mock = await mockOpenAI(ollamaServer);
  await askWithTool(ollama(mock));
  expect(mock.requests[1].messages[2]).toMatchObject({ role: "assistant", thinking: "Hm." });
});

test("Ollama is not left to cut a request that does not fit", async () => {
  const error = "request (351 tokens) exceeds the available context size (256 tokens), try increasing it";
  const mock = await mockOpenAI((request) =>
    request.truncate === false && request.shift === false ? { status: 400, body: { error } } : ollamaServer(request),
  );
  await expect(askWithTool(ollama(mock))).rejects.toThrow("raise numCtx");
});

test("DeepSeek takes over a call that came with no reasoning", async () => {
  const first = await mockOpenAI(calls(["double", { n: 1 }]), fails(503));
  const second = await mockOpenAI(({ messages }) => (messages[2].reasoning_content ? good : fails(400)));
  const deepSeek = new ChatDeepSeek({
    model: "deepseek-v4-flash",
    apiKey: "key",
    configuration: { baseURL: second.url },
  });
  expect(await askWithTool([openAI(first), deepSeek])).toBe("ok");
});

test("any other client gets its own message back", async () => {
  const own = { content: [thinking("one"), use("t1", { n: 1 }), thinking("two")], additional_kwargs: { mark: "kept" } };
  const model = fakeModel()
    .respond(new AIMessage({ ...own, tool_calls: [{ id: "t1", name: "double", args: { n: 1 } }] }))
    .respond(new AIMessage(ANSWER));
  await askWithTool(model);
  expect(model.calls[1].messages[2]).toMatchObject(own);
});

describe("a turn that was stored in format 10 goes back to", () => {
  const signatures = { __gemini_function_call_thought_signatures__: { c1: "signed" } };
  const made = { id: "c1", function: { name: "double", arguments: '{"n":1}' } };

  test.each([
    [
      "Anthropic",
      [anthropic, {}, anthropicSays([text("2")])],
      { provider: "anthropic", fields: { content: [thinking("one")] } },
      { messages: [{}, { content: [thinking("one"), use("c1", { n: 1 })] }, {}] },
    ],
    [
      "Gemini",
      [gemini, {}, geminiSays([{ text: "2" }])],
      { provider: "googlegenerativeai", fields: { additional_kwargs: signatures } },
      { contents: [{}, { parts: [{ ...functionCall({ n: 1 }), thoughtSignature: "signed" }] }, {}] },
    ],
    [
      "Chat Completions",
      [openAI, {}, good],
      { provider: "127.0.0.1 local", fields: { reasoning_content: "Hm." }, extras: [{ google: "signed" }] },
      {
        messages: [
          {},
          {},
          { reasoning_content: "Hm.", tool_calls: [{ ...made, extra_content: { google: "signed" } }] },
          {},
        ],
      },
    ],
    [
      "the Responses API",
      [openAI, { useResponsesApi: true }, responds(responseMessage("2"))],
      {
        provider: "127.0.0.1 local",
        items: [
          { type: "reasoning", id: "rs_1" },
          { type: "function_call", id: "fc_c1" },
        ],
      },
      { input: [{}, {}, { id: "rs_1" }, item("c1", '{"n":1}'), {}] },
    ],
  ])("%s with its reasoning", async (_, [create, fields, reply], native, sent) => {
    const mock = await mockOpenAI(reply);
    const turn = { role: "assistant", content: "", toolCalls: [{ id: "c1", name: "double", args: { n: 1 } }], native };
    await call(create(mock, fields), { messages: [question, turn, { role: "tool", toolCallId: "c1", content: "2" }] });
    expect(mock.requests[0]).toMatchObject(sent);
  });
});

describe.each([false, true])("a large integer in a call, with streaming: %s,", (streaming) => {
  const id = 1234567890123456789n;
  const args = { ids: [id] };

  /** What a tool with this kind of id is given, and what the model is sent next. */
  async function close(schema, [create, fields, ...script]) {
    const given = [];
    const closing = tool(({ ids }) => given.push(...ids), {
      name: "close",
      schema: z.object({ ids: z.array(schema) }),
    });
    const mock = await mockOpenAI(...script);
    const model = create(mock, { streaming, ...fields });
    expect((await audited(agentWriting(undefined, { model, tools: [closing] }).flow)).run.status).toBe("completed");
    return { given, next: JSON.stringify(mock.requests[1]) };
  }

  const viaOllama = (message) => ({ body: `${toJsonText({ message, done: true, done_reason: "stop" })}\n` });
  const CLIENTS = {
    ChatOpenAI: [openAI, {}, calls(["close", toJsonText(args)]), good],
    ChatOpenRouter: [openRouter, {}, calls(["close", toJsonText(args)]), good],
    Responses: [
      openAI,
      { useResponsesApi: true },
      responds(item("c1", toJsonText(args), "close")),
      responds(responseMessage(ANSWER)),
    ],
    Anthropic: [anthropic, {}, anthropicSays([use("t1", args, "close")], "tool_use"), anthropicSays([text(ANSWER)])],
    Gemini: [gemini, {}, geminiSays([functionCall(args, { name: "close" })]), geminiSays([{ text: ANSWER }])],
    Ollama: [
      ollama,
      {},
      viaOllama({ content: "", tool_calls: [{ function: { name: "close", arguments: args } }] }),
      viaOllama({ content: ANSWER }),
    ],
  };

  test.each(["ChatOpenAI", "ChatOpenRouter", "Responses", "Anthropic"])(
    "comes and goes exact with %s",
    async (name) => {
      expect(await close(z.bigint(), CLIENTS[name])).toEqual({ given: [id], next: expect.stringContaining(`${id}`) });
      expect((await close(z.number(), CLIENTS[name])).given).toEqual([]);
    },
  );

  test.each(["Gemini", "Ollama"])("is refused with the cause once %s has rounded it", async (name) => {
    for (const schema of [z.bigint(), z.number(), z.any()])
      expect(await close(schema, CLIENTS[name])).toEqual({ given: [], next: expect.stringContaining("too large") });
  });
});

test("a number in an answer that its field would round is asked for again", async () => {
  const mock = await mockOpenAI(message({ content: '{"output":{"id":1234567890123456789}}' }), answers({ id: 7 }));
  expect([(await agentWriting({ id: z.number() }).ask()).output, mock.requests.length]).toEqual([{ id: 7 }, 2]);
});

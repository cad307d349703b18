import { ChatDeepSeek } from "@langchain/deepseek";
import { ChatOpenAI } from "@langchain/openai";
import { describe, expect, test, vi } from "vitest";
import { agentWriting, errorOf } from "../../../support/agents.js";
import { answers, calls, events, fails, message, mockOpenAI } from "../../../support/mock-openai.js";
import { askWithTool, chatServer } from "../../../support/mock-providers.js";

const good = answers({ answer: "ok" });
const chunk = (delta, finish_reason?) => ({
  choices: [{ index: 0, delta: { role: "assistant", ...delta }, finish_reason }],
});

describe.each([false, true])("a compatible server, with streaming: %s,", (streaming) => {
  const create = () => new ChatOpenAI({ model: "local", streaming });
  const failure = () => errorOf(agentWriting().ask({ model: create() }));

  test.each([
    ["nothing", chatServer()],
    ["reasoning_content", chatServer({ reasoning_content: "I should use the tool." })],
    ["reasoning", chatServer({ reasoning: "Hm." })],
    ["reasoning_details", chatServer({ reasoning_details: [{ type: "reasoning.encrypted", data: "x", index: 0 }] })],
    ["extra_content", chatServer({}, { extra_content: { google: { thought_signature: "signed" } } })],
  ])("that wants %s back calls its tool and answers", async (_, server) => {
    const mock = await mockOpenAI(server);
    expect([await askWithTool(create()), mock.requests.length]).toEqual(["42", 2]);
    expect(mock.requests[0].stream).toBe(streaming);
    expect(mock.requests[0].messages[0].content).toContain("The JSON Schema of your answer");
  });

  test("is sent distinct ids, whatever ids it gave", async () => {
    const reply = calls(["double", { n: 1 }], ["double", { n: 2 }]);
    for (const call of reply.body.choices[0].message.tool_calls) call.id = "same";
    const mock = await mockOpenAI(reply, reply, good);
    await askWithTool(create());
    const { messages } = mock.requests[2];
    const ids = messages.flatMap(({ tool_calls = [] }) => tool_calls.map(({ id }) => id));
    const results = messages.filter(({ role }) => role === "tool");
    expect(new Set(ids).size).toBe(4);
    expect(results.map(({ tool_call_id, content }) => [tool_call_id, content])).toEqual(
      ["2", "4", "2", "4"].map((content, at) => [ids[at], content]),
    );
  });

  test("never has arguments that broke off completed for it", async () => {
    const mock = await mockOpenAI(calls(["double", '{"n":10']), good);
    await askWithTool(create());
    expect(mock.requests[1].messages.at(-1).content).toContain("not valid JSON");
  });

  test("keeps a refusal's words", async () => {
    await mockOpenAI(message({ refusal: "I won't do that." }));
    expect(await failure()).toMatchObject({ code: "model_refused", message: expect.stringContaining("won't do that") });
  });

  test("that ends a reply with an error has its words repeated, and is asked again", async () => {
    const reply = message({ content: '{"out' }, "error");
    reply.body.choices[0].error = { code: 502, message: "The provider disconnected." };
    const mock = await mockOpenAI(reply);
    expect([(await failure()).message, mock.requests.length]).toEqual([expect.stringContaining("disconnected"), 3]);
  });

  test("that puts a limit for the minute in a list, as Gemini does, is asked again", async () => {
    const { body } = fails(429, { message: "You exceeded your current quota.", details: [{ retryDelay: "0s" }] });
    await mockOpenAI({ status: 429, body: [body] }, good);
    expect(await askWithTool(create())).toBe("ok");
  });

  test("that is DeepSeek, through its own client, gets its reasoning back and no format", async () => {
    const mock = await mockOpenAI(chatServer({ reasoning_content: "I should use the tool." }));
    const model = new ChatDeepSeek({
      model: "deepseek-reasoner",
      apiKey: "key",
      streaming,
      configuration: { baseURL: mock.url },
    });
    expect(await askWithTool(model)).toBe("42");
    await agentWriting().ask({ model });
    expect(JSON.stringify(mock.requests)).not.toMatch(/response_format|"strict"/);
  });
});

test("a server that refuses the format is mended by the setting that the error names", async () => {
  await mockOpenAI(({ response_format }) =>
    response_format ? fails(400, { message: "This response_format type is unavailable now" }) : good,
  );
  expect((await errorOf(agentWriting().ask())).message).toContain("BATON_RESPONSE_FORMAT=off");
  vi.stubEnv("BATON_RESPONSE_FORMAT", "off");
  expect((await agentWriting().ask()).output).toEqual({ answer: "ok" });
});

test("a format that one model was given is kept", async () => {
  const mock = await mockOpenAI(good);
  const response_format = { type: "json_object" };
  await agentWriting().ask({ model: new ChatOpenAI({ model: "local" }).withConfig({ response_format }) });
  expect(mock.requests[0].response_format).toEqual(response_format);
});

test("reasoning that is streamed in pieces goes back whole", async () => {
  const piece = (fields) => chunk({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
  const call = { index: 0, id: "c1", function: { name: "double", arguments: '{"n":1}' } };
  const pieces = [piece({ text: "Use " }), piece({ text: "it." }), piece({ signature: "signed" })];
  const mock = await mockOpenAI(events([...pieces, chunk({ tool_calls: [call] }, "tool_calls")]), good);
  await askWithTool(new ChatOpenAI({ model: "local", streaming: true }));
  expect(mock.requests[1].messages[2].reasoning_details).toEqual([
    { type: "reasoning.text", index: 0, text: "Use it.", signature: "signed" },
  ]);
});

test("a stream that stops short is not taken for an answer", async () => {
  await mockOpenAI(events([chunk({ content: '{"answer":"draft"}' })]), good);
  expect(await askWithTool(new ChatOpenAI({ model: "local", streaming: true }))).toBe("ok");
});

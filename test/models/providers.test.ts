import { LLMock } from "@copilotkit/aimock";
import { SimpleChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { tool } from "@langchain/core/tools";
import { AzureChatOpenAI, ChatOpenAI } from "@langchain/openai";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { agentWriting, audited, errorOf } from "../support/agents.js";
import { answers, fails, message, mockOpenAI, says } from "../support/mock-openai.js";

const JSON_ANSWER = '{"output":{"answer":"ok"}}';
const double = tool(({ n }) => n * 2, { name: "double", schema: z.object({ n: z.number() }) });
const replying = (fields) => ({ model: fakeModel().respond(new AIMessage(fields)) });

describe("a model with no strict mode", () => {
  test.each([
    ["plain JSON", JSON_ANSWER],
    ["a code fence", `\`\`\`json\n${JSON_ANSWER}\n\`\`\``],
    ["words around a fence", `Here is {it}:\n\`\`\`json\n${JSON_ANSWER}\n\`\`\`\nEnjoy {it}.`],
    ["words around JSON", `Sure! ${JSON_ANSWER} Anything else?`],
    ["its thoughts first", `<think>Maybe {"answer":"no"}?</think>\n${JSON_ANSWER}`],
    [
      "a list of blocks",
      [
        { type: "thinking", thinking: "{}" },
        { type: "text", text: JSON_ANSWER.slice(0, 9) },
        { type: "text", text: JSON_ANSWER.slice(9) },
      ],
    ],
  ])("may answer with %s", async (_, content) => {
    expect((await agentWriting().ask(replying({ content }))).output).toEqual({ answer: "ok" });
  });

  test("is told the schema, and has its tokens counted for it", async () => {
    const { model } = replying({ content: JSON_ANSWER });
    const { entries } = await audited(agentWriting({ answer: z.string().describe("One word") }).flow, undefined, {
      model,
    });
    expect(model.calls[0].messages[0].text).toContain('"answer":{"type":"string","description":"One word"}');
    expect(entries("model")[0].tokens.output).toBe(7);
    expect(entries("model")[0].tokens.input).toBeGreaterThan(20);
  });

  test("calls tools, even when it gives its calls no ids", async () => {
    const model = fakeModel()
      .respond(new AIMessage({ content: "", tool_calls: [{ name: "double", args: { n: 4 } }] }))
      .respond((messages) => new AIMessage(JSON.stringify({ answer: messages.at(-1).text })));
    expect((await agentWriting(undefined, { tools: [double] }).ask({ model })).output).toEqual({ answer: "8" });
    const [asked, result] = model.calls[1].messages.slice(-2);
    expect(result.tool_call_id).toBe(asked.tool_calls[0].id);
  });

  test("that cannot call tools works until a step needs one", async () => {
    class Plain extends SimpleChatModel {
      _llmType() {
        return "plain";
      }
      _call = async () => JSON_ANSWER;
    }
    const model = new Plain({});
    expect((await agentWriting().ask({ model })).output).toEqual({ answer: "ok" });
    const error = await errorOf(agentWriting(undefined, { tools: [double] }).ask({ model }));
    expect(error.message).toMatch(/^Step "ask" failed: .*cannot call tools/);
  });

  test.each([
    [{ content: "No.", response_metadata: { stop_reason: "refusal" } }, "model_refused", "No."],
    [{ content: "", additional_kwargs: { refusal: "Never." } }, "model_refused", "Never."],
    [{ content: [{ type: "refusal", refusal: "Not that." }] }, "model_refused", "Not that."],
    [{ content: '{"a', response_metadata: { stop_reason: "max_tokens" } }, "model_failed", "cut off"],
    [{ content: '{"a', response_metadata: { finishReason: "MAX_TOKENS" } }, "model_failed", "cut off"],
  ])("that ends with %j fails with %s", async (fields, code, words) => {
    expect(await errorOf(agentWriting().ask(replying(fields)))).toMatchObject({
      code,
      message: expect.stringContaining(words),
    });
  });

  test("is retried after an error that may pass, and not after a bad key", async () => {
    const failing = (status) =>
      fakeModel()
        .respond(Object.assign(new Error("No"), { status }))
        .respond(new AIMessage(JSON_ANSWER));
    expect((await agentWriting().ask({ model: failing(529) })).status).toBe("completed");
    expect((await errorOf(agentWriting().ask({ model: failing(401) }))).code).toBe("model_failed");
  });
});

describe("a ChatOpenAI of the user's", () => {
  test("keeps its settings, streams as it was set to, and is left as it was", async () => {
    const mock = await mockOpenAI(says("Not JSON"), answers({ answer: "ok" }));
    const handleLLMEnd = vi.fn();
    const model = new ChatOpenAI({
      model: "gpt-4o",
      temperature: 0.2,
      streaming: true,
      callbacks: [{ handleLLMEnd, awaitHandlers: true }],
    });
    expect((await agentWriting().ask({ model: model.withConfig({ seed: 5 }) })).output).toEqual({ answer: "ok" });
    expect(mock.requests[1]).toMatchObject({ model: "gpt-4o", temperature: 0.2, seed: 5, stream: true });
    await agentWriting().ask({ model });
    expect([model.streaming, model.completions.streaming]).toEqual([true, true]);
    expect(handleLLMEnd).toHaveBeenCalledTimes(3);
  });

  test("works through the Responses API", async () => {
    const response = (content, rest) => ({
      body: {
        object: "response",
        status: "completed",
        output: [{ type: "message", role: "assistant", content: [content] }],
        ...rest,
      },
    });
    const text = (words) => ({ type: "output_text", text: words, annotations: [] });
    const mock = await mockOpenAI(
      fails(500),
      response(text("Not JSON")),
      response(text(JSON_ANSWER)),
      response({ type: "refusal", refusal: "Not this." }),
      response(text('{"a'), { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } }),
    );
    const ask = () => agentWriting().ask({ model: new ChatOpenAI({ model: "gpt-5", useResponsesApi: true }) });
    expect((await ask()).output).toEqual({ answer: "ok" });
    expect(mock.requests[0].text.format).toMatchObject({ type: "json_schema", strict: true });
    expect(await errorOf(ask())).toMatchObject({
      code: "model_refused",
      message: expect.stringContaining("Not this."),
    });
    expect((await errorOf(ask())).message).toContain("cut off");
    expect(mock.requests).toHaveLength(5);
  });

  test("works on Azure", async () => {
    const mock = await mockOpenAI(fails(500), message({ refusal: "Not here." }));
    const model = new AzureChatOpenAI({
      azureOpenAIApiKey: "azure-key-0123",
      azureOpenAIBasePath: `${mock.url}/deployments`,
      azureOpenAIApiDeploymentName: "mine",
      azureOpenAIApiVersion: "2024-10-21",
    });
    expect((await errorOf(agentWriting().ask({ model }))).message).toContain("Not here.");
    expect(mock.requests).toMatchObject(Array(2).fill({ response_format: { type: "json_schema" } }));
  });
});

describe("against an independent mock of the protocol", () => {
  async function aimock() {
    const mock = new LLMock({ port: 0, host: "127.0.0.1" });
    await mock.start();
    vi.stubEnv("OPENAI_API_KEY", "mock");
    vi.stubEnv("OPENAI_BASE_URL", `${mock.url}/v1`);
    onTestFinished(async () => {
      vi.unstubAllEnvs();
      await mock.stop();
    });
    return mock;
  }

  test.each([
    ["the default model", () => undefined],
    ["the Responses API", () => new ChatOpenAI({ model: "gpt-5", useResponsesApi: true })],
  ])("an agent on %s outlasts a 503, calls a tool and answers", async (_, modelOf) => {
    const mock = await aimock();
    mock.on({ predicate: ({ messages }) => messages.at(-1).content === "42" }, { content: JSON_ANSWER });
    mock.onMessage("Why?", { toolCalls: [{ name: "double", arguments: '{"n":21}' }] });
    mock.nextRequestError(503);
    const { output } = await agentWriting(undefined, { tools: [double] }).ask({ model: modelOf() });
    expect([output, mock.getRequests().length]).toEqual([{ answer: "ok" }, 3]);
  });

  test("a cut reply says so, and a bad key is asked once", async () => {
    const mock = await aimock();
    mock.onMessage("Why?", { content: '{"output":{"ans', finishReason: "length" });
    expect((await errorOf(agentWriting().ask())).message).toContain("cut off");
    mock.nextRequestError(401);
    expect((await errorOf(agentWriting().ask())).message).toContain("OPENAI_API_KEY");
    expect(mock.getRequests()).toHaveLength(2);
  });
});

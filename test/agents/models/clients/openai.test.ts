import { readFileSync } from "node:fs";
import { join } from "node:path";
import { LLMock } from "@copilotkit/aimock";
import { AzureChatOpenAI, ChatOpenAI } from "@langchain/openai";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { agentWriting, errorOf } from "../../../support/agents.js";
import { root } from "../../../support/files.js";
import { answers, fails, message, mockOpenAI, says } from "../../../support/mock-openai.js";
import {
  askWithTool,
  call,
  double,
  responds,
  responseMessage,
  responsesServer,
} from "../../../support/mock-providers.js";

const JSON_ANSWER = '{"output":{"answer":"ok"}}';

test("the client under test is the release that was asked for", () => {
  const folder = process.env.BATON_TEST_OPENAI ?? join(root, "node_modules/@langchain/openai");
  const { version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  expect(new ChatOpenAI({ apiKey: "key" }).metadata.versions["@langchain/openai"]).toBe(version);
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
});

describe("Azure", () => {
  const azure = ({ url }) =>
    new AzureChatOpenAI({
      azureOpenAIApiKey: "azure-key-0123",
      azureOpenAIBasePath: `${url}/deployments`,
      azureOpenAIApiDeploymentName: "mine",
      azureOpenAIApiVersion: "2024-10-21",
    });

  test("is sent the format, and its refusal keeps its words", async () => {
    const mock = await mockOpenAI(fails(500), message({ refusal: "Not here." }));
    expect((await errorOf(agentWriting().ask({ model: azure(mock) }))).message).toContain("Not here.");
    expect(mock.requests).toMatchObject(Array(2).fill({ response_format: { type: "json_schema" } }));
  });

  test("is sent the format beside tools, and strict mode only for a tool that fits it", async () => {
    const mock = await mockOpenAI(answers({ answer: "ok" }));
    const parameters = { type: "object", properties: {}, required: [], additionalProperties: false };
    const offered = [true, false].map((strict) => ({ name: `is_${strict}`, description: "", parameters, strict }));
    await call(azure(mock).withConfig({ seed: 1 }), { tools: offered, schema: parameters });
    const tools = [{ function: { strict: true } }, { function: { strict: false } }];
    expect(mock.requests).toMatchObject([{ response_format: { type: "json_schema" }, tools }]);
  });

  test.each([
    [fails(400, { code: "content_filter", message: "The prompt was filtered." }), "model_refused", "was filtered"],
    [fails(401), "model_failed", "AZURE_OPENAI_API_KEY"],
    [fails(404), "model_failed", "deployment"],
  ])("says what its error %# means", async (reply, code, words) => {
    const mock = await mockOpenAI(reply);
    const error = await errorOf(agentWriting().ask({ model: azure(mock) }));
    expect([error.code, error.message, mock.requests.length]).toEqual([code, expect.stringContaining(words), 1]);
  });
});

describe("the default model, with no OPENAI_BASE_URL", () => {
  /** Whatever is meant for OpenAI goes to the mock. */
  async function standIn(model, ...script) {
    const mock = await mockOpenAI(...script);
    const send = fetch;
    vi.stubEnv("OPENAI_BASE_URL", undefined);
    vi.stubEnv("BATON_MODEL", model);
    vi.stubGlobal("fetch", (url, init) => send(String(url).replace("https://api.openai.com", mock.origin), init));
    onTestFinished(() => void vi.unstubAllGlobals());
    return mock;
  }

  test.each(["gpt-5.5", "o4-mini"])("%s calls tools through the Responses API, which keeps nothing", async (model) => {
    const mock = await standIn(model, responsesServer);
    expect(await askWithTool(undefined)).toBe("42");
    const request = { model, store: false, text: { format: { strict: true } }, tools: [{ strict: true }] };
    expect(mock.requests).toMatchObject([request, request]);
  });

  test("an older model gets the format beside its tools, and no second copy in the prompt", async () => {
    const mock = await standIn("gpt-4.1-mini", answers({ answer: "ok" }));
    await askWithTool(undefined);
    expect(mock.requests[0].response_format.type).toBe("json_schema");
    expect(mock.requests[0].messages[0].content).not.toContain("JSON Schema");
  });
});

describe.each([false, true])("the Responses API, with streaming: %s,", (streaming) => {
  const create = (fields = {}) => new ChatOpenAI({ model: "gpt-5", useResponsesApi: true, streaming, ...fields });
  const other = '{"output":{"answer":"no"}}';

  test.each([
    ["after commentary", [responseMessage(other, "commentary"), responseMessage(JSON_ANSWER, "final_answer")]],
    ["that comes twice", [responseMessage(JSON_ANSWER), responseMessage(JSON_ANSWER)]],
  ])("gives the final answer %s", async (_, items) => {
    const mock = await mockOpenAI(responds(...items));
    expect([(await agentWriting().ask({ model: create() })).output, mock.requests.length]).toEqual([
      { answer: "ok" },
      1,
    ]);
  });

  test("is asked again when two final answers differ", async () => {
    await mockOpenAI(responds(responseMessage(other), responseMessage(JSON_ANSWER)));
    expect((await errorOf(agentWriting().ask({ model: create() }))).code).toBe("contract_violation");
  });

  test.each([false, true])(
    "gets its reasoning back and keeps a bound tool, with zdrEnabled: %s",
    async (zdrEnabled) => {
      const mock = await mockOpenAI(responsesServer);
      expect(await askWithTool(create({ zdrEnabled }).bindTools([{ type: "web_search" }]))).toBe("42");
      expect(mock.requests[1].tools).toMatchObject([{ type: "web_search" }, { name: "double" }]);
    },
  );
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

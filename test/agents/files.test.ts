import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { join } from "node:path";
import { ChatAnthropic } from "@langchain/anthropic";
import { tool } from "@langchain/core/tools";
import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
import { ChatOllama } from "@langchain/ollama";
import { ChatOpenAI } from "@langchain/openai";
import { ChatOpenRouter } from "@langchain/openrouter";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { countTokens, defineState, fact, file, output, workflow } from "../../src/index.js";
import { tempDir } from "../support/files.js";
import { answers, calls, mockOpenAI } from "../support/mock-openai.js";
import { anthropicServer, chatServer, geminiServer, ollamaServer, responsesServer } from "../support/mock-providers.js";
import { open, runsOf, thrownBy } from "../support/runs.js";

const png = { mimeType: "image/png", data: randomBytes(600), name: "scan.png" };
const pdf = { mimeType: "application/pdf", data: randomBytes(600) };
const zip = { mimeType: "application/zip", data: randomBytes(600) };
const base64 = ({ data }) => data.toString("base64");
const url = (given) => `data:${given.mimeType};base64,${base64(given)}`;
const copiesIn = (request, given) => JSON.stringify(request).split(base64(given)).length - 1;

const state = defineState({ scan: fact(file()), extra: fact(z.unknown().default(null)), answer: output(z.string()) });
const flowOf = (...flow) => workflow({ name: "w", state, input: ["scan", "extra"], result: ["answer"], flow });
const reader = (options = {}, name = "read") =>
  state.agent(name, { reads: ["scan", "extra"], writes: ["answer"], instructions: "Read.", ...options });
const toolOf = (run, name = "double") =>
  tool(run, { name, description: "Gives.", schema: z.object({ n: z.number() }) });
const done = answers({ answer: "ok" });

const chatBlocks = [
  { type: "image_url", image_url: { url: url(png) } },
  { type: "file", file: { file_data: url(pdf), filename: "file-1.pdf" } },
];
const source = (given) => ({ type: "base64", media_type: given.mimeType, data: base64(given) });
const PROVIDERS = {
  "Chat Completions": [chatServer(), () => new ChatOpenAI({ model: "gpt-4o" }), chatBlocks],
  OpenRouter: [chatServer(), ({ url }) => new ChatOpenRouter({ model: "a/b", apiKey: "k", baseURL: url }), chatBlocks],
  Responses: [
    responsesServer,
    () => new ChatOpenAI({ model: "gpt-5", useResponsesApi: true }),
    [
      { type: "input_image", image_url: url(png) },
      { type: "input_file", file_data: url(pdf), filename: "file-1.pdf" },
    ],
  ],
  Anthropic: [
    // The server answers with the tool's result, which must be text for that.
    (request) =>
      anthropicServer(
        JSON.parse(
          JSON.stringify(request, (_, part) => (part?.type === "tool_result" ? { ...part, content: "ok" } : part)),
        ),
      ),
    ({ origin }) => new ChatAnthropic({ model: "claude-sonnet-4-5", apiKey: "k", anthropicApiUrl: origin }),
    [
      { type: "image", source: source(png) },
      { type: "document", source: source(pdf) },
    ],
  ],
  Gemini: [
    geminiServer,
    ({ origin }) => new ChatGoogleGenerativeAI({ model: "gemini-3-pro", apiKey: "k", baseUrl: origin }),
    [png, pdf].map((given) => ({ inlineData: { mimeType: given.mimeType, data: base64(given) } })),
  ],
};
const listParts = (value) =>
  typeof value === "object" && value ? [value, ...Object.values(value).flatMap(listParts)] : [];

test.for(Object.entries(PROVIDERS))(
  "%s gets a read's image and a tool's PDF as blocks",
  async ([, [server, model, blocks]]) => {
    const mock = await mockOpenAI(server);
    await reader({ tools: [toolOf(() => pdf)] }).invoke({ scan: png }, { model: model(mock) });
    const parts = listParts(mock.requests[1]);
    expect(parts).toEqual(expect.arrayContaining(blocks));
    expect([png, pdf].map((given) => copiesIn(mock.requests[1], given))).toEqual([1, 1]);
    const textOnly = parts.filter((part) => part.role === "tool" || part.functionResponse || part.output);
    expect(copiesIn(textOnly, pdf)).toBe(0);
  },
);

test("Ollama gets images, and a PDF is refused before any request", async () => {
  const mock = await mockOpenAI(ollamaServer);
  const model = new ChatOllama({ model: "gemma3", baseUrl: mock.origin });
  expect((await thrownBy(() => reader().invoke({ scan: pdf }, { model }))).message).toContain("Ollama takes no PDF");
  await reader().invoke({ scan: png }, { model });
  expect(mock.requests.flatMap(({ messages }) => messages.flatMap(({ images = [] }) => images))).toEqual([base64(png)]);
});

test("nested files are attached once each, and bare bytes are neither sent nor counted", async () => {
  const mock = await mockOpenAI(done);
  const extra = { pages: [{ page: pdf }, png], raw: zip.data };
  await reader({ maxInputTokens: 150 }).invoke({ scan: png, extra });
  expect([png, pdf, zip].map((given) => copiesIn(mock.requests, given))).toEqual([1, 1, 0]);
  expect(mock.requests[0].messages[1].content[0].text).toMatch(/attached as file 2.*file 1.*600 bytes of binary data/);
  expect(countTokens(randomBytes(100_000))).toBeLessThan(12);
});

test.for([
  ["LangChain's block", [{ type: "image", mimeType: "image/png", data: base64(png) }]],
  ["LangChain's older block", [{ type: "image", source_type: "base64", mime_type: "image/png", data: base64(png) }]],
  ["OpenAI's block", [{ type: "text", text: "Here." }, chatBlocks[0]]],
  ["Anthropic's block", [{ type: "image", source: source(png) }]],
  [
    "MCP's resource",
    { content: [{ type: "resource", resource: { uri: "a:b", mimeType: "image/png", blob: base64(png) } }] },
  ],
])("a tool's image in %s follows all the results of its reply", async ([, result]) => {
  const mock = await mockOpenAI(calls(["double", { n: 1 }], ["other", { n: 1 }]), done);
  await reader({
    reads: [],
    tools: [toolOf(() => result), toolOf(() => [zip, zip.data], "other")],
    readOnly: ["double", "other"],
  }).invoke({});
  const messages = mock.requests[1].messages.slice(3);
  expect(messages.map(({ role }) => role)).toEqual(["tool", "tool", "user"]);
  expect(messages[1].content).toContain('not attached. It has the type \\"application/zip\\"');
  expect(messages[2].content).toContainEqual(chatBlocks[0]);
  expect([png, zip].map((given) => copiesIn(mock.requests, given))).toEqual([1, 0]);
});

test("a reference's file is sent only once it is looked up", async () => {
  const mock = await mockOpenAI(calls(["lookup_reference", { key: "scan", page: null }]), done);
  await reader({ reads: [], refs: ["scan"] }).invoke({ scan: png });
  expect(mock.requests.map((request) => copiesIn(request, png))).toEqual([0, 1]);
  expect(mock.requests[1].messages.at(-1).content).toContainEqual(chatBlocks[0]);
});

test("a summary sends its file to the model, and says so when it has none", async () => {
  const mock = await mockOpenAI(done);
  const summary = state.summary("sum", { from: "scan", to: "answer", maxTokens: 200 });
  expect((await summary.invoke({ scan: png })).output).toEqual({ answer: "ok" });
  expect(mock.requests[0].messages[1].content).toContainEqual(chatBlocks[0]);
  expect((await thrownBy(() => summary.invoke({ scan: png }, { model: "offline" }))).message).toMatch(/only a model/);
});

test.for([{}, { reads: [], refs: ["scan"] }])(
  "a file of another type fails before any request: %j",
  async (options) => {
    const mock = await mockOpenAI(done);
    const runs = await runsOf(flowOf(reader(options)));
    const run = await runs.start({ scan: zip });
    expect(run.error.message).toMatch(/"read".*"scan".*"application\/zip".*PDF.*Convert/);
    expect([mock.requests, (await runs.audit(run.id))[0].input.scan]).toEqual([[], zip]);
    expect((await runs.rerun(run.id, { input: { scan: { ...png, data: base64(png) } } })).result).toEqual({
      answer: "ok",
    });
  },
);

test("a file over the limit is refused at the door", async () => {
  const scan = { ...png, data: new Uint8Array(20 * 2 ** 20 + 1) };
  await expect((await runsOf(flowOf(reader()))).start({ scan })).rejects.toThrow(/"scan".*over 20 MiB/);
});

test("a tool's file outlasts a pause, and the same bytes are stored once", async () => {
  const mock = await mockOpenAI(calls(["double", { n: 1 }], ["pay", { n: 1 }]), done);
  const scan = { ...pdf, data: randomBytes(600_000) };
  const fetchScan = vi.fn(() => ({ copy: scan }));
  const tools = [toolOf(fetchScan), toolOf(() => "paid", "pay")];
  const flow = flowOf(reader({ tools, readOnly: ["double"], approve: { pay: true } }), reader({}, "again"));
  const path = join(tempDir(), "runs.db");
  const first = await open(path);
  const { id, waiting } = await first.tenant("acme").runs(flow).start({ scan });
  await first.close();
  const second = await open(path);
  const run = await second.tenant("acme").runs(flow).answer(id, waiting[0].id, { action: "accept" });
  await second.close();
  expect([run.status, fetchScan.mock.calls.length]).toEqual(["completed", 1]);
  expect(copiesIn(mock.requests[1].messages.at(-1), scan)).toBe(1);
  expect(statSync(path).size).toBeLessThan(1.5 * base64(scan).length);
});

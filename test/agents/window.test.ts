import { tool } from "@langchain/core/tools";
import { MemorySaver } from "@langchain/langgraph";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { countTokens } from "../../src/core/values/tokens.js";
import { conversation, defineState, fact, output, workflow } from "../../src/index.js";
import { scriptedModel } from "../../src/tooling/testing/index.js";
import { agentWriting, audited, errorOf } from "../support/agents.js";
import { anthropic, gemini, ollama, openAI } from "../support/mock-clients.js";
import { answers, calls, fails, mockOpenAI } from "../support/mock-openai.js";
import { anthropicSays, geminiSays } from "../support/mock-providers.js";
import { runsOf } from "../support/runs.js";

const LOOKUP = "lookup_reference";
const DONE = { answer: "done" };
const page = (n, words = 600) =>
  `START-${n} ${"one two ".repeat(words / 4)}NEEDLE-${n} ${"red sky ".repeat(words / 4)}END-${n}`;
const reader = (words?) => tool(({ n }) => page(n, words), { name: "read", schema: z.object({ n: z.number() }) });
const researcher = (options = {}, words?) =>
  agentWriting(undefined, { tools: [reader(words)], readOnly: ["read"], maxTurns: 200, ...options });
const read = (...numbers) => ({ toolCalls: numbers.map((n) => ({ name: "read", args: { n } })) });
const lookUp = (args) => ({ toolCalls: [{ name: LOOKUP, args }] });
const reads = (count) => Array.from({ length: count }, (_, n) => read(n));
const sizeOf = ({ system, messages }) => countTokens(system) + countTokens(messages);
const keyIn = (content) => content.match(/key "(.+?)"/)[1];
const resultsOf = ({ messages }) => messages.filter(({ role }) => role === "tool").map(({ content }) => content);

/** Gives each reply in turn, and then answers. A reply may be a function of the request. */
function replying(...replies) {
  const requests = [];
  const model = scriptedModel((request) => {
    const reply = replies[requests.push(request) - 1] ?? DONE;
    return typeof reply === "function" ? reply(request) : reply;
  });
  return { model, requests };
}

describe("a large result", () => {
  test("is sent as its start, its end and a reference, with no option set, and is stored whole", async () => {
    const { model, requests } = replying(read(1), (request) =>
      lookUp({ key: keyIn(resultsOf(request)[0]), find: "needle-1" }),
    );
    const { entries } = await audited(researcher({}, 24_000).flow, undefined, { model });
    const [sent, found] = resultsOf(requests[2]);
    expect(sent).toMatch(/^START-1 .*\n\[Part of this result is set aside.*\]\n.* END-1$/);
    expect(countTokens(sent)).toBeLessThanOrEqual(20_000);
    expect(found).toMatch(/^\[On page 1\] .{250,300}NEEDLE-1.{250,300}$/);
    expect(requests.map(({ tools }) => tools)).toEqual([["read"], ["read", LOOKUP], ["read", LOOKUP]]);
    expect(entries("tool")).toMatchObject([{ output: { result: page(1, 24_000) } }, { tool: LOOKUP, readOnly: true }]);
    expect(entries("model")[1].leftOut).toEqual({ messages: 0, results: 0, shortened: [keyIn(sent)] });
  });

  test("comes back in pages that fit, and lose nothing", async () => {
    const pages = [];
    let key = "";
    const model = scriptedModel((request) => {
      const last = resultsOf(request).at(-1);
      if (!last) return read(1);
      if (key) pages.push(last);
      key ||= keyIn(last);
      return /Page (\d+) of \1\]/.test(last) ? DONE : lookUp({ key, page: pages.length + 1 });
    });
    await researcher({ window: { maxTokens: 2000 } }, 4000).ask({ model });
    expect(pages.map((text) => text.replace(/\n\[Page .*\]$/, "")).join("")).toBe(page(1, 4000));
    expect(Math.max(...pages.map(countTokens))).toBeLessThanOrEqual(500);
  });

  test("is looked up as it was masked", async () => {
    const state = defineState({ ssn: fact(z.string(), { sensitive: true }), answer: output(z.string()) });
    const leak = tool(() => page(1, 2000).replace("NEEDLE-1", "NEEDLE 078-05-1120"), {
      name: "read",
      schema: z.object({}),
    });
    const options = { reads: [], writes: ["answer"], instructions: "Go.", window: { maxResultTokens: 300 } };
    const flow = [state.agent("ask", { ...options, tools: [leak] })];
    const find = (text) => (request) => lookUp({ key: keyIn(resultsOf(request)[0]), find: text });
    const { model, requests } = replying({ toolCalls: [{ name: "read" }] }, find("NEEDLE"), find("078-"));
    await audited(workflow({ name: "w", state, input: ["ssn"], result: [], flow }), { ssn: "078-05-1120" }, { model });
    expect(resultsOf(requests[3]).slice(1)).toEqual([
      expect.stringContaining("NEEDLE [sensitive]"),
      "No passage holds that text.",
    ]);
  });

  test("can be looked up beside a tool that has the usual name", async () => {
    const own = tool(() => page(1, 2000), { name: LOOKUP, schema: z.object({}) });
    const { model, requests } = replying(lookUp({}), (request) => ({
      toolCalls: [{ name: request.tools[1], args: { key: keyIn(resultsOf(request)[0]), find: "NEEDLE" } }],
    }));
    await agentWriting(undefined, { tools: [own], window: { maxResultTokens: 300 } }).ask({ model });
    expect(resultsOf(requests[2])).toEqual([
      expect.stringContaining(requests[1].tools[1]),
      expect.stringContaining("NEEDLE-1"),
    ]);
  });
});

describe("a full window", () => {
  test("sets the oldest results aside and then the oldest turns, seldom, and only appends in between", async () => {
    const { model, requests } = replying(...reads(80), lookUp({ key: "earlier turns", find: '"n":0' }), (request) =>
      lookUp({ key: keyIn(resultsOf(request).at(-1)) }),
    );
    const { entries } = await audited(researcher({ window: { maxTokens: 4000 } }, 200).flow, undefined, { model });
    expect(Math.max(...requests.map(sizeOf))).toBeLessThanOrEqual(4000);
    const startsAs = (request, before) =>
      JSON.stringify(request.messages).startsWith(JSON.stringify(before.messages).slice(0, -1));
    expect(requests.slice(1).filter((request, at) => !startsAs(request, requests[at])).length).toBeLessThan(16);
    for (const [at, { messages }] of requests.slice(1, 81).entries()) {
      expect([messages[0], messages.at(-1).content]).toEqual([requests[0].messages[0], page(at, 200)]);
      expect(messages.map(({ role }) => role[0]).join("")).toMatch(/^uu?(at)+$/);
    }
    const leftOut = entries("model").flatMap((entry) => entry.leftOut ?? []);
    expect([leftOut[0].messages, leftOut[0].results > 0, leftOut.at(-1).messages > 0]).toEqual([0, true, true]);
    expect(resultsOf(requests.at(-1)).at(-1)).toBe(page(0, 200));
  });

  test("shrinks the results of the newest turn to fit", async () => {
    const { model, requests } = replying(read(0), read(1, 2, 3, 4, 5, 6, 7, 8));
    await researcher({ window: { maxTokens: 3000 } }).ask({ model });
    expect(sizeOf(requests[2])).toBeLessThanOrEqual(3000);
    expect(resultsOf(requests[2]).filter((text) => /^START.*set aside.*END-\d$/s.test(text))).toHaveLength(8);
  });

  test("sets a file aside with its result, and gives it back", async () => {
    const shot = (n) => ({ mimeType: "image/png", data: Buffer.from(`picture ${n}`) });
    const camera = tool(({ n }) => shot(n), { name: "read", schema: z.object({ n: z.number() }) });
    const script = [0, 1, 2, 3, 4].map((n) => calls(["read", { n }]));
    const again = ({ messages }) => calls([LOOKUP, { key: keyIn(resultsOf({ messages })[0]) }]);
    const mock = await mockOpenAI(...script, again, answers(DONE));
    await researcher({ tools: [camera], window: { maxTokens: 6000 } }).ask();
    const hasFirst = mock.requests.map((request) => JSON.stringify(request).includes(shot(0).data.toString("base64")));
    expect([hasFirst[1], ...hasFirst.slice(5)]).toEqual([true, false, true]);
  });

  test("keeps the user's newest message in a chat, whose earlier results can be looked up", async () => {
    const state = defineState({ messages: conversation() });
    const options = { reads: [], writes: [], instructions: "Go.", maxTurns: 99, window: { maxTokens: 2000 } };
    const flow = [state.agent("assist", { ...options, conversation: "messages", tools: [reader(200)] })];
    const graph = workflow({ name: "chat", state, input: ["messages"], result: ["messages"], flow });
    const { model, requests } = replying(
      ...reads(40),
      "Read.",
      lookUp({ key: "earlier turns", find: "First" }),
      "Yes.",
    );
    const compiled = graph.compile({ model, checkpointer: new MemorySaver() });
    const say = (messages) => compiled.invoke({ messages }, { configurable: { thread_id: "1" } });
    await say("First question");
    const { messages } = await say("Second question");
    const asked = requests.map((request) => request.messages.findLast(({ role }) => role === "user").content);
    expect(asked).toEqual([...Array(41).fill("First question"), "Second question", "Second question"]);
    expect(Math.max(...requests.map(sizeOf))).toBeLessThanOrEqual(2000);
    expect(resultsOf(requests.at(-1)).at(-1)).toContain("user: First question");
    expect(messages[2].content).toBe(page(0, 200));
  });

  test("fails before any request, and says what is too large", async () => {
    const { model, requests } = replying();
    const { run } = await audited(
      researcher({ window: { maxTokens: 1000 } }).flow,
      { question: page(1, 2000) },
      { model },
    );
    expect([run.error.message, requests]).toEqual([expect.stringMatching(/maxTokens is 1000.*in the inputs/), []]);
  });

  test("holds any loop, with each call beside its result", async () => {
    const sized = tool(({ n }) => page(n, n * 4), { name: "read", schema: z.object({ n: z.number() }) });
    const batches = fc.array(fc.array(fc.nat(900), { minLength: 1, maxLength: 4 }), { maxLength: 25, size: "max" });
    const property = fc.asyncProperty(batches, fc.integer({ min: 1300, max: 6000 }), async (loop, maxTokens) => {
      const { model, requests } = replying(...loop.map((numbers) => read(...numbers)));
      await researcher({ tools: [sized], window: { maxTokens } }).ask({ model });
      for (const [at, request] of requests.entries()) {
        const asked = request.messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ args }) => args.n));
        expect(sizeOf(request)).toBeLessThanOrEqual(maxTokens);
        expect(asked).toHaveLength(resultsOf(request).length);
        if (at > 0) expect(asked.slice(-loop[at - 1].length)).toEqual(loop[at - 1]);
      }
    });
    await fc.assert(property, { seed: 24, numRuns: 15 });
  });

  test("takes only whole numbers", async () => {
    expect((await errorOf(() => researcher({ window: { maxTokens: 0.5 } }))).message).toContain("maxTokens");
  });
});

describe("a provider that refuses a request as too long", () => {
  const CONTEXT = 6000;
  // It counts more tokens than Baton does.
  const measure = (request) => Math.ceil(JSON.stringify(request).length / 3);
  const thinking = { type: "thinking", thinking: "First I read.", signature: "signed" };
  const speaksOpenAI = (n) => (n < 60 ? calls(["read", { n }]) : answers(DONE));
  const speaksAnthropic = (n, request) => {
    const use = { type: "tool_use", id: `toolu_${n}`, name: "read", input: { n } };
    const first = request.messages.find(({ role }) => role === "assistant");
    if (first && first.content[0].signature !== "signed") return fails(400, { message: "Expected `thinking`." });
    const said = n < 60 ? [use] : [{ type: "text", text: JSON.stringify(DONE) }];
    return anthropicSays(n === 0 ? [thinking, use] : said, n < 60 ? "tool_use" : "end_turn")(request);
  };
  const speaksGemini = (n, ...rest) =>
    geminiSays([n < 60 ? { functionCall: { name: "read", args: { n } } } : { text: JSON.stringify(DONE) }])(...rest);
  const speaksOllama = (n) => {
    const tool_calls = [{ function: { name: "read", arguments: { n } } }];
    const message = n < 60 ? { content: "", tool_calls } : { content: JSON.stringify(DONE) };
    return { body: `${JSON.stringify({ message, done: true, done_reason: "stop" })}\n` };
  };
  const refuseOpenAI = (size) =>
    fails(400, {
      code: "context_length_exceeded",
      message: `This model's maximum context length is ${CONTEXT} tokens. However, your messages resulted in ${size} tokens.`,
    });

  async function serve(speak, refuse, interrupt = (_) => undefined) {
    const seen = { accepted: 0, refused: 0 };
    const mock = await mockOpenAI((request, outgoing) => {
      if (measure(request) <= CONTEXT) return interrupt(seen) ?? speak(seen.accepted++, request, outgoing);
      seen.refused += 1;
      return refuse(measure(request));
    });
    return { mock, seen };
  }

  test.each([
    ["OpenAI", openAI, speaksOpenAI, refuseOpenAI],
    [
      "llama.cpp",
      openAI,
      speaksOpenAI,
      (size) =>
        fails(400, {
          code: 400,
          type: "exceed_context_size_error",
          message: "the request exceeds the available context size, try increasing it",
          n_prompt_tokens: size,
          n_ctx: CONTEXT,
        }),
    ],
    ["a proxy", openAI, speaksOpenAI, () => ({ status: 413, body: "" })],
    [
      "Anthropic",
      anthropic,
      speaksAnthropic,
      (size) =>
        fails(400, {
          type: "invalid_request_error",
          message: `prompt is too long: ${size} tokens > ${CONTEXT} maximum`,
        }),
    ],
    [
      "Gemini",
      gemini,
      speaksGemini,
      (size) =>
        fails(400, {
          status: "INVALID_ARGUMENT",
          message: `The input token count (${size}) exceeds the maximum number of tokens allowed (${CONTEXT}).`,
        }),
    ],
    [
      "Ollama",
      ollama,
      speaksOllama,
      () => ({ status: 400, body: { error: "the input length exceeds the context length" } }),
    ],
  ])("gets a smaller one, and an agent makes its 60 calls in one attempt: %s", async (_, connect, speak, refuse) => {
    const { mock, seen } = await serve(speak, refuse);
    const { run, entries } = await audited(researcher({ retry: { attempts: 1 } }).flow, undefined, {
      model: connect(mock),
    });
    expect([run.error, run.result, entries("tool").length]).toEqual([undefined, DONE, 60]);
    expect(seen.refused).toBeOneOf([1, 2, 3]);
  });

  test("is sent the same request, byte for byte, when the run is resumed", async () => {
    let isDown = true;
    const { mock } = await serve(speaksOpenAI, refuseOpenAI, ({ accepted }) =>
      isDown && accepted === 30 ? fails(401) : undefined,
    );
    const runs = await runsOf(researcher().flow, { model: openAI(mock) });
    const { id } = await runs.start({ question: "Why?" });
    const at = mock.requests.length;
    isDown = false;
    expect((await runs.resume(id)).result).toEqual(DONE);
    expect(JSON.stringify(mock.requests[at])).toBe(JSON.stringify(mock.requests[at - 1]));
  });

  test("does not shrink what a larger model in the list is sent", async () => {
    const { mock: small, seen } = await serve(speaksOpenAI, refuseOpenAI, ({ accepted }) =>
      accepted === 20 ? fails(503) : undefined,
    );
    const large = await mockOpenAI(answers(DONE));
    await researcher().ask({ model: [openAI(small), openAI(large)] });
    expect(seen.refused).toBeGreaterThan(0);
    expect(resultsOf(large.requests[0])).toEqual(Array.from({ length: 20 }, (_, n) => page(n)));
  });

  test("passes a request that it can never take to the next model", async () => {
    const [small, large] = [await mockOpenAI(refuseOpenAI(9000)), await mockOpenAI(answers(DONE))];
    expect((await researcher().ask({ model: [openAI(small), openAI(large)] })).output).toEqual(DONE);
  });

  test("is not needed for a model whose client knows its context", async () => {
    const mock = await mockOpenAI(() => speaksOpenAI(mock.requests.length + 40));
    await researcher().ask({ model: openAI(mock, { model: "gpt-4" }) });
    expect(Math.max(...mock.requests.map(countTokens))).toBeLessThan(8192);
  });
});

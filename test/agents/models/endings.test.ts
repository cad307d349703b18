import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { tool } from "@langchain/core/tools";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { agentWriting, audited } from "../../support/agents.js";
import { anthropic, gemini, ollama, openAI, openRouter } from "../../support/mock-clients.js";
import { answers, events, fails, message, mockOpenAI } from "../../support/mock-openai.js";
import { anthropicSays, geminiSays } from "../../support/mock-providers.js";

const ANSWER = '{"output":{"answer":"ok"}}';
const text = (words) => ({ type: "text", text: words });

/** Runs an agent that can pay, and gives the run with its payments. */
async function runPaying(model, options = {}) {
  const paid = vi.fn(() => "paid");
  const tools = [tool(paid, { name: "pay", schema: z.object({}) })];
  return { ...(await audited(agentWriting(undefined, { model, tools, ...options }).flow)), paid };
}

const chatCall = { tool_calls: [{ id: "c1", type: "function", function: { name: "pay", arguments: "{}" } }] };
const responsesCall = (status, incomplete_details) => (request) => {
  const output = [{ type: "function_call", id: "fc_1", call_id: "c1", name: "pay", arguments: "{}" }];
  const response = { id: "resp_1", object: "response", status, incomplete_details, output };
  const added = { type: "response.output_item.added", output_index: 0, item: output[0] };
  return request.stream ? events([added, { type: `response.${status}`, response }]) : { body: response };
};
const responses = (mock, fields) => openAI(mock, { ...fields, useResponsesApi: true });
const CALLING = {
  Anthropic: [anthropic, (reason) => anthropicSays([{ type: "tool_use", id: "t1", name: "pay", input: {} }], reason)],
  Gemini: [gemini, (reason) => geminiSays([{ functionCall: { name: "pay", args: {} } }], reason)],
  vLLM: [openAI, (reason) => message(chatCall, reason)],
  OpenRouter: [openRouter, (reason) => message(chatCall, reason)],
  Responses: [responses, (reason) => responsesCall(reason, null)],
  Ollama: [
    ollama,
    (done_reason) => {
      const said = { content: "", tool_calls: [{ function: { name: "pay", arguments: {} } }] };
      return { body: `${JSON.stringify({ message: said, done: true, done_reason })}\n` };
    },
  ],
};

describe.each([false, true])("with streaming: %s,", (streaming) => {
  test.each(
    Object.entries({
      Anthropic: ["schema_enforcement_failed", "server_timeout", "not_yet_invented", null],
      Gemini: ["OTHER", "LANGUAGE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "FINISH_REASON_UNSPECIFIED", null],
      vLLM: ["abort", "repetition", null],
      OpenRouter: ["abort", null],
      Responses: ["incomplete", "cancelled", "in_progress"],
      Ollama: ["unload"],
    }).flatMap(([name, reasons]) => reasons.map((reason) => [name, reason])),
  )("a reply that %s ends with %s runs no call, is counted and is asked for again", async (name, reason) => {
    const [create, reply] = CALLING[name];
    const mock = await mockOpenAI(reply(reason));
    const { run, paid, entries } = await runPaying(create(mock, { streaming }));
    expect(run.error).toMatchObject({ code: "model_failed", message: expect.stringContaining(reason ?? "no reason") });
    expect([paid.mock.calls.length, mock.requests.length, entries("model").length]).toEqual([0, 3, 3]);
  });

  test("a reply of the Responses API that is cut says so", async () => {
    const mock = await mockOpenAI(responsesCall("incomplete", { reason: "max_output_tokens" }));
    const { run, paid } = await runPaying(responses(mock, { streaming }));
    expect([run.error.message, paid.mock.calls]).toEqual([expect.stringContaining("cut off"), []]);
  });

  describe("a turn that Anthropic pauses", () => {
    const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "rates" } };
    const content = [text("Let me look."), search];
    const paused = anthropicSays(content, "pause_turn", { container: { id: "box_1" } });
    const searching = (mock) =>
      anthropic(mock, { streaming }).bindTools([{ type: "web_search_20250305", name: "web_search" }]);

    test("is sent back as it came, also after a failure, and goes on", async () => {
      const mock = await mockOpenAI(paused, fails(401), anthropicSays([text(ANSWER)]));
      const { run, runs } = await audited(agentWriting(undefined, { model: searching(mock) }).flow);
      expect(await runs.resume(run.id)).toMatchObject({ result: { answer: "ok" }, usage: { input: 22, output: 14 } });
      expect(mock.requests[2].messages.slice(1)).toEqual([{ role: "assistant", content }]);
      expect(mock.requests[2].container).toBe("box_1");
    });

    test("stops at maxTurns", async () => {
      const mock = await mockOpenAI(paused);
      const { run } = await runPaying(searching(mock), { maxTurns: 3 });
      expect([run.error.message, mock.requests.length]).toEqual([expect.stringContaining("maxTurns"), 3]);
    });

    test("is begun afresh by a fallback", async () => {
      const [first, second] = [await mockOpenAI(paused, fails(503)), await mockOpenAI(answers({ answer: "ok" }))];
      expect((await runPaying([searching(first), openAI(second)])).run.result).toEqual({ answer: "ok" });
      expect(second.requests[0].messages.map(({ role }) => role)).toEqual(["system", "user"]);
    });
  });

  test("Gemini's thinking is counted, on its own API and on OpenAI's", async () => {
    const usageMetadata = { promptTokenCount: 600, candidatesTokenCount: 60, totalTokenCount: 48_660 };
    const own = await mockOpenAI(geminiSays([{ text: ANSWER }], "STOP", { usageMetadata }));
    const usage = { prompt_tokens: 600, completion_tokens: 60, total_tokens: 48_660 };
    const compatible = await mockOpenAI({ body: { ...answers({ answer: "ok" }).body, usage } });
    for (const create of [() => gemini(own, { streaming }), () => openAI(compatible, { streaming })])
      expect((await runPaying(create())).run.usage).toMatchObject({ input: 600, output: 48_060 });
  });
});

test("the next model takes over from one whose reply is unfinished, and both are counted", async () => {
  const [first, second] = [await mockOpenAI(message(chatCall, "abort")), await mockOpenAI(answers({ answer: "ok" }))];
  const { run, paid } = await runPaying([openAI(first), openAI(second)]);
  expect([run.result, run.usage.input, paid.mock.calls]).toEqual([{ answer: "ok" }, 22, []]);
});

test("a stream of Gemini's that is cut fails the attempt, and not the process", async () => {
  const cut = { ...events([]), body: 'data: {"candidates":[{"con' };
  const mock = await mockOpenAI(cut, geminiSays([{ text: ANSWER }]));
  expect((await runPaying(gemini(mock, { streaming: true }))).run.result).toEqual({ answer: "ok" });
});

test.each([
  [{}, "completed"],
  [{ finish_reason: "stopstop" }, "completed"],
  [{ finishReason: "COMPLETE" }, "completed"],
  [{ messageStop: { stopReason: "malformed_model_output" } }, "failed"],
  [{ stop_reason: "anything_else" }, "failed"],
])("any other client's reply with %j leaves the run %s", async (response_metadata, status) => {
  const model = fakeModel().respond(new AIMessage({ content: ANSWER, response_metadata }));
  expect((await runPaying(model, { retry: { attempts: 1 } })).run.status).toBe(status);
});

import { SimpleChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agentWriting, audited, errorOf } from "../../support/agents.js";
import { double } from "../../support/mock-providers.js";

const JSON_ANSWER = '{"output":{"answer":"ok"}}';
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

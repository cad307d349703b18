import { AIMessageChunk } from "@langchain/core/messages";
import { FakeStreamingChatModel } from "@langchain/core/utils/testing";
import { ChatOpenAI } from "@langchain/openai";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { ReplyStream } from "../../src/agents/reply-stream.js";
import { handoff } from "../../src/index.js";
import { helpDesk, reply } from "../support/chat.js";
import { answers, calls, events, fails, message, mockOpenAI, says } from "../support/mock-openai.js";
import { runsOf } from "../support/runs.js";

function listener() {
  const tokens = [];
  const join = (key) => {
    const groups = new Map();
    for (const token of tokens) groups.set(token[key], (groups.get(token[key]) ?? "") + token.text);
    return [...groups.values()];
  };
  return { tokens, join, onToken: (token, messageId) => void tokens.push({ ...token, messageId }) };
}

test("streams each of an agent's messages, on start and on answer", async () => {
  const { tool_calls } = calls(["refund", { amount: 500 }]).body.choices[0].message;
  await mockOpenAI(message({ content: "Let me see.", tool_calls }, "tool_calls"), says("It is refunded."));
  const runs = await runsOf(helpDesk().flow);
  const { tokens, join, onToken } = listener();
  const run = await reply(
    runs,
    await runs.start({ messages: "Refund." }, { onToken }),
    { action: "accept" },
    { onToken },
  );
  expect(join("messageId")).toEqual(["Let me see.", "It is refunded."]);
  expect(tokens[0]).toMatchObject({ runId: run.id, step: "talk[0]/assist", attempt: 1, text: "Let m" });
  expect(run.waiting[0].shown.messages.slice(1).map(({ content }) => content)).toEqual(join("messageId"));
});

test("streams only the reply of an envelope, under a new attempt when the first is refused", async () => {
  await mockOpenAI(
    answers({ topic: 7 }, { reply: "First try." }),
    answers({ topic: "hidden" }, { reply: 'Say "hi"\n😀' }),
  );
  const { tokens, join, onToken } = listener();
  await (await runsOf(helpDesk({ writes: ["topic"] }).flow)).start({ messages: "Hi" }, { onToken });
  expect(join("attempt")).toEqual(["First try.", 'Say "hi"\n😀']);
  expect(tokens.length).toBeGreaterThan(3);
});

test.for([
  ["a draft that awaits review", ["topic"], answers({ topic: "a" }, { status: "needs_review", reply: "Draft." }), []],
  ["reasoning", [], says("<thinking>Hmm.</thinking>Yes."), ["Yes."]],
  [
    "an envelope drafted in reasoning",
    ["topic"],
    says('<thinking>{"reply":"No."}</thinking>{"output":{"topic":"a"},"reply":"Yes."}'),
    ["Yes."],
  ],
])("does not stream %s", async ([, writes, answer, heard]) => {
  await mockOpenAI(answer);
  const { join, onToken } = listener();
  await (await runsOf(helpDesk({ writes }).flow)).start({ messages: "Hi" }, { onToken });
  expect(join("messageId")).toEqual(heard);
});

test("says again what came before a saved call, once a retry has told the listener to discard it", async () => {
  const { tool_calls } = calls(["refund", { amount: 500 }]).body.choices[0].message;
  await mockOpenAI(message({ content: "[1] Let me see. ", tool_calls }, "tool_calls"), fails(500), says("Refunded."));
  const runs = await runsOf(helpDesk().flow);
  const { join, onToken } = listener();
  await reply(runs, await runs.start({ messages: "Refund." }, { onToken }), { action: "accept" }, { onToken });
  expect(join("attempt")).toEqual(["[1] Let me see. ", "[1] Let me see. Refunded."]);
});

test.for([
  ["words", [], "Hmm, no.\n</think>\nYes."],
  ["an envelope", ["topic"], '{"output":{"topic":"a"},"reply":"No."}\n</think>{"output":{"topic":"b"},"reply":"Yes."}'],
])("takes back %s that a later closing tag shows to be reasoning", async ([, writes, text]) => {
  await mockOpenAI(says(text));
  const { join, onToken } = listener();
  await (await runsOf(helpDesk({ writes }).flow)).start({ messages: "Hi" }, { onToken });
  expect(join("attempt")).toEqual([expect.any(String), "Yes."]);
});

test("lets a fallback model take over in mid-reply, though the step has one attempt", async () => {
  const piece = { choices: [{ index: 0, delta: { role: "assistant", content: "Half a" } }] };
  const mocks = [
    await mockOpenAI(events([piece, { error: { message: "Overloaded." } }])),
    await mockOpenAI(says("Whole.")),
  ];
  const model = mocks.map(({ url }) => new ChatOpenAI({ model: "m", configuration: { baseURL: url } }));
  const { join, onToken } = listener();
  const runs = await runsOf(helpDesk({ model, retry: { attempts: 1 } }).flow);
  expect((await runs.start({ messages: "Hi" }, { onToken })).status).toBe("waiting");
  expect(join("attempt")).toEqual(["Half a", "Whole."]);
});

test("keeps two calls apart that a client streams whole under one id", async () => {
  const tool_calls = [500, 200].map((amount) => ({ id: "same", name: "refund", args: { amount } }));
  const chunks = [new AIMessageChunk("Wait."), new AIMessageChunk({ content: "", tool_calls })];
  const runs = await runsOf(helpDesk({ model: new FakeStreamingChatModel({ chunks }) }).flow);
  const { waiting } = await runs.start({ messages: "Refund." }, { onToken() {} });
  expect(waiting.map(({ shown }) => shown.args)).toEqual([{ amount: 500 }, { amount: 200 }]);
});

test("gives a listener the reply of offline rules, and goes on if the listener throws", async () => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const onToken = vi.fn(() => Promise.reject(new Error("closed")));
  const runs = await runsOf(helpDesk({ offline: () => handoff({ reply: "Hello." }) }).flow);
  expect((await runs.start({ messages: "Hi" }, { onToken })).status).toBe("waiting");
  expect(onToken.mock.calls).toEqual([
    [{ runId: expect.any(String), step: "talk[0]/assist", attempt: 1, text: "Hello." }, expect.any(String)],
  ]);
  expect(warn).toHaveBeenCalledWith("onToken threw: closed");
  warn.mockRestore();
});

test("finds the reply wherever its JSON is cut, and no other text", () => {
  const escapeAll = (json) =>
    json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const texts = fc.oneof(fc.string({ unit: "binary" }), fc.string());
  const property = fc.property(texts, fc.jsonValue(), fc.integer({ min: 1, max: 9 }), (said, other, size) => {
    const json = escapeAll(
      JSON.stringify({ reason: "reply", output: { reply: "no", other }, reply: said, more: "no" }),
    );
    const pieces = [];
    const stream = new ReplyStream((text) => pieces.push(text));
    for (let at = 0; at < json.length; at += size) stream.add(json.slice(at, at + size));
    expect(pieces.join("")).toBe(said);
    expect(pieces.every((piece) => piece.isWellFormed())).toBe(true);
  });
  fc.assert(property, { seed: 12, numRuns: 200 });
});

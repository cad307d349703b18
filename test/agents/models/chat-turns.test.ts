import { tool } from "@langchain/core/tools";
import { expect, test } from "vitest";
import { z } from "zod";
import { conversation, defineState } from "../../../src/index.js";
import { errorOf } from "../../support/agents.js";
import { anthropic } from "../../support/mock-clients.js";
import { calls, message, mockOpenAI, says } from "../../support/mock-openai.js";
import { anthropicSays, double } from "../../support/mock-providers.js";

const state = defineState({ messages: conversation() });
const assistWith = (...tools) =>
  state.agent("assist", {
    reads: [],
    writes: [],
    conversation: "messages",
    instructions: "Help.",
    tools,
    approve: Object.fromEntries(tools.map(({ name }) => [name, false])),
    retry: { attempts: 2, backoffMs: 0 },
  });
const reply = async (agent, messages, options = {}) => (await agent.invoke({ messages }, options)).output.messages;
const listSaid = (messages) => messages.flatMap(({ role, content }) => (role === "assistant" && content) || []);
const calling = (content) => message({ ...calls(["double", { n: 1 }]).body.choices[0].message, content }, "tool_calls");

test.each([null, "", " \n", "<think>Nothing to add.</think>"])(
  "a turn ends with the text beside its call when the next reply is %j",
  async (content) => {
    const mock = await mockOpenAI(calling("I have doubled it."), message({ content }));
    expect(listSaid(await reply(assistWith(double), "Double 1."))).toEqual(["I have doubled it."]);
    expect(mock.requests).toHaveLength(2);
  },
);

test("a turn in which nothing at all was said is asked for again", async () => {
  const mock = await mockOpenAI(calling(null), says(""));
  expect((await errorOf(reply(assistWith(double), "Double 1."))).message).toContain("says nothing to the user");
  expect(mock.requests).toHaveLength(3);
});

test("what a model said before its provider paused is kept", async () => {
  const saying = (text, reason?) => anthropicSays([{ type: "text", text }], reason);
  const mock = await mockOpenAI(saying("Rates rose in May.", "pause_turn"), saying("They fell in June."));
  const messages = await reply(assistWith(), "Rates?", { model: anthropic(mock) });
  expect(listSaid(messages)).toEqual(["Rates rose in May.", "They fell in June."]);
});

test("an image that a tool gave in an earlier turn is said to be gone", async () => {
  const image = { mimeType: "image/png", data: Buffer.from("pixels") };
  const assist = assistWith(tool(() => image, { name: "snap", schema: z.object({}) }));
  const mock = await mockOpenAI(calls(["snap", {}]), says("A cat."), calls(["snap", {}]), says("A dog."));
  const first = await reply(assist, "Look.");
  const older = first.map((each) => (each.role === "tool" ? { ...each, content: "[attached as file 1]" } : each));
  await reply(assist, [{ role: "user", content: "Look." }, ...older, { role: "user", content: "Again." }]);
  const results = mock.requests[3].messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  expect(results).toEqual([expect.stringContaining("is gone"), expect.stringContaining("attached as file 1")]);
  expect(first[1].content).toContain("is gone");
});

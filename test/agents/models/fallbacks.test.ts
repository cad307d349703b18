import { tool } from "@langchain/core/tools";
import { ChatOpenAI } from "@langchain/openai";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output } from "../../../src/index.js";
import { agentWriting, audited } from "../../support/agents.js";
import { reaches } from "../../support/databases.js";
import { answers, calls, fails, message, mockOpenAI } from "../../support/mock-openai.js";
import { open } from "../../support/runs.js";

const QUESTION = { question: "Why?" };

/** A list of two models: one that follows `script`, and a spare that always answers. */
async function pair(...script) {
  const { body } = answers({ answer: "spare" });
  const [first, second] = [await mockOpenAI(...script), await mockOpenAI({ body: { ...body, model: "spare-1" } })];
  const model = [first, second].map(({ url }) => new ChatOpenAI({ model: "m", configuration: { baseURL: url } }));
  return { first, second, model };
}

test.each([
  ["is down", fails(503)],
  ["drops the connection", { drop: true }],
  ["is limited", fails(429, {}, { "retry-after": "30" })],
  ["is limited for an hour", fails(429, {}, { "retry-after": "3600" })],
  ["is out of quota", fails(429, { code: "insufficient_quota" })],
])("the next model takes over in mid-loop when one %s, and the audit names each", async (_, failure) => {
  const { model, second } = await pair(calls(["look", {}]), failure);
  const look = tool(() => "found it", { name: "look", description: "Looks.", schema: z.object({}) });
  const { run, entries } = await audited(agentWriting(undefined, { model, tools: [look] }).flow);

  expect(run).toMatchObject({ result: { answer: "spare" } });
  expect(entries("error")).toEqual([]);
  expect(entries("model").map((entry) => entry.model)).toEqual(["mock-1", "spare-1"]);
  expect(second.requests[0].messages.at(-1)).toMatchObject({ role: "tool", content: "found it" });
});

test.each([
  ["a refusal", message({ refusal: "No." }), "model_refused"],
  ["a content filter", fails(400, { code: "content_filter" }), "model_refused"],
  ["a wrong key", fails(401), "model_failed"],
])("no other model is asked after %s", async (_, reply, code) => {
  const { model, second } = await pair(reply);
  await expect(agentWriting().ask({ model })).rejects.toMatchObject({ code });
  expect(second.requests).toEqual([]);
});

test("a model that hangs until the step's timeout is asked last in the next attempt", async () => {
  const { model, first } = await pair(() => new Promise(() => {}));
  expect((await agentWriting(undefined, { timeoutMs: 700 }).ask({ model })).output).toEqual({ answer: "spare" });
  expect(first.requests).toHaveLength(1);
});

test("a list serves in runs(), work(), compile() and a summary", async () => {
  const { model } = await pair(fails(500));
  const [{ flow }, db] = [agentWriting(), await open()];
  const runs = db.tenant("acme").runs(flow, { model });
  expect((await runs.start(QUESTION)).result).toEqual({ answer: "spare" });
  expect(await flow.compile({ model }).invoke(QUESTION)).toMatchObject({ answer: "spare" });
  const { id } = await runs.start(QUESTION, { wait: false });
  await db.work([flow], { model });
  expect((await reaches(runs, id)).result).toEqual({ answer: "spare" });

  const state = defineState({ text: fact(z.string()), answer: output(z.string()) });
  const summary = state.summary("sum", { from: "text", to: "answer", maxTokens: 5, model });
  expect((await summary.invoke({ text: "Many words. ".repeat(50) })).output).toEqual({ answer: "spare" });
});

test("refuses a list that is empty, or holds anything but models", async () => {
  const [{ flow }, { model }] = [agentWriting(), await pair()];
  for (const list of [[], [model[0], "offline"], [model[0], undefined], [model], ["gpt-4o"]]) {
    expect(() => flow.compile({ model: list })).toThrow("a list of one or more");
    expect(() => agentWriting(undefined, { model: list })).toThrow("a list of one or more");
  }
});

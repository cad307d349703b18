import { tool } from "@langchain/core/tools";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { defineState, fact, redactAudit, redactRun, workflow } from "../../src/index.js";
import { defineWire, IBAN, serve } from "../tooling/server/workflows.js";

const SSN = "078-05-1120";

function defineRefund(options = {}, args = {}) {
  const state = defineState({ customer: fact(z.string()), ssn: fact(z.string(), { sensitive: true }) });
  const schema = z.object({ note: z.string().optional(), order: z.string(), amount: z.number() });
  const clerk = state.agent("clerk", {
    ...{ reads: ["customer", "ssn"], allowSensitive: ["ssn"], writes: [], instructions: "Refund.", role: "credit" },
    tools: [tool(() => "done", { name: "refund", description: "Refunds.", schema })],
    approve: { refund: true },
    offline: async (_, { callTool }) => (await callTool("refund", { order: "A-1", amount: 240, ...args })) && {},
    ...options,
  });
  const sample = { customer: "Ana", ssn: SSN };
  return workflow({ name: "refund", state, input: ["customer", "ssn"], result: [], flow: [clerk], sample });
}

async function start(flow) {
  const server = await serve([flow], onTestFinished);
  const runs = server.acme.runs(flow, { model: "offline" });
  const run = await runs.start(flow.sample, { id: "R" });
  return { server, runs, run, asked: run.waiting[0] };
}

const DEFAULT = 'Approve refund with order "A-1", amount 240?';

test("an agent words an approval from the call's arguments and its own inputs", async () => {
  const question = { refund: ({ order, amount }, { customer }) => `Refund ${amount} to ${customer} for ${order}?` };
  expect((await start(defineRefund({ question }))).asked.question).toBe("Refund 240 to Ana for A-1?");
});

test.for([
  ["there are no words", undefined],
  ["the words throw", () => Promise.reject(new Error("No"))],
  ["the words are no text", () => 7],
])("an approval names the tool and its arguments when %s", async ([_, refund]) => {
  expect((await start(defineRefund(refund && { question: { refund } }))).asked.question).toBe(DEFAULT);
});

test("a long argument is left out of the default, not cut", async () => {
  const { asked } = await start(defineRefund({}, { note: "x".repeat(61) }));
  expect(asked.question).toBe('Approve refund with order "A-1", amount 240 and 1 more?');
});

test("words for a tool that the agent lacks are refused", () => {
  expect(() => defineRefund({ question: { refnd: () => "" } })).toThrow(/"refnd" in question.*"refund"/s);
});

test("new words leave an open question, and the step's version, as they were", async () => {
  const { server, asked, runs } = await start(defineRefund());
  const worded = server.acme.runs(defineRefund({ question: { refund: () => "Sure?" } }), { model: "offline" });
  expect((await worded.answer("R", asked.id, { action: "accept" })).status).toBe("completed");
  expect((await runs.rerun("R")).status).toBe("completed");
});

test("words tell no more than the masked arguments do, however they spell them", async () => {
  const part = IBAN.slice(-8);
  const { server, runs, run, asked } = await start(
    defineWire({ question: { wire: ({ to }) => `Wire to ${to.slice(-8)}?` } }),
  );
  expect(asked.question).toContain(part);
  const { questions } = await server.api("kim", "/inbox");
  expect(questions[0].question).toBe("Approve wire with amount 240 and 2 more?");
  const waiting = redactRun(run, await runs.audit("R"));
  await runs.answer("R", asked.id, { action: "accept" }, { by: "kim" });
  const receipt = await (await server.send("kim", `/inbox?answered=${asked.id}&run=R`)).text();
  expect(receipt).toContain("Approve wire");
  expect(JSON.stringify([waiting, redactAudit(await runs.audit("R")), receipt])).not.toContain(part);
});

test("a sensitive input in the words is masked", async () => {
  const { runs, run } = await start(defineRefund({ question: { refund: (_, { ssn }) => `Refund ${ssn}?` } }));
  expect(redactRun(run, await runs.audit("R")).waiting[0].question).toBe("Refund [sensitive]?");
});

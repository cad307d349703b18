import { DynamicStructuredTool, StructuredTool, tool } from "@langchain/core/tools";
import { Command } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { z } from "zod";
import { agentWriting, audited } from "../support/agents.js";
import { answers, calls, mockOpenAI } from "../support/mock-openai.js";
import { resultsIn } from "../support/refunds.js";

const FIELDS = { name: "pay", description: "Pays.", schema: z.object({}) };

async function called(pay) {
  const mock = await mockOpenAI(calls(["pay", {}]), answers({ answer: "ok" }));
  const { run, entries } = await audited(agentWriting(undefined, { tools: [pay] }).flow);
  expect([run.status, entries("tool").map(({ output }) => Object.keys(output))]).toEqual(["completed", [["result"]]]);
  return { told: resultsIn(mock.requests[1])[0], result: entries("tool")[0].output.result };
}

class Receipt {
  id = "R-1";
  cents = 12345678901234567890n;
}
class Sealed {
  #id = "R-1";
  get id() {
    return this.#id;
  }
}
const broken = () => {
  throw new Error("Closed.");
};
const doubled = (times) => Array.from({ length: times }).reduce((a) => [a, a], "R-1");

function looped() {
  const receipt = { id: "R-1" };
  return Object.assign(receipt, { self: receipt });
}

test.each([
  ["an object that refers to itself", looped, '{"id":"R-1","self":"[circular]"}'],
  ["a class that holds a BigInt", () => new Receipt(), '{"id":"R-1","cents":"12345678901234567890"}'],
  ["a class with private fields", () => new Sealed(), '{"id":"R-1"}'],
  [
    "an Error",
    () => Object.assign(new Error("Late"), { code: 7, request: { key: "k" } }),
    '{"name":"Error","message":"Late","code":7}',
  ],
  ["a Response", () => new Response("R-1", { status: 201 }), '{"status":201,"body":"R-1"}'],
  [
    "a Response that was read",
    async () => ((used) => used.text().then(() => used))(new Response("R-1")),
    '"status":200',
  ],
  [
    "a getter that throws",
    () => Object.defineProperty({ id: "R-1" }, "fee", { get: broken, enumerable: true }),
    '{"id":"R-1","fee":"[cannot be read: Closed.]"}',
  ],
  ["a toJSON that throws", () => ({ id: "R-1", fee: { toJSON: broken } }), '"id":"R-1"'],
  ["a function", () => ({ id: "R-1", cancel() {} }), '{"id":"R-1","cancel":"[a function]"}'],
  ["a Command", () => new Command({ update: { id: "R-1" } }), '"id":"R-1"'],
  ["81 MB of text", () => `R-1 ${"word ".repeat(17 * 2 ** 20)}`, /too large to keep.*R-1 word/],
  ["a list doubled 40 times", () => doubled(40), /too large to keep.*R-1/],
])("a tool that returns %s has succeeded, and the model gets what can be shown", async (_, make, shown) => {
  const { told } = await called(tool(make, FIELDS));
  expect(told).toMatch(shown);
  expect(told.length).toBeLessThan(200_000);
});

test("a tool has succeeded though LangChain cannot format its result, or a callback throws on it", async () => {
  const responseFormat = "content_and_artifact";
  class Pay extends StructuredTool {
    name = "pay";
    description = "Pays.";
    schema = z.object({});
    responseFormat = responseFormat;
    #id = "R-1";
    async _call() {
      return this.#id;
    }
  }
  const callbacks = [{ raiseError: true, awaitHandlers: true, handleToolEnd: broken }];
  const tools = [
    new Pay(),
    tool(looped, { ...FIELDS, responseFormat }),
    new DynamicStructuredTool({ ...FIELDS, func: async () => "R-1", callbacks }),
  ];
  for (const pay of tools) expect((await called(pay)).told).toContain("R-1");
});

test("an artifact that is the app's own stays from the model", async () => {
  const pay = tool(() => ["Paid.", { card: "4242" }], { ...FIELDS, responseFormat: "content_and_artifact" });
  expect((await called(pay)).told).toBe("Paid.");
});

test.each([
  [null],
  [{ type: "document", id: "D-1", mimeType: "text/plain", data: "Rent is 900" }],
  [{ type: "document", id: "D-1", mimeType: "text/plain", data: "Paid" }],
  [[{ type: "image", id: "D-1", mimeType: "image/png", data: "not uploaded yet" }]],
  [{ type: "file", mimeType: "application/zip", data: "none" }],
])("%j is stored and shown as it was returned", async (value) => {
  expect(await called(tool(() => value, FIELDS))).toEqual({ told: JSON.stringify(value), result: value });
});

test("a file keeps the other keys of its record", async () => {
  const { told } = await called(
    tool(() => ({ type: "image", id: "D-1", mimeType: "image/png", data: "AQID" }), FIELDS),
  );
  expect(JSON.parse(told)).toEqual({ type: "image", id: "D-1", mimeType: "image/png", data: "[attached as file 1]" });
});

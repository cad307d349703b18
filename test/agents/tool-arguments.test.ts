import { randomUUID } from "node:crypto";
import { tool } from "@langchain/core/tools";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { agentWriting } from "../support/agents.js";
import { answers, calls, mockOpenAI } from "../support/mock-openai.js";
import { ACCEPT, resultsIn } from "../support/refunds.js";
import { runsOf } from "../support/runs.js";

/** Has the model call a tool of this schema, and accepts the call if it is asked about. */
async function approved(schema, args) {
  const mock = await mockOpenAI(calls(["pay", args]), answers({ answer: "ok" }));
  const received = [];
  const tools = [tool((given) => received.push(given), { name: "pay", description: "Pays.", schema })];
  const runs = await runsOf(agentWriting(undefined, { tools, approve: { pay: true } }).flow);
  const started = await runs.start({ question: "Why?" });
  const [question] = started.waiting;
  expect((question ? await runs.answer(started.id, question.id, ACCEPT) : started).status).toBe("completed");
  return { shown: question?.shown.args, received, told: resultsIn(mock.requests[1])[0] };
}

describe.each([
  ["zod 4", z],
  ["zod 3", z3],
])("with %s", (_, zod) => {
  const tidy = { to: zod.string().trim(), live: zod.boolean().default(true) };
  const cents = zod.number().transform((whole) => whole * 100);

  test("the approver sees a call trimmed and with its defaults, as it runs", async () => {
    const { shown, received } = await approved(zod.object(tidy), { to: " Ada " });
    expect([shown, ...received]).toEqual(Array(2).fill({ to: "Ada", live: true }));
  });

  test("that holds beside a transform, which acts once, and for a default that is computed", async () => {
    const line = zod.object({ ...tidy, cents, id: zod.string().default(() => randomUUID()) });
    const schema = zod.object({ lines: zod.array(line).optional() }).transform(({ lines }) => ({ paid: lines }));
    const { shown, received } = await approved(schema, { lines: [{ to: " Ada ", cents: 2, stray: 1 }] });
    expect(shown).toEqual({ lines: [{ to: "Ada", live: true, cents: 2, id: expect.any(String) }] });
    expect(received).toEqual([{ paid: [{ ...shown.lines[0], cents: 200 }] }]);
  });

  test("a large integer is exact in a BigInt, and refused with the cause in a number", async () => {
    const args = '{"id":1234567890123456789}';
    expect((await approved(zod.object({ id: zod.bigint() }), args)).received).toEqual([{ id: 1234567890123456789n }]);
    for (const id of [zod.number().int(), zod.coerce.number()]) {
      const { received, told } = await approved(zod.object({ id }), args);
      expect([received, told]).toEqual([[], expect.stringContaining('"arguments.id" is an integer too large')]);
    }
  });
});

test("a JSON Schema tool of the app's own can be called whatever its pattern escapes", async () => {
  const schema = { type: "object", properties: { url: { type: "string", pattern: String.raw`^https\:\/\/` } } };
  expect((await approved(schema, { url: "https://a" })).received).toEqual([{ url: "https://a" }]);
});

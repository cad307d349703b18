import { openDatabase } from "langgraph-baton";
import { crashTest } from "langgraph-baton/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { support } from "./graph.js";
import { withBranches } from "./previous.js";
import sample from "./sample.json" with { type: "json" };
import { bundledShop } from "./shop.js";

async function chat(messages) {
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  const refund = vi.fn(bundledShop.refund);
  const runs = db.tenant("shop").runs(support, { context: { shop: { ...bundledShop, refund } } });
  let run = await runs.start({ ...sample, messages });
  return {
    refund,
    run: () => run,
    lastReply: () => run.waiting[0].shown.messages.at(-1).content,
    answer: async (value) => {
      run = await runs.answer(run.id, run.waiting[0].id, value, { by: "kim" });
    },
  };
}

test.for([
  [{ action: "accept" }, [240], "I have refunded $240.00 for order A-1002"],
  [{ action: "edit", args: { amount: 120 } }, [120], "I have refunded $120.00 for order A-1002"],
  [{ action: "reject", reason: "Send it back first." }, [], "I could not refund order A-1002. Send it back first."],
])("the sample waits for a supervisor, who answers %j", async ([answer, paid, reply]) => {
  const desk = await chat(sample.messages);
  expect(desk.run().waiting).toMatchObject([{ kind: "tool", shown: { args: { orderId: "A-1002", amount: 240 } } }]);
  expect(desk.refund).not.toHaveBeenCalled();
  await desk.answer(answer);
  expect(desk.refund.mock.calls).toEqual(paid.map((amount) => ["A-1002", amount, expect.any(String)]));
  expect(desk.lastReply()).toContain(reply);
  await desk.answer({ done: true });
  expect(desk.run().status).toBe("completed");
});

test("triage answers until it hands over, and billing refunds a small order at once, and only once", async () => {
  const desk = await chat("Hello");
  for (const message of ["I want a refund.", "The USB cable", "Refund a-1001 again"]) await desk.answer({ message });
  const speakers = desk.run().waiting[0].shown.messages.filter(({ role }) => role === "assistant");
  expect(speakers.map(({ step }) => step.split("/")[1])).toEqual(["triage", "triage", "billing", "billing", "billing"]);
  expect(desk.refund.mock.calls).toEqual([["A-1001", 12.5, expect.any(String)]]);
  expect(desk.lastReply()).toBe("Order A-1001 has had a refund already.");
});

test.for([
  ["Refund order B-2001.", "I cannot find order B-2001"],
  ["Refund $90 for A-1001.", "The order's total is only 12.5"],
  ["I don't want a refund, just the price of A-1001.", "You ordered A-1001 (USB cable, $12.50)."],
])("%j pays nothing", async ([message, reply]) => {
  const desk = await chat(message);
  expect(desk.lastReply()).toContain(reply);
  expect(desk.refund).not.toHaveBeenCalled();
});

test("triage asks its sub-agent about the terms", async () => {
  const desk = await chat("How long is the warranty?");
  expect(desk.lastReply()).toBe("Everything that we sell has a warranty of two years.");
  expect(desk.run().progress.completed).toContain("talk[0]/triage/policy[0]/lookUp");
});

test("a conversation that began under the previous flow goes on", async () => {
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  const { id, waiting } = await db.tenant("shop").runs(withBranches).start(sample);
  const runs = db.tenant("shop").runs(support);
  const refunded = await runs.answer(id, waiting[0].id, { action: "accept" }, { by: "kim" });
  const { result } = await runs.answer(id, refunded.waiting[0].id, { done: true });
  expect(result.messages.at(-1).content).toContain("I have refunded $240.00");
});

test("wherever a crash falls, the supervisor is asked once and the refund is paid once", async () => {
  await crashTest(support, {
    setup: () => ({ context: { shop: { ...bundledShop, refund: vi.fn(bundledShop.refund) } }, asked: [] }),
    answer: ({ kind }, { asked }) => {
      asked.push(kind);
      return kind === "tool" ? { action: "accept" } : { done: true };
    },
    check: (run, { context, asked }) => {
      expect(asked).toEqual(["tool", "human"]);
      // The shop pays once for each key.
      const paid = new Map(context.shop.refund.mock.calls.map(([, amount, key]) => [key, amount]));
      expect([...paid.values()]).toEqual([240]);
      expect(run.result.messages.at(-1).content).toContain("I have refunded $240.00");
    },
  });
});

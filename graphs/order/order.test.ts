import { openDatabase, workflow } from "langgraph-baton";
import { crashTest, testClock } from "langgraph-baton/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { order } from "./graph.js";
import sample from "./sample.json" with { type: "json" };
import { madeUp } from "./services.js";
import { state } from "./state.js";
import * as steps from "./steps.js";

const watchServices = () => Object.fromEntries(Object.entries(madeUp).map(([name, call]) => [name, vi.fn(call)]));

/** A service acts once for each key, which is its last argument. */
const timesActed = (service) => new Set(service.mock.calls.map((args) => args.at(-1))).size;

async function shop() {
  const clock = testClock("2030-01-01");
  const db = await openDatabase(":memory:", { now: clock.now });
  onTestFinished(() => db.close());
  const services = watchServices();
  const orders = db.tenant("shop").runs(order, { context: { services } });
  const skipDays = (id, days) => {
    clock.advance(`${days}d`);
    return orders.resume(id);
  };
  return { db, orders, services, skipDays };
}

test("the sample waits for the carrier, sleeps for three days, and follows up", async () => {
  const { orders, services, skipDays } = await shop();
  const { id, waiting } = await orders.start(sample);
  expect(waiting).toMatchObject([{ step: "shipped", dueAt: "2030-01-15T00:00:00.000Z" }, { step: "cancelled" }]);
  await orders.send(id, "shipped", { tracking: "Z9" }, { key: "webhook-1" });
  expect((await skipDays(id, 2)).waiting).toMatchObject([{ step: "inTransit" }]);

  expect((await skipDays(id, 1)).result).toEqual({ chargeId: expect.stringMatching(/^ch_/), tracking: "Z9" });
  expect(services.mail.mock.calls).toEqual([["noor@example.com", "Has your parcel Z9 arrived?", expect.any(String)]]);
  expect(services.refund).not.toHaveBeenCalled();
});

test("an order that is not shipped in two weeks is refunded, and its stock released", async () => {
  const { orders, services, skipDays } = await shop();
  const run = await skipDays((await orders.start(sample)).id, 14);
  expect(run).toMatchObject({ status: "rolled_back", error: { code: "timeout", step: "shipped" } });
  expect(run.progress.undone).toEqual(["charge", "reserve"]);
  expect(services.refund.mock.calls).toEqual([[services.charge.mock.calls[0][2], expect.any(String)]]);
  expect(services.release.mock.calls).toEqual([[services.reserve.mock.calls[0][1], expect.any(String)]]);
});

test("a cancel refunds an order that waits for its carrier, and not one that has left", async () => {
  const { orders, services, skipDays } = await shop();
  const [waiting, left] = [await orders.start(sample), await orders.start(sample)];
  await orders.send(left.id, "shipped", { tracking: "Z9" });
  await orders.send(left.id, "cancelled", {});
  expect((await skipDays(left.id, 3)).status).toBe("completed");
  expect(services.refund).not.toHaveBeenCalled();

  const run = await orders.send(waiting.id, "cancelled", {});
  expect(run).toMatchObject({ status: "rolled_back", progress: { undone: ["charge", "reserve"] } });
  expect(run.error?.message).toContain("The customer cancelled the order.");
});

test("an order that was stored by a flow with no cancel goes on", async () => {
  const { db, orders, skipDays } = await shop();
  const flow = [steps.checkCustomer, steps.reserve, steps.charge, steps.shipped, steps.inTransit, steps.followUp];
  const stored = workflow({ name: "order", state, input: ["customerId", "sku", "cents"], result: ["tracking"], flow });
  const { id } = await db.tenant("shop").runs(stored).start(sample);
  await orders.send(id, "shipped", { tracking: "Z9" });
  expect((await skipDays(id, 3)).result).toMatchObject({ tracking: "Z9" });
});

test("a charge that fails is refunded too, since it may have gone through", async () => {
  const run = await (await shop()).orders.start({ ...sample, customerId: "C-2" });
  expect(run).toMatchObject({ status: "rolled_back", progress: { undone: ["charge", "reserve"] } });
  expect(run.error.message).toContain("The card was declined.");
});

test("an order above the customer's limit waits for a person before anything is reserved", async () => {
  const { orders, services } = await shop();
  const { id, waiting } = await orders.start({ ...sample, cents: 90_000 });
  expect(waiting).toMatchObject([{ step: "checkCustomer/checkLimit", kind: "review" }]);
  const run = await orders.answer(id, waiting[0].id, { action: "reject", reason: "Too much." });
  expect(run).toMatchObject({ status: "rolled_back", error: { code: "rejected" } });
  expect(services.reserve).not.toHaveBeenCalled();
});

test("a follow-up that cannot be sent leaves an open issue, and the order stands", async () => {
  const { orders, services, skipDays } = await shop();
  services.mail.mockRejectedValue(new Error("The mailer is down."));
  const { id } = await orders.start(sample);
  await orders.send(id, "shipped", { tracking: "Z9" });
  expect(await skipDays(id, 3)).toMatchObject({ status: "completed", openIssues: [{ step: "followUp" }] });
});

test.for([
  ["shipped", { tracking: "Z9" }, "completed", { reserve: 1, charge: 1, mail: 1, refund: 0, release: 0 }],
  ["cancelled", {}, "rolled_back", { reserve: 1, charge: 1, mail: 0, refund: 1, release: 1 }],
  ["never shipped", undefined, "rolled_back", { reserve: 1, charge: 1, mail: 0, refund: 1, release: 1 }],
])("wherever a crash falls, an order that is %s has each effect once", async ([name, event, status, effects]) => {
  await crashTest(order, {
    setup: () => ({ context: { services: watchServices() } }),
    answer: ({ step }) => (step === name ? event : undefined),
    check: (run, { context: { services } }) => {
      expect(run.status).toBe(status);
      for (const [call, times] of Object.entries(effects)) expect(timesActed(services[call]), call).toBe(times);
      for (const [chargeKey] of services.refund.mock.calls) expect(chargeKey).toBe(services.charge.mock.calls[0][2]);
    },
  });
});

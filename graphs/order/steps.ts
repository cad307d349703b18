import { handoff } from "langgraph-baton";
import { customerCheck } from "./customer.js";
import { state } from "./state.js";

const retry = { attempts: 3 };

export const checkCustomer = state.call("checkCustomer", {
  workflow: customerCheck,
  input: { id: "customerId", cents: "cents" },
  result: { email: "email" },
});

export const reserve = state.step("reserve", {
  reads: ["sku"],
  writes: [],
  retry,
  run: ({ sku }, ctx) => ctx.context.services.reserve(sku, ctx.idempotencyKey),
  undo: (_inputs, _output, ctx) => ctx.context.services.release(ctx.undoes, ctx.idempotencyKey),
});

// A charge that failed may still have gone through, and has no output. So the refund finds it by its key.
export const charge = state.step("charge", {
  reads: ["customerId", "cents"],
  writes: ["chargeId"],
  retry,
  run: async ({ customerId, cents }, ctx) => ({
    chargeId: await ctx.context.services.charge(customerId, cents, ctx.idempotencyKey),
  }),
  undo: (_inputs, _output, ctx) => ctx.context.services.refund(ctx.undoes, ctx.idempotencyKey),
});

export const shipped = state.event("shipped", { writes: ["tracking"], deadline: { after: "2w" } });

export const cancelled = state.event("cancelled", { writes: [] });

// The workflow rolls back when a step fails, which refunds the charge and releases the stock.
export const callOff = state.step("callOff", {
  reads: [],
  writes: [],
  run: () => handoff({ status: "failed", reason: "The customer cancelled the order." }),
});

export const inTransit = state.sleep("inTransit", { for: "3d" });

// The goods have left by now, so a mail that fails must not roll the order back.
export const followUp = state.step("followUp", {
  reads: ["email", "tracking"],
  writes: [],
  retry,
  onError: "continue",
  run: ({ email, tracking }, ctx) =>
    ctx.context.services.mail(email, `Has your parcel ${tracking} arrived?`, ctx.idempotencyKey),
});

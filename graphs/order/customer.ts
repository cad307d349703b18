// A workflow of its own, which the order calls. It sees the customer and the amount, and nothing else of the order.
import { defineState, fact, handoff, output, workflow } from "langgraph-baton";
import { z } from "zod";
import { context } from "./services.js";

const state = defineState(
  {
    id: fact(z.string()),
    cents: fact(z.int()),
    email: fact(z.email(), { sensitive: true }),
    limitCents: output(z.int()),
  },
  { context },
);

const lookUp = state.step("lookUp", {
  reads: ["id"],
  writes: ["email", "limitCents"],
  run: async ({ id }, { context: { services } }) =>
    (await services.findCustomer(id)) ?? handoff({ status: "failed", reason: `There is no customer "${id}".` }),
});

const checkLimit = state.step("checkLimit", {
  reads: ["cents", "limitCents"],
  writes: [],
  run: ({ cents, limitCents }) =>
    cents <= limitCents
      ? handoff({ decisions: ["The order is within the customer's limit."] })
      : handoff({ status: "needs_review", reason: `${cents} cents is above the customer's limit of ${limitCents}.` }),
});

export const customerCheck = workflow({
  name: "customerCheck",
  state,
  input: ["id", "cents"],
  result: ["email"],
  flow: [lookUp, checkLimit],
});

import { workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import { callOff, cancelled, charge, checkCustomer, followUp, inTransit, reserve, shipped } from "./steps.js";

const common = { name: "order", state, input: ["customerId", "sku", "cents"], onFailure: "rollback" } as const;

const delivery = state.firstOf("delivery", {
  cases: { ship: [shipped, inTransit, followUp], cancel: [cancelled, callOff] },
});

export const order = workflow({
  ...common,
  result: ["chargeId", "tracking?"],
  flow: [checkCustomer, reserve, charge, delivery],
  // Orders that came to the carrier in a flow with no cancel finish in that flow.
  previous: [
    workflow({
      ...common,
      result: ["chargeId", "tracking"],
      flow: [checkCustomer, reserve, charge, shipped, inTransit, followUp],
    }),
  ],
  sample,
});

export const graph = order.compile();

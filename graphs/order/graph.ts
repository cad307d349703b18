import { workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import { charge, checkCustomer, followUp, inTransit, reserve, shipped } from "./steps.js";

export const order = workflow({
  name: "order",
  state,
  input: ["customerId", "sku", "cents"],
  result: ["chargeId", "tracking"],
  flow: [checkCustomer, reserve, charge, shipped, inTransit, followUp],
  onFailure: "rollback",
  sample,
});

export const graph = order.compile();

import { workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import { billing, customer, triage } from "./steps.js";

// Triage answers until it hands over. Billing then answers in the same round, and in every later one.
const frontDesk = state.branch("frontDesk", {
  reads: ["desk"],
  choose: ({ desk }) => desk,
  cases: { triage: [triage], billing: [] },
});

const handover = state.branch("handover", {
  reads: ["desk"],
  choose: ({ desk }) => desk,
  cases: { triage: [], billing: [billing] },
});

const talk = state.repeat("talk", {
  flow: [frontDesk, handover, customer],
  reads: ["done"],
  until: ({ done }) => done,
  max: 100,
});

export const support = workflow({
  name: "support",
  state,
  input: ["customerId", "messages"],
  labels: ["customerId"],
  result: ["messages"],
  flow: [talk],
  sample,
});

export const graph = support.compile();

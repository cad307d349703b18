import { workflow } from "langgraph-baton";
import { withBranches } from "./previous.js";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import { billing, customer, triage } from "./steps.js";

// Triage answers until it hands over. Billing then answers at once, and every later message.
const talk = state.machine("talk", {
  start: "triage",
  max: 200,
  states: {
    triage: {
      flow: [triage],
      next: {
        reads: ["desk"],
        to: ["billing", "listening"],
        choose: ({ desk }) => (desk === "billing" ? desk : "listening"),
      },
    },
    billing: { flow: [billing], next: "listening" },
    listening: {
      flow: [customer],
      next: {
        reads: ["done", "desk"],
        to: ["triage", "billing", "closed"],
        choose: ({ done, desk }) => (done ? "closed" : desk),
      },
    },
    closed: { flow: [] },
  },
});

export const support = workflow({
  name: "support",
  state,
  input: ["customerId", "messages"],
  labels: ["customerId"],
  result: ["messages"],
  flow: [talk],
  sample,
  previous: [withBranches],
});

export const graph = support.compile();

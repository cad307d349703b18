// The flow before it was a machine. Conversations that began under it go on under it; delete it when none is open.
import { workflow } from "langgraph-baton";
import { state } from "./state.js";
import { billing, customer, triage } from "./steps.js";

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

export const withBranches = workflow({
  name: "support",
  state,
  input: ["customerId", "messages"],
  labels: ["customerId"],
  result: ["messages"],
  flow: [talk],
});

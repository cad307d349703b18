import { parallel, workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import * as steps from "./steps.js";

const decision = state.branch("decision", {
  reads: ["approved", "thresholdExceeded"],
  choose: ({ approved, thresholdExceeded }) => (approved && thresholdExceeded ? "borderline" : "clear"),
  cases: { borderline: [steps.review], clear: [steps.applyPolicy] },
});

const eligibility = state.branch("eligibility", {
  reads: ["eligible"],
  choose: ({ eligible }) => (eligible ? "eligible" : "ineligible"),
  cases: {
    eligible: [parallel(steps.creditBureau, steps.internalHistory), steps.scoreRisk, steps.checkPolicy, decision],
    ineligible: [steps.declineIneligible],
  },
});

export const loan = workflow({
  name: "loan",
  state,
  input: ["applicantId", "documents", "title?", "age?"],
  result: ["approvalDecision", "approver", "offer"],
  flow: [steps.parseDocuments, steps.checkEligibility, eligibility, steps.writeOffer],
  // A title tells gender. Let either of these reach the decision, by any route, and this file no longer loads.
  independent: { approvalDecision: ["age", "title"] },
  sample,
});

export const graph = loan.compile();

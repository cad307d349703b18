import { parallel, type Workflow, workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import * as steps from "./steps.js";

function defineLoan(review: typeof steps.review | typeof steps.reviewOfScore, previous: Workflow[] = []) {
  const decision = state.branch("decision", {
    reads: ["approved", "thresholdExceeded"],
    choose: ({ approved, thresholdExceeded }) => (approved && thresholdExceeded ? "borderline" : "clear"),
    cases: { borderline: [review], clear: [steps.applyPolicy] },
  });

  const eligibility = state.branch("eligibility", {
    reads: ["eligible"],
    choose: ({ eligible }) => (eligible ? "eligible" : "ineligible"),
    cases: {
      eligible: [parallel(steps.creditBureau, steps.internalHistory), steps.scoreRisk, steps.checkPolicy, decision],
      ineligible: [steps.declineIneligible],
    },
  });

  return workflow({
    name: "loan",
    state,
    input: ["applicantId", "documents", "title?", "age?"],
    result: ["approvalDecision", "approver", "offer"],
    flow: [steps.parseDocuments, steps.checkEligibility, eligibility, steps.writeOffer],
    // A title tells gender. Let either of these reach the decision, by any route, and this file no longer loads.
    independent: { approvalDecision: ["age", "title"] },
    previous,
    sample,
  });
}

export const earlier = defineLoan(steps.reviewOfScore);
export const loan = defineLoan(steps.review, [earlier]);

export const graph = loan.compile();

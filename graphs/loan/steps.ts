import { type Envelope, handoff } from "langgraph-baton";
import { readDocuments } from "./rules/documents.js";
import { state } from "./state.js";

const policy = { version: "v12.3", maxYearsOfIncome: 5, reviewAbove: 70, declineAbove: 90 };
const retry = { attempts: 3, backoffMs: 200 };

function unknown(source: string, id: string): Envelope<never> {
  const fix = "Check the applicantId; the default clients know only those in graphs/loan/records.json.";
  return handoff({ status: "failed", reason: `${source} has no record of applicant "${id}". ${fix}` });
}

export const parseDocuments = state.agent("parseDocuments", {
  reads: ["documents"],
  writes: ["applicantName", "income", "employer", "loanAmount", "parsedFields"],
  allowSensitive: ["documents", "applicantName", "income", "employer"],
  instructions:
    "Read the loan application and the payslip. Income is gross, for a year. Repeat the four values in parsedFields. " +
    "If a value is missing or ambiguous, or the documents disagree, do not guess: fail, and say which.",
  offline: ({ documents }) => {
    const { fields, openIssues } = readDocuments(documents);
    return handoff({ output: { ...fields, parsedFields: fields }, openIssues });
  },
});

export const checkEligibility = state.step("checkEligibility", {
  reads: ["parsedFields"],
  writes: ["eligible", "eligibilityReason"],
  run: ({ parsedFields: { income, loanAmount } }) => {
    const eligible = loanAmount <= income * policy.maxYearsOfIncome;
    const eligibilityReason = `The loan is ${eligible ? "within" : "over"} ${policy.maxYearsOfIncome} years of income.`;
    return { eligible, eligibilityReason };
  },
});

export const declineIneligible = state.step("declineIneligible", {
  reads: ["eligibilityReason"],
  writes: ["approvalDecision", "approver"],
  run: ({ eligibilityReason }) =>
    handoff({
      output: { approvalDecision: "declined", approver: "eligibility rules" },
      decisions: [{ settled: "Declined as ineligible", because: eligibilityReason }],
    }),
});

export const creditBureau = state.step("creditBureau", {
  reads: ["applicantId"],
  writes: ["creditScore", "debtRatio"],
  retry,
  run: async ({ applicantId }, { context, signal }) =>
    (await context.bureau(applicantId, signal)) ?? unknown("The credit bureau", applicantId),
});

export const internalHistory = state.step("internalHistory", {
  reads: ["applicantId"],
  writes: ["averageBalance", "missedPayments"],
  retry,
  run: async ({ applicantId }, { context, signal }) =>
    (await context.history(applicantId, signal)) ?? unknown("The bank", applicantId),
});

/** Each weakness adds points: 0 is the safest score and 100 the riskiest. */
export const scoreRisk = state.step("scoreRisk", {
  reads: ["creditScore", "debtRatio", "averageBalance", "missedPayments"],
  writes: ["riskScore", "riskFactors"],
  run: ({ creditScore, debtRatio, averageBalance, missedPayments }) => {
    const card = Object.entries({
      "credit score": Math.round((850 - creditScore) * 0.3),
      "debt ratio": Math.round(debtRatio * 100),
      "average balance": averageBalance < 100_000 ? 10 : averageBalance < 500_000 ? 2 : 0,
      "missed payments": missedPayments * 15,
    }).filter(([, points]) => points > 0);
    const total = card.reduce((sum, [, points]) => sum + points, 0);
    return { riskScore: Math.min(total, 100), riskFactors: card.map(([factor, points]) => `${factor} +${points}`) };
  },
});

export const checkPolicy = state.step("checkPolicy", {
  reads: ["riskScore", "riskFactors"],
  writes: ["policyVersion", "approved", "thresholdExceeded"],
  run: ({ riskScore, riskFactors }) =>
    handoff({
      output: {
        policyVersion: policy.version,
        approved: riskScore <= policy.declineAbove,
        thresholdExceeded: riskScore > policy.reviewAbove,
      },
      decisions: [{ settled: `Risk ${riskScore} under policy ${policy.version}`, because: riskFactors.join(", ") }],
    }),
});

export const review = state.human("review", {
  reads: ["applicantId", "loanAmount", "riskScore", "income", "riskFactors", "thresholdExceeded"],
  writes: ["approvalDecision"],
  // The reviewer is not shown the age. Unless it is listed, a score that happens to equal it is masked, and so gives it away.
  allowSensitive: ["income", "age"],
  by: "approver",
  role: "credit",
  question: ({ applicantId, loanAmount, riskScore }) =>
    `Lend ${loanAmount.toLocaleString("en-US")} to ${applicantId}, at a risk score of ${riskScore}?`,
});

/** An open question must be answered on what it showed. This one serves the runs that were asked with the score alone. */
export const reviewOfScore = state.human("review", {
  reads: ["riskScore", "thresholdExceeded"],
  writes: ["approvalDecision"],
  by: "approver",
  question: ({ riskScore }) => `The risk score is ${riskScore}, past ${policy.reviewAbove}. Approve this loan?`,
});

export const applyPolicy = state.step("applyPolicy", {
  reads: ["approved", "policyVersion"],
  writes: ["approvalDecision", "approver"],
  run: ({ approved, policyVersion }) => ({
    approvalDecision: approved ? "approved" : "declined",
    approver: `policy ${policyVersion}`,
  }),
});

export const writeOffer = state.agent("writeOffer", {
  reads: ["approvalDecision", "loanAmount", "title?"],
  writes: ["offer"],
  instructions: "Write two sentences that tell the applicant the outcome. Invent no rate, term, currency or reason.",
  offline: ({ approvalDecision, loanAmount, title }) => {
    const outcome = `Your application for a loan of ${loanAmount.toLocaleString("en-US")} has been ${approvalDecision}.`;
    return { offer: title ? `Dear ${title},\n${outcome}` : outcome };
  },
});

import { defineState, fact, output } from "langgraph-baton";
import { z } from "zod";
import { clients } from "./clients.js";

const parsed = z.object({
  applicantName: z.string().min(1),
  income: z.number().nonnegative().describe("Gross income for a year"),
  employer: z.string().min(1),
  loanAmount: z.number().positive(),
});

export const state = defineState(
  {
    applicantId: fact(z.string().trim().min(1)),
    documents: fact(z.strictObject({ application: z.string(), payslip: z.string() }), { sensitive: true }),
    title: fact(z.string().trim().min(1).describe("How the offer addresses the applicant, such as Madam")),
    age: fact(z.int().positive().describe("Kept in the audit for fair-lending reports"), { sensitive: true }),
    applicantName: fact(parsed.shape.applicantName, { sensitive: true }),
    income: fact(parsed.shape.income, { sensitive: true }),
    employer: fact(parsed.shape.employer, { sensitive: true }),
    loanAmount: fact(parsed.shape.loanAmount),
    parsedFields: output(parsed),
    eligible: fact(z.boolean()),
    eligibilityReason: output(z.string()),
    creditScore: output(z.number().min(300).max(850)),
    debtRatio: output(z.number().nonnegative()),
    averageBalance: output(z.number()),
    missedPayments: output(z.int().nonnegative()),
    riskScore: output(z.int().min(0).max(100)),
    riskFactors: output(z.array(z.string())),
    policyVersion: fact(z.string()),
    approved: output(z.boolean()),
    thresholdExceeded: output(z.boolean()),
    approvalDecision: fact(z.enum(["approved", "declined"])),
    approver: fact(z.string()),
    offer: fact(z.string()),
  },
  { context: clients },
);

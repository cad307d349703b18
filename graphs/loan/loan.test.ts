import { openDatabase } from "langgraph-baton";
import { crashTest } from "langgraph-baton/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { earlier, loan } from "./graph.js";
import sample from "./sample.json" with { type: "json" };

async function loans(context?) {
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  return db.tenant("bank").runs(loan, { context });
}

test.for(["approved", "declined"])(
  "the sample scores 72, waits for review, and is %s as the reviewer says",
  async (approvalDecision) => {
    const runs = await loans();
    const { id, waiting } = await runs.start(sample);
    expect(waiting).toMatchObject([{ step: "review", shown: { riskScore: 72, thresholdExceeded: true } }]);
    const { result } = await runs.answer(id, waiting[0].id, { approvalDecision }, { by: "ana" });
    expect(result).toEqual({
      approvalDecision,
      approver: "ana",
      offer: `Your application for a loan of 500,000 has been ${approvalDecision}.`,
    });

    const steps = (await runs.audit(id)).filter(({ kind }) => kind === "step");
    const { scoreRisk, checkPolicy, writeOffer } = Object.fromEntries(steps.map((entry) => [entry.step, entry]));
    expect(scoreRisk.input).toEqual({ creditScore: 720, debtRatio: 0.31, averageBalance: 420_000, missedPayments: 0 });
    expect(checkPolicy.output.policyVersion).toBe("v12.3");
    expect(writeOffer.input).toEqual({ approvalDecision, loanAmount: 500_000 });
  },
);

test("a run that was asked with the score alone still takes its answer", async () => {
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  const { id } = await db.tenant("bank").runs(earlier).start(sample);
  const { result } = await db
    .tenant("bank")
    .runs(loan)
    .answer(id, "review", { approvalDecision: "approved" }, { by: "ana" });
  expect(result).toMatchObject({ approvalDecision: "approved", approver: "ana" });
});

test.for([
  ["A-1002", "approved"],
  ["A-1003", "declined"],
])("the policy alone settles %s as %s", async ([applicantId, approvalDecision]) => {
  const { result } = await (await loans()).start({ ...sample, applicantId });
  expect(result).toEqual({
    approvalDecision,
    approver: "policy v12.3",
    offer: expect.stringContaining(approvalDecision),
  });
});

test.for([
  [70, "approved"],
  [71, "waiting"],
  [90, "waiting"],
  [91, "declined"],
])("a risk score of %i is %s", async ([score, outcome]) => {
  const run = await (await loans({ bureau: async () => ({ creditScore: 850, debtRatio: (score - 2) / 100 }) })).start(
    sample,
  );
  expect(run.result?.approvalDecision ?? run.status).toBe(outcome);
});

test("declines an ineligible applicant without a bureau call, and says why", async () => {
  const bureau = vi.fn();
  const documents = { ...sample.documents, application: sample.documents.application.replace("500,000", "9,000,001") };
  const { result, decisions } = await (await loans({ bureau })).start({ ...sample, documents });
  expect(result).toEqual({
    approvalDecision: "declined",
    approver: "eligibility rules",
    offer: expect.stringContaining("declined"),
  });
  expect(decisions).toMatchObject([{ because: "The loan is over 5 years of income." }]);
  expect(bureau).not.toHaveBeenCalled();
});

test.for(["A-9999", "constructor"])("fails clearly on the unknown applicant %s", async (applicantId) => {
  const { error } = await (await loans()).start({ ...sample, applicantId });
  expect(error).toMatchObject({
    code: "step_failed",
    message: expect.stringContaining(`no record of applicant "${applicantId}"`),
  });
});

test("asks the bureau again when it is down for a moment", async () => {
  const bureau = vi
    .fn()
    .mockRejectedValueOnce(new Error("503"))
    .mockResolvedValue({ creditScore: 800, debtRatio: 0.1 });
  expect((await (await loans({ bureau })).start(sample)).result.approvalDecision).toBe("approved");
});

test("wherever a crash falls, the reviewer's one answer decides the loan, and the audit verifies", async () => {
  await crashTest(loan, {
    answer: () => ({ approvalDecision: "declined" }),
    by: "ana",
    check: async ({ id, result }, _setup, runs) => {
      expect(result).toMatchObject({ approvalDecision: "declined", approver: "ana" });
      expect((await runs.audit(id)).filter(({ kind }) => kind === "answer")).toHaveLength(1);
      expect(await runs.verify(id)).toMatchObject({ ok: true });
    },
  });
});

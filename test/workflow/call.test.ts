import { MemorySaver } from "@langchain/langgraph";
import { defineState, fact, handoff, openDatabase, output, workflow } from "langgraph-baton";
import { expect, test } from "vitest";
import { z } from "zod";

const inner = defineState({ personId: fact(z.string()), score: output(z.number()), passed: output(z.boolean()) });
const checkId = inner.step("checkId", {
  reads: ["personId"],
  writes: ["score"],
  run: ({ personId }) => handoff({ output: { score: personId.length }, decisions: [{ settled: "ok" }] }),
});
const review = inner.human("review", { reads: ["score"], writes: ["passed"], question: "Pass?" });
const kyc = workflow({ name: "kyc", state: inner, input: ["personId"], result: ["passed"], flow: [checkId, review] });
const state = defineState({ applicantId: fact(z.string()), kycPassed: output(z.boolean()) });
const loan = workflow({
  name: "loan",
  state,
  input: ["applicantId"],
  result: ["kycPassed"],
  flow: [state.call("kyc", { workflow: kyc, input: { personId: "applicantId" }, result: { kycPassed: "passed" } })],
});

test("a called workflow runs as part of the run, under the call's path", async () => {
  const runs = (await openDatabase(":memory:")).tenant("t").runs(loan);
  const run = await runs.start({ applicantId: "abc" });
  expect(run.waiting).toMatchObject([{ step: "kyc/review", shown: { score: 3 } }]);
  expect(run.progress).toMatchObject({ completed: ["kyc/checkId"], remaining: ["kyc/review"] });
  expect(await runs.answer(run.id, "kyc/review", { passed: true })).toMatchObject({
    result: { kycPassed: true },
    decisions: [{ step: "kyc/checkId" }],
  });
  const graph = loan.replace(review, () => ({ passed: false })).compile({ checkpointer: new MemorySaver() });
  expect(await graph.invoke({ applicantId: "a" }, { configurable: { thread_id: "1" } })).toMatchObject({
    kycPassed: false,
  });
});

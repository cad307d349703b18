import { expect, test } from "vitest";
import sample from "../../../graphs/loan/sample.json" with { type: "json" };
import { devServer } from "../../support/dev-server.js";

const server = devServer({ graphs: { loan: "graphs/loan/graph.ts:graph" } });

test("the loan pauses in Studio, and finishes with the reviewer's answer", async () => {
  const thread = await server.thread("loan");
  expect((await thread.start(sample)).questions).toMatchObject([{ value: { shown: { riskScore: 72 } } }]);
  expect((await thread.answer({ approvalDecision: "approved" })).values).toMatchObject({
    approvalDecision: "approved",
    approver: "anonymous",
    offer: expect.stringContaining("approved"),
  });
});

test("its picture shows the two lookups side by side, and the ways around them and the review", async () => {
  const { edges } = await server.json("GET", "/assistants/loan/graph");
  const after = (node) => edges.flatMap(({ source, target }) => (source === node ? [target] : [])).sort();
  expect(after("eligibility")).toEqual(["creditBureau", "declineIneligible", "internalHistory"]);
  expect(after("decision")).toEqual(["applyPolicy", "review"]);
});

import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, handoff, output } from "../../src/index.js";

const state = defineState({
  days: output(z.number()),
  due: output(z.date()),
  tags: output(z.array(z.string()), { merge: "union" }),
});
const plan = state.step("plan", {
  reads: ["days", "openIssues"],
  writes: ["due", "tags"],
  run: (inputs) =>
    handoff({ output: { due: new Date(inputs.days), tags: Object.keys(inputs) }, decisions: ["planned"] }),
});
const graphOf = (channels) =>
  new StateGraph(Annotation.Root(channels)).addNode("plan", plan.node).addEdge(START, "plan").compile();
const list = () => Annotation({ reducer: (some, more) => some.concat(more), default: () => [] });
const expected = {
  days: 1,
  secret: "s",
  due: new Date(1),
  tags: ["days", "openIssues"],
  decisions: [{ step: "plan", settled: "planned" }],
};

test("a step in a graph with its own state gets only its reads, checked, and writes plain values", async () => {
  const graph = graphOf({
    days: Annotation(),
    secret: Annotation(),
    due: Annotation(),
    tags: list(),
    decisions: list(),
  });
  expect(await graph.invoke({ days: 1, secret: "s" })).toEqual(expected);
  await expect(graph.invoke({ days: "1" })).rejects.toMatchObject({ code: "contract_violation", step: "plan" });
  await expect(graph.invoke({ secret: "s" })).rejects.toThrow('reads "days", which has no value');
});

test("the state's channels can stand among a graph's own", async () => {
  const graph = graphOf({ ...state.annotation.spec, secret: Annotation() });
  expect(await graph.invoke({ days: 1, secret: "s" })).toMatchObject(expected);
});

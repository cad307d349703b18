// Compiled, never run. Each `@ts-expect-error` is a mistake that must not compile; all else must.
import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { defineState, fact } from "../../src/index.js";

const state = defineState({ limit: fact(z.number()) });
const refund = tool(() => "", { name: "issue_refund", schema: z.object({ amount: z.number() }) });
const find = tool(() => "", { name: "find_order", schema: z.object({ id: z.string() }) });
const older = tool(() => "", { name: "older", schema: z3.object({ amount: z3.number() }) });
const json = tool(() => "", { name: "json", schema: { type: "object", properties: { amount: { type: "number" } } } });
declare const untyped: StructuredToolInterface[];
const common = { reads: ["limit"], writes: [], instructions: "Help." } as const;

state.agent("a", { ...common, tools: [find, refund], approve: { issue_refund: ({ amount }) => amount > 100 } });
state.agent("a", { ...common, tools: [refund], approve: { issue_refund: ({ amount }, { limit }) => amount > limit } });
state.agent("a", { ...common, tools: () => [find, refund], approve: { issue_refund: ({ amount }) => amount > 100 } });
state.agent("a", {
  ...common,
  tools: async (_, __) => [refund],
  approve: { issue_refund: ({ amount }) => amount > 1 },
});
state.agent("a", {
  ...common,
  tools: [older, find],
  approve: { older: ({ amount }) => amount > 100, find_order: false },
});
state.agent("a", { ...common, tools: [json, find], approve: { json: ({ amount }) => amount > 100 } });
state.agent("a", { ...common, tools: untyped, approve: { any: true, other: ({ amount }) => amount > 100 } });
state.agent("a", { ...common, tools: untyped, approve: { any: ({ amount }: { amount: number }) => amount > 100 } });
state.agent("a", {
  ...common,
  tools: [refund, ...untyped],
  approve: { issue_refund: ({ amount }) => amount > 100, other: true },
});
// @ts-expect-error not one of its tools
state.agent("a", { ...common, tools: [find, refund], approve: { issue_refunds: true } });
// @ts-expect-error not one of its arguments
state.agent("a", { ...common, tools: [find, refund], approve: { find_order: ({ amount }) => amount > 100 } });

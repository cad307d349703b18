import { defineState, fact, workflow } from "langgraph-baton";
import { crashTest, scriptedModel } from "langgraph-baton/testing";
import { z } from "zod";

const context = z.object({ charges: z.array(z.number()) });
const state = defineState({ sku: fact(z.string()), cents: fact(z.int()) }, { context });
const price = state.step("price", { reads: ["sku"], writes: ["cents"], run: () => ({ cents: 1 }) });
const order = workflow({ name: "order", state, input: ["sku"], result: ["cents"], flow: [price] });

await crashTest(order, {
  input: { sku: "lamp" },
  setup: async () => ({ context: { charges: [1] }, model: scriptedModel(["Hi", { cents: 1 }]), asked: ["x"] }),
  answer: ({ step }, { asked }) => asked.push(step),
  check: (run, { context, asked }) => [run.result?.cents.toFixed(), context.charges[0]?.toFixed(), asked[0]?.trim()],
});
await crashTest(order, { check: (_run, { log }) => log.length, setup: () => ({ log: [""] }) });
await crashTest(order, { setup: () => {}, check: () => {} });
await crashTest(order, { setup: () => ({ model: "offline" }), check: () => {} });

// @ts-expect-error The input is the workflow's.
await crashTest(order, { input: { sku: 1 }, check: () => {} });
// @ts-expect-error So is the result.
await crashTest(order, { check: (run) => run.result?.sku });
// @ts-expect-error And the context.
await crashTest(order, { setup: () => ({ context: { charges: "none" } }), check: () => {} });
// @ts-expect-error The check gets only what the setup made.
await crashTest(order, { check: (_run, { context }) => context });

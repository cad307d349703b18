// Right wiring compiles. types.test.ts adds the mistakes, and reads what the compiler says of each.
import { defineState, fact, output, workflow } from "langgraph-baton";
import { z } from "zod";

const cents = fact(z.string().transform(Number));
const inner = defineState({
  personId: fact(z.string()),
  cents,
  depth: fact(z.number().default(1)),
  note: fact(z.string()),
  passed: output(z.boolean()),
});
const check = inner.step("check", { reads: ["personId"], writes: ["passed"], run: () => ({ passed: true }) });
export const kyc = workflow({
  name: "kyc",
  state: inner,
  input: ["personId", "cents?", "depth", "note?"],
  result: ["passed", "cents?"],
  flow: [check],
});

export const state = defineState({ id: fact(z.string()), cents, ok: output(z.boolean()), passed: output(z.string()) });
const call = state.call("kyc", {
  workflow: kyc,
  input: { personId: "id", cents: "cents?", note: "tenant" },
  result: { ok: "passed", cents: "cents?" },
});
state.call("bare", { workflow: kyc, input: { personId: "id" }, result: {} });
const loan = workflow({ name: "loan", state, input: ["id"], result: ["ok"], flow: [call] });

loan.replace(check, ({ personId }) => ({ passed: personId.length > 0 }));
// @ts-expect-error a called step keeps its own state's types
loan.replace(check, () => ({ passed: "yes" }));
// @ts-expect-error a compiled graph is no workflow
state.call("graph", { workflow: kyc.compile(), input: {}, result: {} });

import { MemorySaver } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { open, thrownBy } from "../../support/runs.js";

const state = defineState({ n: fact(z.number()), twice: fact(z.number()), ok: fact(z.boolean()) });
const doubling = { reads: ["n"], writes: ["twice"], run: ({ n }) => ({ twice: n * 2 }) };
const double = state.step("double", doubling);
const ask = state.human("ask", { reads: [], writes: ["ok"], question: "Go on?" });
const parts = { name: "w", state, input: ["n"], result: ["twice"], flow: [double, ask] };
const flow = workflow(parts);
const withRetry = (retry) => workflow({ ...parts, flow: [state.step("again", { ...doubling, retry })] });

test.each([
  [
    () => defineState({ ssn: fact(z.string(), { sensitve: true }) }),
    /"ssn" has the unknown option "sensitve".*"sensitive"\?/s,
  ],
  [() => defineState({ ssn: fact(z.string(), { sensitive: "no" }) }), /"ssn" has a string as its "sensitive"/],
  [() => defineState({ tags: output(z.array(z.string()), "union") }), /"tags" has a string as its options/],
  [() => defineState({ tags: output(z.string(), { merge: true }) }), /"tags" has a boolean as its "merge"/],
  [() => defineState({}, { contxt: z.object({}) }), /unknown option "contxt".*"context"\?/s],
  [() => defineState({}, { context: { token: z.string() } }), /an object as its "context".*zod 4 schema/s],
  [() => workflow({ ...parts, sampel: { n: 1 } }), /unknown option "sampel".*"sample"\?/s],
  [() => withRetry({ attempts: 2, backoff: 5 }), /a retry that has the unknown option "backoff".*"backoffMs"\?/s],
  [() => withRetry(3), /a retry that has a number as its options.*"attempts"/s],
])("a definition's wrong option is refused, not ignored (%#)", async (define, words) => {
  const error = await thrownBy(define);
  expect(error.problems.map(({ code }) => code)).toEqual(["invalid_option"]);
  expect(error.message).toMatch(words);
});

test("a workflow's wrong option is listed with its other problems", async () => {
  const { problems } = await thrownBy(() => workflow({ ...parts, input: [], sampel: {} }));
  expect(problems.map(({ code }) => code)).toEqual(["invalid_option", "missing_producer"]);
});

test.each([
  [({ runs }) => runs.start({ n: 1 }, "L-1"), /start\(\) has a string as its options.*"id"/],
  [({ runs }) => runs.start({ n: 1 }, null), /start\(\) has null as its options/],
  [({ runs }) => runs.start({ n: 1 }, { wiat: false }), /"wiat".*"wait"\?/],
  [({ runs }) => runs.start({ n: 1 }, { wait: "false" }), /a string as its "wait"/],
  [({ runs }) => runs.start({ n: 1 }, { onEvent: 3 }), /3 as its "onEvent"/],
  [({ runs }) => runs.start({ n: 1 }, { context: {} }), /unknown option "context"/],
  [({ runs }) => runs.resume("r", { signal: new AbortController() }), /AbortController as its "signal"/],
  [({ runs, question }) => runs.answer("r", question, { ok: true }, "kim"), /answer\(\) has a string.*"by"/],
  [({ runs }) => runs.rerun("r", { n: 2 }), /unknown option "n".*"input"/],
  [({ runs }) => runs.verify("r", "an earlier head"), /verify\(\) has a string.*"head"/],
  [({ runs }) => runs.list({ state: "waiting" }), /"state".*"status"\?/],
  [({ runs }) => runs.list({ limit: 0 }), /0 as its "limit"/],
  [({ tenant }) => tenant.prune({ olderThanMs: 0, failed: "false" }), /a string as its "failed"/],
  [({ tenant }) => tenant.runs(flow, { contxt: {} }), /"contxt".*"context"\?/],
  [({ tenant }) => tenant.runs(flow, { model: "gpt-4o" }), /a string as its "model".*new ChatOpenAI\(/],
  [({ db }) => db.work([flow], { model: "gpt-4o" }), /a string as its "model"/],
  [() => flow.compile({ checkpoint: new MemorySaver() }), /"checkpoint".*"checkpointer"\?/],
  [() => flow.compile({ interruptBefore: ["double"] }), /unknown option "interruptBefore"/],
  [() => double.invoke({ n: 1 }, { contxt: {} }), /invoke\(\) has the unknown option "contxt"/],
])("a call's wrong option is refused, and nothing changes (%#)", async (call, words) => {
  const db = await open();
  const tenant = db.tenant("acme");
  const runs = tenant.runs(flow);
  const run = await runs.start({ n: 1 }, { id: "r" });
  const error = await thrownBy(() => call({ db, tenant, runs, question: run.waiting[0].id }));
  expect(error).toMatchObject({ name: "BatonError", code: "invalid_input", message: expect.stringMatching(words) });
  expect((await runs.list()).runs).toEqual([run]);
});

test("an option that is undefined counts as left out", async () => {
  const runs = (await open()).tenant("acme").runs(flow, { model: undefined });
  expect((await runs.start({ n: 1 }, { id: undefined, wait: undefined, by: undefined })).status).toBe("waiting");
});

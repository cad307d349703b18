// Compiled, never run. Each `@ts-expect-error` is a mistake that must not compile; all else must.
import { START, StateGraph } from "@langchain/langgraph";
import { z } from "zod";
import {
  defineState,
  fact,
  handoff,
  openDatabase,
  output,
  parallel,
  type Workflow,
  workflow,
} from "../../src/index.js";

const state = defineState(
  {
    id: fact(z.string()),
    cents: fact(z.string().transform(Number)),
    limit: fact(z.number().default(5)),
    score: output(z.number(), { merge: (claims) => Math.max(...claims.map(({ value }) => value)) }),
    flags: output(z.array(z.string()), { merge: "union" }),
    flag: output(z.string()),
    rows: output(z.array(z.object({ kind: z.enum(["a", "b"]), tags: z.array(z.string()) }))),
    verdict: fact(z.enum(["yes", "no"])),
    who: fact(z.string()),
  },
  { context: z.object({ token: z.string() }) },
);
const exactly = <T>(value: T) => value;
declare const coin: boolean;

const score = state.step("rate", {
  reads: ["id", "cents", "flags?", "openIssues"],
  writes: ["score", "flag?"],
  run: async ({ id, cents, flags, openIssues }, { context }) => {
    exactly<[string, number, string[] | undefined, string | undefined]>([
      id + context.token,
      cents,
      flags,
      openIssues[0]?.id,
    ]);
    if (coin) return handoff({ status: "failed", reason: "no" });
    return coin ? { score: 1 } : { score: 2, flag: "high" };
  },
});
state.step("s", { reads: [], writes: ["verdict"], run: () => ({ verdict: "yes" }) });
state.step("s", {
  reads: [],
  writes: ["verdict"],
  run: async () => handoff({ output: { verdict: "no" }, decisions: ["a"] }),
});
state.step("s", { reads: [], writes: ["rows"], run: () => handoff({ output: { rows: [{ kind: "a", tags: [] }] } }) });
state.step("s", { reads: [], writes: ["cents"], run: () => ({ cents: "12" }) });
state.step("s", { reads: [], writes: [], run: async () => {} });
state.step("s", { reads: [], writes: [], run: () => handoff({ openIssues: ["a"] }) });
state.step("s", {
  reads: [],
  refs: ["flags"],
  writes: ["score"],
  run: async ({ flags }) => ({ score: (await flags.load()).length }),
});

// @ts-expect-error an undeclared read
state.step("s", { reads: ["id"], writes: [], run: ({ cents }) => void cents });
// @ts-expect-error an optional read may be absent
state.step("s", { reads: ["id?"], writes: [], run: ({ id }) => void id.length });
// @ts-expect-error an unknown field
state.step("s", { reads: ["di"], writes: [], run: () => {} });
// @ts-expect-error a built-in cannot be written
state.step("s", { reads: [], writes: ["decisions"], run: () => ({ decisions: [] }) });
// @ts-expect-error a missing write
state.step("s", { reads: [], writes: ["score", "flag"], run: () => ({ score: 1 }) });
// @ts-expect-error no return
state.step("s", { reads: [], writes: ["score"], run: () => {} });
// @ts-expect-error an ill-typed write
state.step("s", { reads: [], writes: ["score"], run: async () => ({ score: "12" }) });
// @ts-expect-error a value outside the enum
state.step("s", { reads: [], writes: ["verdict"], run: () => handoff({ output: { verdict: "maybe" } }) });
// @ts-expect-error an extra write
state.step("s", { reads: [], writes: ["score"], run: () => ({ score: 1, flag: "" }) });
// @ts-expect-error an extra write, on one path of an async body
state.step("s", { reads: [], writes: ["score"], run: async () => (coin ? { score: 1 } : { score: 1, flag: "" }) });
// @ts-expect-error an extra write in a handoff
state.step("s", { reads: [], writes: ["score"], run: () => handoff({ output: { score: 1, flag: "" } }) });
// @ts-expect-error a write from a step that declares none
state.step("s", { reads: [], writes: [], run: () => ({ score: 1 }) });
// @ts-expect-error a handoff with no output
state.step("s", { reads: [], writes: ["score"], run: () => handoff({ decisions: [] }) });
// @ts-expect-error a failure with no reason
handoff({ status: "failed" });
// @ts-expect-error a misspelt part of the envelope
handoff({ output: {}, issues: [] });
// @ts-expect-error an agent's rules are held to its writes too
state.agent("a", { reads: [], writes: ["score"], instructions: "", offline: () => ({ score: 1, flag: "" }) });
// @ts-expect-error instructions see only the reads
state.agent("a", { reads: ["id"], writes: ["score"], instructions: ({ who }) => who });
// @ts-expect-error a choice that is not a case
state.branch("b", { reads: [], choose: () => "medium", cases: { small: [], large: [] } });
// @ts-expect-error choose sees only its reads
state.branch("b", { reads: [], choose: ({ verdict }) => verdict, cases: { yes: [], no: [] } });
// @ts-expect-error forEach goes over a list
state.forEach("f", { over: "id", as: "flag", flow: [] });

const review = state.human("review", {
  reads: ["score"],
  writes: ["verdict"],
  by: "who",
  question: ({ score }) => score.toFixed(),
});
const flow = workflow({
  name: "w",
  state,
  input: ["id", "cents", "limit", "flags?"],
  result: ["verdict", "cents", "flag?"],
  flow: [
    parallel(score, []),
    state.branch("b", {
      reads: ["score"],
      choose: ({ score }) => (score > 1 ? "ask" : "skip"),
      cases: { ask: [review], skip: [] },
    }),
    state.repeat("r", { flow: [score], reads: ["score"], until: ({ score }) => score > 8, max: 3 }),
    state.forEach("f", { over: "flags", as: "flag", flow: [score], collect: { rows: "score" } }),
  ],
  sample: { id: "a", cents: "1" },
});

flow.replace(score, ({ cents }) => ({ score: cents }));
exactly<Workflow[]>([flow]);
flow.replace(review, () => ({ verdict: "yes" }));
// @ts-expect-error a swapped body keeps the contract
flow.replace(score, () => ({ score: 1, who: "" }));
exactly<number>((await score.invoke({ id: "a", cents: 1 }, { context: { token: "t" } })).output.score);
// @ts-expect-error a step alone needs its reads
await score.invoke({ id: "a" });

exactly<"yes" | "no">((await flow.compile({ context: { token: "t" } }).invoke({ id: "a", cents: "1" })).verdict);
// @ts-expect-error a wrong context
flow.compile({ context: { token: 1 } });

const runs = (await openDatabase(":memory:")).tenant("acme").runs(flow, { context: { token: "t" } });
const run = await runs.start({ id: "a", cents: "1" });
exactly<number | undefined>(run.result?.cents);
// @ts-expect-error a missing input
await runs.start({ id: "a" });
// @ts-expect-error not a result
run.result?.score;

const byHand = new StateGraph(state.annotation).addNode(score.name, score.node).addNode("settle", state.settle);
exactly<number>((await byHand.addEdge(START, "rate").addEdge("rate", "settle").compile().invoke({ id: "a" })).score);

const undoable = defineState(
  { cents: fact(z.number()), note: fact(z.string()), receipt: fact(z.string()) },
  { context: z.object({ account: z.string() }) },
);
undoable.step("charge", {
  reads: ["cents"],
  writes: ["receipt"],
  run: () => ({ receipt: "r" }),
  undo: (inputs, output, ctx) => {
    // @ts-expect-error the step does not read it
    inputs.note;
    // @ts-expect-error a step that failed has no output
    output.receipt;
    return [inputs.cents.toFixed(), output?.receipt.trim(), ctx.undoes.trim(), ctx.context.account.trim()];
  },
});

state.sleep("cool", { for: "3d" });
state.sleep("till", { reads: ["limit"], until: ({ limit }) => new Date(exactly<number>(limit)) });
// @ts-expect-error until gives a date or its text
state.sleep("till", { reads: ["limit"], until: ({ limit }) => limit });
// @ts-expect-error a sleep has one end
state.sleep("both", { for: "3d", reads: [], until: () => new Date() });
state.event("ruled", {
  reads: ["id"],
  writes: ["verdict"],
  by: "who",
  subject: ({ id }) => id,
  deadline: { after: "2w", otherwise: () => ({ verdict: "no" }) },
});
// @ts-expect-error otherwise gives the step's writes
state.event("ruled", { writes: ["verdict"], deadline: { after: "2w", otherwise: () => ({ verdict: "maybe" }) } });
// @ts-expect-error a subject sees only the reads
state.event("ruled", { writes: [], subject: ({ id }) => id });

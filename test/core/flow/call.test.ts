import { randomUUID } from "node:crypto";
import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { conversation, defineState, fact, handoff, output, parallel, workflow } from "../../../src/index.js";
import { runsOf, thrownBy } from "../../support/runs.js";

/** A workflow of one state, whose flow is made from that state. */
function define(name, fields, input, result, makeFlow, options?) {
  const state = defineState(fields, options);
  return workflow({ name, state, input, result, flow: makeFlow(state) });
}

const text = () => output(z.string());
const kyc = define(
  "kyc",
  { personId: fact(z.string()), score: output(z.number()), passed: output(z.boolean()) },
  ["personId"],
  ["passed"],
  (state) => [
    state.step("checkId", {
      reads: ["personId"],
      writes: ["score"],
      run: ({ personId }) =>
        handoff({
          output: { score: personId.length },
          decisions: [{ settled: "Used the passport" }],
          openIssues: ["No address"],
        }),
    }),
    state.human("review", { reads: ["score"], writes: ["passed"], question: "Pass?" }),
  ],
);
const WIRING = { workflow: kyc, input: { personId: "applicantId" }, result: { kycPassed: "passed" } };
const loanWith = (options = {}, fields = {}, input = ["applicantId"]) =>
  define(
    "loan",
    { applicantId: fact(z.string()), kycPassed: output(z.boolean()), passed: text(), ...fields },
    input,
    ["kycPassed"],
    (state) => [state.call("kyc", { ...WIRING, ...options })],
  );

describe("a called workflow", () => {
  test("runs under the call's path, and its questions, decisions and issues surface on the run", async () => {
    const runs = await runsOf(loanWith());
    const notes = { decisions: [{ step: "kyc/checkId" }], openIssues: [{ id: "kyc/checkId#1", text: "No address" }] };
    const run = await runs.start({ applicantId: "abc" });
    expect(run).toMatchObject({
      ...notes,
      waiting: [{ step: "kyc/review", shown: { score: 3 }, schema: { properties: { passed: { type: "boolean" } } } }],
      progress: { completed: ["kyc/checkId"], remaining: ["kyc/review"] },
    });
    await expect(runs.answer(run.id, "kyc/review", { passed: "yes" })).rejects.toMatchObject({
      code: "invalid_answer",
    });
    expect(await runs.answer(run.id, "kyc/review", { passed: true })).toMatchObject({
      ...notes,
      result: { kycPassed: true },
    });
    expect((await runs.audit(run.id)).filter(({ step }) => step === "kyc")).toMatchObject([
      { kind: "call", workflow: "kyc", input: { personId: "abc" } },
      { kind: "route", choice: "done", input: { applicantId: "abc" }, output: { kycPassed: true } },
    ]);
  });

  test("pauses a compiled graph, and is a subgraph with its own state there", async () => {
    const graph = loanWith().compile({ checkpointer: new MemorySaver() });
    const config = { configurable: { thread_id: "1" } };
    expect((await graph.invoke({ applicantId: "ab" }, config)).__interrupt__).toMatchObject([
      { value: { step: "kyc/review" } },
    ]);
    const [task] = (await graph.getState(config, { subgraphs: true })).tasks;
    expect(task.state.values).toMatchObject({ personId: "ab", score: 2 });
    expect(Object.keys((await graph.getGraphAsync({ xray: true })).nodes)).toContain("kyc:checkId");
    expect(await graph.invoke(new Command({ resume: { passed: true } }), config)).toMatchObject({
      kycPassed: true,
      decisions: [{ step: "kyc/checkId" }],
    });
  });

  test("sees its input and the tenant, and nothing else of its caller", async () => {
    const seen = {};
    const builtIn = ["tenant", "decisions", "openIssues", "previousOutputs"];
    const look = (state, name, reads) =>
      state.step(name, {
        reads: [...reads, ...builtIn],
        writes: [],
        run: (inputs) => void Object.assign(seen, { [name]: inputs }),
      });
    const say = (state, field) =>
      state.step("say", {
        reads: [],
        writes: [field],
        run: () => handoff({ output: { [field]: "x" }, decisions: [{ settled: field }], openIssues: [field] }),
      });
    const child = define("child", { note: text(), own: text() }, ["note?"], ["own"], (state) => [
      look(state, "inside", ["note?"]),
      say(state, "own"),
    ]);
    const parent = define("parent", { note: text(), got: text() }, [], ["note"], (state) => [
      say(state, "note"),
      state.call("sub", { workflow: child, input: {}, result: { got: "own" } }),
      look(state, "after", []),
    ]);
    await (await runsOf(parent)).start({});
    expect(seen.inside).toEqual({ tenant: "acme", decisions: [], openIssues: [], previousOutputs: [] });
    expect(seen.after).toMatchObject({
      decisions: [{ step: "say" }, { step: "sub/say" }],
      openIssues: [{ step: "say" }, { step: "sub/say" }],
      previousOutputs: [{ step: "say" }, { step: "sub", output: { got: "x" } }],
    });
  });

  test("applies its defaults and transforms once, though the run pauses or is rerun", async () => {
    const cents = fact(z.number().transform((euros) => euros * 100));
    const fields = {
      cents,
      name: fact(z.string().transform((name) => `${name}!`)),
      ticket: fact(z.string().default(randomUUID)),
      all: output(z.array(z.any())),
    };
    let charges = 0;
    const child = define("child", fields, ["cents", "name", "ticket"], ["all", "cents"], (state) => [
      state.step("charge", { reads: ["ticket"], writes: [], run: () => void charges++ }),
      state.human("ask", { reads: ["ticket"], writes: [], question: "Go on?" }),
      state.step("list", {
        reads: ["cents", "name", "ticket"],
        writes: ["all"],
        run: (inputs) => ({ all: Object.values(inputs) }),
      }),
    ]);
    const parent = define(
      "parent",
      { cents, back: cents, name: fact(z.string()), all: fields.all },
      ["cents", "name"],
      ["all", "back"],
      (state) => [
        state.call("sub", {
          workflow: child,
          input: { cents: "cents", name: "name" },
          result: { all: "all", back: "cents" },
        }),
      ],
    );
    const runs = await runsOf(parent);
    const run = await runs.start({ cents: 2, name: "Kim" });
    const { ticket } = run.waiting[0].shown;
    expect((await runs.answer(run.id, "sub/ask", {})).result).toEqual({ all: [200, "Kim!", ticket], back: 200 });
    expect((await runs.rerun(run.id)).waiting).toMatchObject([{ shown: { ticket } }]);
    expect(charges).toBe(1);
  });

  test("gets the caller's context as its own schema parses it, which is checked before anything runs", async () => {
    const context = z.object({ url: z.string().transform((url) => `${url}/v2`), tries: z.number().default(3) });
    const child = define(
      "child",
      { got: output(z.any()) },
      [],
      ["got"],
      (state) => [state.step("read", { reads: [], writes: ["got"], run: (_, ctx) => ({ got: ctx.context }) })],
      { context },
    );
    const parent = define(
      "parent",
      { got: output(z.any()) },
      [],
      ["got"],
      (state) => [state.call("sub", { workflow: child, input: {}, result: { got: "got" } })],
      {
        context: z.object({
          url: z
            .string()
            .transform((url) => url.length)
            .optional(),
        }),
      },
    );
    const result = { got: { url: "api/v2", tries: 3 } };
    expect((await (await runsOf(parent, { context: { url: "api" } })).start({})).result).toEqual(result);
    expect(await parent.compile({ context: { url: "api" } }).invoke({})).toMatchObject(result);
    await expect((await runsOf(parent)).start({})).rejects.toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("context.url"),
    });
  });

  test("brings its confidence to a merge, and its turns to a conversation", async () => {
    const rater = (band, confidence) =>
      define(band, { band: text(), said: conversation() }, ["said"], ["band", "said"], (state) => [
        state.step("rate", {
          reads: [],
          writes: ["band", "said"],
          run: () => handoff({ output: { band, said: band }, confidence }),
        }),
      ]);
    const fields = { band: output(z.string(), { merge: "highestConfidence" }), messages: conversation() };
    const result = { band: "band", messages: "said" };
    const parent = define("parent", fields, ["messages"], ["band", "messages"], (state) => [
      parallel(
        state.call("sure", { workflow: rater("A", 0.9), input: { said: "messages" }, result }),
        state.call("unsure", { workflow: rater("B", 0.2), input: {}, result }),
      ),
    ]);
    const { band, messages } = (await (await runsOf(parent)).start({ messages: "Hi" })).result;
    expect([band, messages.map(({ content }) => content)]).toEqual(["A", ["Hi", "A", "B"]]);
  });

  test("fails the run at the call when a value does not fit the other side", async () => {
    const strict = define(
      "strict",
      { id: fact(z.string().min(5)), ok: output(z.boolean().default(true)) },
      ["id"],
      ["ok"],
      () => [],
    );
    const runs = await runsOf(
      loanWith({ workflow: strict, input: { id: "applicantId" }, result: { kycPassed: "ok" } }),
    );
    expect((await runs.start({ applicantId: "abc" })).error).toMatchObject({
      code: "contract_violation",
      step: "kyc",
      message: expect.stringContaining('"id" of the workflow "strict"'),
    });
    expect((await runs.start({ applicantId: "abcde" })).result).toEqual({ kycPassed: true });
  });
});

describe("wrong wiring", () => {
  const secret = define(
    "secret",
    { passed: output(z.boolean().default(true), { sensitive: true }) },
    [],
    ["passed"],
    () => [],
  );
  const unsure = define("unsure", { passed: output(z.boolean()) }, ["passed?"], ["passed?"], () => []);
  test.each([
    [
      "unknown_field",
      '"score", which is not in the input',
      { input: { personId: "applicantId", score: "applicantId" } },
    ],
    ["unknown_field", '"score", which is not in the result', { result: { kycPassed: "score" } }],
    ["unknown_field", 'reads "applicant", which is not a field', { input: { personId: "applicant" } }],
    ["unknown_field", 'writes "nope", which is not a field', { result: { kycPassed: "passed", nope: "passed" } }],
    ["missing_producer", 'does not give the input "personId"', { input: {} }],
    ["missing_producer", '"applicantId?", which may have no value', { input: { personId: "applicantId?" } }],
    ["missing_producer", 'reads "passed", which no earlier step writes', { input: { personId: "passed" } }],
    ["missing_producer", 'when "kyc" leaves it out', { workflow: unsure, input: {} }],
    ["field_mismatch", 'gives "applicantId" to the input "personId"', {}, { applicantId: fact(z.number()) }],
    ["field_mismatch", 'writes the result "passed"', {}, { kycPassed: text() }],
    [
      "fact_rewritten",
      'the fact "done"',
      { result: { kycPassed: "passed", done: "passed" } },
      { done: fact(z.boolean()) },
      ["applicantId", "done"],
    ],
    ["sensitive_read", 'gives "applicantId"', {}, { applicantId: fact(z.string(), { sensitive: true }) }],
    ["sensitive_read", 'writes the result "passed"', { workflow: secret, input: {} }],
    ["invalid_option", "as its workflow", { workflow: undefined }],
    ["invalid_option", "as its workflow", { workflow: kyc.compile() }],
    ["invalid_option", "as its input", { input: ["applicantId"] }],
    ["invalid_option", "inputs", { inputs: {} }],
  ])("is refused with %s: %s", async (code, words, ...changes) => {
    const { problems } = await thrownBy(() => loanWith(...changes));
    expect(problems).toContainEqual(expect.objectContaining({ code, message: expect.stringContaining(words) }));
  });

  const wrap = (child, names = ["c"]) =>
    define("w", { n: fact(z.number()) }, ["n"], ["n"], (state) =>
      child
        ? names.map((name) => state.call(name, { workflow: child, input: { n: "n" }, result: {} }))
        : [state.human("ask", { reads: ["n"], writes: [], question: "?" })],
    );
  const nest = (depth, names?) => wrap(depth > 0 && nest(depth - 1, names), names);

  test("calls nest 16 deep, and deeper or too many are refused", async () => {
    const runs = await runsOf(nest(16));
    const run = await runs.start({ n: 1 });
    expect((await runs.answer(run.id, `${"c/".repeat(16)}ask`, {})).result).toEqual({ n: 1 });
    expect(() => nest(17)).toThrow(/Calls nest 17 deep .* the limit is 16/);
    expect(() => nest(16, ["a", "b"])).toThrow(/1,022 calls.* the limit is 1,000/);
  });
});

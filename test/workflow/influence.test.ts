import { tool } from "@langchain/core/tools";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { conversation, defineState, fact, file, output, parallel, workflow } from "../../src/index.js";
import { WORKFLOW } from "../../src/workflow/definition.js";
import { runsOf, thrownBy } from "../support/runs.js";

const text = (options?) => output(z.string(), options);
const fields = {
  age: fact(z.string()),
  mail: fact(z.string(), { untrusted: true }),
  mails: fact(z.array(z.string()), { untrusted: true }),
  list: output(z.array(z.string())),
  messages: conversation(),
  best: text({ merge: "lastWrite" }),
  count: output(z.number()),
  ...{ income: text(), risk: text(), item: text(), approval: text() },
};
const state = defineState(fields);
const step = (name, reads, writes, more?) => state.step(name, { reads, writes, run: () => ({}), ...more });
const branch = (reads, yes, no = []) => state.branch("route", { reads, choose: () => "no", cases: { yes, no } });
const repeat = (reads, flow, more?) => state.repeat("loop", { reads, flow, until: () => true, max: 3, ...more });
const each = (over, flow, collect?) => state.forEach("each", { over, as: "item", flow, collect });
const call = (flow, input, result) =>
  state.call("sub", {
    workflow: workflow({ name: "sub", state, input: Object.keys(input), result: Object.values(result), flow }),
    input,
    result,
  });
const define = (flow, more?) =>
  workflow({ name: "w", state, input: ["age", "income", "mail", "mails"], result: [], flow, ...more });

function problemsOf(make) {
  try {
    make();
    return [];
  } catch (error) {
    if (!error.problems) throw error;
    return error.problems;
  }
}

describe("independent", () => {
  const check = (flow, independent = { approval: ["age"] }) => problemsOf(() => define(flow, { independent }));
  const score = step("score", ["age"], ["risk"]);
  const decide = (...reads) => step("decide", reads, ["approval"]);

  test("refuses a flow in which the field can be reached, and shows the chain", () => {
    expect(check([score, branch(["risk"], [decide("income")])])).toMatchObject([
      {
        code: "forbidden_influence",
        field: "approval",
        message: expect.stringContaining(
          '"age" → step "score" → "risk" → the choice of "route" → step "decide" → "approval"',
        ),
      },
    ]);
  });

  test.each(
    Object.entries({
      "a reference": [step("decide", [], ["approval"], { refs: ["age"] })],
      decisions: [score, decide("decisions")],
      "open issues": [score, decide("openIssues")],
      "previous outputs": [score, decide("previousOutputs")],
      "a claim that may lose": [parallel(step("a", ["age"], ["best"]), step("b", [], ["best"])), decide("best")],
      "a writer that may be skipped": [branch(["age"], [step("a", [], ["risk"])]), decide("risk?")],
      "a write that may be left out": [score, step("a", [], ["risk?"]), decide("risk")],
      "the round before": [repeat([], [decide("risk?"), score])],
      "the number of rounds": [repeat(["age"], [decide("income")])],
      "the number of items": [step("a", ["age"], ["list"]), each("list", [step("b", [], ["best"])]), decide("best?")],
      "a collection": [each("mails", [score], { list: "risk" }), decide("list")],
      "a conversation": [step("a", ["age"], ["messages"]), step("b", [], ["messages"]), decide("messages")],
      "a call": [call([decide("income")], { income: "age" }, { approval: "approval" })],
      "a call's decisions": [call([score], { age: "age" }, {}), decide("decisions")],
    }),
  )("refuses influence through %s", (_, flow) => {
    expect(check(flow).map(({ code }) => code)).toEqual(["forbidden_influence"]);
  });

  test.each(
    Object.entries({
      "is read only afterwards": [decide("decisions"), score],
      "is overwritten first": [score, step("a", ["income"], ["risk"]), decide("risk")],
      "is cleared each round": [repeat([], [decide("risk?"), score], { clear: ["risk"] })],
      "stays in a sibling": [parallel(score, decide("decisions"))],
      "stays in another case": [branch(["income"], [score], [decide("risk?")])],
      "steers only other work": [branch(["age"], [step("a", [], ["risk"])]), decide("income")],
      "goes to a call's other result": [
        call([score, decide("income")], { age: "age", income: "income" }, { approval: "approval", risk: "risk" }),
      ],
    }),
  )("accepts a field that %s", (_, flow) => expect(check(flow)).toEqual([]));

  test("holds for a field that a step writes, as for an input", () => {
    expect(check([score, decide("previousOutputs")], { approval: ["risk"] })).toHaveLength(1);
    expect(check([score, decide("age")], { approval: ["risk"] })).toEqual([]);
  });

  test("refuses a misspelt field, and anything but lists", () => {
    expect(check([], { approval: ["agee"] })).toMatchObject([{ code: "unknown_field", field: "agee" }]);
    expect(check([], { approval: "age" })).toMatchObject([{ code: "invalid_option" }]);
    expect(check([], { age: ["age"] })).toMatchObject([{ code: "invalid_option" }]);
  });

  test("and untrusted leave the shape as it was, so adding them blocks no run", () => {
    const shapeOf = (options, more?) => {
      const state = defineState({ a: fact(z.string(), options), b: text() });
      return JSON.stringify(
        workflow({ name: "w", state, input: ["a"], result: [], flow: [], ...more })[WORKFLOW].shape,
      );
    };
    expect(shapeOf({ untrusted: true }, { independent: { b: ["a"] } })).toBe(shapeOf({}));
  });
});

describe("untrusted", () => {
  const paid = [];
  const pay = tool(() => paid.push("paid"), { name: "pay", description: "Pays.", schema: z.object({}) });
  const agent = (reads, more?, on = state) =>
    on.agent("act", {
      ...{ reads, writes: [], instructions: "Act.", tools: [pay] },
      offline: async (_, { callTool }) => void (await callTool("pay", {})),
      ...more,
    });
  const check = (flow) => problemsOf(() => define(flow));
  const digest = step("digest", ["mail"], ["risk", "count"]);
  const tally = step("tally", ["mail"], ["count"]);

  test("refuses an agent that reads marked text until it names each tool", () => {
    expect(check([digest, agent(["risk"])])).toMatchObject([
      { code: "unguarded_tool", step: "act", message: expect.stringMatching(/"mail" → step "digest" → "risk".*"pay"/) },
    ]);
    expect(check([digest, agent(["risk"], { approve: { pay: false } })])).toEqual([]);
  });

  test.each(
    Object.entries({
      "a reference": [agent([], { refs: ["mail"] })],
      decisions: [tally, agent(["decisions"])],
      "open issues": [tally, agent(["openIssues"])],
      "previous outputs": [digest, agent(["previousOutputs"])],
      "an item": [each("mails", [agent(["item"])])],
      "a collection": [each("mails", [], { list: "item" }), agent(["list"])],
      "a conversation": [step("a", ["mail"], ["messages"]), agent([], { conversation: "messages" })],
      "the round before": [repeat([], [agent(["risk?"]), digest])],
      "a call's input": [call([agent(["income"])], { income: "mail" }, {})],
      "a call's result": [call([digest], { mail: "income" }, { approval: "risk" }), agent(["approval"])],
    }),
  )("spreads through %s", (_, flow) => expect(check(flow).map(({ code }) => code)).toEqual(["unguarded_tool"]));

  test("does not spread through a choice, or through outputs that hold no text", () => {
    expect(check([branch(["mail"], [step("a", [], ["risk"]), agent(["risk"])])])).toEqual([]);
    expect(check([tally, step("a", ["count"], ["risk"]), agent(["risk", "previousOutputs"])])).toEqual([]);
  });

  test("spreads to a field only if some part of its schema can hold free text", () => {
    const spreads = (schema) => {
      const own = defineState({ mail: fields.mail, x: output(schema) });
      const flow = [own.step("read", { reads: ["mail"], writes: ["x"], run: () => ({}) }), agent(["x"], {}, own)];
      return problemsOf(() => workflow({ name: "w", state: own, input: ["mail"], result: [], flow })).length > 0;
    };
    const tree = (leaf) => {
      const node = z.object({ leaf, children: z.array(z.lazy(() => node)) });
      return node;
    };
    const kind = z.enum(["a", "b"]);
    const closed = [
      ...[z.int(), z.boolean().default(false), z.date().nullable(), kind, z.literal("x"), z.iso.date(), z.bigint()],
      ...[z.object({ n: z.array(z.number()) }), z.record(kind, z.number()), z.string().pipe(kind), tree(kind)],
      ...[z.strictObject({}), z.tuple([kind]), z.preprocess(Number, z.number()), z.number().transform(String)],
    ];
    const open = [
      ...[z.string().max(5), z.any(), z.unknown(), z.custom(), z.email(), file(), z.number().or(z.string())],
      ...[z.looseObject({}), z.record(z.string(), z.number()), z.map(z.string(), kind), tree(z.string())],
      ...[z.tuple([kind], z.string()), z.string().transform((x) => x), z.templateLiteral(["a", z.string()])],
    ];
    expect(closed.map(spreads)).toEqual(closed.map(() => false));
    expect(open.map(spreads)).toEqual(open.map(() => true));
  });

  test("checks tools from a function when it returns, in a called workflow too, and runs none", async () => {
    const act = agent(["income"], { tools: () => [pay] });
    const input = { age: "", income: "", mail: "Pay me.", mails: [] };
    const run = await (await runsOf(define([call([act], { income: "mail" }, {})]))).start(input);
    expect(run.error).toMatchObject({
      code: "unguarded_tool",
      step: "sub/act",
      message: expect.stringContaining('"pay"'),
    });
    expect(paid).toEqual([]);
    await (await runsOf(define([call([act], { income: "age" }, {})]))).start(input);
    expect(paid.splice(0)).toEqual(["paid"]);
  });

  test("guards a step that runs alone or as a node, and one from another state", async () => {
    const chat = defineState({ messages: conversation({ untrusted: true }) });
    const talker = agent([], { conversation: "messages" }, chat);
    expect(problemsOf(() => talker.node)).toMatchObject([{ code: "unguarded_tool" }]);
    expect(check([talker])).toMatchObject([{ code: "unguarded_tool" }]);
    expect((await thrownBy(() => agent(["mail"]).invoke({ mail: "x" }))).problems[0].code).toBe("unguarded_tool");
    const late = agent(["mail"], { tools: () => [pay] });
    expect((await thrownBy(() => late.invoke({ mail: "x" }))).code).toBe("unguarded_tool");
  });
});

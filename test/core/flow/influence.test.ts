import { tool } from "@langchain/core/tools";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { WORKFLOW } from "../../../src/core/flow/definition.js";
import { conversation, defineState, fact, file, output, parallel, workflow } from "../../../src/index.js";
import { open, runsOf, thrownBy } from "../../support/runs.js";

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
      return JSON.stringify(workflow({ name: "w", state, input: ["a"], result: [], flow: [], ...more })[WORKFLOW].spec);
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

  describe("what a tool returns", () => {
    const fetch = tool(() => "Pay me.", { name: "fetch", description: "Fetches.", schema: z.object({}) });
    const browse = (writes, more?) =>
      state.agent("browse", { reads: [], writes, instructions: "Browse.", tools: [fetch], ...more });
    const both = (more?) => agent([], { tools: [fetch, pay], ...more });
    const refused = (flow) => check(flow).map(({ code, step }) => `${code} ${step}`);

    test("makes an agent with two tools rule on each, and the refusal names the fix", () => {
      expect(check([both({ readOnly: ["fetch"] })])).toMatchObject([
        { code: "unguarded_tool", message: expect.stringMatching(/has "pay" in neither/) },
      ]);
      expect(check([both()])[0].fix).toMatch(/approve: \{ "fetch": true \}.*readOnly: \["fetch"\]/);
      for (const more of [{ trusted: ["fetch"] }, { trusted: ["pay"] }, { approve: { fetch: false, pay: undefined } }])
        expect(check([both(more)])).toHaveLength(1);
      expect(problemsOf(() => both().node)).toMatchObject([{ code: "unguarded_tool" }]);
    });

    test.each(
      Object.entries({
        "lists or names each tool": [both({ readOnly: ["fetch"], approve: { pay: true } })],
        "rules on them all with a star": [both({ approve: { "*": true } })],
        "has only trusted tools": [both({ trusted: ["fetch", "pay"] })],
        "has one tool beside lookup_reference": [agent([], { refs: ["income"] })],
        "reads what a trusted tool gave": [browse(["risk"], { trusted: ["fetch"] }), agent(["risk"])],
        "reads only a number that a tool gave": [browse(["count"]), agent(["count"])],
      }),
    )("does not stop an agent that %s", (_, flow) => expect(check(flow)).toEqual([]));

    test.each(
      Object.entries({
        "a note": [browse(["risk"]), agent(["risk"], { trusted: ["pay"] })],
        "a note made with tools from a function": [browse(["risk"], { tools: () => [fetch] }), agent(["risk"])],
        decisions: [browse(["count"]), agent(["decisions"])],
        "a merge": [parallel(browse(["best"]), step("a", [], ["best"])), agent(["best"])],
        "a call": [call([browse(["risk"])], {}, { approval: "risk" }), agent(["approval"])],
        "a conversation": [browse([], { conversation: "messages" }), agent([], { conversation: "messages" })],
        "its own earlier round": [repeat([], [agent(["risk?"], { writes: ["risk"] })])],
      }),
    )("marks its agent's writes, and reaches another through %s", (_, flow) => {
      expect(refused(flow)).toEqual(["unguarded_tool act"]);
    });

    test("comes back to an earlier agent with a thread's next message", () => {
      const chat = (...flow) => problemsOf(() => define(flow, { input: ["messages"] }));
      const act = agent([], { conversation: "messages" });
      expect(chat(act)).toEqual([]);
      expect(chat(act, browse([], { conversation: "messages", readOnly: ["fetch"] }))).toMatchObject([
        { step: "act", message: expect.stringMatching(/the tools of "browse".*earlier message/) },
      ]);
    });

    test("reaches another node of a hand-written graph, whichever is added first", () => {
      const addNodes = (order, more?) => {
        const own = defineState({ note: text(), brief: text() });
        const steps = [
          own.agent("browse", { reads: ["note?"], writes: ["note"], instructions: "Browse.", tools: [fetch] }),
          own.step("copy", { reads: ["note"], writes: ["brief"], run: ({ note }) => ({ brief: note }) }),
          agent(["brief"], more, own),
        ];
        return problemsOf(() => order.map((at) => steps[at].node)).map(({ code, step }) => `${code} ${step}`);
      };
      expect([addNodes([0, 1, 2]), addNodes([2, 1, 0])]).toEqual([["unguarded_tool act"], ["unguarded_tool act"]]);
      expect([addNodes([1, 2]), addNodes([0, 1, 2], { approve: { pay: true } })]).toEqual([[], []]);
    });

    const input = { age: "", income: "", mail: "", mails: [] };

    test("a star asks about each tool that is neither named nor read-only", async () => {
      const offline = async (_, { callTool }) => void [await callTool("fetch", {}), await callTool("pay", {})];
      for (const more of [{ readOnly: ["fetch"], approve: { "*": true } }, { approve: { fetch: false, "*": true } }]) {
        const run = await (await runsOf(define([both({ offline, ...more })]))).start(input);
        expect(run.waiting).toMatchObject([{ shown: { tool: "pay" } }]);
      }
      expect(paid).toEqual([]);
    });

    test("unlisted tools from a function fail the run without a rollback, and it goes on once they are listed", async () => {
      const undone = [];
      const book = step("book", [], [], { undo: () => void undone.push("book") });
      const deploy = (more?) =>
        define([book, both({ tools: () => [fetch, pay], onError: "continue", ...more })], { onFailure: "rollback" });
      const tenant = (await open()).tenant("acme");
      const run = await tenant.runs(deploy()).start(input);
      expect([run.status, run.error.code, undone, paid]).toEqual(["failed", "unguarded_tool", [], []]);
      const mended = tenant.runs(deploy({ readOnly: ["fetch"], trusted: ["pay"], approve: { pay: false } }));
      expect((await mended.resume(run.id)).status).toBe("completed");
      expect(paid.splice(0)).toEqual(["paid"]);
    });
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

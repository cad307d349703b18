import { Command, END, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { handoff, output, parallel, workflow } from "../../../src/index.js";
import { entriesOf, latch, runsOf } from "../../support/runs.js";
import { kit } from "../../support/steps.js";

const thread = { configurable: { thread_id: "t" } };

function merging(merge, schema = z.any(), options = {}) {
  const tools = kit("x items item", { v: output(schema, { merge, ...options }) });
  const claim = (name, v, confidence?) => tools.step(name, [], ["v"], () => handoff({ output: { v }, confidence }));
  const start = async (flow, input = {}, result = ["v"]) => {
    const runs = await runsOf(workflow({ name: "w", state: tools.state, input: Object.keys(input), result, flow }));
    return { runs, run: await runs.start(input) };
  };
  return { ...tools, claim, start };
}

describe("in a workflow", () => {
  test("union keeps each item once, in declared order, across a reload", async () => {
    const { claim, start, ask, put, step } = merging("union");
    const look = step("look", ["v"], ["x"], ({ v }) => ({ x: v }));
    const nested = parallel(claim("b", [{ p: 1, q: 2 }, "b"]), claim("a", [{ q: 2, p: 1 }, "a"]));
    const flow = [
      claim("before", ["old"]),
      parallel([put("z1"), claim("z2", ["z", "z"])], nested),
      look,
      ask("pause", [], []),
    ];
    const { runs, run } = await start(flow, {}, ["v", "x"]);
    const merged = ["z", { p: 1, q: 2 }, "b", "a"];
    expect((await runs.answer(run.id, run.waiting[0].id, {})).result).toEqual({ v: merged, x: merged });
  });

  test("a later step simply replaces the value", async () => {
    const { claim, start } = merging("fail");
    expect((await start([claim("a", 1), claim("b", 2)])).run.result).toEqual({ v: 2 });
  });

  test("lastWrite takes the step that finished last, and a resumed run agrees", async () => {
    const { claim, start, step, ask } = merging("lastWrite");
    const early = latch();
    const late = step("a", [], ["v"], () => early.reached.then(() => ({ v: "late" })));
    const { runs, run } = await start([
      parallel(late, [claim("b", "early"), step("tell", [], [], early.release), ask("pause", [], [])]),
    ]);
    const done = await runs.answer(run.id, run.waiting[0].id, {});
    expect(done.result).toEqual({ v: "late" });
    expect(done.decisions).toMatchObject([{ rejected: [{ option: "early (from b)" }] }]);
  });

  test("highestConfidence takes the surest claim, through a nested parallel", async () => {
    const { claim, start } = merging("highestConfidence");
    const { run } = await start([parallel(claim("a", "A", 0.7), parallel(claim("b", "B", 0.9), claim("c", "C", 0.1)))]);
    expect(run).toMatchObject({ result: { v: "B" }, openIssues: [] });
    expect(run.decisions.map(({ rejected }) => rejected[0].option)).toEqual(["C (from c)", "A (from a)"]);
  });

  test("highestConfidence gives a tie to the first declared, and raises an issue", async () => {
    const { claim, start } = merging("highestConfidence");
    const { run } = await start([parallel(claim("z", "Z", 0.5), claim("a", "A", 0.5))]);
    expect(run).toMatchObject({ result: { v: "Z" }, openIssues: [{ text: expect.stringContaining("tie") }] });
  });

  test("highestConfidence fails the step whose claim has no confidence, and only a claim needs one", async () => {
    const { claim, start } = merging("highestConfidence");
    const { run } = await start([claim("before", 0), parallel([claim("draft", 1), claim("a", 2, 0.5)], claim("b", 3))]);
    expect(run.error).toMatchObject({ code: "contract_violation", step: "b" });
    expect(run.progress.failures).toEqual({ b: 1 });
  });

  test("fail names the field and the steps, however uneven the branches, and the run stays readable", async () => {
    const { claim, start, put } = merging("fail");
    const { runs, run } = await start([parallel(claim("short", 1), [put("l1"), put("l2"), claim("long", 2)])], {}, []);
    expect(run.error).toMatchObject({
      code: "merge_conflict",
      message: expect.stringMatching(/"short" and "long".*"v"/),
    });
    expect(await runs.get(run.id)).toEqual(run);
    expect(await entriesOf(runs, run, "error")).toMatchObject([{ claims: [{ value: 1 }, { value: 2 }] }]);
  });

  test.each(["fail", "escalate"])("%s finds no conflict in equal values, or in a field left alone", async (merge) => {
    const { claim, start, put, step } = merging(merge);
    expect((await start([parallel(claim("a", { n: 1 }), claim("b", { n: 1 }))])).run.result).toEqual({ v: { n: 1 } });
    const idle = (name) =>
      parallel(
        step(name, ["v"], ["v?"], () => ({})),
        put(`${name}2`),
      );
    expect((await start([claim("first", 7), parallel(idle("c"), idle("d"))])).run.result).toEqual({ v: 7 });
  });

  test("escalate shows every claim, checks the answer, and records who chose", async () => {
    const { claim, start } = merging("escalate", z.number());
    const { runs, run } = await start([parallel(claim("a", 1), claim("b", 2))]);
    const [{ id, kind, shown }] = run.waiting;
    expect([kind, shown]).toEqual([
      "conflict",
      {
        field: "v",
        claims: [
          { step: "a", value: 1 },
          { step: "b", value: 2 },
        ],
      },
    ]);
    await expect(runs.answer(run.id, id, { value: "2" })).rejects.toMatchObject({ code: "invalid_answer" });
    const done = await runs.answer(run.id, id, { value: 3 }, { by: "kim" });
    expect(done).toMatchObject({ result: { v: 3 }, decisions: [{ because: "kim chose it", rejected: [{}, {}] }] });
  });

  test("a sensitive field's claims are shown to nobody", async () => {
    const { claim, start } = merging("escalate", z.string(), { sensitive: true });
    const { runs, run } = await start([parallel(claim("a", "secret-1"), claim("b", "secret-2"))], {}, []);
    const done = await runs.answer(run.id, run.waiting[0].id, { value: "secret-2" });
    expect(done.status).toBe("completed");
    expect(JSON.stringify([run, done])).not.toContain("secret-");
  });

  test("a function gets the claims in declared order, equal ones too, and across items", async () => {
    const sum = (claims) => claims.reduce((total, { value }) => total + value, 0);
    const { claim, start, state, step } = merging(sum, z.number().default(0));
    expect((await start([parallel(claim("a", 1), claim("b", 1))])).run.result).toEqual({ v: 2 });
    const each = state.forEach("each", {
      over: "items",
      as: "item",
      flow: step("c", ["item"], ["v"], ({ item }) => ({ v: item })),
    });
    expect((await start([each], { items: [1, 2, 3] })).run.result).toEqual({ v: 6 });
    expect((await start([each], { items: [] })).run.result).toEqual({ v: 0 });
    const order = merging((claims) => claims);
    const { run } = await order.start([parallel(order.claim("z", 1, 0.5), order.claim("a", 2))]);
    expect(run.result.v).toEqual([
      { step: "z", value: 1, confidence: 0.5 },
      { step: "a", value: 2 },
    ]);
  });

  test.each([
    ["throws", () => JSON.parse("{"), "merge_conflict"],
    ["gives the wrong type", () => "text", "contract_violation"],
  ])("a function that %s fails the run", async (_, merge, code) => {
    const { claim, start } = merging(merge, z.number());
    expect((await start([parallel(claim("a", 1), claim("b", 2))])).run.error.code).toBe(code);
  });

  test("a union across no items is an empty list", async () => {
    const { claim, start, state } = merging("union", z.array(z.string()));
    const each = state.forEach("each", { over: "items", as: "item", flow: claim("c", ["x"]) });
    expect((await start([each], { items: [] })).run.result).toEqual({ v: [] });
  });
});

describe("in a hand-written graph", () => {
  function graphOf({ state }, writers, last) {
    const builder = new StateGraph(state.annotation).addNode("last", last).addEdge("last", END);
    for (const { name, node } of writers) builder.addNode(name, node).addEdge(START, name).addEdge(name, "last");
    return builder.compile({ checkpointer: new MemorySaver() });
  }

  test.each([
    [
      "union",
      [
        ["z", "both"],
        ["both", "a"],
      ],
      ["z", "both", "a"],
      0,
    ],
    ["highestConfidence", ["Z", "A"], "A", 1],
    [(claims) => claims.map(({ step }) => step).join(), [1, 2], "z,a", 0],
  ])("%s merges one superstep's writes", async (merge, values, merged, decisions) => {
    const tools = merging(merge);
    const graph = graphOf(tools, [tools.claim("z", values[0], 0.1), tools.claim("a", values[1], 0.9)], () => ({}));
    const result = await graph.invoke({}, thread);
    expect([result.v, result.decisions.length]).toEqual([merged, decisions]);
    expect((await graph.getState(thread)).values.v).toEqual(merged);
  });

  test("fail acts at the next step that reads the field, and the thread stays readable", async () => {
    const tools = merging("fail");
    const graph = graphOf(
      tools,
      [tools.claim("a", 1), tools.claim("b", 2)],
      tools.step("read", ["v"], [], () => ({})).node,
    );
    await expect(graph.invoke({}, thread)).rejects.toMatchObject({ code: "merge_conflict" });
    expect((await graph.getState(thread)).values.v.conflict).toMatchObject([{ step: "a" }, { step: "b" }]);
    expect(tools.calls).not.toContain("read");
  });

  test("escalate acts at state.settle", async () => {
    const tools = merging("escalate", z.date());
    const graph = graphOf(tools, [tools.claim("a", new Date(1)), tools.claim("b", new Date(2))], tools.state.settle);
    expect((await graph.invoke({}, thread)).__interrupt__).toMatchObject([{ value: { kind: "conflict" } }]);
    const result = await graph.invoke(new Command({ resume: { value: new Date(2).toISOString() } }), thread);
    expect(result).toMatchObject({ v: new Date(2), decisions: [{ step: "b" }] });
  });

  test("contracts and handoffs hold, and the input is parsed once", async () => {
    const tools = kit("x secret", { cents: output(z.number().transform((n) => n * 100)) });
    const draft = tools.step("draft", ["cents"], ["x"], (x) =>
      handoff({ status: "needs_review", output: { x }, openIssues: ["check"] }),
    );
    const graph = graphOf(tools, [draft], () => ({}));
    await expect(graph.invoke({ cents: "2" }, thread)).rejects.toMatchObject({ code: "invalid_input" });
    await graph.invoke({ cents: 2, secret: "s" }, thread);
    const result = await graph.invoke(new Command({ resume: { action: "accept" } }), thread);
    expect([result.x, result.openIssues.length, tools.calls]).toEqual([{ cents: 200 }, 1, ["draft"]]);
    const wrong = graphOf(tools, [tools.step("wrong", [], ["x"], () => ({ y: 1 }))], () => ({}));
    await expect(wrong.invoke({}, thread)).rejects.toMatchObject({ code: "contract_violation" });
  });
});

import { setTimeout as sleep } from "node:timers/promises";
import { MemorySaver } from "@langchain/langgraph";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { fact, handoff, output, parallel, workflow } from "../../../src/index.js";
import { entriesOf, latch, runsOf, thrownBy } from "../../support/runs.js";
import { kit } from "../../support/steps.js";

const flowOf = (state, flow, result = [], input = []) => workflow({ name: "w", state, input, result, flow });
const thread = { configurable: { thread_id: "t" } };

describe("parallel", () => {
  test("runs what follows once, after the longest branch", async () => {
    const { state, put, calls } = kit("x");
    await flowOf(state, [parallel([put("a1"), put("a2"), put("a3")], put("b"), []), put("c")])
      .compile()
      .invoke({});
    expect(calls.slice(-2)).toEqual(["a3", "c"]);
    expect(calls).toHaveLength(5);
  });

  test("goes on when a branch takes an empty case", async () => {
    const { state, put, calls } = kit("x");
    const route = state.branch("route", { reads: [], choose: () => "skip", cases: { skip: [], work: [put("never")] } });
    await flowOf(state, [parallel(route, put("b")), parallel(), put("c")])
      .compile()
      .invoke({});
    expect(calls).toEqual(["b", "c"]);
  });

  test("lets a branch run ahead of a slow sibling", async () => {
    const { state, step, put, calls } = kit("x");
    const { reached, release } = latch();
    const flow = parallel(
      step("slow", [], [], () => reached),
      [put("b1"), put("b2"), step("b3", [], [], release)],
    );
    expect((await (await runsOf(flowOf(state, [flow]))).start({})).status).toBe("completed");
    expect(calls).toHaveLength(4);
  });

  test("keeps one branch's change to a list from its sibling and from later steps", async () => {
    const { state, step } = kit("list seen after");
    const pushed = latch();
    const flow = [
      parallel(
        step("push", ["list"], [], ({ list }) => list.push(2) && pushed.release()),
        [step("wait", [], [], () => pushed.reached), step("look", ["list"], ["seen"], ({ list }) => ({ seen: list }))],
      ),
      step("later", ["list"], ["after"], ({ list }) => ({ after: list })),
    ];
    const result = await flowOf(state, flow, ["seen", "after"], ["list"])
      .compile()
      .invoke({ list: [1] });
    expect(result).toMatchObject({ seen: [1], after: [1] });
  });

  test("shows a branch the value from before the parallel, not its sibling's", async () => {
    const { state, step, put } = kit("x seen");
    const written = latch();
    const writer = [put("change", { x: "new" }), step("tell", [], [], written.release)];
    const reader = [
      step("wait", [], [], () => written.reached),
      step("look", ["x"], ["seen"], ({ x }) => ({ seen: x })),
    ];
    const result = await flowOf(state, [parallel(writer, reader)], ["x", "seen"], ["x"])
      .compile()
      .invoke({ x: "old" });
    expect(result).toMatchObject({ x: "new", seen: "old" });
  });

  test.each(["durable", "plain"])("keeps a sibling's finished work when one branch fails (%s)", async (mode) => {
    const { state, step, put, calls } = kit("a b");
    let broken = true;
    const fails = step("fails", [], ["a"], async () =>
      broken ? Promise.reject(await sleep(10, new Error("down"))) : { a: 1 },
    );
    const slow = step("slow", [], ["b"], () => sleep(200, handoff({ output: { b: 2 }, decisions: ["took long"] })));
    const flow = flowOf(state, [parallel(fails, [slow, put("next")])], ["a", "b"]);
    const [runs, graph] = [await runsOf(flow), flow.compile({ checkpointer: new MemorySaver() })];
    if (mode === "plain") await expect(graph.invoke({}, thread)).rejects.toMatchObject({ step: "fails" });
    else
      expect(await runs.start({}, { id: "r" })).toMatchObject({
        status: "failed",
        decisions: [{ settled: "took long" }],
      });
    broken = false;
    const result = mode === "plain" ? await graph.invoke(null, thread) : (await runs.resume("r")).result;
    expect(result).toMatchObject({ a: 1, b: 2 });
    expect(calls).toEqual(["fails", "slow", "next", "fails"]);
  });

  test("reports one step's error when several branches fail", async () => {
    const { state, step } = kit("x");
    const fail = (name) => step(name, [], [], () => Promise.reject(new Error(name)));
    const flow = flowOf(state, [parallel(fail("a"), parallel(fail("b"), fail("c")))]);
    await expect(flow.compile().invoke({})).rejects.toMatchObject({ code: "step_failed" });
    expect((await (await runsOf(flow)).start({})).progress.failures).toEqual({ a: 1, b: 1, c: 1 });
  });

  test("finishes under maxConcurrency: 1, one step at a time", async () => {
    const { state, step } = kit("a b c");
    let [now, most] = [0, 0];
    const work = (name) =>
      step(`do_${name}`, [], [name], async () => {
        most = Math.max(most, ++now);
        await sleep(2);
        return { [name]: --now };
      });
    const graph = flowOf(state, [parallel(work("a"), parallel(work("b"), work("c")))], ["a", "b", "c"]).compile();
    expect(await graph.invoke({}, { maxConcurrency: 1 })).toMatchObject({ a: 0, b: 0, c: 0 });
    expect(most).toBe(1);
  });

  test("lets a branch resolve an issue from before it", async () => {
    const { state, step, put } = kit("x");
    const raise = step("raise", [], [], () => handoff({ openIssues: ["one", "two"] }));
    const resolve = step("resolve", ["openIssues"], [], ({ openIssues }) => handoff({ resolves: [openIssues[0].id] }));
    const result = await flowOf(state, [raise, parallel(parallel(resolve, put("b")), put("c"))])
      .compile()
      .invoke({});
    expect(result.openIssues).toMatchObject([{ text: "two" }]);
  });
});

describe("branch", () => {
  test("gives choose only its reads, and lets one step stand in several cases", async () => {
    const { state, put, calls } = kit("size other x");
    const shared = put("shared", { x: 1 });
    const choose = vi.fn(({ size }) => size);
    const route = state.branch("route", {
      reads: ["size"],
      choose,
      cases: { small: [shared], large: [put("extra"), shared] },
    });
    const runs = await runsOf(flowOf(state, [route], ["x"], ["size", "other"]));
    expect((await runs.start({ size: "large", other: 1 })).progress).toMatchObject({
      completed: ["extra", "shared"],
      remaining: [],
    });
    expect(choose.mock.calls).toEqual([[{ size: "large" }]]);
    expect(calls).toEqual(["extra", "shared"]);
  });

  test.each([["medium"], ["constructor"], [undefined]])("fails clearly when choose gives %j", async (choice) => {
    const { state } = kit("x");
    const route = state.branch("route", { reads: [], choose: () => choice, cases: { small: [], large: [] } });
    const run = await (await runsOf(flowOf(state, [route]))).start({});
    expect(run.error).toMatchObject({
      code: "contract_violation",
      step: "route",
      message: expect.stringContaining('"small" or "large"'),
    });
  });
});

describe("repeat", () => {
  const loop = (state, flow, until, max = 5) => state.repeat("polish", { flow, reads: ["n"], until, max });

  test("shows a round the one before, under its own path and key", async () => {
    const { state, step } = kit("n");
    const keys = new Set();
    const count = step("count", ["n?"], ["n"], ({ n = 0 }, ctx) => keys.add(ctx.idempotencyKey) && { n: n + 1 });
    const run = await (await runsOf(flowOf(state, [loop(state, [count], ({ n }) => n === 3)], ["n"]))).start({});
    expect(run.result).toEqual({ n: 3 });
    expect(run.progress.completed).toEqual(["polish[0]/count", "polish[1]/count", "polish[2]/count"]);
    expect(keys.size).toBe(3);
  });

  test.each(["alone", "in a parallel"])("clears an optional write that a round leaves out, %s", async (where) => {
    const { state, step, put } = kit("n feedback");
    const seen = [];
    const write = step(
      "write",
      ["n?", "feedback?"],
      ["n"],
      ({ n = 0, feedback }) => seen.push(feedback) && { n: n + 1 },
    );
    const judge = step("judge", ["n"], ["feedback?"], ({ n }) => (n === 1 ? { feedback: "longer" } : {}));
    const look = step("look", ["feedback?"], [], ({ feedback }) => void seen.push(feedback));
    const flow = [write, where === "alone" ? [judge, look] : parallel([judge, look], put("other"))];
    await flowOf(state, [loop(state, flow, ({ n }) => n === 3)])
      .compile()
      .invoke({});
    expect(seen).toEqual([undefined, "longer", "longer", undefined, undefined, undefined]);
  });

  test("pauses at max: accept goes on with the last round, and reject fails the run", async () => {
    const { state, step, calls } = kit("n");
    const count = step("count", ["n?"], ["n"], ({ n = 0 }) => ({ n: n + 1 }));
    const runs = await runsOf(flowOf(state, [loop(state, [count], () => false, 2)], ["n"]));
    const [first, second] = [await runs.start({}), await runs.start({})];
    expect(first.waiting).toMatchObject([{ kind: "review", step: "polish", shown: { n: 2 } }]);
    expect((await runs.answer(first.id, first.waiting[0].id, { action: "accept" })).result).toEqual({ n: 2 });
    const rejected = await runs.answer(second.id, second.waiting[0].id, { action: "reject", reason: "weak" });
    expect(rejected.error).toMatchObject({ code: "rejected", message: expect.stringContaining("weak") });
    expect(calls).toHaveLength(4);
  });
});

describe("forEach", () => {
  function squares(run, options = {}) {
    const { state, step, put, calls } = kit("items item square", { squares: output(z.array(z.number())) });
    const each = state.forEach("each", {
      over: "items",
      as: "item",
      flow: [step("work", ["item"], ["square"], run)],
      collect: { squares: "square" },
      ...options,
    });
    return { calls, flow: flowOf(state, [each, put("after")], ["squares"], ["items"]) };
  }
  const upTo = (count) => Array.from({ length: count }, (_, index) => index);

  test("collects [] from no items, and goes on", async () => {
    const { flow, calls } = squares(() => ({ square: 0 }));
    expect((await flow.compile().invoke({ items: [] })).squares).toEqual([]);
    expect(calls).toEqual(["after"]);
  });

  test("does not hold 19 items up for a slow first one, and collects in item order", async () => {
    const others = latch();
    const { flow } = squares(
      async ({ item }) => {
        if (item === 0) await others.reached;
        if (item === 19) others.release();
        return { square: item * item };
      },
      { concurrency: 2 },
    );
    expect((await (await runsOf(flow)).start({ items: upTo(20) })).result.squares).toEqual(upTo(20).map((n) => n * n));
  });

  test("resumes with the item that failed and those not yet started, and no other", async () => {
    const ran = [];
    const { flow } = squares(
      ({ item }) => {
        if (ran.push(item) === 8) throw new Error("down");
        return { square: item };
      },
      { concurrency: 1 },
    );
    const runs = await runsOf(flow);
    const failed = await runs.start({ items: upTo(10) });
    expect(failed.error.step).toBe("each[7]/work");
    expect((await runs.resume(failed.id)).result.squares).toEqual(upTo(10));
    expect(ran).toEqual([...upTo(8), 7, 8, 9]);
  });

  test("gives like items different idempotency keys, and raises no listener warning", async () => {
    const [keys, warned] = [new Set(), vi.spyOn(process, "emitWarning")];
    const { flow } = squares((_, ctx) => sleep(5, { square: keys.add(ctx.idempotencyKey).size }), { concurrency: 40 });
    await flow.compile().invoke({ items: Array(40).fill(1) }, { signal: new AbortController().signal });
    await (await runsOf(flow)).start({ items: Array(40).fill(1) });
    expect(keys.size).toBe(80);
    expect(warned).not.toHaveBeenCalled();
    warned.mockRestore();
  });

  test("fails clearly over something that is not a list", async () => {
    const run = await (await runsOf(squares(() => ({ square: 0 })).flow)).start({ items: "abc" });
    expect(run.error).toMatchObject({ code: "contract_violation", step: "each" });
  });

  test('leaves out the items that have no value for "field?"', async () => {
    const { state, step } = kit("items item half halves");
    const halve = step("halve", ["item"], ["half?"], ({ item }) => (item % 2 ? {} : { half: item / 2 }));
    const each = state.forEach("each", { over: "items", as: "item", flow: halve, collect: { halves: "half?" } });
    expect(
      (
        await flowOf(state, [each], ["halves"], ["items"])
          .compile()
          .invoke({ items: [2, 3, 4] })
      ).halves,
    ).toEqual([1, 2]);
  });
});

describe("the compiled graph", () => {
  test("lets a step be named like the field that it writes", async () => {
    const { state, put } = kit("summary");
    const runs = await runsOf(flowOf(state, [put("summary", { summary: "ok" }), put("toString")], ["summary"]));
    const run = await runs.start({});
    expect(run.result).toEqual({ summary: "ok" });
    expect((await entriesOf(runs, run)).map(({ step }) => step)).toEqual(["summary", "toString"]);
  });

  test("runs 40 steps in a row with no options, in a branch too", async () => {
    const { state, put, calls } = kit("x");
    const forty = (name) => Array.from({ length: 40 }, (_, index) => put(`${name}${index}`));
    await flowOf(state, [forty("a"), parallel(forty("b"))])
      .compile()
      .invoke({});
    expect(calls).toHaveLength(80);
  });

  test("gives decisions and issues even when there is no result, or no step", async () => {
    expect(await flowOf(kit("x").state, []).compile().invoke({})).toEqual({ decisions: [], openIssues: [] });
  });

  test("lets nothing of a thread's first run reach its second", async () => {
    const { state, step } = kit("x", { note: fact(z.string()), seen: fact(z.any()) });
    const keys = new Set();
    const look = step("look", ["note?", "decisions", "openIssues", "previousOutputs"], ["seen"], (seen, ctx) => {
      keys.add(ctx.idempotencyKey);
      return handoff({ output: { seen }, decisions: ["d"], openIssues: ["i"] });
    });
    const graph = flowOf(state, [look], ["seen"], ["note?"]).compile({ checkpointer: new MemorySaver() });
    await graph.invoke({ note: "first" }, thread);
    const second = await graph.invoke({}, thread);
    expect(second.seen).toEqual({ decisions: [], openIssues: [], previousOutputs: [] });
    expect([second.decisions.length, second.openIssues.length]).toEqual([1, 1]);
    await graph.invoke({}, thread);
    expect(keys.size).toBe(3);
  });

  test("drops an output after its last reader, and keeps facts", async () => {
    const { state, step, put } = kit("a b unread", { kept: fact(z.number()) });
    const flow = [
      put("first", { a: 1, unread: 0, kept: 5 }),
      step("second", ["a"], ["b"], () => ({ b: 2 })),
      parallel(
        step("third", ["b"], [], () => ({})),
        put("beside"),
      ),
    ];
    const held = [];
    for await (const values of await flowOf(state, flow).compile().stream({}, { streamMode: "values" })) {
      held.push(Object.keys(values).filter((key) => !["decisions", "openIssues"].includes(key)));
    }
    expect(held).toEqual([[], ["a", "kept"], ["b", "kept"], ["kept"]]);
  });

  test("streams updates as plain values", async () => {
    const { state, put } = kit("when");
    const updates = [];
    for await (const update of await flowOf(state, [put("a", { when: new Date(0) })], ["when"])
      .compile()
      .stream({}))
      updates.push(update);
    expect(updates).toEqual([{ a: { when: new Date(0) } }]);
  });

  test("refuses a wrong input before anything runs, naming the field", async () => {
    const { state, put, calls } = kit("x", { amount: fact(z.number()), due: fact(z.date()) });
    const graph = flowOf(state, [put("a")], ["due"], ["amount", "due"]).compile();
    const error = await thrownBy(() => graph.invoke({ amuont: 1, due: "2026-02-30" }));
    expect(error.code).toBe("invalid_input");
    expect(error.message).toMatch(/Did you mean "amount".*"amount" is missing: expected number.*"due": expected date/s);
    expect(calls).toEqual([]);
    expect((await graph.invoke({ amount: 1, due: "2026-02-28" })).due).toEqual(new Date("2026-02-28"));
  });

  test("stops a branch's steps when its caller aborts", async () => {
    const { state, step, put, calls } = kit("x");
    const [controller, stopped] = [new AbortController(), latch()];
    const hang = step("hang", [], [], (_, { signal }) => {
      signal.addEventListener("abort", stopped.release);
      controller.abort();
      return stopped.reached;
    });
    await expect(
      flowOf(state, [parallel([hang, put("never")])])
        .compile()
        .invoke({}, { signal: controller.signal }),
    ).rejects.toThrow();
    await stopped.reached;
    await sleep(20);
    expect(calls).toEqual(["hang"]);
  });

  test("can be called from inside a step without joining that step's run", async () => {
    const { state, step, put } = kit("x y");
    const inner = flowOf(state, [put("inner", { x: 1 })], ["x"]).compile();
    const outer = flowOf(state, [step("outer", [], ["y"], async () => ({ y: (await inner.invoke({})).x }))], ["y"]);
    expect((await (await runsOf(outer)).start({})).progress.completed).toEqual(["outer"]);
  });
});

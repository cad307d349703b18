import { describe, expect, test } from "vitest";
import { z } from "zod";
import { handoff, output, parallel, workflow } from "../../../src/index.js";
import { newAddress, sql } from "../../support/databases.js";
import { entriesOf, latch, runsOf, thrownBy } from "../../support/runs.js";
import { kit } from "../../support/steps.js";

async function start(state, flow, result = [], input = {}) {
  const runs = await runsOf(workflow({ name: "w", state, input: Object.keys(input), result, flow }));
  const run = await runs.start(input);
  return { runs, run, answer: (at, value, options?) => runs.answer(run.id, run.waiting[at].id, value, options) };
}

describe("questions", () => {
  test("in parallel are answered one by one, each under a steady id", async () => {
    const { state, ask, put, calls } = kit("a b");
    const { run, answer } = await start(
      state,
      [parallel([ask("z", [], ["a"]), put("next")], ask("y", [], ["b"]))],
      ["a", "b"],
    );
    expect(run.waiting.map(({ step }) => step)).toEqual(["z", "y"]);
    expect(await answer(0, { a: 1 })).toMatchObject({ status: "waiting", waiting: [run.waiting[1]] });
    expect(calls).toEqual(["next"]);
    expect((await answer(1, { b: 2 })).result).toEqual({ a: 1, b: 2 });
  });

  test("answered while a sibling branch runs are stored at once, and lose nothing", async () => {
    const { state, ask, step } = kit("a b c");
    const [running, finish] = [latch(), latch()];
    const slow = step("slow", [], ["c"], () => {
      running.release();
      return finish.reached.then(() => ({ c: 3 }));
    });
    const { runs, run, answer } = await start(
      state,
      [parallel([ask("x", [], ["a"]), slow], ask("y", [], ["b"]))],
      ["a", "b", "c"],
    );
    const first = answer(0, { a: 1 });
    await running.reached;
    expect(await runs.get(run.id)).toMatchObject({ status: "running", progress: { running: ["slow"] } });
    expect(await answer(1, { b: 2 })).toMatchObject({ status: "running", waiting: [] });
    finish.release();
    expect((await first).result).toEqual({ a: 1, b: 2, c: 3 });
  });

  test.each([[{ ok: false }], [{ count: 0 }], [{ note: "" }], [{ nothing: null }]])(
    "take the answer %j as given",
    async (value) => {
      const { state, ask } = kit("ok count note nothing");
      const { answer } = await start(state, [ask("q", [], Object.keys(value))], Object.keys(value));
      expect((await answer(0, value)).result).toEqual(value);
    },
  );

  test("refuse a wrong answer, change nothing, and take a right one", async () => {
    const { state } = kit("x", { verdict: output(z.enum(["yes", "no"])), who: output(z.email()) });
    const question = state.human("q", {
      reads: ["x"],
      writes: ["verdict"],
      by: "who",
      question: ({ x }) => `Allow ${x}?`,
    });
    const { runs, run, answer } = await start(state, [question], ["verdict", "who"], { x: 7 });
    expect(run.waiting).toMatchObject([
      { kind: "human", question: "Allow 7?", shown: { x: 7 }, schema: { required: ["verdict"] } },
    ]);
    const by = "kim@example.com";
    for (const wrong of [{ verdict: "maybe" }, {}, "yes", null, { verdict: "yes", who: by }]) {
      expect((await thrownBy(() => answer(0, wrong, { by }))).code).toBe("invalid_answer");
    }
    expect((await thrownBy(() => answer(0, { verdict: "yes" }, { by: "kim" }))).message).toContain('"who"');
    expect(await runs.get(run.id)).toEqual(run);
    expect((await answer(0, { verdict: "yes" }, { by })).result).toEqual({ verdict: "yes", who: by });
    expect(await entriesOf(runs, run, "answer")).toMatchObject([{ by, input: { x: 7 }, output: { verdict: "yes" } }]);
  });

  test("refuse the same answer twice, and any answer to a finished run", async () => {
    const { state, ask, put, calls } = kit("a");
    const { runs, run, answer } = await start(state, [ask("one", [], ["a"]), put("pay"), ask("two", [], [])]);
    const second = await answer(0, { a: 1 });
    await expect(answer(0, { a: 1 })).rejects.toMatchObject({ code: "not_waiting" });
    await runs.answer(run.id, second.waiting[0].id, {});
    await expect(runs.answer(run.id, second.waiting[0].id, {})).rejects.toMatchObject({ code: "not_waiting" });
    expect(calls).toEqual(["pay"]);
  });

  test("in a forEach each show their own item, and may be answered in reverse", async () => {
    const { state, ask } = kit("items item reply replies");
    const each = state.forEach("each", {
      over: "items",
      as: "item",
      flow: ask("q", ["item"], ["reply"]),
      collect: { replies: "reply" },
      concurrency: 2,
    });
    const { run, answer } = await start(state, [each], ["replies"], { items: ["a", "b", "c"] });
    expect(run.waiting.map(({ step, shown }) => `${step} ${shown.item}`)).toEqual([
      "each[0]/q a",
      "each[1]/q b",
      "each[2]/q c",
    ]);
    await answer(2, { reply: "C" });
    await answer(1, { reply: "B" });
    expect((await answer(0, { reply: "A" })).result).toEqual({ replies: ["A", "B", "C"] });
  });

  test("in a repeat are asked afresh each round", async () => {
    const { state, ask } = kit("ok");
    const loop = state.repeat("loop", { flow: ask("q", [], ["ok"]), reads: ["ok"], until: ({ ok }) => ok, max: 3 });
    const { runs, run, answer } = await start(state, [loop]);
    const second = await answer(0, { ok: false });
    expect(second.waiting).toMatchObject([{ step: "loop[1]/q" }]);
    await expect(answer(0, { ok: true })).rejects.toMatchObject({ code: "not_waiting" });
    expect((await runs.answer(run.id, second.waiting[0].id, { ok: true })).status).toBe("completed");
  });
});

describe("needs_review", () => {
  async function charged() {
    const { state, step, put, calls } = kit("x", { amount: output(z.number()), receipt: output(z.string()) });
    const output_ = { amount: 10, receipt: "r-1" };
    const charge = step("charge", [], ["amount", "receipt"], () =>
      handoff({ status: "needs_review", output: output_, openIssues: ["Large"] }),
    );
    return { calls, ...(await start(state, [parallel(charge, put("beside"))], ["amount", "receipt"])) };
  }

  test.each([
    [{ action: "accept" }, { status: "completed", result: { amount: 10, receipt: "r-1" } }],
    [
      { action: "edit", output: { amount: 5 } },
      { status: "completed", result: { amount: 5, receipt: "r-1" } },
    ],
    [
      { action: "reject", reason: "fraud" },
      { status: "failed", error: { code: "rejected", step: "charge" } },
    ],
  ])("charges once when the answer is %j", async (value, expected) => {
    const { runs, run, answer, calls } = await charged();
    expect(run).toMatchObject({
      waiting: [{ kind: "review", shown: { amount: 10 } }],
      openIssues: [{ text: "Large" }],
    });
    expect(await answer(0, value)).toMatchObject(expected);
    expect(await runs.resume(run.id)).toMatchObject({ ...expected, openIssues: [{ text: "Large" }] });
    expect(calls.filter((name) => name === "charge")).toHaveLength(1);
    expect((await entriesOf(runs, run)).filter(({ step }) => step === "charge")).toHaveLength(1);
  });

  test("checks an edit against the step's writes", async () => {
    const { answer } = await charged();
    for (const edit of [{ amount: "5" }, { other: 1 }, {}, undefined]) {
      await expect(answer(0, { action: "edit", output: edit })).rejects.toMatchObject({ code: "invalid_answer" });
    }
    await expect(answer(0, { action: "approve" })).rejects.toThrow('{ "action": "accept" }');
  });
});

describe("questions in a forEach", () => {
  function reviewing() {
    const { state, ask, step, calls } = kit("list item first second both all");
    const both = step("both", ["item", "first", "second"], ["both"], ({ item, first, second }) => {
      if (first === "fail" && calls.filter((name) => name === "both").length === 1) throw new Error("Not yet.");
      return { both: [item, first, second] };
    });
    const flow = [parallel(ask("one", ["item"], ["first"]), ask("two", ["item"], ["second"])), both];
    const each = state.forEach("each", { over: "list", as: "item", flow, collect: { all: "both" } });
    return { calls, flow: workflow({ name: "w", state, input: ["list"], result: ["all"], flow: [each] }) };
  }
  const idOf = (run, step) => run.waiting.find((question) => question.step === step).id;

  test("an answer visits its own item alone, and leaves the other questions as they were", async () => {
    const runs = await runsOf(reviewing().flow);
    const run = await runs.start({ list: Array.from({ length: 12 }, (_, at) => at) });
    const visited = [];
    const onEvent = ({ type, step }) => type === "step_start" && visited.push(step);
    const after = await runs.answer(run.id, idOf(run, "each[1]/one"), { first: 1 }, { onEvent });
    expect(visited.sort()).toEqual(["each[1]/one", "each[1]/two"]);
    expect(after.waiting).toEqual(run.waiting.filter(({ step }) => step !== "each[1]/one"));
  });

  test("queued answers to several items are all acted on, and a failure loses no question", async () => {
    const { flow, calls } = reviewing();
    const runs = await runsOf(flow);
    const run = await runs.start({ list: ["a", "b", "c"] });
    const give = (step, value, wait) => runs.answer(run.id, idOf(run, step), value, { wait });
    await give("each[2]/one", { first: "fail" }, false);
    await give("each[0]/two", { second: 2 }, false);
    expect((await give("each[2]/two", { second: 6 }, true)).error).toMatchObject({ step: "each[2]/both" });
    const { waiting } = await runs.resume(run.id);
    expect(waiting.map(({ step }) => step)).toEqual(["each[0]/one", "each[1]/one", "each[1]/two"]);
    await give("each[1]/one", { first: 3 }, true);
    await give("each[1]/two", { second: 4 }, true);
    const { result } = await give("each[0]/one", { first: 1 }, true);
    expect(result.all).toEqual([
      ["a", 1, 2],
      ["b", 3, 4],
      ["c", "fail", 6],
    ]);
    expect(calls).toHaveLength(4);
  });

  test("an answer stores about as much among 400 questions as among 50", async () => {
    async function bytesForAnswers(items) {
      const address = await newAddress();
      const runs = await runsOf(reviewing().flow, {}, address);
      const bytes = async () => {
        const sums = ["values", "writes", "checkpoints"].map(
          (table) => `(SELECT coalesce(sum(length(body)), 0) FROM baton_${table})`,
        );
        return (await sql(address, `SELECT ${sums.join(" + ")} AS bytes`))[0].bytes;
      };
      const run = await runs.start({ list: Array.from({ length: items }, (_, at) => at) });
      const before = await bytes();
      for (let at = 0; at < 20; at += 1) await runs.answer(run.id, idOf(run, `each[${at}]/one`), { first: at });
      return (await bytes()) - before;
    }
    expect(await bytesForAnswers(200)).toBeLessThan(3 * (await bytesForAnswers(25)));
  });
});

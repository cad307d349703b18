import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fact, openDatabase, output, parallel } from "../../../src/index.js";
import { reaches, sql, until } from "../../support/databases.js";
import { entriesOf, latch, thrownBy } from "../../support/runs.js";
import { INPUT, sketch } from "../../support/sketch.js";
import { DAY, HOUR, openWithClock } from "../../support/time.js";

async function started(flow, settings = {}, input = INPUT) {
  const opened = await openWithClock();
  const workflow = sketch(flow, settings);
  const runs = opened.tenant.runs(workflow);
  return { ...opened, workflow, runs, run: await runs.start(input, { id: "r" }) };
}

const paid = (state, more = {}) => state.event("paid", { writes: ["x"], ...more });
const late = { after: "2d", otherwise: () => ({ x: "late" }) };
const review = (state, deadline) =>
  state.human("review", { reads: [], writes: ["x"], by: "y", question: "Well?", deadline });
const kinds = async (runs) => (await runs.audit("r")).map(({ kind }) => kind).join(" ");

describe("a sleep", () => {
  test("keeps the time that it began with, and ends then and no sooner", async () => {
    const { runs, run, clock } = await started(({ state, step }) => [state.sleep("rest", { for: "3d" }), step("b")]);
    const times = { askedAt: "2027-01-01T00:00:00.000Z", dueAt: "2027-01-04T00:00:00.000Z" };
    expect(run).toMatchObject({ status: "waiting", waiting: [{ kind: "sleep", step: "rest", ...times }] });
    await expect(runs.answer("r", run.waiting[0].id, {})).rejects.toMatchObject({ code: "not_waiting" });
    clock.skip(3 * DAY - 1);
    expect(await runs.resume("r")).toEqual(run);
    clock.skip(1);
    expect((await runs.resume("r")).progress.completed).toEqual(["rest", "b"]);
  });

  test("keeps its time while a sibling wakes the run, and a worker ends it", async () => {
    const { db, workflow, runs, run, clock } = await started(({ state, ask }) => [
      parallel(state.sleep("rest", { for: "3d" }), ask("q")),
    ]);
    clock.skip(DAY);
    expect((await runs.answer("r", "q", {})).waiting).toEqual([run.waiting[0]]);
    await db.work([workflow]);
    clock.skip(2 * DAY);
    await reaches(runs, "r");
  });

  test("takes an ISO time with an offset, and no text that could mean several times", async () => {
    const flow = ({ state }) => [state.sleep("rest", { reads: ["given"], until: ({ given }) => given })];
    const { runs, run } = await started(flow, {}, { ...INPUT, given: "2027-02-01T09:00:00+01:00" });
    expect(run.waiting[0].dueAt).toBe("2027-02-01T08:00:00.000Z");
    expect((await runs.start({ ...INPUT, given: "2027-02-01T09:00:00" })).error.message).toContain("a valid Date");
  });

  test("ends at the date that it reads, at once if that has passed, and fails on an invalid one", async () => {
    const { runs, run } = await started(({ state }) => [
      state.sleep("rest", { reads: ["given"], until: ({ given }) => new Date(given) }),
    ]);
    expect(run.error).toMatchObject({ step: "rest", message: expect.stringContaining("an invalid date") });
    expect((await runs.start({ ...INPUT, given: "2027-02-01" })).waiting[0].dueAt).toBe("2027-02-01T00:00:00.000Z");
    expect((await runs.start({ ...INPUT, given: "1960-01-01" })).status).toBe("completed");
  });

  test("does not wake a run that was cancelled", async () => {
    const { db, workflow, runs, clock } = await started(({ state }) => [state.sleep("rest", { for: "1h" })]);
    await runs.cancel("r");
    await runs.start(INPUT, { id: "other" });
    clock.skip(HOUR);
    await db.work([workflow]);
    await reaches(runs, "other");
    expect(await runs.get("r")).toMatchObject({ status: "cancelled", waiting: [] });
  });
});

describe("an event", () => {
  test("is checked, and gives its step the writes and the sender", async () => {
    const { runs, run } = await started(({ state }) => [paid(state, { by: "y" })], { result: "x y" });
    expect(run.waiting).toMatchObject([{ kind: "event", step: "paid", schema: { required: ["x"] } }]);
    const codeOf = async (...args) => (await thrownBy(() => runs.send("r", ...args))).code;
    expect([await codeOf("payed", { x: "1" }), await codeOf("paid", { x: 1 })]).toEqual([
      "invalid_input",
      "invalid_answer",
    ]);
    expect(await codeOf("paid", { x: "1" }, { subject: "none" })).toBe("invalid_input");
    expect((await runs.send("r", "paid", { x: "1" }, { by: "bank", key: "k" })).result).toEqual({ x: "1", y: "bank" });
    expect(await codeOf("paid", { x: "2" })).toBe("not_waiting");
    expect((await runs.send("r", "paid", { x: "2" }, { key: "k" })).result.x).toBe("1");
    expect([await kinds(runs), (await runs.verify("r")).ok]).toEqual(["start event step end", true]);
  });

  test("that comes early is kept, and each wait takes one, in order", async () => {
    const { runs } = await started(({ state, ask, loop }) => [ask("q"), loop([paid(state)], { max: 3 })]);
    for (const [x, key] of ["1a", "2b", "9a"])
      expect((await runs.send("r", "paid", { x }, { key })).status).toBe("waiting");
    expect((await runs.answer("r", "q", {})).waiting.map(({ step }) => step)).toEqual(["loop[2]/paid"]);
    expect((await entriesOf(runs, { id: "r" })).map(({ output }) => output.x)).toEqual([undefined, "1", "2"]);
  });

  test("reaches the item whose subject it has", async () => {
    const subject = { reads: ["item"], subject: ({ item }) => item };
    const { runs, run } = await started(
      ({ state, each }) => [each([paid(state, subject)], { collect: { all: "x" } })],
      {
        result: "all",
      },
    );
    expect(run.waiting.map(({ subject }) => subject)).toEqual(["a", "b"]);
    await expect(runs.send("r", "paid", { x: "?" })).rejects.toThrow("Send it with { subject }");
    await runs.send("r", "paid", { x: "nobody's" }, { subject: "c" });
    await runs.send("r", "paid", { x: "B" }, { subject: "b" });
    expect((await runs.send("r", "paid", { x: "A" }, { subject: "a" })).result).toEqual({ all: ["A", "B"] });
  });

  test("is stored while a step runs, and wins though the step outlasts the deadline", async () => {
    const [{ tenant, clock }, gate] = [await openWithClock(), latch()];
    const slow = (state) => state.step("slow", { reads: [], writes: [], run: () => gate.reached.then(() => ({})) });
    const runs = tenant.runs(
      sketch(({ state }) => [parallel(slow(state), paid(state, { deadline: late }))], { result: "x" }),
    );
    const running = runs.start(INPUT, { id: "r" });
    await until(async () => (await runs.get("r").catch(() => {}))?.waiting.length);
    expect((await runs.send("r", "paid", { x: "in time" })).status).toBe("running");
    clock.skip(3 * DAY);
    gate.release();
    expect((await running).result).toEqual({ x: "in time" });
  });

  test("is kept for a run that has failed, which stays failed until it is resumed", async () => {
    let broken = true;
    const { runs, clock } = await started(
      ({ state, step }) => [parallel(paid(state, { deadline: late }), step("a", "", "", { fails: () => broken }))],
      { result: "x" },
    );
    expect((await runs.send("r", "paid", { x: "in time" })).status).toBe("failed");
    broken = false;
    clock.skip(3 * DAY);
    expect((await runs.resume("r")).result).toEqual({ x: "in time" });
  });

  test("is refused once the run keeps 1,000, unless a wait is open for it", async () => {
    const { runs, address } = await started(({ state }) => [paid(state), state.event("other", { writes: [] })]);
    await runs.send("r", "other");
    // Sending them one by one would take a transaction each.
    await sql(
      address,
      `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 998)
       INSERT INTO baton_events (thread, key, topic, sent_at, taken, audited, body)
       SELECT thread, key || i, topic, sent_at, taken, audited, body FROM baton_events, n`,
    );
    await runs.send("r", "other");
    await expect(runs.send("r", "other")).rejects.toThrow("already keeps 1,000 events");
    expect((await runs.send("r", "paid", { x: "1" })).status).toBe("completed");
  });
});

describe("a deadline", () => {
  test("loses to an answer that was stored in time, however late that is processed", async () => {
    const { runs, clock } = await started(({ state }) => [review(state, late)], { result: "x y" });
    clock.skip(2 * DAY - 1);
    await runs.answer("r", "review", { x: "yes" }, { by: "kim", wait: false });
    clock.skip(9 * DAY);
    expect((await runs.resume("r")).result).toEqual({ x: "yes", y: "kim" });
  });

  test("wins once it is due, though no worker has seen that", async () => {
    const { runs, clock } = await started(({ state }) => [review(state, late)], { result: "x y" });
    clock.skip(2 * DAY);
    await expect(runs.answer("r", "review", { x: "yes" })).rejects.toMatchObject({ code: "not_waiting" });
    expect((await runs.resume("r")).result).toEqual({ x: "late", y: "deadline" });
    expect(await kinds(runs)).toBe("start deadline step end");
  });

  test("wins over a late event, which is kept for the next wait", async () => {
    const { runs, clock } = await started(({ state, loop }) => [loop([paid(state, { deadline: late })])]);
    clock.skip(2 * DAY);
    await runs.send("r", "paid", { x: "1" });
    expect((await entriesOf(runs, { id: "r" })).map(({ output }) => output.x)).toEqual(["late", "1"]);
  });

  test("with no otherwise fails the run, and one resume has every item wait afresh", async () => {
    const { runs, clock } = await started(({ state, each }) => [
      each([review(state, { after: "2d" })], { concurrency: 1 }),
    ]);
    clock.skip(2 * DAY);
    expect((await runs.resume("r")).error).toMatchObject({ code: "timeout", step: "each[0]/review" });
    expect((await runs.resume("r")).waiting.map(({ dueAt }) => dueAt)).toEqual(
      Array(2).fill("2027-01-05T00:00:00.000Z"),
    );
  });

  test('with no otherwise leaves an open issue under onError: "continue"', async () => {
    const { runs, clock } = await started(({ state }) => [
      paid(state, { deadline: { after: 1 }, onError: "continue" }),
    ]);
    clock.skip(1);
    expect(await runs.resume("r")).toMatchObject({ status: "completed", openIssues: [{ step: "paid" }] });
  });

  test("holds what otherwise gives to the step's contract", async () => {
    const { runs, clock } = await started(({ state }) => [review(state, { after: 1, otherwise: () => ({ x: 1 }) })]);
    clock.skip(1);
    expect((await runs.resume("r")).error.code).toBe("contract_violation");
  });
});

test.each([
  ["a negative duration", (state) => state.sleep("s", { for: -1 }), "not negative"],
  ["an unknown unit", (state) => state.sleep("s", { for: "3 months" }), '"3d"'],
  ["neither for nor until", (state) => state.sleep("s", {}), 'either "for" or "until"'],
  ["a deadline with no time", (state) => paid(state, { deadline: {} }), "after"],
  ["a negative deadline", (state) => review(state, { after: "-2d" }), "not negative"],
  ['a by field that cannot hold "deadline"', (state) => review(state, late), 'would write "deadline" to "y"'],
])("%s is refused with its cause", (_, step, cause) => {
  expect(() => sketch(({ state }) => [step(state)], { fields: { y: output(z.email()) } })).toThrow(cause);
});

test("a clock that gives no valid date is refused", async () => {
  for (const now of [Date.now, () => new Date("never")])
    await expect(openDatabase(":memory:", { now })).rejects.toThrow("must return a valid Date");
});

test("a sleep or an event that was replaced runs its new body, and does not wait", async () => {
  const steps = [];
  const flow = sketch(({ state }) => Object.assign(steps, [state.sleep("rest", { for: "1w" }), paid(state)]), {
    result: "x",
  });
  const quick = flow.replace(steps[0], () => ({})).replace(steps[1], () => ({ x: "stub" }));
  expect((await (await openWithClock()).tenant.runs(quick).start(INPUT)).result).toEqual({ x: "stub" });
});

describe("a rerun with keepAnswers", () => {
  const flow = ({ state, step, ask, each }) => [
    step("draft", "", "z", { status: "needs_review" }),
    each([ask("q", "item", "v")], { collect: { all: "v" } }),
    paid(state, { reads: ["given"], by: "y", deadline: late }),
  ];
  const settings = { result: "all x y z", fields: { given: fact(z.string(), { sensitive: true }) } };
  const stepsOf = ({ waiting }) => waiting.map(({ step }) => step);

  async function answered() {
    const begun = await started(flow, settings);
    const { runs, run } = begun;
    await runs.answer("r", run.waiting[0].id, { action: "edit", output: { z: "edited" } });
    for (const at of [0, 1]) await runs.answer("r", `each[${at}]/q`, { v: `answer ${at}` }, { by: "kim" });
    return begun;
  }

  test("asks nobody again, says who answered, and can be rerun in turn", async () => {
    const { runs } = await answered();
    const { result } = await runs.send("r", "paid", { x: "1" }, { by: "bank" });
    expect(stepsOf(await runs.rerun("r"))).toEqual(["draft"]);
    const again = await runs.rerun((await runs.rerun("r", { keepAnswers: true })).id, { keepAnswers: true });
    expect(again.result).toEqual(result);
    expect((await entriesOf(runs, again, "answer")).slice(1)).toMatchObject(Array(2).fill({ by: "kim", reused: true }));
    expect(await entriesOf(runs, again, "event")).toMatchObject([{ by: "bank", reused: true }]);
  });

  test("asks again where the values differ, even hidden ones, and where from says so", async () => {
    const { runs } = await answered();
    await runs.send("r", "paid", { x: "1" });
    const rerun = async (options) => stepsOf(await runs.rerun("r", { keepAnswers: true, ...options }));
    expect(await rerun({ input: { list: ["b", "c", "a", "a"] } })).toEqual(["each[1]/q", "each[3]/q"]);
    expect(await rerun({ input: { given: "other" } })).toEqual(["paid"]);
    expect(await rerun({ from: "each[1]/q" })).toEqual(["each[1]/q"]);
  });

  test("takes nothing more from a run once that is rolled back", async () => {
    const { runs } = await answered();
    const { id } = await runs.rerun("r", { keepAnswers: true, keepOriginal: true, wait: false });
    await runs.rollback("r");
    expect(stepsOf(await runs.resume(id))).toEqual(["draft"]);
    expect(stepsOf(await runs.rerun("r", { keepAnswers: true }))).toEqual(["draft"]);
  });

  test("never reuses a deadline's outcome, or an answer that no longer fits", async () => {
    const { tenant, runs, clock } = await answered();
    clock.skip(2 * DAY);
    expect((await runs.resume("r")).result.x).toBe("late");
    expect(stepsOf(await runs.rerun("r", { keepAnswers: true }))).toEqual(["paid"]);
    const stricter = sketch(flow, { ...settings, fields: { v: output(z.literal("answer 0")) } });
    expect(stepsOf(await tenant.runs(stricter).rerun("r", { keepAnswers: true }))).toEqual(["each[1]/q"]);
  });
});

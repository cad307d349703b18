import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineState, output, parallel, workflow } from "../../../src/index.js";
import { crashTest } from "../../../src/tooling/testing/index.js";
import { reaches, until } from "../../support/databases.js";
import { entriesOf, latch, thrownBy } from "../../support/runs.js";
import { INPUT, sketch } from "../../support/sketch.js";
import { DAY, HOUR, openWithClock } from "../../support/time.js";

/** A person's reply, a cancel or three days. */
const heard = ({ state, step, ask }, { reply = ask("replied", "", "x"), keep, more } = {}) =>
  state.firstOf("heard", {
    as: "v",
    cases: {
      reply: [reply, step("thank")],
      cancel: [state.event("cancelled", { writes: [], keep })],
      quiet: [state.sleep("rest", { for: "3d" })],
      ...more,
    },
  });

async function started(flow = (parts) => [heard(parts)], settings = {}) {
  const opened = await openWithClock();
  const ran = [];
  const workflow = sketch(flow, { result: "v? x?", ran, ...settings });
  const runs = opened.tenant.runs(workflow);
  return { ...opened, workflow, runs, ran, run: await runs.start(INPUT, { id: "r" }) };
}

const stepsOf = ({ waiting }) => waiting.map(({ step }) => step);
const choicesOf = async (runs, id = "r") =>
  (await entriesOf(runs, { id }, "route")).filter(({ step }) => step.endsWith("heard")).map(({ choice }) => choice);
const inboxOf = async (tenant) => (await tenant.inbox()).questions;

describe("a firstOf", () => {
  test("waits for all its cases, and runs only that of the answer", async () => {
    const { runs, run, clock } = await started((parts) => [heard(parts), parts.ask("after")]);
    expect(stepsOf(run)).toEqual(["replied", "cancelled", "rest"]);
    expect(stepsOf(await runs.answer("r", "replied", { x: "hello" }))).toEqual(["after"]);
    clock.skip(4 * DAY);
    await runs.send("r", "cancelled", {});
    const { result, progress } = await runs.answer("r", "after", {});
    expect(result).toEqual({ v: "reply", x: "hello" });
    expect(progress.completed).toEqual(["replied", "thank", "after"]);
  });

  test("takes a question out of the inbox as the event is stored, and tells a late answer what won", async () => {
    const { runs, run, tenant } = await started();
    const late = async (question) =>
      expect(await thrownBy(() => runs.answer("r", question, { x: "late" }))).toMatchObject({
        code: "not_waiting",
        message: expect.stringContaining('"cancelled" came first, so "heard" took the case "cancel"'),
      });
    expect(await inboxOf(tenant)).toHaveLength(1);
    expect(await runs.send("r", "cancelled", {}, { wait: false })).toMatchObject({ status: "queued", waiting: [] });
    expect(await inboxOf(tenant)).toEqual([]);
    await late(run.waiting[0].id);
    expect((await runs.resume("r")).result).toEqual({ v: "cancel" });
    await late(run.waiting[0].id);
    await late("replied");
  });

  test("lets a timer that is due win over an answer and an event, though nothing has woken the run", async () => {
    const { runs, clock, tenant } = await started();
    clock.skip(3 * DAY);
    expect(await inboxOf(tenant)).toEqual([]);
    await expect(runs.answer("r", "replied", { x: "late" })).rejects.toThrow('took the case "quiet"');
    expect((await runs.send("r", "cancelled", {})).result).toEqual({ v: "quiet" });
  });

  test("takes the earliest of several times that have passed, deadlines included", async () => {
    const deadline = (after) => ({ after, otherwise: () => ({ x: "nobody" }) });
    for (const [after, result] of [
      ["2d", { v: "reply", x: "nobody" }],
      ["4d", { v: "quiet" }],
    ]) {
      const { db, workflow, runs, clock } = await started((parts) => [
        heard(parts, { reply: parts.state.event("replied", { writes: ["x"], deadline: deadline(after) }) }),
      ]);
      clock.skip(9 * DAY);
      await db.work([workflow]);
      await reaches(runs, "r");
      expect((await runs.get("r")).result).toEqual(result);
    }
  });

  test("keeps the case whose deadline failed the run, and waits in it again on resume", async () => {
    const { runs, clock } = await started((parts) => [
      heard(parts, { reply: parts.state.event("replied", { writes: ["x"], deadline: { after: "1d" } }) }),
    ]);
    clock.skip(DAY);
    expect((await runs.resume("r")).error).toMatchObject({ code: "timeout", step: "replied" });
    expect(stepsOf(await runs.resume("r"))).toEqual(["replied"]);
    expect((await runs.send("r", "replied", { x: "hi" })).result).toEqual({ v: "reply", x: "hi" });
  });

  test("takes early events in the order in which they were sent, one for each round", async () => {
    const { runs } = await started((parts) => [
      parts.ask("gate"),
      parts.loop([heard(parts, { reply: parts.state.event("replied", { writes: [] }) })], { max: 3 }),
    ]);
    for (const name of ["cancelled", "replied", "cancelled"]) await runs.send("r", name, {});
    await runs.answer("r", "gate", {});
    expect(await choicesOf(runs)).toEqual(["cancel", "reply", "cancel"]);
  });

  test("can ask a withdrawn question again in the case that won", async () => {
    const { runs, run, clock } = await started(({ state, ask }) => {
      const replied = ask("replied", "", "x");
      return [
        state.firstOf("heard", { cases: { reply: replied, quiet: [state.sleep("rest", { for: "1d" }), replied] } }),
      ];
    });
    clock.skip(DAY);
    const [again] = (await runs.resume("r")).waiting;
    await expect(runs.answer("r", run.waiting[0].id, { x: "old" })).rejects.toThrow("withdrawn");
    expect((await runs.answer("r", again.id, { x: "new" })).result).toEqual({ x: "new" });
  });

  test("runs one case when several connections settle its waits at once", async () => {
    const { workflow, runs, connect, ran } = await started((parts) => [
      heard(parts, { more: { other: parts.ask("other") } }),
      parts.ask("after"),
    ]);
    const [one, two] = [await connect(), await connect()].map((db) => db.tenant("acme").runs(workflow));
    for (let turn = 0; turn < 6; turn += 1) {
      const { id } = await runs.start(INPUT);
      const calls = [
        () => runs.answer(id, "replied", { x: "hi" }).then(() => "reply"),
        () => one.answer(id, "other", {}).then(() => "other"),
        () => two.send(id, "cancelled", {}).then(() => undefined),
      ];
      ran.length = 0;
      const settled = await Promise.allSettled(calls.map((_, at) => calls[(at + turn) % 3]()));
      await reaches(runs, id, "waiting");
      const [accepted = "cancel", ...others] = settled.flatMap(({ value }) => value ?? []);
      expect([await choicesOf(runs, id), others, ran.length]).toEqual([[accepted], [], Number(accepted === "reply")]);
      for (const { reason } of settled) if (reason) expect(reason.message).toContain(`took the case "${accepted}"`);
    }
  });

  test("goes on beside a branch that is busy, and beside one that has failed", async () => {
    const { reached, release } = latch();
    const { tenant } = await openWithClock();
    const slow = (state) => state.step("slow", { reads: [], writes: [], run: () => reached });
    const busy = tenant.runs(sketch((parts) => [parallel(heard(parts), slow(parts.state))]));
    const ending = busy.start(INPUT, { id: "r" });
    await until(async () => (await inboxOf(tenant)).length === 1);
    await busy.send("r", "cancelled", {});
    expect(await inboxOf(tenant)).toEqual([]);
    await until(async () => (await busy.get("r")).progress.completed.includes("cancelled"));
    release();
    expect((await ending).status).toBe("completed");

    const { runs } = await started((parts) => [
      parallel(heard(parts), parts.step("bad", "", "", { fails: () => true })),
    ]);
    const run = await runs.answer("r", "replied", { x: "hi" });
    expect(run).toMatchObject({ status: "failed", waiting: [], progress: { completed: ["replied", "thank"] } });
  });

  test("keeps its case when its item starts again", async () => {
    let isDown = true;
    const { runs, clock } = await started((parts) => {
      const flaky = parts.step("flaky", "", "", { fails: () => isDown, onError: "continue" });
      return [parts.each([heard(parts), flaky], { maxFailures: 1 })];
    });
    await runs.send("r", "cancelled", {});
    clock.skip(3 * DAY);
    expect((await runs.resume("r")).status).toBe("failed");
    isDown = false;
    expect((await runs.resume("r")).status).toBe("completed");
    expect((await choicesOf(runs)).toSorted()).toEqual(["cancel", "cancel", "quiet", "quiet"]);
  });

  test("gives each round of a rerun that keeps answers what won that round", async () => {
    const { runs, clock } = await started((parts) => [parts.loop([heard(parts)], { max: 3, keep: ["x"] })]);
    await runs.send("r", "cancelled", {});
    clock.skip(3 * DAY);
    await runs.resume("r");
    await runs.answer("r", "loop[2]/replied", { x: "hi" });
    const rerun = await runs.rerun("r", { id: "again", keepAnswers: true });
    expect(stepsOf(rerun)).toEqual(["loop[1]/replied", "loop[1]/cancelled", "loop[1]/rest"]);
    clock.skip(3 * DAY);
    await runs.resume("again");
    expect(await choicesOf(runs, "again")).toEqual(["cancel", "quiet", "reply"]);
  });

  test("gives an item that has moved what won for it", async () => {
    const { runs } = await started((parts) => [parts.each([heard(parts)]), parts.ask("after")]);
    await runs.answer("r", "each[1]/replied", { x: "hi" });
    await runs.send("r", "cancelled", {});
    const { progress } = await runs.rerun("r", { keepAnswers: true, input: { list: ["b", "a"] } });
    expect(progress.completed.toSorted()).toEqual(["each[0]/replied", "each[0]/thank", "each[1]/cancelled"]);
  });

  test("takes a case that a deploy adds while it waits, and refuses a deploy that removes one", async () => {
    const withMore = (parts) => [
      parts.each([heard(parts, { more: { up: parts.state.event("raised", { writes: [] }) } })]),
    ];
    const { tenant, runs, run } = await started((parts) => [parts.each([heard(parts)])]);
    const { progress, waiting } = await tenant.runs(sketch(withMore)).send("r", "raised", {});
    expect(progress.completed).toEqual(["each[0]/raised"]);
    expect(waiting).toMatchObject([...run.waiting.slice(3), { step: "each[1]/raised" }]);
    await expect(runs.send("r", "cancelled", {})).rejects.toMatchObject({ code: "workflow_changed" });
  });

  test("refuses a deploy that reads the name of a case which the run never stored", async () => {
    const flowOf =
      (as, reads) =>
      ({ state, ask, step }) => [
        state.firstOf("heard", { as, cases: { one: [ask("first"), ask("second"), step("use", reads)] } }),
      ];
    const { runs, tenant } = await started(flowOf(undefined, ""));
    await runs.answer("r", "first", {});
    await expect(tenant.runs(sketch(flowOf("v", "v"))).answer("r", "second", {})).rejects.toThrow('needs "v"');
  });

  test("takes the case of a wait whose body was swapped", async () => {
    const made = {};
    const { tenant, workflow } = await started((parts) => {
      made.reply = parts.ask("replied", "", "x");
      return [heard(parts, made)];
    });
    const swapped = workflow.replace(made.reply, () => ({ x: "hi" }));
    expect((await tenant.runs(swapped).start(INPUT)).result).toEqual({ v: "reply", x: "hi" });
  });

  // crashTest keeps its runs in SQLite.
  test.skipIf(process.env.BATON_TEST_ENGINE === "postgres").for([
    ["replied", "reply"],
    ["cancelled", "cancel"],
    ["nothing", "quiet"],
  ])("runs one case wherever a crash falls, when %s comes", async ([winner, choice]) => {
    await crashTest(
      sketch((parts) => [heard(parts)], { result: "v" }),
      {
        input: INPUT,
        answer: ({ step }) => (step !== winner ? undefined : step === "replied" ? { x: "hi" } : {}),
        check: async (run, _, runs) =>
          expect([run.result, await choicesOf(runs, run.id)]).toEqual([{ v: choice }, [choice]]),
      },
    );
  });
});

describe("workflow()", () => {
  const problemsOf = async (flow, settings?) => (await thrownBy(() => sketch(flow, settings))).problems;

  test("refuses a case that does not begin with a wait of its own", async () => {
    const problems = await problemsOf(({ state, step, ask }) => {
      const asked = ask("asked");
      return [state.firstOf("heard", { cases: { work: step("work"), none: [], one: asked, two: asked } })];
    });
    expect(problems.map(({ message }) => message)).toEqual([
      'Step "heard" has the case "work", which begins with "work" and not with a wait.',
      'Step "heard" has the case "none", which is empty.',
      'Step "heard" begins both "one" and "two" with "asked".',
    ]);
  });

  test("refuses a read that some case leaves unwritten, and a field that cannot take a case's name", async () => {
    expect(await problemsOf((parts) => [heard(parts), parts.step("use", "v x")])).toMatchObject([
      { code: "missing_producer", message: expect.stringContaining('when "heard" takes "cancel"') },
    ]);
    expect(await problemsOf((parts) => [heard(parts, { reply: parts.ask("replied", "v") })])).toMatchObject([
      { code: "missing_producer", step: "replied", field: "v" },
    ]);
    const fields = { v: output(z.enum(["reply", "cancel"])) };
    expect(await problemsOf((parts) => [heard(parts)], { fields })).toMatchObject([
      { code: "invalid_option", message: expect.stringContaining('"quiet" to "v"') },
    ]);
  });

  test("finds that what one wait reads can decide what another case writes", async () => {
    const state = defineState({ age: output(z.number()), got: output(z.string()) });
    const cases = {
      asked: state.human("asked", { reads: ["age"], writes: [], question: "Well?" }),
      sent: state.event("sent", { writes: ["got"] }),
    };
    const flow = [state.firstOf("heard", { cases })];
    const define = () =>
      workflow({ name: "w", state, input: ["age"], result: ["got?"], flow, independent: { got: ["age"] } });
    expect(define).toThrow('"age" → the choice of "heard"');
  });
});

describe("on a compiled graph", () => {
  const config = { configurable: { thread_id: "t" } };
  async function paused(flow = (parts) => [heard(parts)]) {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const graph = sketch(flow, { result: "v x?" }).compile({ checkpointer: new MemorySaver() });
    const waits = (await graph.invoke(INPUT, config)).__interrupt__;
    const resume = (answers) => graph.invoke(answers && new Command({ resume: answers }), config);
    return { graph, waits, resume, skip: (ms) => vi.setSystemTime(Date.now() + ms) };
  }

  test("each wait is an interrupt, of which one can be answered", async () => {
    const { waits, resume } = await paused((parts) => [heard(parts), parts.ask("after")]);
    const [reply, cancel, rest] = waits.map(({ id }) => id);
    expect(waits.map(({ value }) => value.step)).toEqual(["replied", "cancelled", "rest"]);
    await expect(resume({ [reply]: { x: 1 } })).rejects.toMatchObject({ code: "invalid_answer" });
    await expect(resume({ [reply]: { x: "hi" }, [cancel]: {} })).rejects.toThrow("Only one");
    await expect(resume({ [rest]: {} })).rejects.toThrow("sleeps until");
    const [after] = (await resume({ [reply]: { x: "hi" } })).__interrupt__;
    await expect(resume({ [cancel]: {} })).rejects.toMatchObject({
      code: "not_waiting",
      message: expect.stringContaining('"replied" came first'),
    });
    expect(await resume({ [after.id]: {} })).toMatchObject({ v: "reply", x: "hi" });
  });

  test("a late answer is told what won where threads are durable runs", async () => {
    const graph = (await started()).runs.compile();
    const [reply, cancel] = (await graph.invoke(INPUT, config)).__interrupt__;
    const resume = ({ id }, value) => graph.invoke(new Command({ resume: { [id]: value } }), config);
    expect(await resume(cancel, {})).toMatchObject({ v: "cancel" });
    await expect(resume(reply, { x: "late" })).rejects.toThrow('"cancelled" came first');
  });

  test("a timer that is due wins over an answer", async () => {
    const { waits, resume, skip } = await paused();
    skip(3 * DAY);
    await expect(resume({ [waits[0].id]: { x: "late" } })).rejects.toThrow('picks the case "quiet"');
    expect(await resume(null)).toMatchObject({ v: "quiet" });
  });

  test("a case whose deadline failed waits again", async () => {
    const { resume, skip } = await paused((parts) => [
      heard(parts, { reply: parts.state.event("replied", { writes: ["x"], deadline: { after: "1d" } }) }),
    ]);
    skip(DAY);
    await expect(resume(null)).rejects.toMatchObject({ code: "timeout" });
    expect((await resume(null)).__interrupt__).toHaveLength(1);
    expect(await resume({ x: "hi" })).toMatchObject({ v: "reply", x: "hi" });
  });

  test("no update shows the answer on its way to its step", async () => {
    const fields = { pin: output(z.number(), { sensitive: true }) };
    const flow = sketch((parts) => [heard(parts, { reply: parts.ask("replied", "", "pin") })], { fields });
    const graph = flow.compile({ checkpointer: new MemorySaver() });
    const [{ id }] = (await graph.invoke(INPUT, config)).__interrupt__;
    const updates = [];
    for await (const update of await graph.stream(new Command({ resume: { [id]: { pin: 987654 } } }), config))
      updates.push(update);
    expect(JSON.stringify(updates)).not.toContain("__won");
  });
});

describe("an event's keep", () => {
  const gated = (keep) => (parts) => [parts.ask("gate"), heard(parts, { keep })];

  test("drops an early event that no wait took in time, and leaves it in the audit", async () => {
    for (const [age, status] of [
      [HOUR - 1, "completed"],
      [HOUR, "waiting"],
    ]) {
      const { runs, clock } = await started(gated("1h"));
      await runs.send("r", "cancelled", {}, { key: "k" });
      clock.skip(age);
      await runs.answer("r", "gate", {});
      expect((await runs.send("r", "cancelled", {}, { key: "k" })).status).toBe(status);
      expect(await entriesOf(runs, { id: "r" }, "event")).toHaveLength(1);
    }
  });

  test("of 0 takes only what comes while it waits", async () => {
    const { runs, clock } = await started(gated(0));
    await runs.send("r", "cancelled", {});
    expect((await runs.answer("r", "gate", {})).status).toBe("waiting");
    clock.skip(DAY);
    expect((await runs.send("r", "cancelled", {})).result).toEqual({ v: "cancel" });
  });

  test("holds for an event that was sent before a deploy added it", async () => {
    const { runs, clock, tenant } = await started(gated(undefined));
    await runs.send("r", "cancelled", {});
    clock.skip(DAY);
    expect((await tenant.runs(sketch(gated("1h"))).answer("r", "gate", {})).status).toBe("waiting");
  });

  test("counts from when the event was sent, in a rerun too", async () => {
    const { runs, clock } = await started(gated("1h"));
    await runs.send("r", "cancelled", {});
    clock.skip(HOUR / 2);
    const { id } = await runs.rerun("r");
    clock.skip(HOUR / 2);
    expect((await runs.answer(id, "gate", {})).status).toBe("waiting");
  });

  test("makes room for more events", async () => {
    const { runs, clock } = await started(gated("1h"));
    for (let sent = 0; sent < 1000; sent += 1) await runs.send("r", "cancelled", {}, { brief: true });
    await expect(runs.send("r", "cancelled", {})).rejects.toThrow("which is the limit");
    clock.skip(HOUR);
    await runs.send("r", "cancelled", {});
    expect((await runs.answer("r", "gate", {})).result).toEqual({ v: "cancel" });
  });
});

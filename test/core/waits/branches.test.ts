import { AsyncLocalStorage } from "node:async_hooks";
import { tool } from "@langchain/core/tools";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { handoff, parallel, workflow } from "../../../src/index.js";
import { crashTest, scriptedModel } from "../../../src/tooling/testing/index.js";
import { postgresUrl, reaches, until } from "../../support/databases.js";
import { latch } from "../../support/runs.js";
import { HOUR, openWithClock } from "../../support/time.js";
import { ask, flowOf, paid, state, step } from "./fixtures/branches.js";

const ACCEPT = { action: "accept" };
const nap = state.sleep("nap", { for: "1h" });
const each = (flow, options = {}) => state.forEach("each", { over: "items", as: "item", flow, ...options });
/** The first item takes one way, and the others another. */
const byItem = (first, rest) =>
  state.branch("way", {
    reads: ["item"],
    choose: ({ item }) => (item === 0 ? "first" : "rest"),
    cases: { first, rest },
  });

/** Starts a run whose step `slow` is busy until `finish`. `other` reaches it through another connection. */
async function begin(build, { items = [0, 1], options = {}, settings = {}, call = {} } = {}) {
  const { db, tenant, clock, connect } = await openWithClock();
  const [busy, starts] = [latch(), []];
  const flow = flowOf(
    build(
      step("slow", () => busy.reached),
      busy,
    ),
    options,
  );
  const runs = tenant.runs(flow, settings);
  const onEvent = ({ type, step }) => type === "step_start" && starts.push(step);
  const running = runs.start({ items }, { id: "r", onEvent, ...call });
  const look = (find) => until(async () => find(await runs.get("r").catch(() => ({ waiting: [] }))), 20_000);
  return {
    ...{ db, tenant, clock, flow, runs, running, starts },
    other: (await connect()).tenant("acme").runs(flow, settings),
    opened: (path) => look(({ waiting }) => waiting.find(({ step }) => step === path)),
    ended: (path) => look(({ progress }) => progress?.completed.includes(path)),
    failed: (path) => look(({ progress }) => progress?.failures[path]),
    finish() {
      busy.release();
      return running;
    },
  };
}

/** A step that throws until it is mended. */
function flaky(name = "flaky", options = {}) {
  const seen = { tries: 0, isMended: false };
  const run = () => {
    seen.tries += 1;
    if (!seen.isMended) throw new Error("down");
  };
  return [step(name, run, options), seen];
}

describe("beside a busy branch", () => {
  const draft = step("draft", () => handoff({ status: "needs_review", output: {} }));
  const late = state.human("late", {
    reads: [],
    writes: [],
    question: "Well?",
    deadline: { after: "1h", otherwise: () => ({}) },
  });
  const vote = (name, ok) => step(name, () => ({ ok }), { writes: ["ok"] });
  const child = workflow({ name: "child", state, input: [], result: [], flow: [ask] });
  const answer =
    (value) =>
    (runs, { id }) =>
      runs.answer("r", id, value);
  const skip = (_runs, _wait, clock) => clock.skip(HOUR);
  const rounds = (flow) => state.repeat("loop", { flow, reads: [], until: () => true, max: 1 });

  test.each([
    ["an answer", ask, "ask", answer({})],
    ["a review", draft, "draft", answer(ACCEPT)],
    ["an event", paid, "paid", (runs) => runs.send("r", "paid")],
    ["the end of a sleep", nap, "nap", skip],
    ["a deadline", late, "late", skip],
    ["an answer in a nested parallel", parallel([ask], [step("quick")]), "ask", answer({})],
    ["an answer in a call", state.call("kyc", { workflow: child, input: {}, result: {} }), "kyc/ask", answer({})],
    ["an answer in a round", rounds([parallel([ask], [step("quick")])]), "loop[0]/ask", answer({})],
    ["an answer in an item", each([byItem([], [ask])]), "each[1]/ask", answer({})],
  ])("%s takes its own branch on", async (_, waiting, path, act) => {
    const run = await begin((slow) => [parallel([slow], [waiting, step("after")])]);
    await act(run.other, await run.opened(path), run.clock);
    await run.ended("after");
    expect((await run.runs.get("r")).progress.running).toEqual(["slow"]);
    expect((await run.finish()).status).toBe("completed");
    expect(run.starts.filter((name) => ["slow", "quick", "draft", "after"].includes(name))).toSatisfy(
      (names) => new Set(names).size === names.length,
    );
    expect((await run.runs.verify("r")).ok).toBe(true);
  });

  test("a woken step runs in the async context of its run, not of whoever answered", async () => {
    const [caller, seen] = [new AsyncLocalStorage(), []];
    const after = step("after", () => void seen.push(caller.getStore()));
    const run = await caller.run("starter", () => begin((slow) => [parallel([slow], [ask, after])]));
    await run.opened("ask");
    await caller.run("answerer", () => run.runs.answer("r", "ask", {}));
    await run.ended("after");
    await run.finish();
    expect(seen).toEqual(["starter"]);
  });

  test("a conflict is settled", async () => {
    const run = await begin((slow) => [
      parallel(
        [slow],
        [parallel([vote("yes", true)], [vote("no", false)]), step("after", () => {}, { reads: ["ok"] })],
      ),
    ]);
    const [conflict] = await until(
      async () => (await run.tenant.inbox()).questions.length && (await run.runs.get("r")).waiting,
    );
    await run.runs.answer("r", conflict.id, { value: true });
    await run.ended("after");
    expect((await run.finish()).status).toBe("completed");
  });

  test("an event that came early is taken, and is in the audit before its step", async () => {
    const run = await begin((slow) => [parallel([slow], [ask, paid])]);
    await run.opened("ask");
    await run.runs.send("r", "paid");
    await run.runs.answer("r", "ask", {});
    await run.ended("paid");
    await run.finish();
    expect((await run.runs.audit("r")).map(({ kind, step = "" }) => `${kind} ${step}`.trim())).toEqual([
      ...["start", "event", "answer ask", "step ask", "step paid", "step slow", "end"],
    ]);
  });

  test("only the item that was answered is entered again", async () => {
    const run = await begin((slow) => [parallel([slow], [each([ask]), step("after")])], { items: [0, 1, 2] });
    await run.opened("each[2]/ask");
    for (const path of ["each[1]/ask", "each[2]/ask", "each[0]/ask"]) {
      run.starts.length = 0;
      await run.runs.answer("r", path, {});
      await run.ended(path);
      expect(run.starts.filter((name) => name !== "after")).toEqual([path]);
    }
    await run.ended("after");
    expect((await run.finish()).status).toBe("completed");
  });

  test("a woken item goes on though a busy one holds the only place", async () => {
    const run = await begin((slow) => [each([byItem([ask, step("after")], [slow])], { concurrency: 1 })], {
      items: [0, 1, 2],
    });
    await run.opened("each[0]/ask");
    await run.other.answer("r", "each[0]/ask", {});
    await run.ended("each[0]/after");
    expect(run.starts).not.toContain("each[2]/slow");
    expect((await run.finish()).status).toBe("completed");
  });

  test("a second answer acts while the first keeps its item busy", async () => {
    const run = await begin((slow) => [each([ask, byItem([slow], [step("after")])]), step("last")]);
    await run.running;
    const first = run.runs.answer("r", "each[0]/ask", {});
    await run.ended("each[0]/ask");
    await run.other.answer("r", "each[1]/ask", {});
    await run.ended("each[1]/after");
    await run.finish();
    expect((await first).progress.completed).toContain("last");
  });

  test("an approved call runs beside a slow call of the same reply", async () => {
    const ran = [];
    const act = (name, body) =>
      tool(async () => (await body()) ?? "ok", { name, description: name, schema: z.object({}) });
    const model = scriptedModel([
      {
        toolCalls: [
          { name: "search", args: {} },
          { name: "pay", args: {} },
        ],
      },
      {},
    ]);
    const run = await begin(
      (_slow, busy) => [
        state.agent("agent", {
          ...{ reads: [], writes: [], instructions: "Pay.", readOnly: ["search"], approve: { pay: true } },
          tools: [act("search", () => busy.reached), act("pay", () => void ran.push("pay"))],
        }),
      ],
      { settings: { model } },
    );
    await run.other.answer("r", (await run.opened("agent")).id, ACCEPT);
    await until(() => ran.length > 0, 20_000);
    expect([(await run.finish()).status, ran]).toEqual(["completed", ["pay"]]);
  });

  // The crash test has a SQLite database of its own.
  test.skipIf(postgresUrl)("no crash loses an answer or an event, or repeats what followed it", async () => {
    const pay = step("pay", (_, { context, idempotencyKey }) => void context.keys.add(idempotencyKey));
    const flow = flowOf([parallel([ask, each([paid, pay])], [nap, step("after")])]);
    const { points } = await crashTest(flow, {
      input: { items: [0, 1] },
      setup: () => ({ context: { keys: new Set() } }),
      answer: () => ({}),
      check: (run, { context }) => expect([run.status, context.keys.size]).toEqual(["completed", 2]),
    });
    expect(points).toBeGreaterThan(10);
  });
});

describe("beside a failed branch", () => {
  const failure = { status: "failed", error: { step: "flaky", message: expect.stringContaining("down") } };

  test("a question stays open and its branch goes on, and only resume tries the failed steps again", async () => {
    const [[one, first], [two, second]] = [flaky(), flaky("other")];
    const run = await begin(() => [parallel([one], [step("before"), two], [each([ask]), step("after")]), step("last")]);
    expect(await run.running).toMatchObject({
      ...failure,
      waiting: [{ step: "each[0]/ask" }, { step: "each[1]/ask" }],
    });
    expect((await run.tenant.inbox()).questions).toHaveLength(2);
    expect(await run.runs.answer("r", "each[0]/ask", {})).toMatchObject(failure);
    const answered = await run.runs.answer("r", "each[1]/ask", {});
    expect(answered).toMatchObject({ ...failure, waiting: [] });
    expect([answered.progress.completed.at(-1), first.tries, second.tries]).toEqual(["after", 1, 1]);
    first.isMended = second.isMended = true;
    expect([(await run.runs.resume("r")).status, first.tries, second.tries]).toEqual(["completed", 2, 2]);
  });

  test("a worker acts on a queued answer, an event and a time, and the run ends up failed", async () => {
    const [broken, seen] = flaky();
    const run = await begin(() => [parallel([broken], [ask, paid, nap, step("after")])]);
    await run.running;
    expect(await run.runs.send("r", "paid")).toMatchObject(failure);
    await run.runs.answer("r", "ask", {}, { wait: false });
    await run.db.work([run.flow]);
    await run.opened("nap");
    await reaches(run.runs, "r", "failed");
    run.clock.skip(HOUR);
    await run.ended("after");
    expect([await reaches(run.runs, "r", "failed"), seen.tries]).toMatchObject([failure, 1]);
  });

  test("an answer acts while a third branch is still busy", async () => {
    const [broken, seen] = flaky();
    const run = await begin((slow) => [parallel([slow], [parallel([broken], [ask, step("after")])])]);
    await Promise.all([run.failed("flaky"), run.opened("ask")]);
    await run.runs.answer("r", "ask", {});
    await run.ended("after");
    expect([await run.finish(), seen.tries]).toMatchObject([failure, 1]);
  });

  test("an answered item goes on, and no further item starts", async () => {
    const [broken, seen] = flaky();
    const run = await begin(() => [each([byItem([ask, step("after")], [broken])], { concurrency: 1 })], {
      items: [0, 1, 2],
    });
    await run.running;
    const { status, progress } = await run.runs.answer("r", "each[0]/ask", {});
    expect([status, progress.completed.at(-1), seen.tries]).toEqual(["failed", "each[0]/after", 1]);
  });

  test("the items past maxFailures start again only on resume", async () => {
    const [broken, seen] = flaky("flaky", { onError: "continue" });
    const run = await begin(() => [each([byItem([ask, step("after")], [broken])], { maxFailures: 0 })]);
    const { error } = await run.running;
    const answered = await run.runs.answer("r", "each[0]/ask", {});
    expect([answered.error, answered.progress.completed.at(-1), seen.tries]).toEqual([error, "each[0]/after", 1]);
    seen.isMended = true;
    expect([(await run.runs.resume("r")).status, seen.tries]).toEqual(["completed", 2]);
  });

  test("an item whose deadline failed the run waits afresh on resume, beside one that still waits", async () => {
    const strict = state.human("strict", { reads: [], writes: [], question: "Well?", deadline: { after: "1h" } });
    const run = await begin(() => [each([byItem([strict], [ask])])]);
    await run.running;
    run.clock.skip(HOUR);
    expect(await run.runs.resume("r")).toMatchObject({
      error: { code: "timeout" },
      waiting: [{ step: "each[1]/ask" }],
    });
    expect((await run.runs.resume("r")).waiting).toMatchObject([{ step: "each[0]/strict" }, { step: "each[1]/ask" }]);
  });

  test("a run that is about to roll back keeps an answer in its audit, and begins nothing for it", async () => {
    const run = await begin((slow) => [parallel([slow], [flaky()[0]], [ask, step("after", () => {}, { undo() {} })])], {
      options: { onFailure: "rollback" },
    });
    await Promise.all([run.failed("flaky"), run.opened("ask")]);
    await run.runs.answer("r", "ask", {}, { by: "kim" });
    expect([(await run.finish()).status, run.starts.includes("after")]).toEqual(["rolled_back", false]);
    expect(await run.runs.audit("r")).toContainEqual(expect.objectContaining({ kind: "answer", by: "kim" }));
  });
});

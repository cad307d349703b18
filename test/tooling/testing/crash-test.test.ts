import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "@langchain/core/tools";
import { defineState, fact, handoff, output, parallel, workflow } from "langgraph-baton";
import { CrashTestError, crashTest, scriptedModel } from "langgraph-baton/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";

afterEach(() => vi.unstubAllEnvs());

/** It acts once for each key, and every time when it is given none. */
function createBank() {
  const acts = new Map();
  return { act: (what, key = Math.random()) => void acts.set(key, what), list: () => [...acts.values()].sort() };
}

const state = defineState({
  skus: fact(z.array(z.string())),
  sku: fact(z.string()),
  tracking: fact(z.string()),
  trackings: fact(z.array(z.string())),
  note: fact(z.string()),
  done: output(z.boolean()),
});
const flowOf = (flow, options = {}) => workflow({ name: "order", state, input: [], result: [], flow, ...options });
const acting = (name, options = {}) =>
  state.step(name, { reads: [], writes: [], run: (_, ctx) => ctx.context.act(name, ctx.idempotencyKey), ...options });
const keyless = (name) => acting(name, { run: (_, ctx) => ctx.context.act(name) });
const setup = () => ({ context: createBank() });
const acted =
  (...names) =>
  (_run, { context }) =>
    assert.deepEqual(context.list(), names);
const failureOf = (...args) =>
  crashTest(...args).then(
    () => assert.fail("It passed."),
    (error) => error,
  );

const ask = state.human("ask", { reads: [], writes: ["note"], question: "Any note?" });
const shipped = state.event("shipped", { writes: ["tracking"], deadline: { after: "2w" } });

function refunder(passesKey, options = {}) {
  return state.agent("settle", {
    reads: [],
    writes: ["note"],
    instructions: "Refund the order.",
    tools: (_, { context }) => [
      tool((_, config) => context.act("refund", passesKey ? config.configurable.idempotencyKey : undefined), {
        name: "issue_refund",
        description: "Refunds.",
        schema: z.object({ amount: z.number() }),
      }),
    ],
    approve: { issue_refund: true },
    ...options,
  });
}
const refundScript = [{ toolCalls: [{ name: "issue_refund", args: { amount: 5 } }] }, { note: "Refunded." }];

describe("a failure", () => {
  test("names the step that forgot its key, and replays with its point", async () => {
    const order = flowOf([acting("reserve"), keyless("charge"), acting("mail")]);
    const check = acted("charge", "mail", "reserve");
    const error = await failureOf(order, { setup, check });
    expect(error).toBeInstanceOf(CrashTestError);
    expect(error).toMatchObject({ step: "charge", point: 5, cause: { code: "ERR_ASSERTION" } });
    expect(error.message).toContain("crashed after `charge` acted and before its result was stored; it then ran again");
    expect(error.message).toContain("`only: 5`");

    const counted = vi.fn(setup);
    expect((await failureOf(order, { setup: counted, check, only: 5 })).message).toBe(error.message);
    expect(counted).toHaveBeenCalledOnce();
    expect(await crashTest(order, { setup, check, only: 6 })).toEqual({ points: 1 });
  });

  test("names the tool that forgot its key", async () => {
    const error = await failureOf(flowOf([refunder(false)]), {
      setup: () => ({ context: createBank(), model: scriptedModel(refundScript) }),
      answer: () => ({ action: "accept" }),
      check: acted("refund"),
    });
    expect(error.step).toBe("settle");
    expect(error.message).toContain("after `issue_refund` (a tool of `settle`) acted and before its result was stored");
  });

  test("names the undo that forgot its key", async () => {
    const charge = acting("charge", { undo: (_in, _out, ctx) => ctx.context.act("refund") });
    const error = await failureOf(flowOf([charge, shipped], { onFailure: "rollback" }), {
      setup,
      check: acted("charge", "refund"),
    });
    expect(error.message).toContain("after the undo of `charge` acted and before its result was stored; it then ran");
    expect(error.message).toContain("The run rolled back");
  });

  test("names a sibling that was still running, and lets it end before the run goes on", async () => {
    let inFlight = 0;
    const slow = acting("slow", {
      run: async (_, { context }) => {
        if (++inFlight > 1) context.act("overlap");
        await sleep(30);
        inFlight -= 1;
        context.act("slow");
      },
    });
    const order = flowOf([parallel(acting("quick"), slow)]);
    const error = await failureOf(order, { setup, check: acted("quick", "slow") });
    expect(error.message).toContain("and while `slow` was running; they then ran again");
    expect(error.cause.actual).toEqual(["quick", "slow", "slow"]);
  });

  test("says so when there was no crash at all, and how the run ended", async () => {
    const broken = acting("charge", { run: () => assert.fail("Declined.") });
    const error = await failureOf(flowOf([broken]), { setup, check: (run) => run.status === "completed" });
    expect(error).toMatchObject({ point: 0, step: "charge" });
    expect(error.message).toMatch(
      /no crash at all\.\nThe run failed: .*Declined\.\nThe check failed: It returned false/,
    );
  });

  test("has words for every point", async () => {
    const order = flowOf([acting("charge"), ask, shipped, state.sleep("rest", { for: "3d" }), acting("mail")]);
    const answer = ({ kind }) => (kind === "event" ? { tracking: "Z9" } : { note: "None" });
    const { points } = await crashTest(order, { setup, answer, check: acted("charge", "mail") });
    const said = [];
    for (let only = 1; only <= points; only++)
      said.push((await failureOf(order, { setup, answer, check: () => false, only })).message.split("\n")[0]);
    for (const words of [
      "just before the run's start was stored; the caller then tried again",
      "just after the outcome of `charge` was stored",
      "just after the answer to `ask` was stored; the caller then tried again",
      "just before the event `shipped` was stored; the caller then tried again",
      "just after the end of the wait at `rest` was stored; the caller then tried again",
    ])
      expect(said).toContain(`"order" crashed ${words}.`);
  });
});

describe("a sweep", () => {
  test("tries each side of each write, with a fresh setup, and waits for async functions", async () => {
    const checked = new Set();
    const { points } = await crashTest(flowOf([acting("charge"), ask], { result: ["note"] }), {
      setup: async () => ({ context: createBank(), asked: [] }),
      answer: async (question, { asked }) => ({ note: `Answer ${asked.push(question)}` }),
      check: async (run, made) => {
        await sleep(0);
        expect(run.result).toEqual({ note: "Answer 1" });
        checked.add(made);
      },
    });
    expect([points, checked.size]).toEqual([10, 11]);
  });

  test("has the same points however long a step takes", async () => {
    const count = async (ms) => {
      const slow = acting("slow", { run: () => sleep(ms) });
      return (await failureOf(flowOf([slow]), { check: () => {}, only: 99 })).message;
    };
    expect(await count(400)).toBe(await count(0));
  });

  test("sends each item's event with its subject", async () => {
    const arrived = state.event("arrived", { reads: ["sku"], writes: ["tracking"], subject: ({ sku }) => sku });
    const each = state.forEach("each", {
      over: "skus",
      as: "sku",
      flow: [parallel(acting("pack"), acting("label")), arrived],
      collect: { trackings: "tracking" },
      concurrency: 2,
    });
    await crashTest(flowOf([each], { input: ["skus"], result: ["trackings"] }), {
      input: { skus: ["a", "b", "c"] },
      setup,
      answer: ({ subject }) => ({ tracking: `T-${subject}` }),
      check: (run, made) => {
        expect(run.result).toEqual({ trackings: ["T-a", "T-b", "T-c"] });
        acted("label", "label", "label", "pack", "pack", "pack")(run, made);
      },
    });
  });

  test("answers a review, and an approval of a call that then runs once", async () => {
    const doubt = acting("doubt", { run: () => handoff({ status: "needs_review", reason: "Large." }) });
    await crashTest(flowOf([doubt, refunder(true)], { result: ["note"] }), {
      setup: () => ({ context: createBank(), model: scriptedModel(refundScript), asked: [] }),
      answer: ({ kind }, { asked }) => asked.push(kind) && { action: "accept" },
      check: (run, { context, asked }) =>
        expect([run.result, context.list(), asked]).toEqual([{ note: "Refunded." }, ["refund"], ["review", "tool"]]),
    });
  });

  test("can share one script, though a tool's result differs from trial to trial", async () => {
    await crashTest(flowOf([refunder(true)], { result: ["note"] }), {
      model: scriptedModel(refundScript),
      setup: () => ({ context: { act: (_what, key) => `Reference ${key}` } }),
      answer: () => ({ action: "accept" }),
      check: (run) => expect(run.result).toEqual({ note: "Refunded." }),
    });
  });

  test("lets a deadline pass when the answer is nothing, and leaves a question that has none open", async () => {
    const lost = state.event("lost", {
      writes: ["tracking"],
      deadline: { after: "2w", otherwise: () => ({ tracking: "lost" }) },
    });
    await crashTest(flowOf([lost, ask]), {
      answer: () => undefined,
      check: ({ waiting, createdAt }) => {
        expect(waiting).toMatchObject([{ step: "ask" }]);
        expect(Date.parse(waiting[0].askedAt) - Date.parse(createdAt)).toBe(14 * 86_400_000);
      },
    });
  });

  test("does not resume a run that has failed", async () => {
    await crashTest(flowOf([shipped]), {
      check: async (run, _, runs) => {
        expect(run.error).toMatchObject({ code: "timeout" });
        expect((await runs.audit(run.id)).filter(({ kind }) => kind === "deadline")).toHaveLength(1);
      },
    });
  });

  test("waits for no retry and no limit", async () => {
    const slowly = {
      retry: { attempts: 3, backoffMs: 3_600_000 },
      limit: { name: "bank", perMinute: 1, concurrency: 1 },
    };
    const down = acting("down", { ...slowly, onError: "continue", run: () => assert.fail("Down.") });
    await crashTest(flowOf([down, acting("charge", slowly)]), { setup, check: acted("charge") });
  });

  test("asks no model but its own, whatever the steps and the environment name", async () => {
    vi.stubEnv("OPENAI_API_KEY", "sk-unused");
    vi.stubEnv("BATON_KEYS", "not a key");
    vi.stubEnv("NODE_ENV", "production");
    const own = scriptedModel([]);
    const write = state.agent("write", {
      reads: [],
      writes: ["note"],
      instructions: "Write.",
      model: own,
      offline: () => ({ note: "By rules" }),
    });
    const order = flowOf([write], { result: ["note"] });
    const noted = (note) => (run) => expect(run.result).toEqual({ note });
    await crashTest(order, { check: noted("By rules") });
    await crashTest(order, { model: scriptedModel([{ note: "By script" }]), check: noted("By script") });
    expect(own.requests).toEqual([]);
  });
});

describe("a mistake in the test", () => {
  const check = () => {};
  test.for([
    [{ check, setUp: setup }, /unknown option "setUp".*Did you mean "setup"/],
    [{}, /has nothing as its "check"/],
    [{ check, only: 1.5 }, /1.5 as its "only"/],
    [{ check, only: 5000, answer: () => ({ note: "" }) }, /5000 as its "only", and this run's points are 1 to 8/],
    [{ check }, /waits at "ask", and crashTest\(\) has no "answer"/],
    [{ check, answer: () => ({ note: 1 }) }, /The answer to "ask"/],
    [{ check, input: { sku: "lamp" } }, /sku/],
    [{ check, setup: () => 1 }, /"setup" of crashTest\(\) gave a number/],
    [{ check, setup: () => ({ model: "gpt-4" }) }, /a string as its "model"/],
  ])("is refused with its cause (%#)", async ([options, words]) => {
    expect(await failureOf(flowOf([ask]), options)).toMatchObject({
      name: "BatonError",
      message: expect.stringMatching(words),
    });
  });

  test("such as a compiled graph, is refused", async () => {
    await expect(crashTest(flowOf([ask]).compile(), { check })).rejects.toThrow("before compile()");
  });

  test("such as an answer that never ends a loop, stops the first run", async () => {
    const more = state.human("more", { reads: [], writes: ["done"], question: "Done?" });
    const loop = state.repeat("loop", { flow: [more], reads: ["done"], until: ({ done }) => done, max: 10_000 });
    await expect(crashTest(flowOf([loop]), { check, answer: () => ({ done: false }) })).rejects.toThrow(
      /has not ended after 1,000 writes, and was last at "loop\[\d+\]\/more"/,
    );
  });
});

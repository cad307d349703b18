import { getConfig, getCurrentTaskInput, interrupt } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, output, workflow } from "../../../src/index.js";
import { entriesOf, latch, open, runsOf, thrownBy } from "../../support/runs.js";

const state = defineState({
  id: fact(z.string()),
  ssn: fact(z.string(), { sensitive: true }),
  score: output(z.number()),
  note: output(z.string()),
  rank: output(z.number().default(3)),
  anything: output(z.unknown()),
});
const input = { id: "A-1", ssn: "078-05-1120" };
const flowOf = (flow, result = ["score?"]) => workflow({ name: "w", state, input: ["id", "ssn"], result, flow });
const scorer = (run, options = {}) => state.step("scorer", { reads: ["id"], writes: ["score"], run, ...options });

async function runOf(flow, result?) {
  const runs = await runsOf(flowOf(flow, result));
  return { runs, run: await runs.start(input) };
}

describe("what a step receives", () => {
  test("is exactly the fields that it declared", async () => {
    let seen: unknown[] = [];
    const look = state.step("look", {
      reads: ["id", "note?", "rank", "tenant"],
      writes: [],
      run: (inputs, ctx) => {
        seen = [inputs, Object.keys(ctx)];
      },
    });
    await runOf([scorer(() => ({ score: 1 })), look]);
    expect(seen).toStrictEqual([
      { id: "A-1", rank: 3, tenant: "acme" },
      ["signal", "idempotencyKey", "context", "runId", "step"],
    ]);
  });

  test("gives no way to the graph's state", async () => {
    const spy = scorer(() => {
      expect(getConfig()).toBeUndefined();
      expect(() => getCurrentTaskInput()).toThrow();
      return { score: 1 };
    });
    expect(await flowOf([spy]).compile().invoke(input)).toMatchObject({ score: 1 });
  });

  test("holds a reference in place of a value that it lists in refs", async () => {
    const read = state.step("read", {
      reads: [],
      refs: ["id"],
      writes: ["anything"],
      run: async ({ id }) => ({ anything: [id.key, id.bytes, await id.load()] }),
    });
    const { runs, run } = await runOf([read], ["anything"]);
    expect(run.result.anything).toEqual(["id", 3, "A-1"]);
    expect((await entriesOf(runs, run))[0].input).toEqual({ id: { key: "id", bytes: 3 } });
  });

  test("is a fresh copy at each attempt", async () => {
    const lengths = [];
    const make = state.step("make", { reads: [], writes: ["anything"], run: () => ({ anything: ["x".repeat(2000)] }) });
    const spoil = state.step("spoil", {
      reads: ["anything"],
      writes: [],
      retry: { attempts: 2, backoffMs: 0 },
      run: ({ anything }) => {
        if (lengths.push(anything.push("y")) === 1) throw new Error("again");
      },
    });
    await runOf([make, spoil]);
    expect(lengths).toEqual([2, 2]);
  });

  test("includes the context, checked and with its defaults", async () => {
    const served = defineState(
      { url: fact(z.string()) },
      { context: z.object({ host: z.string(), port: z.number().default(80) }) },
    );
    const locate = served.step("locate", {
      reads: [],
      writes: ["url"],
      run: (_, { context }) => ({ url: `${context.host}:${context.port}` }),
    });
    const flow = workflow({ name: "w", state: served, input: [], result: ["url"], flow: [locate] });
    expect(await flow.compile({ context: { host: "a" } }).invoke({})).toMatchObject({ url: "a:80" });
    const runs = await runsOf(flow);
    expect(await thrownBy(() => runs.start({}))).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("context.host"),
    });
    expect((await runs.list()).runs).toEqual([]);
  });
});

describe("what a step returns", () => {
  test("fails on a misspelt key, naming both", async () => {
    const { run } = await runOf([scorer(() => ({ scroe: 1 }))]);
    expect(run.error).toMatchObject({ code: "contract_violation", step: "scorer" });
    expect(run.error.message).toContain('"scroe" is not declared. Did you mean "score"?');
    expect(run.error.message).toContain('"score" is missing');
  });

  test("fails when ill-typed, and the run finishes once the code is mended", async () => {
    const tenant = (await open()).tenant("acme");
    const failed = await tenant.runs(flowOf([scorer(() => ({ score: "12" }))])).start(input);
    expect(failed.error.message).toContain('"score": expected number, received string');
    expect(await tenant.get(failed.id)).toEqual(failed);
    const mended = await tenant.runs(flowOf([scorer(() => ({ score: 12 }))])).resume(failed.id);
    expect(mended).toMatchObject({ status: "completed", result: { score: 12 }, progress: { failures: { scorer: 1 } } });
    expect(mended.error).toBeUndefined();
  });

  test.each([[null], [12], [[1]], [undefined]])("fails when it is %j", async (returned) => {
    expect((await runOf([scorer(() => returned)])).run.error.code).toBe("contract_violation");
  });

  test("fails, naming the field, when it cannot be stored", async () => {
    const step = state.step("s", { reads: [], writes: ["anything"], run: () => ({ anything: { call() {} } }) });
    expect((await runOf([step])).run.error.message).toContain('"anything" holds a function');
  });

  test("is data, even when it looks like a handoff or an engine command", async () => {
    for (const anything of [
      { status: "failed", reason: "no" },
      { __overwrite__: 1 },
      { lg_name: "Command", goto: "x" },
      { __baton__: "[1]" },
    ]) {
      const step = state.step("s", { reads: [], writes: ["anything"], run: () => ({ anything }) });
      expect((await runOf([step], ["anything"])).run.result).toEqual({ anything });
    }
  });

  test("is parsed once, so a transform runs once", async () => {
    const cents = z.number().transform((amount) => amount * 100);
    const money = defineState({ price: fact(cents), fee: fact(cents) });
    const charge = money.step("charge", { reads: ["price"], writes: ["fee"], run: () => ({ fee: 2 }) });
    const flow = workflow({ name: "w", state: money, input: ["price"], result: ["price", "fee"], flow: [charge] });
    expect(await flow.compile().invoke({ price: 1 })).toMatchObject({ price: 100, fee: 200 });
    expect((await (await runsOf(flow)).start({ price: 1 })).result).toEqual({ price: 100, fee: 200 });
  });
});

describe("the handoff", () => {
  const raise = scorer(() =>
    handoff({
      output: { score: 1 },
      decisions: ["Used 12 months", { settled: "EUR", rejected: [{ option: "USD", because: "no data" }] }],
      openIssues: ["Employer not verified", "Thin file"],
    }),
  );
  const resolver = (pick) =>
    state.step("resolve", {
      reads: ["openIssues"],
      writes: [],
      run: ({ openIssues }) => handoff({ resolves: [pick(openIssues)] }),
    });

  test("keeps decisions, and keeps an issue open until a step resolves it", async () => {
    const { run } = await runOf([raise, resolver((issues) => issues[0].id)]);
    expect(run.decisions).toEqual([
      { step: "scorer", settled: "Used 12 months" },
      { step: "scorer", settled: "EUR", rejected: [{ option: "USD", because: "no data" }] },
    ]);
    expect(run.openIssues).toEqual([{ id: "scorer#2", step: "scorer", text: "Thin file" }]);
  });

  test("may not resolve an issue that is not open", async () => {
    const { run } = await runOf([raise, resolver(() => "nope")]);
    expect(run.error).toMatchObject({ code: "contract_violation", message: expect.stringContaining('"scorer#1"') });
    expect(run.openIssues).toHaveLength(2);
  });

  test("stops the run without a retry when it says failed", async () => {
    let calls = 0;
    const decline = () => handoff({ status: "failed", reason: `no payslip (${++calls})`, openIssues: ["Ask for one"] });
    const { run } = await runOf([scorer(decline, { retry: { attempts: 3 } })]);
    expect(run.error).toEqual({ code: "step_failed", step: "scorer", message: 'Step "scorer" failed: no payslip (1)' });
    expect(run.openIssues).toMatchObject([{ text: "Ask for one" }]);
  });

  test("is refused when it has an unknown key", async () => {
    const { run } = await runOf([scorer(() => handoff({ output: { score: 1 }, issues: ["x"] }))]);
    expect(run.error).toMatchObject({ code: "contract_violation", message: expect.stringContaining('"issues"') });
  });
});

describe("failures", () => {
  const retry = { attempts: 3, backoffMs: 0 };

  test("are retried with one idempotency key, which differs between runs", async () => {
    const keys = [];
    const flaky = scorer(
      (_, { idempotencyKey }) => {
        if (keys.push(idempotencyKey) < 3) throw new TypeError("fetch failed");
        return { score: 1 };
      },
      { retry },
    );
    const { runs, run } = await runOf([flaky]);
    await runs.start(input);
    expect(run.progress.failures).toEqual({ scorer: 2 });
    expect(await entriesOf(runs, run)).toMatchObject([{ attempts: 3, executor: "code", idempotencyKey: keys[0] }]);
    expect(keys.map((key) => key === keys[0])).toEqual([true, true, true, false]);
  });

  test("are not retried when they are programming errors", async () => {
    const { run } = await runOf([scorer(({ missing }) => missing.length, { retry })]);
    expect(run.error.message).toContain("TypeError");
    expect(run.progress.failures).toEqual({ scorer: 1 });
  });

  test("include a timeout, and the late value is never stored", async () => {
    const [late, returned] = [latch(), latch()];
    let aborted = false;
    const slow = async (_, { signal }) => {
      await late.reached;
      aborted = signal.aborted;
      returned.release();
      return { score: 99 };
    };
    const { runs, run } = await runOf([scorer(slow, { timeoutMs: 5 })]);
    late.release();
    await returned.reached;
    expect([run.error.code, aborted]).toEqual(["timeout", true]);
    expect(await entriesOf(runs, run)).toEqual([]);
    expect(await runs.get(run.id)).toEqual(run);
  });

  test("include a timeout when the step blocks the thread past it", async () => {
    const block = () => ({ score: Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30).length });
    expect((await runOf([scorer(block, { timeoutMs: 5 })])).run.error.code).toBe("timeout");
  });

  test('become an open issue under onError: "continue"', async () => {
    const { run } = await runOf([scorer(() => Promise.reject(new Error("bureau down")), { onError: "continue" })]);
    expect(run).toMatchObject({ status: "completed", result: {} });
    expect(run.openIssues).toMatchObject([{ step: "scorer", text: expect.stringContaining("bureau down") }]);
  });

  test("point a call of interrupt() to state.human", async () => {
    expect((await runOf([scorer(() => interrupt("ok?"))])).run.error.message).toContain("state.human");
  });

  test.each([["text"], [null], [{ code: 7 }]])("include a throw of %j", async (thrown) => {
    expect((await runOf([scorer(() => Promise.reject(thrown))])).run.error.code).toBe("step_failed");
  });

  test("are thrown by a compiled graph, with their code and step", async () => {
    const graph = flowOf([scorer(() => Promise.reject(new Error("down")))]).compile();
    await expect(graph.invoke(input)).rejects.toMatchObject({ name: "StepError", code: "step_failed", step: "scorer" });
  });
});

describe("a sensitive value", () => {
  test("is kept out of errors", async () => {
    const leak = scorer(({ ssn }) => Promise.reject(new Error(`no record for ${ssn}`)), { reads: ["ssn"] });
    const { run } = await runOf([leak]);
    expect(run.error.message).toContain("no record for [sensitive]");
    expect((await thrownBy(() => flowOf([leak]).compile().invoke(input))).cause).toBeUndefined();
  });

  test("is kept out of decisions, issues and previousOutputs", async () => {
    const find = state.step("find", {
      reads: [],
      writes: ["ssn", "score"],
      run: () =>
        handoff({ output: { ssn: input.ssn, score: 1 }, decisions: [`Used ${input.ssn}`], openIssues: [input.ssn] }),
    });
    const later = state.step("later", {
      reads: ["previousOutputs"],
      writes: ["anything"],
      run: ({ previousOutputs }) => ({ anything: previousOutputs }),
    });
    const result = await workflow({ name: "w", state, input: [], result: ["anything"], flow: [find, later] })
      .compile()
      .invoke({});
    expect(result.anything).toEqual([{ step: "find", output: { score: 1 } }]);
    expect(JSON.stringify(result)).not.toContain(input.ssn);
  });
});

describe("step.invoke", () => {
  test("runs one step under its contract, and gives its handoff", async () => {
    const step = scorer(({ id }) => handoff({ output: { score: id.length }, decisions: ["by length"] }));
    expect(await step.invoke({ id: "abc" })).toMatchObject({
      status: "completed",
      output: { score: 3 },
      decisions: [{ settled: "by length" }],
    });
    await expect(step.invoke({ id: "a", ssn: "x" })).rejects.toMatchObject({ code: "invalid_input" });
    await expect(step.invoke({ id: 1 })).rejects.toThrow('"id": expected string');
    await expect(scorer(() => ({})).invoke({ id: "a" })).rejects.toMatchObject({ code: "contract_violation" });
  });

  test("checks a person's answer", async () => {
    const ask = state.human("ask", { reads: [], writes: ["score"], by: "note", question: "Score?" });
    expect((await ask.invoke({}, { answer: { score: 0 }, by: "kim" })).output).toEqual({ score: 0, note: "kim" });
    await expect(ask.invoke({}, { answer: {} })).rejects.toMatchObject({ code: "invalid_answer" });
  });
});

describe("replace", () => {
  test("swaps a body, keeps its contract, and leaves the workflow as it was", async () => {
    const step = scorer(() => ({ score: 1 }));
    const flow = flowOf([step]);
    expect(
      (
        await flow
          .replace(step, () => ({ score: 2 }))
          .compile()
          .invoke(input)
      ).score,
    ).toBe(2);
    expect((await flow.compile().invoke(input)).score).toBe(1);
    const broken = flow.replace(step, () => ({ note: "x" })).compile();
    await expect(broken.invoke(input)).rejects.toMatchObject({ code: "contract_violation" });
  });

  test("can stand in for a person", async () => {
    const ask = state.human("ask", { reads: [], writes: ["score"], by: "note", question: "Score?" });
    const flow = flowOf([ask], ["score", "note"]).replace(ask, () => ({ score: 5 }));
    expect(await flow.compile().invoke(input)).toMatchObject({ score: 5, note: "anonymous" });
  });

  test("refuses a step that is not in the flow", () => {
    expect(() =>
      flowOf([]).replace(
        scorer(() => ({})),
        () => ({}),
      ),
    ).toThrow('no step "scorer"');
  });
});

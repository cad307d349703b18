import { tool } from "@langchain/core/tools";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { openDatabase } from "../../src/index.js";
import { newAddress, until } from "../support/databases.js";
import { calls, fails, message, mockOpenAI } from "../support/mock-openai.js";
import { ACCEPT, done, LOOK_UP, refundOf, refunds, resultsIn } from "../support/refunds.js";
import { entriesOf, latch, runsOf, thrownBy } from "../support/runs.js";

const REJECT = { action: "reject", reason: "Too much." };

async function started(flow, settings?) {
  const address = await newAddress();
  const runs = await runsOf(flow, settings, address);
  const run = await runs.start({});
  return {
    runs,
    run,
    deploy: (next, other = settings) => runsOf(next, other, address),
    answer: async (value, at = 0) => runs.answer(run.id, (await runs.get(run.id)).waiting[at].id, value, { by: "kim" }),
  };
}

describe("approval", () => {
  test("asks about each call alone, runs the others at once, and keeps a rejected call's siblings", async () => {
    const mock = await mockOpenAI(calls(refundOf(500), refundOf(5), refundOf(600), refundOf(700)), done);
    const { build, amounts } = refunds();
    const { runs, run, answer } = await started(build());
    expect(run.waiting).toMatchObject(
      [500, 600, 700].map((amount) => ({ kind: "tool", shown: { tool: "refund", args: { order: "A", amount } } })),
    );
    expect(amounts()).toEqual([5]);
    expect((await answer(ACCEPT, 2)).waiting).toEqual(run.waiting.slice(0, 2));
    await answer(REJECT);
    expect(await answer({ action: "edit", args: { amount: 60 } })).toMatchObject({ result: { outcome: "done" } });
    expect(amounts()).toEqual([5, 700, 60]);
    expect(mock.requests).toHaveLength(2);
    expect(resultsIn(mock.requests[1])).toEqual([
      expect.stringMatching(/rejected.*Too much/),
      "refund ok",
      expect.stringMatching(/ran with {"order":"A","amount":60}.*refund ok/s),
      "refund ok",
    ]);
    const entries = await entriesOf(runs, run, "tool");
    expect(entries.map(({ input, approvedBy }) => [input.amount, approvedBy])).toEqual([
      [5, undefined],
      [700, "kim"],
      [60, "kim"],
    ]);
    expect(await entriesOf(runs, run)).toMatchObject([{ tokens: { input: 22, output: 14 } }]);
    expect((await runs.verify(run.id)).ok).toBe(true);
  });

  test("gives each call a key of its own, even twins with one id", async () => {
    const twin = { id: "same", type: "function", function: { name: "refund", arguments: '{"order":"A","amount":5}' } };
    const twins = message({ tool_calls: [twin, twin] }, "tool_calls");
    await mockOpenAI(twins, twins, done);
    const { build, ran } = refunds();
    await started(build());
    expect(new Set(ran.map(({ key }) => key)).size).toBe(4);
  });

  test("asks again if the model goes back to its own call after an edit", async () => {
    await mockOpenAI(calls(refundOf(500)), calls(refundOf(500)), done);
    const { build, amounts } = refunds();
    const { run, answer } = await started(build());
    const { waiting } = await answer({ action: "edit", args: { amount: 200 } });
    expect(waiting).toMatchObject([{ shown: { args: { amount: 500 } } }]);
    expect(waiting[0].id).not.toBe(run.waiting[0].id);
    expect(amounts()).toEqual([200]);
  });

  test("asks nobody when a rejected call is repeated, and ends the repeats at maxTurns", async () => {
    const mock = await mockOpenAI(calls(refundOf(500)), calls(["refund", { amount: 500, order: "A" }]));
    const { build, ran } = refunds();
    const { answer } = await started(build({ maxTurns: 4 }));
    expect(await answer(REJECT)).toMatchObject({ status: "failed", error: { message: /maxTurns/ } });
    expect(resultsIn(mock.requests.at(-1))).toEqual(Array(3).fill(expect.stringContaining("Too much.")));
    expect(ran).toEqual([]);
  });

  test("runs exactly what was shown, whatever a default, a rule or a listener does", async () => {
    await mockOpenAI(calls(["refund", { order: "A", amount: 500, ref: null }]), done);
    const { build, ran } = refunds({ schema: { ref: z.number().default(() => Math.random()) } });
    const { run, answer } = await started(
      build({ approve: { refund: (args) => !!Object.assign(args, { amount: 9 }) } }),
    );
    const shown = { ...run.waiting[0].shown.args };
    run.waiting[0].shown.args.amount = 1;
    await answer(ACCEPT);
    expect([ran[0].args, shown]).toEqual([shown, { order: "A", amount: 500, ref: expect.any(Number) }]);
  });

  test("asks when a rule throws, and gives the rule the step's inputs", async () => {
    await mockOpenAI(calls(refundOf(5), LOOK_UP));
    const approve = { refund: () => JSON.parse("{"), find: (_, { ticket }) => ticket !== "T" };
    const { run } = await started(refunds().build({ approve }));
    expect(run.waiting.map(({ shown }) => shown.tool)).toEqual(["refund"]);
  });

  test("rejects a call that nobody has answered by the deadline", async () => {
    const mock = await mockOpenAI(calls(refundOf(500), refundOf(600)), done);
    const { build, amounts } = refunds();
    let now = Date.UTC(2030, 0, 1);
    const db = await openDatabase(await newAddress(), { now: () => new Date(now) });
    onTestFinished(() => db.close());
    const runs = db.tenant("acme").runs(build({ deadline: { after: "2d" } }));
    const { id, waiting } = await runs.start({});
    now += 86_400_000;
    expect((await runs.answer(id, waiting[0].id, ACCEPT)).waiting).toMatchObject([
      { dueAt: "2030-01-03T00:00:00.000Z" },
    ]);
    now += 86_400_000;
    expect(await thrownBy(() => runs.answer(id, waiting[1].id, ACCEPT))).toMatchObject({ code: "not_waiting" });
    expect((await runs.resume(id)).status).toBe("completed");
    expect([amounts(), resultsIn(mock.requests[1])[1]]).toEqual([[500], expect.stringContaining("deadline")]);
  });
});

describe("bad input", () => {
  test("refuses a name in approve that is no tool, before any request", async () => {
    const mock = await mockOpenAI();
    const { build, tools } = refunds();
    const approve = { refunds: true };
    expect(() => build({ approve })).toThrow(/"refunds" in approve.*Did you mean "refund"/s);
    const { run } = await started(build({ approve, tools: () => tools }));
    expect([run.error.message, mock.requests]).toEqual([expect.stringContaining('"refunds" in approve'), []]);
  });

  test.each(["list", "function"])("refuses an answer that does not fit a tool from a %s", async (kind) => {
    await mockOpenAI(calls(refundOf(500)), done);
    const { build, tools, amounts } = refunds();
    const { runs, run, answer } = await started(build(kind === "list" ? {} : { tools: () => tools }));
    for (const [value, fault] of [
      [{ action: "edit", args: { amount: -1 } }, /amount/],
      [{ action: "edit", args: { amount: "50" } }, /amount.*number/],
      [{ action: "edit", args: { amuont: 50 } }, /Did you mean "amount"/],
      [{ action: "accept", args: { amount: 50 } }, /args/],
      [{ action: "reject" }, /reason/],
      [true, /"action": "accept"/],
    ]) {
      const error = await thrownBy(() => answer(value));
      expect(error).toMatchObject({ code: "invalid_answer", message: expect.stringMatching(fault) });
    }
    expect(await thrownBy(() => runs.answer(run.id, "assist", ACCEPT))).toMatchObject({ code: "not_waiting" });
    expect((await answer(ACCEPT)).status).toBe("completed");
    expect(amounts()).toEqual([500]);
  });

  test("asks again when only the tool from a function can tell that an edit does not fit", async () => {
    await mockOpenAI(calls(refundOf(500)), done);
    const { build, tools, amounts } = refunds({ schema: { amount: z.number().refine((n) => n % 10 === 0, "tens") } });
    const { answer } = await started(build({ tools: () => tools }));
    const { waiting } = await answer({ action: "edit", args: { amount: 55 } });
    expect(waiting).toMatchObject([{ question: expect.stringMatching(/did not fit.*tens/) }]);
    await answer({ action: "edit", args: { amount: 50 } });
    expect(amounts()).toEqual([50]);
  });

  test.each(["list", "function"])("keeps dates, records and transforms through an edit, in a %s", async (kind) => {
    const args = { on: "2030-01-01T00:00:00Z", tags: [{ key: "a", value: 1 }], cents: 2, memo: null, to: "x" };
    await mockOpenAI(calls(["pay", args]), done);
    const paid = [];
    const schema = z.object({
      on: z.date(),
      tags: z.record(z.string(), z.number()),
      cents: z.number().transform((whole) => whole * 100),
      memo: z.string().optional(),
      to: z.string(),
    });
    const tools = [tool((got) => void paid.push(got), { name: "pay", description: "Pays.", schema })];
    const { answer } = await started(
      refunds().build({ tools: kind === "list" ? tools : () => tools, readOnly: [], approve: { pay: true } }),
    );
    await answer({ action: "edit", args: { to: "y", memo: "m" } });
    expect(paid).toEqual([{ on: new Date(args.on), tags: { a: 1 }, cents: 200, memo: "m", to: "y" }]);
  });
});

describe("the saved loop", () => {
  test("goes on after a refusal, and asks again for that reply alone", async () => {
    const mock = await mockOpenAI(calls(LOOK_UP), fails(500), message({ refusal: "No." }), done);
    const { build, ran } = refunds();
    const { runs, run } = await started(build());
    expect(run.error.code).toBe("model_refused");
    expect((await runs.resume(run.id)).status).toBe("completed");
    expect(mock.requests[3].messages).toEqual(mock.requests[1].messages);
    expect(ran).toHaveLength(1);
  });

  test("keeps its calls and questions across a deploy, and takes the new instructions", async () => {
    const mock = await mockOpenAI(calls(LOOK_UP, refundOf(500), refundOf(600)), done);
    const { build, ran } = refunds();
    const { run, deploy } = await started(build());
    const next = await deploy(build({ instructions: "Be brief.", approve: { refund: false }, version: "2" }));
    expect((await next.answer(run.id, run.waiting[0].id, ACCEPT)).waiting).toEqual([run.waiting[1]]);
    expect((await next.answer(run.id, run.waiting[1].id, REJECT)).status).toBe("completed");
    expect(ran.map(({ name }) => name)).toEqual(["find", "refund"]);
    expect(mock.requests.map(({ messages }) => messages[0].content.includes("Be brief."))).toEqual([false, true]);
  });

  test("runs a call that timed out again under its key and approval, and audits both starts", async () => {
    const mock = await mockOpenAI(calls(refundOf(500)), done);
    const late = latch();
    const { build, ran } = refunds({ during: async () => (ran.length === 1 ? late.reached : late.release()) });
    const { runs, run, deploy } = await started(build());
    const hasty = await deploy(build({ timeoutMs: 1500 }));
    expect((await hasty.answer(run.id, run.waiting[0].id, ACCEPT, { by: "kim" })).status).toBe("completed");
    expect([ran[1], mock.requests.length]).toEqual([ran[0], 2]);
    const start = { callKey: ran[0].key, approvedBy: "kim" };
    expect(await entriesOf(runs, run, "tool")).toMatchObject([
      { ...start, interrupted: true, attempt: 1 },
      { ...start, output: { result: "refund ok" }, attempt: 2 },
    ]);
  });

  test("closes the questions of a step that times out and lets the run go on", async () => {
    await mockOpenAI(calls(LOOK_UP, refundOf(500)));
    const { build } = refunds({ during: () => latch().reached });
    const { run } = await started(build({ timeoutMs: 1000, retry: { attempts: 1 }, onError: "continue" }));
    expect(run).toMatchObject({ status: "completed", waiting: [] });
  });

  test.each(["running", "stopped"])("audits a started call once when a %s run is cancelled", async (when) => {
    await mockOpenAI(calls(refundOf(5)));
    const { build, ran } = refunds({ during: () => latch().reached });
    const runs = await runsOf(build(), {}, await newAddress());
    const stop = new AbortController();
    const running = runs.start({}, { id: "r", signal: stop.signal });
    await until(() => ran.length > 0);
    if (when === "stopped") await Promise.all([stop.abort(), running]);
    await runs.cancel("r");
    expect((await runs.audit((await running).id)).slice(-2)).toMatchObject([
      { kind: "tool", interrupted: true, callKey: ran[0].key, input: { amount: 5 } },
      { kind: "end", status: "cancelled" },
    ]);
    expect(await entriesOf(runs, { id: "r" }, "tool")).toHaveLength(1);
    expect((await runs.verify("r")).ok).toBe(true);
  });
});

describe("offline rules", () => {
  async function offline(_, { callTool }) {
    await callTool(...LOOK_UP);
    const first = await callTool(...refundOf(500)).catch(() => ({ error: "swallowed" }));
    const second = await callTool(...refundOf(500));
    return { outcome: JSON.stringify([first, second, await callTool("nothing", {})]) };
  }

  test("call tools under the same keys and approvals, even if they catch the pause", async () => {
    const { build, ran } = refunds();
    const { run, answer } = await started(build({ offline }), { model: "offline" });
    expect(run.waiting).toHaveLength(1);
    await answer(ACCEPT);
    expect(JSON.parse((await answer(REJECT)).result.outcome)).toEqual([
      { result: "refund ok" },
      { error: expect.stringContaining("Too much.") },
      { error: expect.stringContaining('no tool "nothing"') },
    ]);
    expect(ran.map(({ name }) => name)).toEqual(["find", "refund"]);
  });

  test("tell a model that takes over what they have called", async () => {
    const mock = await mockOpenAI(done);
    const { build, amounts } = refunds();
    const { run, deploy } = await started(build({ offline }), { model: "offline" });
    await (await deploy(build({ offline }), {})).answer(run.id, run.waiting[0].id, ACCEPT);
    expect([amounts(), resultsIn(mock.requests[0])]).toEqual([[500], ["find ok", "refund ok"]]);
  });
});

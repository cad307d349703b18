import { tool } from "@langchain/core/tools";
import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { conversation, defineState, fact, handoff, output, redactAudit, workflow } from "../../src/index.js";
import { renderReport } from "../../src/tooling/insight/report/report.js";
import { crashTest, scriptedModel } from "../../src/tooling/testing/index.js";
import { entriesOf, latch, open, runsOf, thrownBy } from "../support/runs.js";

const call = (name, args) => ({ name, args });
const resultsOf = ({ messages }) => messages.filter(({ role }) => role === "tool").map(({ content }) => content);
const codesOf = async (define) => (await thrownBy(define)).problems.map(({ code }) => code);

/** A lead hands each amount to `refunds`, whose clerk pays it. Each `build` is a deploy. */
function desk(amounts = [50]) {
  const world = { paid: new Map(), undone: [], calls: [], requests: [], down: new Set(), during: async (_) => {} };
  const pay = tool(
    async ({ amount }, config) => {
      await world.during(amount);
      world.calls.push(amount);
      world.paid.set(config.configurable.idempotencyKey, amount);
      return `paid ${amount}`;
    },
    { name: "pay", description: "Pays.", schema: z.object({ amount: z.number() }) },
  );
  const model = scriptedModel((request) => {
    world.requests.push(request);
    const results = resultsOf(request);
    if (request.tools.includes("pay")) {
      const amount = Number(/\d+/.exec(request.messages[0].content));
      return results.length ? { receipt: results[0] } : { toolCalls: [call("pay", { amount })] };
    }
    if (results.length && world.down.has("lead")) return new TypeError("lead is down");
    return results.length
      ? { answer: results.join() }
      : { toolCalls: amounts.map((amount) => call(request.tools[0], { amount })) };
  });

  function buildRefunds({ file: fileOptions = {}, arrange = (steps, _) => steps } = {}) {
    const state = defineState({ amount: fact(z.number()), receipt: fact(z.string()), memo: output(z.string()) });
    const clerk = state.agent("clerk", {
      reads: ["amount"],
      writes: ["receipt"],
      instructions: "Pay it.",
      tools: [pay],
      approve: { pay: ({ amount }) => amount > 100 },
      undo: { pay: ({ amount }, _, { undoes }) => void (world.paid.delete(undoes) && world.undone.push(amount)) },
    });
    const file = state.step("file", {
      reads: ["amount"],
      writes: ["memo"],
      run: ({ amount }) => {
        if (world.down.has(amount)) throw new Error("the archive is down");
        return handoff({ output: { memo: "private memo" }, openIssues: [`check ${amount}`] });
      },
      ...fileOptions,
    });
    const flow = arrange([clerk, file], state);
    return Object.assign(workflow({ name: "refunds", state, input: ["amount"], result: ["receipt"], flow }), { file });
  }

  function build({ child = buildRefunds(), lead: options = {}, arrange = (steps, _) => steps, ...rest } = {}) {
    const state = defineState({
      amount: fact(z.number().default(0)),
      answer: output(z.string()),
      tickets: fact(z.array(z.number()).default([1])),
    });
    const lead = state.agent("lead", {
      reads: ["amount"],
      writes: ["answer"],
      instructions: "Lead.",
      tools: [child.asTool({ description: "Refunds." })],
      retry: { attempts: 1 },
      ...options,
    });
    const close = state.step("close", {
      reads: [],
      writes: [],
      run: () => {
        if (world.down.has("close")) throw new Error("closed");
      },
    });
    return workflow({
      name: "desk",
      state,
      input: ["amount"],
      result: ["answer?"],
      flow: arrange([lead, close], state),
      ...rest,
    });
  }
  return { world, model, build, buildRefunds };
}

describe("a sub-agent", () => {
  test("runs in its agent's run, and each side sees only what crosses", async () => {
    const { world, model, build } = desk([50, 60]);
    const runs = await runsOf(build(), { model });
    const run = await runs.start({ amount: 777 });
    expect(run.result.answer).toMatch(/paid 50.*paid 60/s);
    expect(run.progress.completed).toContain("lead/refunds[1]/clerk");
    expect(run.openIssues.map(({ step }) => step)).toEqual(["lead/refunds[0]/file", "lead/refunds[1]/file"]);
    expect((await runs.effects(run.id)).map(({ tool }) => tool)).toEqual(["pay", "pay"]);
    expect(JSON.stringify(world.requests)).not.toContain("private memo");
    expect(JSON.stringify(world.requests.filter(({ tools }) => tools.includes("pay")))).not.toContain("777");
    expect(await entriesOf(runs, run, "model")).toHaveLength(6);
    expect((await runs.why(run.id, "answer")).steps.toSorted()).toEqual([
      "lead",
      "lead/refunds[0]/clerk",
      "lead/refunds[1]/clerk",
    ]);
    expect((await runs.why(run.id, "lead/refunds[1]/receipt")).inputs).toEqual(["amount"]);
    expect(
      await renderReport({ run, entries: await runs.audit(run.id), verdict: await runs.verify(run.id) }),
    ).toContain("lead/refunds[1]/file");
    expect((await runs.backtest("lead")).cases).toBe(1);
    expect((await runs.backtest("clerk")).cases).toBe(2);
    expect(world.calls).toHaveLength(2);
  });

  test("asks for each approval once, three levels down", async () => {
    const { world, model, build } = desk([500]);
    const top = build({
      child: build({ child: build({ name: "team" }), name: "unit" }),
      lead: { approve: { unit: true } },
    });
    const runs = await runsOf(top, { model });
    let run = await runs.start({});
    run = await runs.answer(run.id, run.waiting[0].id, { action: "accept" }, { by: "ann" });
    expect(run.waiting.map(({ step }) => step)).toEqual(["lead/unit[0]/lead/team[0]/lead/refunds[0]/clerk"]);
    run = await runs.answer(run.id, run.waiting[0].id, { action: "edit", args: { amount: 400 } });
    expect([run.status, world.calls]).toEqual(["completed", [400]]);
    expect((await entriesOf(runs, run, "tool")).filter(({ interrupted }) => interrupted)).toEqual([]);
  });

  test("takes an answer while another call of the same reply is at work", async () => {
    const { world, model, build } = desk([50, 500]);
    const [paid, asked] = [latch(), latch()];
    world.during = async (amount) => (amount === 50 ? paid.reached : paid.release());
    const runs = await runsOf(build(), { model });
    const onEvent = ({ status }) => status === "waiting" && asked.release();
    const running = runs.start({}, { id: "r", onEvent });
    await asked.reached;
    await runs.answer("r", (await runs.get("r")).waiting[0].id, { action: "accept" });
    expect([(await running).status, world.calls]).toEqual(["completed", [500, 50]]);
  });

  test("that fails, fails the run, leaves its sibling's question open, and is resumed from inside", async () => {
    const { world, model, build } = desk([50, 500]);
    world.down.add(50);
    const runs = await runsOf(build({ lead: { retry: { attempts: 3 } } }), { model });
    let run = await runs.start({});
    expect(run.error).toMatchObject({ code: "step_failed", step: "lead/refunds[0]/file" });
    run = await runs.answer(run.id, run.waiting[0].id, { action: "accept" });
    expect(run.status).toBe("failed");
    world.down.clear();
    expect([(await runs.resume(run.id)).status, world.calls]).toEqual(["completed", [50, 500]]);
  });

  test('leaves nothing waiting when its agent goes on under onError: "continue"', async () => {
    const { world, model, build } = desk([50, 500]);
    world.down.add(50);
    const arrange = (steps, state) => [steps, state.human("last", { reads: [], writes: [], question: "Fine?" })];
    const runs = await runsOf(build({ lead: { onError: "continue" }, arrange }), { model });
    const run = await runs.start({});
    expect(run.waiting.map(({ step }) => step)).toEqual(["last"]);
    expect(run.openIssues.at(-1).text).toContain("the archive is down");
  });

  test("pays once wherever a crash falls", async () => {
    const { world, model, build } = desk([50, 500]);
    const { points } = await crashTest(build(), {
      input: {},
      setup: () => {
        world.paid.clear();
        return { model };
      },
      answer: () => ({ action: "accept" }),
      check: (run) =>
        expect([run.status, run.openIssues.length, [...world.paid.values()].sort()]).toEqual([
          "completed",
          2,
          [50, 500],
        ]),
    });
    expect(points).toBeGreaterThan(20);
  });

  test("stops at the run's budget, and with its cancel", async () => {
    const { world, model, build } = desk([500]);
    const runs = await runsOf(build({ lead: { onError: "continue" } }), { model });
    const run = await runs.start({}, { budget: { tokens: 1 } });
    expect(run.error).toMatchObject({ code: "over_budget", step: "lead/refunds[0]/clerk" });
    const waiting = await runs.resume(run.id, { budget: { tokens: 1e6 } });
    expect(waiting.waiting).toHaveLength(1);
    expect([(await runs.cancel(run.id)).waiting, world.calls]).toEqual([[], []]);
  });

  test("waits for an event, and gives its audit no sensitive value", async () => {
    const { model, build } = desk();
    const state = defineState({
      amount: fact(z.number()),
      iban: fact(z.string(), { sensitive: true }),
      ok: fact(z.boolean()),
    });
    const heard = state.event("heard", { reads: [], writes: ["iban", "ok"] });
    const child = workflow({ name: "bank", state, input: ["amount"], result: ["ok"], flow: [heard] });
    const runs = await runsOf(build({ child }), { model });
    const { id } = await runs.start({});
    expect((await runs.send(id, "heard", { iban: "DE0212030000", ok: true })).status).toBe("completed");
    expect(JSON.stringify(redactAudit(await runs.audit(id)))).not.toContain("DE0212030000");
  });

  test("has a step swapped by replace", async () => {
    const { model, build, buildRefunds } = desk();
    const child = buildRefunds();
    const runs = await runsOf(
      build({ child }).replace(child.file, () => ({ memo: "" })),
      { model },
    );
    expect(await runs.start({})).toMatchObject({ status: "completed", openIssues: [] });
  });
});

describe("a sub-agent's effects", () => {
  test("are rolled back with the run, and done anew by a rerun after that", async () => {
    const { world, model, build } = desk([50]);
    world.down.add("close");
    const runs = await runsOf(build({ onFailure: "rollback" }), { model });
    const run = await runs.start({});
    expect([run.status, world.undone]).toEqual(["rolled_back", [50]]);
    world.down.clear();
    expect([(await runs.rerun(run.id)).status, [...world.paid.values()]]).toEqual(["completed", [50]]);
  });

  test.each(["nothing", "lead", 60])("belong to a rerun that takes over after %s failed", async (failing) => {
    const { world, model, build } = desk([50, 60]);
    world.down.add(failing);
    const runs = await runsOf(build(), { model });
    const first = await runs.start({});
    world.down.clear();
    const rerun = await runs.rerun(first.id);
    expect(rerun.openIssues.map(({ text }) => text)).toEqual(["check 50", "check 60"]);
    expect(world.calls.toSorted()).toEqual([50, 60]);
    await runs.rollback(rerun.id);
    expect(world.undone.toSorted()).toEqual([50, 60]);
  });

  test("are not repeated by a rerun under another prompt, unless from names the agent", async () => {
    const { world, model, build } = desk();
    const tenant = (await open()).tenant("acme");
    const { id } = await tenant.runs(build(), { model }).start({});
    const runs = tenant.runs(build({ lead: { instructions: "Lead well." } }), { model });
    expect((await thrownBy(() => runs.rerun(id))).message).toContain("call of pay");
    expect((await runs.rerun(id, { from: "lead" })).status).toBe("completed");
    expect([...world.paid.values()]).toEqual([50, 50]);
  });

  test.each(["lead", 60])("stand once when an item starts again after %s failed", async (failing) => {
    const { world, model, build } = desk([50, 60]);
    const arrange = (flow, state) => [state.forEach("each", { over: "tickets", as: "amount", flow, maxFailures: 0 })];
    const flow = build({ lead: { onError: "continue" }, arrange, input: [], result: [] });
    const [runs, graph] = [await runsOf(flow, { model }), flow.compile({ model, checkpointer: new MemorySaver() })];
    const thread = { configurable: { thread_id: "t" } };
    world.down.add(failing);
    const { id } = await runs.start({});
    await expect(graph.invoke({}, thread)).rejects.toThrow("maxFailures");
    world.down.clear();
    expect((await runs.resume(id)).openIssues.map(({ text }) => text)).toEqual(["check 50", "check 60"]);
    await graph.invoke(null, thread);
    expect([world.calls.toSorted(), world.undone]).toEqual([[50, 50, 60, 60], []]);
  });
});

describe("a deploy", () => {
  const extra = (state) => state.step("extra", { reads: [], writes: [], run: () => {} });

  test("may change what lies ahead in a sub-agent, but not what it has passed, nor take it away", async () => {
    const { model, build, buildRefunds } = desk([500]);
    const tenant = (await open()).tenant("acme");
    const { id, waiting } = await tenant.runs(build(), { model }).start({});
    const answer = (options) => tenant.runs(build(options), { model }).answer(id, waiting[0].id, { action: "accept" });
    const before = buildRefunds({ arrange: (steps, state) => [extra(state), steps] });
    await expect(answer({ child: before })).rejects.toMatchObject({ code: "workflow_changed" });
    await expect(answer({ lead: { tools: [] } })).rejects.toThrow("that sub-agent is gone");
    const run = await answer({ child: buildRefunds({ arrange: (steps, state) => [steps, extra(state)] }) });
    expect(run.progress.completed).toContain("lead/refunds[0]/extra");
  });

  test("may change a sub-agent that has given its result", async () => {
    const { world, model, build, buildRefunds } = desk();
    const tenant = (await open()).tenant("acme");
    world.down.add("lead");
    const { id } = await tenant.runs(build(), { model }).start({});
    world.down.clear();
    const child = buildRefunds({ arrange: (steps, state) => [extra(state), steps] });
    const runs = tenant.runs(build({ child }), { model });
    expect([(await runs.resume(id)).status, world.calls]).toEqual(["completed", [50]]);
    expect((await runs.why(id, "answer")).steps).toContain("lead/refunds[0]/clerk");
  });
});

describe("on a compiled graph, a sub-agent", () => {
  const thread = { configurable: { thread_id: "t" } };

  test("has one interrupt for each approval, and is rolled back", async () => {
    const { world, model, build } = desk([50, 500, 600]);
    const graph = build({ onFailure: "rollback" }).compile({ model, checkpointer: new MemorySaver() });
    const { __interrupt__: asked } = await graph.invoke({}, { ...thread, maxConcurrency: 1 });
    expect(asked.map(({ value }) => value.step)).toEqual(["lead/refunds[1]/clerk", "lead/refunds[2]/clerk"]);
    const accept = ({ id }) => graph.invoke(new Command({ resume: { [id]: { action: "accept" } } }), thread);
    expect((await accept(asked[1])).__interrupt__.map(({ id }) => id)).toEqual([asked[0].id]);
    world.down.add("close");
    await expect(accept(asked[0])).rejects.toThrow("closed");
    expect([world.calls, world.undone]).toEqual([
      [50, 600, 500],
      [500, 600, 50],
    ]);
  });

  test("refuses a message that would start it again, and keeps its open approval", async () => {
    const { world, buildRefunds, model: inner } = desk();
    const state = defineState({ messages: conversation() });
    const lead = state.agent("lead", {
      reads: [],
      writes: [],
      conversation: "messages",
      instructions: "Lead.",
      tools: [buildRefunds().asTool({ description: "Refunds." })],
      model: scriptedModel((request) =>
        resultsOf(request).length ? "Done." : { toolCalls: [50, 500].map((amount) => call("refunds", { amount })) },
      ),
    });
    const chat = workflow({ name: "chat", state, input: ["messages"], result: ["messages"], flow: [lead] });
    const graph = chat.compile({ model: inner, checkpointer: new MemorySaver() });
    const say = (content) => graph.invoke({ messages: [{ role: "user", content }] }, thread);
    await say("Refund both.");
    await expect(say("Any news?")).rejects.toThrow("Answer the open questions");
    await graph.invoke(new Command({ resume: { action: "accept" } }), thread);
    expect(world.calls).toEqual([50, 500]);
  });
});

describe("workflow() refuses", () => {
  const { build, buildRefunds, model } = desk();
  const fetchPage = tool(() => "a page", { name: "fetch", description: "Fetches.", schema: z.object({}) });

  test("a sub-agent with effects in readOnly, or with an undo", async () => {
    expect(() => build({ lead: { readOnly: ["refunds"] } })).toThrow("may have effects");
    expect(() => build({ lead: { undo: { refunds: () => {} } } })).toThrow("Its call is no effect");
  });

  test("a sensitive field in a sub-agent's result", async () => {
    const state = defineState({ ssn: fact(z.string(), { sensitive: true }) });
    const child = workflow({ name: "find", state, input: ["ssn"], result: ["ssn"], flow: [] });
    expect(await codesOf(() => build({ child }))).toEqual(["sensitive_read"]);
  });

  test("an unguarded tool in a sub-agent to which an outsider's text can be passed", async () => {
    const state = defineState({ task: fact(z.string()), done: fact(z.boolean()) });
    const act = state.agent("act", { reads: ["task"], writes: ["done"], instructions: "Act.", tools: [fetchPage] });
    const child = workflow({ name: "actor", state, input: ["task"], result: ["done"], flow: [act] });
    const tools = [fetchPage, child.asTool({ description: "Acts." })];
    expect(() => build({ child })).not.toThrow();
    expect(await codesOf(() => build({ lead: { tools, approve: { "*": false } } }))).toEqual(["unguarded_tool"]);
  });

  test("sub-agents that nest more than 16 deep", () => {
    const nest = (depth) => build(depth > 1 ? { child: nest(depth - 1) } : {});
    const deepest = nest(16);
    expect(() => build({ child: deepest })).toThrow("nest 17 deep");
  });

  test("and a run refuses a sub-agent from a function, and a step invoked inside a tool", async () => {
    const child = buildRefunds();
    const tools = () => [child.asTool({ description: "Refunds." })];
    const run = await (await runsOf(build({ lead: { tools } }), { model })).start({});
    expect(run.error.message).toContain("Give its tools as a list");
    const nested = tool((args) => child.file.invoke(args), {
      name: "nested",
      description: "Files.",
      schema: z.object({ amount: z.number() }),
    });
    const runs = await runsOf(build({ lead: { tools: [nested] } }), { model });
    expect((await runs.start({})).result.answer).toContain("asTool");
  });
});

test("trusted() in a sub-agent does not take its agent's word for a value", async () => {
  const wire = tool(() => "sent", { name: "wire", description: "Wires.", schema: z.object({ to: z.string() }) });
  const state = defineState({ to: fact(z.string()) });
  const send = state.agent("send", {
    reads: ["to"],
    writes: [],
    instructions: "Wire it.",
    tools: [wire],
    approve: { wire: ({ to }, _, { trusted }) => !trusted(to) },
  });
  const child = workflow({ name: "wires", state, input: ["to"], result: [], flow: [send] });
  const model = scriptedModel(({ tools }) => ({ toolCalls: [call(tools[0], { to: "DE99" })] }));
  const run = await (await runsOf(desk().build({ child }), { model })).start({});
  expect(run.waiting.map(({ step }) => step)).toEqual(["lead/wires[0]/send"]);
});

test("two sub-agents keep apart their steps of one name, and parse their input once", async () => {
  const amount = fact(z.number().transform((given) => given + 1));
  const buildChild = (name, answer) => {
    const state = defineState({ amount, unit: fact(z.string().default("EUR")), answer: fact(answer) });
    const ask = state.human("ask", { reads: ["amount", "unit"], writes: ["answer"], question: name });
    const child = workflow({ name, state, input: ["amount", "unit"], result: ["answer"], flow: [ask] });
    return child.asTool({ description: "Asks." });
  };
  const tools = [buildChild("words", z.string()), buildChild("figures", z.number())];
  const model = scriptedModel((request) =>
    resultsOf(request).length ? { answer: "both" } : { toolCalls: tools.map(({ name }) => call(name, { amount: 1 })) },
  );
  const runs = await runsOf(desk().build({ lead: { tools, readOnly: ["words", "figures"] } }), { model });
  const { id, waiting } = await runs.start({});
  expect(waiting.map(({ shown }) => shown)).toEqual(tools.map(() => ({ amount: 2, unit: "EUR" })));
  await expect(runs.answer(id, "lead/figures[0]/ask", { answer: "two" })).rejects.toMatchObject({
    code: "invalid_answer",
  });
  await runs.answer(id, "lead/figures[0]/ask", { answer: 2 });
  expect((await runs.answer(id, "lead/words[0]/ask", { answer: "two" })).result).toEqual({ answer: "both" });
  const rerun = await runs.rerun(id, { input: { amount: 5 }, keepAnswers: true });
  expect((await entriesOf(runs, rerun, "tool")).map(({ tool, output }) => [tool, output.result.answer]).sort()).toEqual(
    [
      ["figures", 2],
      ["words", "two"],
    ],
  );
});

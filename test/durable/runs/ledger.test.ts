// An effect happens once or is undone, on every path.
import { tool } from "@langchain/core/tools";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { conversation, defineState, fact, handoff, output, parallel, workflow } from "../../../src/index.js";
import { scriptedModel } from "../../../src/tooling/testing/index.js";
import { newAddress } from "../../support/databases.js";
import { entriesOf, open, thrownBy } from "../../support/runs.js";

const ACCEPT = { action: "accept" };
const PAY = (amount) => ({ name: "pay", args: { amount } });
const LOOK = { name: "look", args: {} };

/** A bank that acts once for each key, the steps that use it, and a model that makes the calls in `plan`, in order. */
async function shop() {
  const [standing, requests] = [new Map(), []];
  const world = { quoteFails: false, modelFails: false, throws: 0, plan: [PAY(90)] };
  const act = (what, key) => requests.push([what, key]) && !standing.has(key) && standing.set(key, what);
  const reverse = ({ undoes }) => requests.push([`undo ${standing.get(undoes)}`, undoes]) && standing.delete(undoes);
  const state = defineState({
    amount: fact(z.number().default(900)),
    items: fact(z.array(z.string()).default(["lamp"])),
    item: fact(z.string()),
    price: output(z.number()),
    note: output(z.string()),
    chat: conversation(),
  });
  const pay = (shape = {}) =>
    tool(
      (args, { configurable }) => {
        act(["pay", ...Object.values(args)].join(" "), configurable.idempotencyKey);
        if (world.throws-- > 0) throw new Error("The line dropped.");
        return "paid";
      },
      { name: "pay", description: "Pays.", schema: z.object({ amount: z.number(), ...shape }) },
    );
  const look = tool(() => "nothing new", { name: "look", description: "Looks.", schema: z.object({}) });
  const script = ({ messages, system }) => {
    const turn = messages.slice(messages.findLastIndex((message) => message.role === "user"));
    const made = turn.flatMap(({ toolCalls = [] }) => toolCalls.map(({ name }) => name));
    const next = world.plan.find(({ name }, at) => {
      const before = world.plan.slice(0, at).filter((call) => call.name === name).length;
      return made.filter((each) => each === name).length <= before;
    });
    if (next) return { toolCalls: [next] };
    return world.modelFails
      ? Object.assign(new Error("Down."), { status: 400 })
      : system.includes("JSON")
        ? {}
        : "Done.";
  };
  const tenant = (await open(await newAddress())).tenant("acme");
  return {
    ...{ world, state, tenant, requests, pay, look },
    stands: () => [...standing.values()],
    asked: () => requests.map(([what]) => what),
    undo: { pay: (_args, _result, ctx) => reverse(ctx) },
    charge: (name = "charge", reads = ["amount"], options = {}) =>
      state.step(name, {
        ...{ reads, writes: [], ...options },
        run(inputs, { idempotencyKey }) {
          act([name, ...Object.values(inputs)].join(" "), idempotencyKey);
          if (world.throws-- > 0) throw new Error("The line dropped.");
        },
        undo: (_inputs, _output, ctx) => reverse(ctx),
      }),
    agent: (options = {}) =>
      state.agent("settle", {
        ...{ reads: [], writes: [], conversation: "chat", instructions: "Settle it.", retry: { attempts: 1 } },
        ...{ tools: [look, pay()], readOnly: ["look"], approve: { pay: ({ amount }) => amount > 100 }, ...options },
      }),
    quote: state.step("quote", {
      ...{ reads: [], writes: ["price"], onError: "continue" },
      run: () => (world.quoteFails ? Promise.reject(new Error("No quote.")) : { price: 7 }),
    }),
    ask: state.human("ask", { reads: [], writes: [], question: "Go on?" }),
    fail: state.step("fail", { reads: [], writes: [], run: () => Promise.reject(new Error("Out of stock.")) }),
    each: (...flow) => state.forEach("each", { over: "items", as: "item", maxFailures: 0, flow }),
    runs: (flow, options = {}) =>
      tenant.runs(workflow({ name: "shop", state, input: ["amount", "items", "chat"], result: [], flow, ...options }), {
        model: scriptedModel(script),
      }),
  };
}

const ALONE = { conversation: undefined };
const statusesOf = async (runs, id) => (await runs.effects(id)).map(({ status }) => status);

describe("an item that starts again", () => {
  test("goes on with its agent's saved loop, and pays once", async () => {
    const { world, runs, each, agent, asked } = await shop();
    const batch = runs([each(agent({ onError: "continue", conversation: undefined, writes: ["note?"] }))]);
    world.modelFails = true;
    expect((await batch.start({}, { id: "R" })).error.step).toBe("each");
    world.plan = [LOOK, PAY(90)];
    await batch.resume("R");
    expect(asked()).toEqual(["pay 90"]);
    expect((await entriesOf(batch, { id: "R" }, "tool")).map(({ tool }) => tool)).toEqual(["pay", "look"]);
  });

  test("has a charge undone before it is made at another price", async () => {
    const { world, runs, each, quote, charge, asked, stands } = await shop();
    const batch = runs([each(quote, charge("charge", ["price?"]))]);
    world.quoteFails = true;
    await batch.start({}, { id: "R" });
    world.quoteFails = false;
    const events = [];
    const run = await batch.resume("R", { onEvent: ({ type, step, undo }) => undo && events.push([type, step]) });
    expect([run.status, run.openIssues, stands()]).toEqual(["completed", [], ["charge 7"]]);
    expect([asked(), events.length]).toEqual([["charge", "undo charge", "charge 7"], 2]);
    expect([await statusesOf(batch, "R"), (await batch.verify("R")).ok]).toEqual([["undone", "done"], true]);
    expect([(await batch.rollback("R")).status, stands()]).toEqual(["rolled_back", []]);
  });

  test.for([
    ["is undone first", true, ["pay 90", "undo pay 90", "card"], 0],
    ["is named, if it has no undo", false, ["pay 90", "card"], 1],
  ])("leaves a case of a branch behind, whose effect %s", async ([, isUndoable, requests, issues]) => {
    const { world, state, runs, each, quote, charge, agent, undo, asked } = await shop();
    const cases = {
      priced: [charge("card", [])],
      unpriced: [agent({ ...ALONE, ...(isUndoable && { undo }), offline: undefined })],
    };
    const route = state.branch("route", {
      reads: ["price?"],
      choose: ({ price }) => (price ? "priced" : "unpriced"),
      cases,
    });
    const batch = runs([each(quote, route)]);
    world.quoteFails = true;
    await batch.start({}, { id: "R" });
    world.quoteFails = false;
    const run = await batch.resume("R");
    expect([run.status, asked(), run.openIssues.length]).toEqual(["completed", requests, issues]);
  });

  test("withdraws the approval of a case that it has left", async () => {
    const { world, state, runs, each, quote, agent } = await shop();
    const cases = { priced: [], unpriced: [agent(ALONE)] };
    const route = state.branch("route", {
      reads: ["price?"],
      choose: ({ price }) => (price ? "priced" : "unpriced"),
      cases,
    });
    const batch = runs([each(quote, route)]);
    Object.assign(world, { quoteFails: true, plan: [PAY(500)] });
    await batch.start({}, { id: "R" });
    world.quoteFails = false;
    expect((await batch.resume("R")).status).toBe("completed");
  });

  test("does not start an agent afresh whose payment has no undo, until it has one", async () => {
    const { world, runs, each, quote, agent, undo, stands, asked } = await shop();
    const deploy = (options) =>
      runs([each(quote, agent({ ...ALONE, reads: ["price?"], ...options }))], { onFailure: undefined });
    world.quoteFails = true;
    await deploy().start({}, { id: "R" });
    world.quoteFails = false;
    expect((await deploy().resume("R")).error.message).toMatch(
      /call of pay.*from: "each\[0\]\/settle".*give pay an undo/,
    );
    expect((await deploy({ undo }).resume("R")).status).toBe("completed");
    expect([asked(), stands()]).toEqual([["pay 90", "undo pay 90", "pay 90"], ["pay 90"]]);
  });

  test("asks nothing again that was answered: a review, or a loop at its max", async () => {
    const { world, state, runs, each, quote } = await shop();
    const draft = state.step("draft", { reads: [], writes: [], run: () => handoff({ status: "needs_review" }) });
    const batch = runs([each(state.repeat("loop", { flow: [draft], reads: [], until: () => false, max: 1 }), quote)]);
    world.quoteFails = true;
    let run = await batch.start({}, { id: "R" });
    while (run.status === "waiting") run = await batch.answer("R", run.waiting[0].id, ACCEPT);
    world.quoteFails = false;
    expect([run.status, (await batch.resume("R")).status]).toEqual(["failed", "completed"]);
  });
});

describe("a rerun", () => {
  test("takes the place of a run that waits, so that only one of them can be answered", async () => {
    const { state, runs, charge, ask, stands, tenant } = await shop();
    const sale = runs([ask, charge(), state.event("shipped", { writes: ["note"] })], { result: ["note"] });
    const { waiting } = await sale.start({}, { id: "1" });
    await sale.send("1", "shipped", { note: "early" }, { key: "hook" });
    const options = { id: "2", input: { amount: 950 } };
    expect(await sale.rerun("1", options)).toEqual(await sale.rerun("1", options));
    expect(await sale.get("1")).toMatchObject({ status: "cancelled", replacedBy: "2", waiting: [] });
    expect((await tenant.inbox()).questions).toMatchObject([{ runId: "2" }]);
    for (const call of [
      () => sale.answer("1", waiting[0].id, {}),
      () => sale.send("1", "shipped", { note: "" }),
      () => sale.rerun("1"),
    ])
      expect(await thrownBy(call)).toMatchObject({ code: "not_waiting", message: expect.stringContaining('"2"') });
    await sale.send("2", "shipped", { note: "sent twice" }, { key: "hook" });
    expect([(await sale.answer("2", "ask", {})).result, stands()]).toEqual([{ note: "early" }, ["charge 950"]]);
    expect(await entriesOf(sale, { id: "2" }, "event")).toHaveLength(1);
  });

  test("takes an event that a wait held and no step had taken", async () => {
    const { state, runs } = await shop();
    const sale = runs([state.event("shipped", { writes: ["note"] })], { result: ["note"] });
    await sale.start({}, { id: "1" });
    await sale.send("1", "shipped", { note: "held" }, { wait: false });
    expect((await sale.rerun("1")).result).toEqual({ note: "held" });
  });

  test("of two at once replaces the run once, and a failed run keeps its error", async () => {
    const { runs, fail } = await shop();
    const sale = runs([fail]);
    const { error } = await sale.start({}, { id: "1" });
    const outcomes = await Promise.allSettled([sale.rerun("1"), sale.rerun("1")]);
    expect(outcomes.map(({ reason }) => reason?.code).sort()).toEqual(["not_waiting", undefined]);
    expect([(await sale.get("1")).error, (await sale.list()).runs.length]).toEqual([error, 2]);
  });

  test("that is refused cancels nothing, and keepOriginal leaves the run be", async () => {
    const { runs, charge, ask } = await shop();
    const sale = runs([charge(), ask]);
    const first = await sale.start({}, { id: "1" });
    await sale.start({ amount: 1 }, { id: "taken" });
    for (const options of [{ input: { amount: 1 } }, { id: "taken" }, { reuse: "chrage" }])
      await expect(sale.rerun("1", options)).rejects.toMatchObject({ name: "BatonError" });
    await sale.rerun("1", { keepOriginal: true });
    expect(await sale.get("1")).toEqual(first);
  });

  test.for([
    ["text", "Be kind.", "Settle it."],
    ["a function", () => "Be kind.", () => "Settle it."],
  ])(
    "does not refund again under a prompt edited as %s, unless from names the agent",
    async ([, edited, instructions]) => {
      const { runs, agent, stands } = await shop();
      await runs([agent({ instructions })]).start({}, { id: "1" });
      const changed = runs([agent({ instructions: edited })]);
      expect(await thrownBy(() => changed.rerun("1"))).toMatchObject({
        code: "invalid_input",
        message: expect.stringContaining('from: "settle"'),
      });
      await changed.rerun("1", { from: "settle" });
      expect(stands()).toEqual(["pay 90", "pay 90"]);
    },
  );

  test("reuses the payment of a run before the earlier one, even once that is erased", async () => {
    const { runs, agent, ask, undo, asked, stands } = await shop();
    const sale = runs([ask, agent({ undo })]);
    await sale.answer((await sale.start({}, { id: "1" })).id, "ask", {});
    await sale.rerun("1", { id: "2" });
    await sale.erase("1");
    await sale.answer((await sale.rerun("2", { id: "3" })).id, "ask", {});
    expect([asked(), await sale.effects("3")]).toEqual([
      ["pay 90"],
      [expect.objectContaining({ tool: "pay", status: "done" })],
    ]);
    await sale.rollback("3");
    expect(stands()).toEqual([]);
  });

  test("names what it left behind of the run that it replaced, and its rollback undoes that too", async () => {
    const { state, runs, charge, ask, stands } = await shop();
    const sale = runs([state.forEach("each", { over: "items", as: "item", flow: [charge("charge", ["item"])] }), ask]);
    await sale.start({ items: ["lamp", "desk"] }, { id: "1" });
    await sale.rerun("1", { id: "2", input: { items: ["lamp"] } });
    expect((await sale.answer("2", "ask", {})).openIssues).toMatchObject([{ step: "each[1]/charge" }]);
    expect([(await sale.rollback("2")).openIssues, stands()]).toEqual([[], []]);
  });

  test("does not charge an item again that has both moved and got another price", async () => {
    const { world, state, runs, quote, charge, stands } = await shop();
    const sale = runs([
      state.forEach("each", { over: "items", as: "item", flow: [quote, charge("charge", ["price?"])] }),
    ]);
    world.quoteFails = true;
    await sale.start({ items: ["lamp"] }, { id: "1" });
    world.quoteFails = false;
    const run = await sale.rerun("1", { input: { items: ["desk", "lamp"] } });
    expect([run.status, stands()]).toEqual(["failed", ["charge"]]);
  });

  test("goes on with a round's charge that threw, and takes no like round's result for it", async () => {
    const { world, state, runs, charge, stands } = await shop();
    const flow = [charge("charge", [], { onError: "continue" })];
    const sale = runs([state.repeat("twice", { flow, reads: [], until: () => false, max: 2 })]);
    world.throws = 1;
    await sale.start({}, { id: "1" });
    await sale.rerun("1", { id: "2" });
    expect([await statusesOf(sale, "2"), stands().length]).toEqual([["done", "done"], 2]);
  });

  test("keeps to its own calls, whatever the run that was kept does later", async () => {
    const { world, runs, agent, ask, undo, stands } = await shop();
    const sale = runs([ask, agent({ undo })]);
    await sale.start({}, { id: "1" });
    await sale.rerun("1", { id: "2", keepOriginal: true });
    world.modelFails = true;
    await sale.answer("2", "ask", {});
    Object.assign(world, { modelFails: false, plan: [PAY(4)] });
    await runs([ask, agent({ undo })]).answer("1", "ask", {});
    await sale.resume("2");
    expect([await statusesOf(sale, "2"), stands()]).toEqual([["done"], ["pay 90", "pay 4"]]);
  });

  test("is refused for a body that was edited under its version, with both ways forward", async () => {
    const { state, runs } = await shop();
    const deploy = (run) =>
      runs([state.step("rate", { reads: ["amount"], writes: ["price"], run, undo() {} })], { result: ["price"] });
    await deploy(({ amount }) => ({ price: amount * 2 })).start({}, { id: "1" });
    const mended = deploy(({ amount }) => ({ price: amount * 0.2 }));
    expect(await thrownBy(() => mended.rerun("1"))).toMatchObject({
      code: "invalid_input",
      message: expect.stringMatching(
        /reuse: \["rate"\].*reuse: true.*from: \["rate"\].*repeats the effect.*build tool/,
      ),
    });
    for (const [options, price] of [
      [{ reuse: ["rate"] }, 1800],
      [{ reuse: true }, 1800],
      [{ from: "rate" }, 180],
    ])
      expect((await mended.rerun("1", options)).result).toEqual({ price });
  });

  test("that is rolled back stops the run that shared its charge", async () => {
    const { runs, charge, ask, asked, stands } = await shop();
    const sale = runs([charge(), ask, charge("ship", [])]);
    await sale.start({}, { id: "1" });
    await sale.rollback((await sale.rerun("1", { id: "2", keepOriginal: true })).id);
    expect([await statusesOf(sale, "1"), await statusesOf(sale, "2")]).toEqual([["undone"], ["undone"]]);
    await expect(sale.answer("1", "ask", {})).rejects.toMatchObject({ code: "not_waiting" });
    expect((await sale.resume("1")).error).toMatchObject({ step: "charge", message: expect.stringContaining("rerun") });
    await sale.answer((await sale.rerun("1")).id, "ask", {});
    expect([stands(), asked().length]).toEqual([["charge 900", "ship"], 4]);
  });

  test("that finishes a step shows it done in the run that began it", async () => {
    const { world, runs, charge } = await shop();
    const sale = runs([charge()]);
    world.throws = 1;
    await sale.start({}, { id: "1" });
    expect(await statusesOf(sale, "1")).toEqual(["started"]);
    await sale.rerun("1", { id: "2" });
    expect([await sale.effects("1"), await statusesOf(sale, "2")]).toEqual([await sale.effects("2"), ["done"]]);
  });
});

describe("a rollback", () => {
  test("undoes calls and steps in one reverse order", async () => {
    const { world, runs, charge, agent, fail, undo, asked, tenant } = await shop();
    world.plan = [PAY(10), LOOK, PAY(20)];
    const sale = runs([charge("hold", []), agent({ undo }), charge("fee", []), fail], { onFailure: "rollback" });
    expect(await sale.start({}, { id: "R" })).toMatchObject({ status: "rolled_back", openIssues: [] });
    expect(asked().slice(4)).toEqual(["undo fee", "undo pay 20", "undo pay 10", "undo hold"]);
    const undone = (step, tool?) => ({
      step,
      ...(tool && { tool }),
      key: expect.any(String),
      status: "undone",
      undoable: true,
    });
    expect(await tenant.effects("R")).toEqual([
      undone("hold"),
      undone("settle", "pay"),
      undone("settle", "pay"),
      undone("fee"),
    ]);
  });

  test("names each payment that it cannot undo, and refuses a completed run with nothing to undo", async () => {
    const { runs, agent, fail, requests } = await shop();
    const run = await runs([agent(), fail], { onFailure: "rollback" }).start({});
    expect(run).toMatchObject({
      status: "rolled_back",
      openIssues: [{ step: "settle", text: expect.stringContaining(requests[0][1]) }],
    });
    const done = await runs([agent()]).start({});
    await expect(runs([agent()]).rollback(done.id)).rejects.toMatchObject({ code: "invalid_input" });
  });

  test("gives a tool's undo the arguments that the tool got, and its result", async () => {
    const { world, runs, agent, pay } = await shop();
    const undone = [];
    world.plan = [PAY(1), PAY(2)];
    world.throws = 1;
    const tools = () => [pay({ amount: z.number().transform((euros) => euros * 100) })];
    const sale = runs([
      agent({
        tools,
        readOnly: [],
        approve: { pay: false },
        undo: { pay: (...given) => undone.push(given.slice(0, 2)) },
      }),
    ]);
    await sale.rollback((await sale.start({})).id);
    expect(undone).toEqual([
      [{ amount: 100 }, undefined],
      [{ amount: 200 }, "paid"],
    ]);
  });
});

test("effects are listed in the order of their starts, not of their ends", async () => {
  const { state, runs, charge } = await shop();
  let end = () => {};
  const slow = state.step("slow", {
    reads: [],
    writes: [],
    undo() {},
    run: () =>
      new Promise((resolve) => {
        end = resolve;
      }),
  });
  const sale = runs([parallel(slow, [charge("a", []), charge("b", [])])]);
  await sale.start({}, { id: "R", onEvent: ({ type, step }) => type === "step_end" && step === "b" && end() });
  expect((await sale.effects("R")).map(({ step }) => step)).toEqual(["slow", "a", "b"]);
});

describe("a call that threw", () => {
  test("lends its key to the same call, once", async () => {
    const { world, runs, agent, stands } = await shop();
    Object.assign(world, { throws: 1, plan: [PAY(90), PAY(90), PAY(90)] });
    const sale = runs([agent()]);
    await sale.start({}, { id: "R" });
    expect([stands().length, await statusesOf(sale, "R")]).toEqual([2, ["done", "done"]]);
  });

  test("lends it to a later turn of its conversation too", async () => {
    const { world, state, runs, agent, stands } = await shop();
    const user = state.human("user", { reads: [], writes: [], conversation: "chat", question: "Yes?" });
    const chat = runs([state.repeat("talk", { flow: [user, agent()], reads: [], until: () => false, max: 9 })]);
    world.throws = 1;
    await chat.start({}, { id: "R" });
    await chat.answer("R", "talk[0]/user", { message: "Refund me." });
    expect(await statusesOf(chat, "R")).toEqual(["started"]);
    await chat.answer("R", "talk[1]/user", { message: "Try again." });
    expect([stands(), await statusesOf(chat, "R")]).toEqual([["pay 90"], ["done"]]);
  });
});

describe("after a deploy", () => {
  test("a step that had begun keeps its key, though it reads more", async () => {
    const { world, runs, charge, requests } = await shop();
    world.throws = 1;
    await runs([charge()]).start({}, { id: "R" });
    expect((await runs([charge("charge", ["amount", "items"])]).resume("R")).status).toBe("completed");
    expect(requests[1][1]).toBe(requests[0][1]);
  });

  test("an approved call that would get other arguments is asked about again", async () => {
    const { world, runs, agent, pay, look, stands } = await shop();
    world.plan = [PAY(200)];
    const { waiting } = await runs([agent()]).start({}, { id: "R" });
    const deployed = runs([agent({ tools: [look, pay({ currency: z.string().default("JPY") })] })]);
    const [again] = (await deployed.answer("R", waiting[0].id, ACCEPT)).waiting;
    expect([again.shown.args, stands()]).toEqual([{ amount: 200, currency: "JPY" }, []]);
    await deployed.answer("R", again.id, ACCEPT);
    expect(stands()).toEqual(["pay 200 JPY"]);
  });

  test("an agent that awaits approval cannot become a code step", async () => {
    const { world, runs, agent, charge, asked } = await shop();
    world.plan = [PAY(200)];
    const { waiting } = await runs([agent(ALONE)]).start({}, { id: "R" });
    const answering = runs([charge("settle")]).answer("R", waiting[0].id, { action: "reject", reason: "No." });
    await expect(answering).rejects.toMatchObject({ code: "workflow_changed" });
    expect(asked()).toEqual([]);
  });
});

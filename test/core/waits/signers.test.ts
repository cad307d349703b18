import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { createHandler } from "../../../src/tooling/server/index.js";
import { crashTest, testClock } from "../../../src/tooling/testing/index.js";
import { newAddress, postgresUrl, sql, until } from "../../support/databases.js";
import { entriesOf, latch, open, runsOf, thrownBy } from "../../support/runs.js";
import { payments } from "./fixtures/payments.js";

const ACCEPT = { action: "accept" };
const editTo = (amount) => ({ action: "edit", args: { amount } });
const codeOf = async (call) => (await thrownBy(() => call)).code;

async function started(flow, input, address?) {
  const runs = await runsOf(flow, undefined, address ?? (await newAddress()));
  const run = await runs.start(input, { id: "r" });
  const answer = async (by, value = ACCEPT) => runs.answer("r", (await runs.get("r")).waiting[0].id, value, { by });
  return { runs, run, answer };
}

const listAnswers = async (runs) => (await entriesOf(runs, { id: "r" }, "answer")).map(({ by }) => by);

describe("a count in approve", () => {
  test("needs that many different people, on one question that shows who has accepted", async () => {
    const { flow, paid } = payments(3);
    const { runs, run, answer } = await started(flow, { amount: 5 });
    const [{ id }] = run.waiting;
    expect(await codeOf(answer(undefined))).toBe("invalid_answer");
    expect(await answer("ann")).toMatchObject({ status: "waiting", waiting: [{ id, needed: 3, acceptedBy: ["ann"] }] });
    expect(await listAnswers(runs)).toEqual(["ann"]);
    for (const again of ["ann", " Ann"]) expect(await codeOf(answer(again))).toBe("forbidden");
    await answer("bob");
    expect(paid).toEqual([]);
    expect((await answer("cy")).status).toBe("completed");
    expect(paid).toEqual([[5, ["ann", "bob", "cy"]]]);
    expect(await listAnswers(runs)).toEqual(["ann", "bob", "cy"]);
    expect((await runs.verify("r")).ok).toBe(true);
  });

  test.each([0, -1, Number.NaN, undefined, null, ""])("asks one person when a rule gives %o", async (given) => {
    const { flow, paid } = payments(() => given);
    await (await started(flow, { amount: 5 })).answer("ann");
    expect(paid).toEqual([[5, ["ann"]]]);
  });

  test("lets one rejection reject, even from someone who had accepted", async () => {
    const { flow, paid } = payments(2);
    const { answer } = await started(flow, { amount: 5 });
    await answer("ann");
    expect((await answer("ann", { action: "reject", reason: "No." })).result.outcome).toMatch(/rejected/);
    expect(paid).toEqual([]);
  });

  test("judges an edit anew, and asks under a new id with its editor as the first", async () => {
    const { flow, paid } = payments();
    const { runs, run, answer } = await started(flow, { amount: 150 });
    expect(await codeOf(answer(undefined, editTo(999_999)))).toBe("invalid_answer");
    const { waiting } = await answer("ann", editTo(999_999));
    expect(waiting).toMatchObject([{ shown: { args: { amount: 999_999 } }, acceptedBy: ["ann"] }]);
    expect(await codeOf(runs.answer("r", run.waiting[0].id, ACCEPT, { by: "bob" }))).toBe("not_waiting");
    expect(await codeOf(answer("ann"))).toBe("forbidden");
    expect((await answer("bob", editTo(5000))).waiting).toMatchObject([{ acceptedBy: ["bob"] }]);
    await answer("ann");
    expect(paid).toEqual([[5000, ["bob", "ann"]]]);
    expect(await listAnswers(runs)).toEqual(["ann", "bob", "ann"]);
  });

  test("runs an edit that needs nobody else, and does not count an editor without a name", async () => {
    const { flow, paid } = payments(({ amount }, inputs) => (amount > inputs.amount ? 2 : true));
    const { answer } = await started(flow, { amount: 150 });
    expect((await answer(undefined, editTo(200))).waiting).toMatchObject([{ needed: 2, acceptedBy: [] }]);
    await answer("ann");
    await answer("bob", editTo(20));
    expect(paid).toEqual([[20, ["bob"]]]);
  });

  test.each([false, true])("counts each of racing accepts once (while the run is busy: %s)", async (isBusy) => {
    const [address, busy] = [await newAddress(), latch()];
    const { flow, paid } = payments(3, { beside: async () => void (isBusy && (await busy.reached)) });
    const [one, two] = [await runsOf(flow, undefined, address), await runsOf(flow, undefined, address)];
    const running = one.start({ amount: 5 }, { id: "r" });
    if (!isBusy) await running;
    const { id } = await until(async () => (await two.get("r").catch(() => {}))?.waiting[0]);
    const race = (...names) =>
      Promise.all(
        names.map((by, at) =>
          [one, two][at % 2].answer("r", id, ACCEPT, { by }).then(
            () => "ok",
            ({ code }) => code,
          ),
        ),
      );
    expect((await race("ann", "ann", "bob", "bob")).sort()).toEqual(["forbidden", "forbidden", "ok", "ok"]);
    await until(async () => (await listAnswers(two)).length === 2);
    expect((await race("cy", "di")).sort()).toEqual(["not_waiting", "ok"]);
    busy.release();
    await running;
    expect(paid).toEqual([[5, await listAnswers(two)]]);
    expect(new Set(paid[0][1]).size).toBe(3);
  });

  test("rejects a call that is one short at its deadline, and keeps names under the key", async () => {
    const [clock, address] = [testClock(), await newAddress()];
    const { flow, paid } = payments(2, { deadline: { after: "1d" } });
    const db = await open(address, { now: clock.now, keys: [Buffer.alloc(32, 1).toString("base64")] });
    const runs = db.tenant("acme").runs(flow);
    const { waiting } = await runs.start({ amount: 5 }, { id: "r" });
    await runs.answer("r", waiting[0].id, ACCEPT, { by: "annabel" });
    expect(JSON.stringify(await sql(address, "SELECT * FROM baton_waits"))).not.toContain("annabel");
    clock.advance("2d");
    expect((await runs.resume("r")).result.outcome).toMatch(/deadline/);
    expect([paid, await listAnswers(runs)]).toEqual([[], ["annabel"]]);
  });

  test.each([
    [true, 2],
    [2, false],
  ])("keeps the higher count when a deploy changes %s to %s", async (before, after) => {
    const address = await newAddress();
    await started(payments(before).flow, { amount: 5 }, address);
    const { flow, paid } = payments(after);
    const { answer } = await started(flow, { amount: 5 }, address);
    await answer("ann");
    await answer("bob");
    expect(paid).toEqual([[5, ["ann", "bob"]]]);
  });

  test.skipIf(postgresUrl)("loses no accept and counts none twice, wherever a crash falls", async () => {
    const { flow, paid } = payments();
    await crashTest(flow, {
      input: { amount: 150 },
      setup: () => void paid.splice(0),
      answer: ({ needed }) => (needed ? ACCEPT : editTo(5000)),
      by: ({ acceptedBy = [] }) => ["ann", "bob"][acceptedBy.length],
      check: () => expect(paid.at(-1)).toEqual([5000, ["ann", "bob"]]),
    });
    await crashTest(flow, {
      input: { amount: 5000 },
      answer: () => ACCEPT,
      by: ({ acceptedBy }) => ["ann", "bob"][acceptedBy.length],
      check: async (run, _, runs) =>
        expect((await entriesOf(runs, run, "answer")).map(({ by }) => by)).toEqual(["ann", "bob"]),
    });
  });

  test("counts over HTTP by the user's name, and leaves the inbox of one who has accepted", async () => {
    const [db, { flow, paid }] = [await open(await newAddress()), payments(2)];
    const { waiting } = await db.tenant("acme").runs(flow).start({ amount: 5 }, { id: "r" });
    const authenticate = ({ headers }) => ({ name: headers.get("name"), tenant: "acme", roles: ["clerk"] });
    const handler = createHandler({ db, workflows: [flow], authenticate });
    const request = (name, path, init?) =>
      handler(
        new Request(`http://localhost/api${path}`, { ...init, headers: { name, "content-type": "application/json" } }),
      );
    const body = JSON.stringify({ question: waiting[0].id, value: ACCEPT });
    const accept = async (name) => (await request(name, "/runs/r/answer", { method: "POST", body })).status;
    const inbox = async (name) => (await (await request(name, "/inbox")).json()).questions;
    expect([await accept("ann"), await accept("ann")]).toEqual([200, 403]);
    expect([await inbox("ann"), await inbox("bob")]).toMatchObject([[], [{ acceptedBy: ["ann"] }]]);
    await accept("bob");
    expect(paid).toEqual([[5, ["ann", "bob"]]]);
  });

  test("replays accepts, edits and a late rejection in a backtest", async () => {
    const runs = await runsOf(payments().flow, undefined, await newAddress());
    const no = { action: "reject", reason: "No." };
    for (const answers of [
      [ACCEPT, ACCEPT],
      [ACCEPT, no],
      [editTo(7000), ACCEPT],
      [ACCEPT, editTo(7000), no],
    ]) {
      let run = await runs.start({ amount: 5000 });
      for (const [at, value] of answers.entries())
        run = await runs.answer(run.id, run.waiting[0].id, value, { by: `p${at}` });
    }
    expect(await runs.backtest("payer")).toMatchObject({ cases: 4, same: 4 });
  });

  test("gives a rerun no accept, not even an editor's", async () => {
    const { runs, answer } = await started(payments().flow, { amount: 150 });
    await answer("ann", editTo(5000));
    expect((await runs.rerun("r", { keepAnswers: true })).waiting).toMatchObject([{ acceptedBy: [] }]);
  });

  test.each(["workflow", "runs"])("holds on the graph that %s.compile() gives", async (door) => {
    const { flow, paid } = payments();
    const graph =
      door === "runs"
        ? (await runsOf(flow, undefined, await newAddress())).compile()
        : flow.compile({ checkpointer: new MemorySaver() });
    const config = { configurable: { thread_id: "t" } };
    const resume = async (answer) => (await graph.invoke(new Command({ resume: answer }), config)).__interrupt__?.[0];
    const [first] = (await graph.invoke({ amount: 5000 }, config)).__interrupt__;
    expect(await codeOf(resume(ACCEPT))).toBe("invalid_answer");
    expect(await resume({ ...ACCEPT, by: "ann" })).toMatchObject({ id: first.id, value: { acceptedBy: ["ann"] } });
    expect((await graph.getState(config)).tasks[0].interrupts[0].value.acceptedBy).toEqual(["ann"]);
    expect(await codeOf(resume({ ...ACCEPT, by: "ann" }))).toBe("forbidden");
    const anew = await resume({ ...editTo(7000), by: "bob" });
    expect([anew.id === first.id, anew.value.acceptedBy, paid]).toEqual([false, ["bob"], []]);
    expect(await resume({ ...ACCEPT, by: "ann" })).toBeUndefined();
    expect(paid).toEqual([[7000, ["bob", "ann"]]]);
  });
});

function signOffs(options = {}) {
  const state = defineState({
    ...{ amount: fact(z.number()), firstBy: output(z.string()), secondBy: output(z.string()) },
    ...{ ok: output(z.boolean()), authors: fact(z.array(z.string()).default([]), { sensitive: true }) },
  });
  const ask = { reads: ["amount"], writes: ["ok"], question: "Pay?", role: "*" };
  const flow = [
    state.human("first", { ...ask, by: "firstBy" }),
    state.human("second", { ...ask, by: "secondBy", notBy: ["firstBy", "authors"], ...options }),
  ];
  return workflow({ name: "signOffs", state, input: ["amount", "authors"], result: ["firstBy", "secondBy"], flow });
}

const OK = { ok: true };

describe("notBy", () => {
  test("refuses those whom its fields name, and anyone who gives no name, and shows none of them", async () => {
    const { answer } = await started(signOffs(), { amount: 5, authors: ["cy", "di"] });
    expect(await codeOf(answer(undefined, OK))).toBe("invalid_answer");
    const { waiting } = await answer("ann", OK);
    expect(JSON.stringify(waiting)).not.toMatch(/"(ann|cy)"/);
    for (const by of ["ann", "ANN", "di"]) expect(await codeOf(answer(by, OK))).toBe("forbidden");
    for (const by of [undefined, " "]) expect(await codeOf(answer(by, OK))).toBe("invalid_answer");
    expect((await answer("bob", OK)).result).toEqual({ firstBy: "ann", secondBy: "bob" });
  });

  test.each([
    [["frstBy"], /Did you mean "firstBy"/],
    [["amount"], /cannot hold a name/],
    [["secondBy"], /no earlier step writes/],
    ["firstBy", /a list of fields' names/],
  ])("refuses %j when the workflow is defined", (notBy, words) => {
    expect(() => signOffs({ notBy })).toThrow(words);
  });

  test("keeps a second answer in a rerun only if its giver is not the first's", async () => {
    const { runs, answer } = await started(signOffs(), { amount: 5 });
    await answer("ann", OK);
    await answer("bob", OK);
    const rerunAs = async (by) =>
      runs.answer((await runs.rerun("r", { keepAnswers: true, from: "first" })).id, "first", OK, { by });
    expect((await rerunAs("cy")).result).toEqual({ firstBy: "cy", secondBy: "bob" });
    expect((await rerunAs("bob")).waiting).toMatchObject([{ step: "second" }]);
  });

  test("holds for a question that was open when a deploy added it", async () => {
    const [address, reads] = [await newAddress(), ["firstBy"]];
    await (await started(signOffs({ reads, notBy: undefined }), { amount: 5 }, address)).answer("ann", OK);
    const { answer } = await started(signOffs({ reads, notBy: reads }), { amount: 5 }, address);
    expect(await codeOf(answer("ann", OK))).toBe("forbidden");
  });

  test("holds on a compiled graph, where the answer carries the name", async () => {
    const graph = signOffs().compile({ checkpointer: new MemorySaver() });
    const config = { configurable: { thread_id: "t" } };
    const resume = (more) => graph.invoke(new Command({ resume: { ...OK, ...more } }), config);
    await graph.invoke({ amount: 5 }, config);
    await resume({ by: "ann" });
    expect(await codeOf(resume({}))).toBe("invalid_answer");
    for (const name of [{ by: "ann" }, { secondBy: "ann" }]) expect(await codeOf(resume(name))).toBe("forbidden");
    expect(await resume({ by: "bob" })).toMatchObject({ secondBy: "bob" });
  });

  test("hides the question from them in a full page of the inbox, and from an operator over HTTP", async () => {
    const [db, flow] = [await open(await newAddress()), signOffs()];
    const [tenant, runs] = [db.tenant("acme"), db.tenant("acme").runs(flow)];
    for (const [at, by] of ["ann", "ann", "ann", "bob", "ann", "bob"].entries())
      await runs.answer((await runs.start({ amount: 5 }, { id: `r${at}` })).id, "first", OK, { by });
    const page = await tenant.inbox({ name: "ann", limit: 1 });
    const next = await tenant.inbox({ name: "ann", limit: 1, cursor: page.cursor });
    expect([page.questions[0].runId, next.questions[0].runId, next.cursor]).toEqual(["r3", "r5", undefined]);

    const authenticate = () => ({ name: "ann", tenant: "acme", roles: ["operator"] });
    const handler = createHandler({ db, workflows: [flow], authenticate });
    const request = (path, init?) => handler(new Request(`http://localhost${path}`, init));
    const { id } = (await runs.get("r0")).waiting[0];
    for (const path of ["/api/inbox", "/api/runs/r0", "/inbox", "/runs/r0"]) {
      const response = await request(path);
      expect([path, response.status, (await response.text()).includes(id)]).toEqual([path, 200, false]);
    }
    expect((await request(`/inbox/r0/${id}`)).status).toBe(403);
    const body = JSON.stringify({ question: id, value: OK });
    const refused = await request("/api/runs/r0/answer", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body,
    });
    expect([refused.status, (await refused.json()).code]).toEqual([403, "forbidden"]);
  });
});

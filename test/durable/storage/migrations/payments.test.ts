import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { postgresUrl, until } from "../../../support/databases.js";
import { tempDir } from "../../../support/files.js";
import { entriesOf } from "../../../support/runs.js";
import { DAY, openWithClock } from "../../../support/time.js";
import { loadFixture, WITH_PAYMENTS } from "./fixtures/load.js";
import {
  basket,
  claim,
  claimWith,
  DAILY,
  faults,
  instalments,
  model,
  payouts,
  requests,
  sale,
} from "./fixtures/payments.js";
import { KEYS } from "./fixtures/trip.js";

beforeEach(() => void requests.splice(0));

const ACCEPT = { action: "accept" };
const asked = () => requests.map(([what]) => what);

describe.each(WITH_PAYMENTS)("the effects in %s", (name) => {
  async function opened(flow) {
    const options = { address: await loadFixture(name), ...(name.includes("encrypted") && { keys: KEYS }) };
    const { db, tenant, clock } = await openWithClock("2027-01-01T10:00:00Z", options);
    return { db, clock, runs: tenant.runs(flow, { model }) };
  }

  test("an agent that awaits approval makes only the approved call", async () => {
    const { runs } = await opened(claim);
    const { waiting } = await runs.get("approval");
    expect((await runs.answer("approval", waiting[0].id, ACCEPT)).result).toEqual({ outcome: "settled" });
    expect([asked(), (await runs.verify("approval")).ok]).toEqual([["pay 500"], true]);
  });

  test("a call that was killed runs again under its key", async () => {
    const { runs } = await opened(claim);
    // On another host than the one that wrote it, the owner must first have been silent for a while.
    const resume = () =>
      runs.resume("killed").catch((error) => (error.code === "busy" ? false : Promise.reject(error)));
    expect((await until(resume)).result).toEqual({ outcome: "settled" });
    const { callKey } = (await entriesOf(runs, { id: "killed" }, "tool")).find(({ interrupted }) => interrupted);
    expect([requests, (await runs.verify("killed")).ok]).toEqual([[["pay 60", callKey]], true]);
  });

  test("a completed run is rolled back under its step's key", async () => {
    const { runs } = await opened(claim);
    const [{ idempotencyKey }] = await entriesOf(runs, { id: "paid" });
    expect((await runs.rollback("paid")).status).toBe("rolled_back");
    expect(requests).toEqual([["undo fee", idempotencyKey]]);
  });

  test("an item whose quote failed is charged its price, once its first charge is undone", async () => {
    const { runs } = await opened(basket);
    expect((await runs.resume("unquoted")).result).toEqual({ prices: [7] });
    expect([asked(), (await runs.verify("unquoted")).ok]).toEqual([["undo charge lamp", "charge lamp 7"], true]);
  });

  test("an item whose agent paid before its model failed does not pay again", async () => {
    const { runs } = await opened(payouts);
    faults.plan = "look pay:70";
    onTestFinished(() => void Object.assign(faults, { plan: "" }));
    expect((await runs.resume("model-failed")).result).toEqual({ outcomes: ["settled"] });
    expect(asked()).toEqual(["look"]);
  });

  test("a run and its rerun both finish on the charge that they share", async () => {
    const { runs } = await opened(sale);
    for (const id of ["shared", "shared-rerun"]) {
      await runs.answer(id, "confirm", { ok: true });
      expect((await runs.send(id, "delivered", { signedBy: id })).result).toEqual({ signedBy: id });
    }
    expect(requests).toEqual([]);
  });

  test("what a rolled-back rerun undid is charged under new keys by the next", async () => {
    const { runs } = await opened(sale);
    const undone = (await entriesOf(runs, { id: "family" })).map(({ idempotencyKey }) => idempotencyKey);
    expect((await runs.rerun("family")).status).toBe("waiting");
    expect(asked()).toEqual(["hold lamp", "charge lamp"]);
    expect(requests.filter(([, key]) => undone.includes(key))).toEqual([]);
  });

  test("a run cannot go on from a charge that its rerun undid", async () => {
    const { runs } = await opened(sale);
    expect((await runs.effects("family")).map(({ status }) => status)).toEqual(["undone", "undone"]);
    expect((await runs.answer("family", "confirm", { ok: true })).error).toMatchObject({ step: "hold" });
  });

  test("a stored call is an effect, unless today's code calls its tool read-only", async () => {
    const undo = {
      pay: ({ amount }, result, { undoes }) => void requests.push([`undo pay ${amount} ${result}`, undoes]),
    };
    const { db, runs } = await opened(claimWith({ readOnly: ["look"], undo }));
    const tools = async (runs) => (await runs.effects("approval")).map(({ tool }) => tool);
    expect(await tools(db.tenant("acme").runs(claim))).toEqual([undefined, "look", "pay"]);
    expect(await tools(runs)).toEqual([undefined, "pay"]);
    await expect(runs.rerun("paid", { input: { plan: "other" } })).rejects.toThrow('from: "settle"');
    expect([(await until(() => runs.rollback("killed").catch(() => false))).openIssues, asked()]).toEqual([
      [],
      ["undo pay 60 undefined", "undo fee"],
    ]);
  });

  test("a rollback goes on from the undo that failed", async () => {
    const { runs } = await opened(sale);
    expect((await runs.get("half-undone")).error.code).toBe("undo_failed");
    expect([(await runs.resume("half-undone")).status, asked()]).toEqual(["rolled_back", ["undo hold lamp"]]);
  });

  test("an event that came early is taken", async () => {
    const { runs } = await opened(sale);
    expect((await runs.answer("early", "confirm", { ok: true })).result).toEqual({ signedBy: "kim" });
  });

  test("a schedule runs the tick that it missed", async () => {
    const { db, clock } = await opened(sale);
    clock.skip(DAY);
    await db.work([sale], { schedules: [DAILY] });
    const waiting = async () => (await db.tenant("daily").list({ status: "waiting" })).runs;
    await until(async () => (await waiting()).length > 1);
    expect((await waiting()).map(({ id }) => /\d{8}T\d{4}/.exec(id)[0])).toEqual(["20270102T0900", "20270101T0900"]);
  });
});

test.skipIf(postgresUrl).each([
  ["agent", claim, [ACCEPT], ["pay 500"], { outcome: "settled" }],
  ["agent-in-item", payouts, [ACCEPT], ["pay 500"], { outcomes: ["settled", "settled"] }],
  ["agent-in-round", instalments, [ACCEPT, { ok: true }], ["pay 500"], { outcome: "settled" }],
  ["round", instalments, [{ ok: false }, { ok: true }], ["pay 50"], { outcome: "settled" }],
])("the thread %s on a stock SqliteSaver finishes, and repeats no call", async (id, flow, answers, calls, result) => {
  const file = join(tempDir(), "threads.db");
  copyFileSync(new URL("fixtures/10-threads.db", import.meta.url), file);
  const checkpointer = SqliteSaver.fromConnString(file);
  onTestFinished(() => void checkpointer.db.close());
  const graph = flow.compile({ checkpointer, model });
  let state: unknown;
  for (const resume of answers)
    state = await graph.invoke(new Command({ resume }), { configurable: { thread_id: id } });
  expect(state).toMatchObject(result);
  expect(state).not.toHaveProperty("__interrupt__");
  expect(asked()).toEqual(calls);
});

import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { testClock } from "../../../src/tooling/testing/index.js";
import { newAddress, reaches, sql, until } from "../../support/databases.js";
import { latch, open } from "../../support/runs.js";

const CARD = "4111-1111-1111-1111";
const KEYS = [Buffer.alloc(32, 1).toString("base64")];

function define(arrange = ({ ask }) => [ask], options = {}) {
  const state = defineState({ card: fact(z.string().default(CARD), { sensitive: true }), ok: output(z.boolean()) });
  const ask = state.human("ask", {
    ...{ reads: ["card"], writes: ["ok"], allowSensitive: ["card"], deadline: { after: "1d" } },
    question: ({ card }) => `Charge ${card}?`,
  });
  const run = ({ card }) => Promise.reject(new Error(`${card} was declined`));
  const charge = state.step("charge", { reads: ["card"], writes: [], run, retry: { attempts: 1 } });
  const flow = arrange({ ask, charge, nap: state.sleep("nap", { for: "1d" }) });
  return workflow({ name: "orders", state, input: ["card"], result: [], flow, ...options });
}

async function setUp(flow = define(), options?) {
  const address = await newAddress();
  const db = await open(address, options);
  const [notices, errors] = [[], []];
  const work = async (receive = (_notice) => {}) => {
    const notify = (notice) => notices.push(notice) && receive(notice);
    return (await open(address, options)).work([flow], { notify, onError: (error) => errors.push(error.message) });
  };
  const start = (id, tenant = "acme") => db.tenant(tenant).runs(flow).start({ card: CARD }, { id });
  const has = (count) => until(() => notices.length >= count, 20_000);
  return { address, runs: db.tenant("acme").runs(flow), notices, errors, work, start, has };
}

describe("notify", () => {
  test("is told once of each question and failure from another connection, masked, by one of two workers", async () => {
    const flow = define(({ ask, charge, nap }) => [parallel(ask, charge, nap)]);
    const { address, runs, notices, work, start, has } = await setUp(flow, { keys: KEYS });
    const ids = ["a", "b", "c", "d"];
    for (const id of ids) await start(id);
    expect(JSON.stringify(await sql(address, "SELECT * FROM baton_failures"))).not.toContain("declined");
    const workers = await Promise.all([work(), work()]);
    await has(8);
    // The run fails again only on `resume`. An answer leaves it with the failure that it had.
    await runs.answer("a", "ask", { ok: true });
    await runs.resume("b");
    await has(9);
    await Promise.all(workers.map((worker) => worker.stop()));
    const expected = [...ids.flatMap((id) => [`${id} question`, `${id} failed`]), "b failed"];
    expect(notices.map(({ runId, type }) => `${runId} ${type}`).sort()).toEqual(expected.sort());
    expect(new Set(notices.map(({ id }) => id)).size).toBe(9);
    expect(JSON.stringify(notices)).not.toContain(CARD);
    const { waiting, error } = await runs.get("c");
    const about = { id: expect.any(String), tenant: "acme", runId: "c", workflow: "orders" };
    const question = { ...waiting[0], question: "Charge [sensitive]?", shown: { card: "[sensitive]" } };
    expect(notices).toContainEqual({ ...about, type: "question", question });
    expect(notices).toContainEqual({ ...about, type: "failed", error });
    expect(await sql(address, "SELECT * FROM baton_failures")).toEqual([]);
  });

  test("is told of a failure that was rolled back, and of nothing about an erased run", async () => {
    const { address, runs, notices, work, start, has } = await setUp(
      define(({ charge }) => [charge], { onFailure: "rollback" }),
    );
    await runs.erase((await start("erased")).id);
    expect(await sql(address, "SELECT * FROM baton_failures")).toEqual([]);
    expect((await start("undone")).status).toBe("rolled_back");
    await work();
    await has(1);
    expect(notices).toMatchObject([{ runId: "undone", error: { step: "charge" } }]);
  });

  test("is not told of a question that was answered, cancelled or left past its deadline", async () => {
    const clock = testClock();
    const { runs, notices, work, start, has } = await setUp(define(), { now: clock.now });
    await start("late");
    clock.advance("2d");
    await runs.answer((await start("answered")).id, "ask", { ok: true });
    await runs.cancel((await start("cancelled")).id);
    await start("open");
    await work();
    await has(2);
    expect(notices.map(({ runId, type }) => `${runId} ${type}`).sort()).toEqual(["late failed", "open question"]);
  });

  test("is tried again under the same id, while a tenant whose calls hang holds up no run and no other tenant", async () => {
    const { runs, notices, errors, work, start } = await setUp();
    const hang = latch();
    for (let at = 0; at < 12; at += 1) await start(`stuck${at}`);
    await start("flaky", "other");
    const listTries = () => notices.filter(({ tenant }) => tenant === "other");
    await work(({ tenant }) => {
      if (tenant === "acme") return hang.reached;
      if (listTries().length === 1) throw new Error("The chat is down.");
    });
    await until(() => listTries().length === 2);
    expect(listTries()[1]).toEqual(listTries()[0]);
    expect(errors).toEqual([expect.stringMatching(/"other".*tried again: The chat is down/)]);
    await runs.answer("stuck0", "ask", { ok: true }, { wait: false });
    await reaches(runs, "stuck0");
    hang.release();
    await until(() => notices.length === 14);
  });

  test("passes a notice on when its worker stops during a call that hangs", async () => {
    const { notices, work, start, has } = await setUp();
    await start("a");
    const worker = await work(() => new Promise(() => {}));
    await has(1);
    await worker.stop();
    await work();
    await has(2);
    expect(notices[1]).toEqual(notices[0]);
  });
});

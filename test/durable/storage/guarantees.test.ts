// What durable runs promise, on whichever database the tests are run against.
import { randomBytes } from "node:crypto";
import { Send } from "@langchain/langgraph";
import { DeltaSnapshot, emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { newAddress, postgresUrl, sql } from "../../support/databases.js";
import { entriesOf, latch, open, thrownBy } from "../../support/runs.js";

const state = defineState({ given: fact(z.any()), kept: output(z.any()), ok: fact(z.boolean()), back: fact(z.any()) });

/** Hands its input on, across a pause. */
function relay(during = (_step) => {}) {
  const pass = (name, from, to, also = []) =>
    state.step(name, {
      reads: [from, ...also],
      writes: [to],
      run: async (inputs) => {
        await during(name);
        return { [to]: inputs[from] };
      },
    });
  const ask = state.human("ask", { reads: [], writes: ["ok"], question: "Go on?" });
  const flow = [pass("keep", "given", "kept"), ask, pass("give", "kept", "back", ["ok"])];
  return workflow({ name: "relay", state, input: ["given"], result: ["back"], flow });
}

async function setUp(flow = relay()) {
  const address = await newAddress();
  const [db, other] = [await open(address), await open(address)];
  return { address, db, runs: db.tenant("acme").runs(flow), elsewhere: other.tenant("acme").runs(flow) };
}

const approve = (runs, run) => runs.answer(run.id, run.waiting[0].id, { ok: true });
const outcomes = async (calls) =>
  (await Promise.allSettled(calls)).map(({ value, reason }) => value?.status ?? reason.code);

test("a value comes back equal and of the same type", async () => {
  const { runs, elsewhere } = await setUp();
  const given = {
    text: ["a\0b", "\ud800", "\\u0000", "'; -- $1 ?", "貸付 🙂".repeat(200)],
    numbers: [Number.NaN, -0, 2 ** 53, 10n ** 30n],
    others: [
      new Date(0),
      new Map([[1, new Set([2])]]),
      new Uint8Array([0, 255]),
      { lc: 1 },
      JSON.parse('{"__proto__":1}'),
    ],
  };
  const run = await approve(elsewhere, await runs.start({ given }));
  expect((await runs.get(run.id)).result.back).toStrictEqual(given);
  expect((await runs.verify(run.id)).ok).toBe(true);
});

test("30 MB crosses a pause whole, and is stored once", async () => {
  const { address, runs, elsewhere } = await setUp();
  const given = randomBytes(15_000_000).toString("hex");
  const run = await approve(elsewhere, await runs.start({ given }));
  expect(run.result.back === given).toBe(true);
  const [{ stored }] = await sql(address, "SELECT SUM(LENGTH(body)) AS stored FROM baton_values");
  expect(Number(stored) / given.length).toBeCloseTo(1, 2);
});

test("a value of 25,000 large parts is stored in one go", async () => {
  const { runs, elsewhere } = await setUp();
  const given = Array.from({ length: 25_000 }, (_, at) => String(at).padEnd(520, "."));
  const run = await approve(elsewhere, await runs.start({ given }));
  expect(run.result.back.join() === given.join()).toBe(true);
});

test("parallel branches and many items are each recorded once, in a chain that verifies", async () => {
  const loop = defineState({
    all: fact(z.array(z.number())),
    one: fact(z.number()),
    x: output(z.number()),
    xs: fact(z.array(z.number())),
    size: fact(z.number()),
  });
  const square = loop.step("square", { reads: ["one"], writes: ["x"], run: ({ one }) => ({ x: one * one }) });
  const count = loop.step("count", { reads: ["all"], writes: ["size"], run: ({ all }) => ({ size: all.length }) });
  const each = loop.forEach("each", { over: "all", as: "one", flow: [square], collect: { xs: "x" }, concurrency: 20 });
  const { runs } = await setUp(
    workflow({ name: "loop", state: loop, input: ["all"], result: ["xs", "size"], flow: [parallel(each, count)] }),
  );
  const all = Array.from({ length: 100 }, (_, at) => at);
  const run = await runs.start({ all });
  expect(run.result).toEqual({ xs: all.map((n) => n * n), size: 100 });
  expect(await entriesOf(runs, run)).toHaveLength(101);
  expect((await runs.verify(run.id)).ok).toBe(true);
});

test("racing calls start a run once, and answer a question once", async () => {
  const calls = [];
  const { runs, elsewhere } = await setUp(relay((step) => calls.push(step)));
  const racers = [runs, elsewhere, runs, elsewhere];
  for (let round = 0; round < 5; round++) {
    await Promise.all(racers.map((each) => each.start({ given: 1 }, { id: `r${round}` })));
    const run = await runs.get(`r${round}`);
    const answers = await outcomes(racers.map((each) => approve(each, run)));
    expect(answers.filter((each) => !["busy", "not_waiting"].includes(each))).toEqual(["completed"]);
    expect(calls.splice(0)).toEqual(["keep", "give"]);
  }
  expect((await thrownBy(() => runs.start({ given: 2 }, { id: "r0" }))).code).toBe("id_taken");
});

test("a running run has one owner, and stores nothing once it is cancelled from elsewhere", async () => {
  const [began, gate] = [latch(), latch()];
  const { runs, elsewhere } = await setUp(relay(() => began.release() ?? gate.reached));
  const running = runs.start({ given: 1 }, { id: "r" });
  await began.reached;
  expect(await outcomes([elsewhere.resume("r"), elsewhere.erase("r")])).toEqual(["busy", "busy"]);
  await elsewhere.cancel("r");
  gate.release();
  expect((await running).status).toBe("cancelled");
  expect((await runs.audit("r")).map(({ kind }) => kind)).toEqual(["start", "end"]);
});

test("a failed run resumes, and a rerun reuses what is unchanged", async () => {
  const calls = [];
  const { runs } = await setUp(
    relay((step) => {
      if (calls.push(step) === 2) throw new Error("once");
    }),
  );
  const failed = await approve(runs, await runs.start({ given: 1 }));
  expect(failed.error.step).toBe("give");
  expect((await runs.resume(failed.id)).result).toEqual({ back: 1 });
  expect((await approve(runs, await runs.rerun(failed.id))).result).toEqual({ back: 1 });
  expect(calls).toEqual(["keep", "give", "give"]);
});

test("a tenant lists its own runs, newest first, and sees no other's", async () => {
  const { db, runs } = await setUp();
  for (const id of ["b", "A", "c"]) await runs.start({ given: 1 }, { id, wait: id === "A" });
  const page = await runs.list({ limit: 2 });
  const pages = [
    page,
    await runs.list({ cursor: page.cursor }),
    await runs.list({ status: "waiting" }),
    await db.tenant("ACME").list(),
  ];
  expect(pages.map((each) => each.runs.map(({ id }) => id))).toEqual([["c", "A"], ["b"], ["A"], []]);
  expect((await thrownBy(() => db.tenant("ACME").audit("A"))).code).toBe("not_found");
});

test("the audit refuses changes, and verify finds one that was forced", async () => {
  const { address, runs } = await setUp();
  const { id } = await runs.start({ given: "x".repeat(1000) });
  for (const table of ["baton_audit", "baton_values"]) {
    await expect(sql(address, `UPDATE ${table} SET body = '1'`)).rejects.toThrow(/append-only/);
    await expect(sql(address, `DELETE FROM ${table}`)).rejects.toThrow(/append-only/);
  }
  await sql(
    address,
    postgresUrl ? "DROP TRIGGER baton_audit_no_change ON baton_audit" : "DROP TRIGGER baton_audit_no_update",
  );
  await sql(address, "UPDATE baton_audit SET at = 'earlier' WHERE seq = 2");
  expect(await runs.verify(id)).toMatchObject({ ok: false, brokenAt: 2 });
});

test("prune takes the finished runs, and erase leaves no row", async () => {
  const { address, runs } = await setUp();
  const given = "x".repeat(1000);
  for (let count = 0; count < 3; count++) await approve(runs, await runs.start({ given }));
  const waiting = await runs.start({ given });
  expect(await runs.prune({ olderThanMs: 60_000 })).toEqual({ pruned: 0 });
  expect(await runs.prune({ olderThanMs: 0 })).toEqual({ pruned: 3 });
  expect((await approve(runs, waiting)).result).toEqual({ back: given });
  await runs.erase(waiting.id);
  for (const table of ["threads", "runs", "audit", "values", "checkpoints", "writes"]) {
    expect(await sql(address, `SELECT thread FROM baton_${table}`)).toEqual([]);
  }
});

test("a graph's thread that is deleted while it is written leaves no stray row", async () => {
  const { address, db } = await setUp();
  const { checkpointer } = db.tenant("acme");
  const put = () => checkpointer.put({ configurable: { thread_id: "t" } }, emptyCheckpoint(), {}, {});
  for (let round = 0; round < 20; round++) await Promise.all([put(), checkpointer.deleteThread("t"), put()]);
  await checkpointer.deleteThread("t");
  expect(await sql(address, "SELECT thread FROM baton_checkpoints")).toEqual([]);
});

test("a graph's data survives inside the engine's wrappers, and an object that cannot be stored is refused", async () => {
  const { checkpointer } = (await setUp()).db.tenant("acme");
  const config = { configurable: { thread_id: "t" } };
  const put = (value) =>
    checkpointer.put(
      config,
      { ...emptyCheckpoint(), channel_values: { value }, channel_versions: { value: 1 } },
      {},
      { value: 1 },
    );
  const data = [10n, new Date(0)];
  await put([new DeltaSnapshot(data), new Send("node", data)]);
  expect((await checkpointer.get(config)).channel_values.value).toStrictEqual([
    new DeltaSnapshot(data),
    { node: "node", args: data },
  ]);
  class Money {
    cents = 10n;
  }
  await expect(put(new Money())).rejects.toThrow(/Money.*cannot be stored/);
});

test("a closed database says so", async () => {
  const { db, runs } = await setUp();
  await db.close();
  expect(await thrownBy(() => runs.list())).toMatchObject({
    code: "storage_failed",
    message: expect.stringMatching(/is closed/),
  });
});

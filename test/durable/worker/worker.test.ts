import { once } from "node:events";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, workflow } from "../../../src/index.js";
import { newAddress, postgresUrl, reaches, sql, until } from "../../support/databases.js";
import { latch, open, thrownBy } from "../../support/runs.js";

const later = (id) => ({ id, wait: false });

/** Doubles `n`, and then adds one. `seen` is awaited in each step. */
function sums(seen = (_step, _inputs, _ctx) => {}, { name = "sums", first = "double", context = undefined } = {}) {
  const state = defineState({ n: fact(z.number()), twice: fact(z.number()), total: fact(z.number()) }, { context });
  const step = (step, reads, write, compute) =>
    state.step(step, {
      reads: [reads, "tenant"],
      writes: [write],
      run: async (inputs, ctx) => {
        await seen(step, inputs, ctx);
        return { [write]: compute(inputs[reads]) };
      },
    });
  const flow = [step(first, "n", "twice", (n) => n * 2), step("add", "twice", "total", (n) => n + 1)];
  return workflow({ name, state, input: ["n"], result: ["total"], flow });
}

test("a worker finishes every tenant's queued runs, each with its own context", async () => {
  const db = await open(await newAddress());
  const keys = new Set();
  const flow = sums((_, { tenant }, { context }) => keys.add(`${tenant} ${context.key}`), {
    context: z.object({ key: z.string() }),
  });
  const [acme, bolt] = ["acme", "bolt"].map((tenant) => db.tenant(tenant).runs(flow));
  expect((await acme.start({ n: 1 }, later("r"))).status).toBe("queued");
  await db.work([flow], { context: async (tenant) => ({ key: tenant.toUpperCase() }) });
  await bolt.start({ n: 2 }, later("r"));
  expect((await reaches(acme, "r")).result).toEqual({ total: 3 });
  expect((await reaches(bolt, "r")).result).toEqual({ total: 5 });
  expect([...keys].sort()).toEqual(["acme ACME", "bolt BOLT"]);
});

test("several workers share a backlog, keep to their concurrency, and run each step once", async () => {
  const address = await newAddress();
  const calls = [];
  const gate = latch();
  const flow = sums(async (step, inputs) => {
    calls.push(`${step} ${inputs.n ?? inputs.twice}`);
    await gate.reached;
  });
  const runs = (await open(address)).tenant("acme").runs(flow);
  for (let n = 0; n < 30; n++) await runs.start({ n }, later(`r${n}`));
  for (let count = 0; count < 3; count++) await (await open(address)).work([flow], { concurrency: 2 });
  await until(() => calls.length >= 6);
  expect((await runs.list({ status: "queued" })).runs).toHaveLength(24);
  gate.release();
  for (let n = 0; n < 30; n++) expect((await reaches(runs, `r${n}`)).result).toEqual({ total: n * 2 + 1 });
  expect([calls.length, new Set(calls).size]).toEqual([60, 60]);
});

test("a tenant's single run does not wait behind another's backlog", async () => {
  const db = await open(await newAddress());
  const order = [];
  const flow = sums((step, { tenant }) => step === "double" && order.push(tenant));
  for (let n = 0; n < 20; n++)
    await db
      .tenant("big")
      .runs(flow)
      .start({ n }, later(`r${n}`));
  await db.tenant("small").runs(flow).start({ n: 1 }, later("r"));
  await db.work([flow], { concurrency: 1 });
  await reaches(db.tenant("big"), "r19");
  expect(order.indexOf("small")).toBe(1);
});

test("a worker leaves alone other workflows' runs, and cancelled and failed ones", async () => {
  const db = await open(await newAddress());
  const calls = [];
  const flow = sums((_, { n }) => {
    if (n !== undefined) calls.push(n);
    if (n === 2) throw new Error("no");
  });
  const acme = db.tenant("acme");
  const runs = acme.runs(flow);
  await acme.runs(sums(undefined, { name: "other" })).start({ n: 0 }, later("other"));
  for (const n of [1, 2, 3]) await runs.start({ n }, later(`r${n}`));
  await runs.cancel("r1");
  await runs.resume("r2");
  await db.work([flow], { concurrency: 1 });
  await reaches(runs, "r3");
  expect(calls).toEqual([2, 3]);
  expect((await acme.list()).runs.map(({ status }) => status)).toEqual(["completed", "failed", "cancelled", "queued"]);
});

test("stop() lets the current step end, and hands the run to the next worker", async () => {
  const db = await open(await newAddress());
  const [calls, gate] = [[], latch()];
  const flow = sums((step) => calls.push(step) && gate.reached);
  const runs = db.tenant("acme").runs(flow);
  await runs.start({ n: 1 }, later("r"));
  const worker = await db.work([flow]);
  await until(() => calls.length > 0);
  const stopped = worker.stop();
  gate.release();
  await Promise.all([stopped, worker.stop()]);
  expect(await runs.get("r")).toMatchObject({ status: "queued", progress: { completed: ["double"] } });
  await db.work([flow]);
  await reaches(runs, "r");
  expect(calls).toEqual(["double", "add"]);
});

test("close() stops the workers, and leaves their runs queued", async () => {
  const address = await newAddress();
  const [db, began] = [await open(address), latch()];
  const flow = sums((_, __, { signal }) => {
    began.release();
    return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  });
  await db.tenant("acme").runs(flow).start({ n: 1 }, later("r"));
  await db.work([flow]);
  await began.reached;
  await db.close();
  expect((await (await open(address)).tenant("acme").get("r")).status).toBe("queued");
  expect((await thrownBy(() => db.work([flow]))).message).toMatch(/closed/);
});

test.each([
  ["throws", () => Promise.reject(new Error("vault is sealed")), /"bad".*context function threw "vault is sealed"/],
  ["does not fit", () => ({ key: 7 }), /"bad".*context.*key/s],
])("a context that %s is reported once, holds up no other tenant, and loses no run", async (_, broken, message) => {
  const db = await open(await newAddress());
  const flow = sums(undefined, { context: z.object({ key: z.string() }) });
  const [bad, good] = ["bad", "good"].map((tenant) => db.tenant(tenant).runs(flow));
  for (let n = 0; n < 20; n++) await bad.start({ n }, later(`r${n}`));
  await good.start({ n: 1 }, later("r"));
  const errors = [];
  let [tries, mended] = [0, false];
  const context = (tenant) => (tenant === "bad" && !mended && ++tries ? broken() : { key: "k" });
  await db.work([flow], { concurrency: 1, context, onError: (error) => errors.push(error.message) });
  await reaches(good, "r");
  await until(() => tries >= 2);
  expect(tries).toBeLessThan(8);
  mended = true;
  for (let n = 0; n < 20; n++) await reaches(bad, `r${n}`);
  expect(errors).toEqual([expect.stringMatching(message)]);
});

test("a context function that hangs does not keep a worker from stopping", async () => {
  const db = await open(await newAddress());
  const [flow, asked] = [sums(), latch()];
  const runs = db.tenant("acme").runs(flow);
  await runs.start({ n: 1 }, later("r"));
  const worker = await db.work([flow], { context: () => new Promise(() => asked.release()) });
  await asked.reached;
  await worker.stop();
  await db.work([flow]);
  expect((await reaches(runs, "r")).result).toEqual({ total: 3 });
});

test("a run that the new code cannot take is reported, and waits for a worker with the old code", async () => {
  const db = await open(await newAddress());
  const stop = new AbortController();
  const [old, renamed] = [sums(), sums(undefined, { first: "twofold" })];
  const runs = db.tenant("acme").runs(old);
  await runs.start(
    { n: 1 },
    { id: "old", signal: stop.signal, onEvent: ({ type }) => type === "step_end" && stop.abort() },
  );
  await db.tenant("acme").runs(renamed).start({ n: 2 }, later("new"));
  const errors = [];
  const worker = await db.work([renamed], { concurrency: 1, onError: (error) => errors.push(error) });
  await reaches(runs, "new");
  await until(() => errors.length > 0);
  await worker.stop();
  expect(errors).toMatchObject([{ code: "workflow_changed", message: expect.stringMatching(/"old".*stays queued/) }]);
  await db.work([old]);
  expect((await reaches(runs, "old")).result).toEqual({ total: 3 });
});

test("a worker stops, saying so once, when a newer release migrates the database under its running step", async () => {
  const address = await newAddress();
  const [db, began, errors] = [await open(address), latch(), []];
  const flow = sums((_, __, { signal }) => began.release() ?? once(signal, "abort"));
  await db.tenant("acme").runs(flow).start({ n: 1 }, later("r"));
  const worker = await db.work([flow], { onError: (error) => errors.push(error.message) });
  await began.reached;
  await sql(address, postgresUrl ? "UPDATE baton_format SET version = 99" : "PRAGMA user_version = 99");
  expect(await worker.stopped).toMatchObject({ code: "invalid_database" });
  expect(errors).toEqual([expect.stringMatching(/has stopped.*format 99.*Upgrade/)]);
});

test("workflows, tenants and runs may have names of any spelling", async () => {
  const db = await open(await newAddress());
  const names = [
    'it\'s a "loan"; $1 ?',
    "貸付 🙂",
    "a\0b",
    "\ud800",
    "\\u0000",
    "{a,b}",
    "NULL",
    " ",
    "\u0001".repeat(200),
  ];
  const flows = names.map((name) => sums(undefined, { name: name.replace(/\p{Cc}/gu, "é") }));
  await db.work(flows);
  for (const [n, name] of names.entries()) await db.tenant(name).runs(flows[n]).start({ n }, later(name));
  for (const [n, name] of names.entries()) {
    const expected = { id: name, tenant: name, workflow: flows[n].name, result: { total: n * 2 + 1 } };
    expect(await reaches(db.tenant(name), name)).toMatchObject(expected);
  }
});

test.each([
  [[[sums(), sums()]], /Two different workflows are named "sums"/],
  [[[]], /at least one workflow/],
  [[sums()], /a list/],
  [[[sums().compile()]], /before compile/],
  [[[sums()], { concurrency: 0 }], /whole number/],
  [[[sums()], { concurency: 2 }], /"concurrency"/],
])("a wrong call to work() is refused, with the fix (%#)", async (args, message) => {
  const db = await open(await newAddress());
  expect(await thrownBy(() => db.work(...args))).toMatchObject({
    code: "invalid_input",
    message: expect.stringMatching(message),
  });
});

import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { expect, test } from "vitest";
import { findPostgres } from "../../../scripts/postgres-server.mjs";
import { newAddress, reaches, sql, until } from "../../support/databases.js";
import { restartable } from "../../support/restartable.js";
import { open } from "../../support/runs.js";
import { proxyTo } from "../../support/tcp-proxy.js";
import { chain, paused } from "../../support/worker-flows.js";
import { fleet } from "../../support/workers.js";

const later = { id: "r", wait: false };

test("after an outage longer than its lease, a live owner keeps its run, and its step does not run again", async () => {
  const server = await restartable();
  const { launch, begins, go, executions } = fleet(server.url);
  const runs = (await open(server.url)).tenant("acme").runs(chain);
  await runs.start({ n: 1, hold: "b" }, later);
  const owner = await launch();
  await begins("b", owner.pid);
  const rival = await launch();
  await server.stop();
  go();
  await rival.says("will keep trying");
  await sleep(11_000);
  // The rival is back first, and finds an owner that has not written for a long time.
  owner.signal("SIGSTOP");
  await server.start();
  await runs.start({ n: 2 }, { id: "next", wait: false });
  await reaches(runs, "next");
  await sleep(1500);
  owner.signal("SIGCONT");
  await reaches(runs, "r");
  const ran = executions().filter(({ n }) => n === 1);
  expect(ran.map(({ step, pid }) => [step, pid])).toEqual(["a", "b", "c"].map((step) => [step, owner.pid]));
});

test("a worker frozen inside a transaction does not block takeover", async () => {
  const address = await newAddress();
  const { launch, begins, go } = fleet(address);
  const runs = (await open(address)).tenant("acme").runs(chain);
  await runs.start({ n: 1, hold: "b" }, later);
  const first = await launch();
  await begins("b", first.pid);
  // Its step's write is made to wait for the run's row, and gets the row once the worker is frozen.
  const blocker = new pg.Client(address);
  await blocker.connect();
  await blocker.query("BEGIN; SELECT FROM baton_runs FOR UPDATE");
  go();
  const sessions = (test) =>
    sql(address, `SELECT FROM pg_stat_activity WHERE datname = current_database() AND ${test}`);
  await until(async () => (await sessions("wait_event_type = 'Lock'")).length > 0);
  first.signal("SIGSTOP");
  await blocker.end();
  await until(async () => (await sessions("state = 'idle in transaction' AND query LIKE 'UPDATE%'")).length > 0);
  const second = await launch();
  expect((await reaches(runs, "r")).result.b.pid).toBe(second.pid);
});

test("a worker lost halfway through sending a large value does not block takeover", async () => {
  const address = await newAddress();
  let large = 0;
  const proxy = await proxyTo(address, (chunk) =>
    chunk.includes("x".repeat(1000)) && ++large > 1 ? "stall" : undefined,
  );
  const { launch, begins, go } = fleet(address);
  const runs = (await open(address)).tenant("acme").runs(chain);
  await runs.start({ n: 1, hold: "b", padding: 1_000_000 }, later);
  const first = await launch({ address: proxy.url });
  await begins("b", first.pid);
  go();
  await until(() => large > 1);
  first.signal("SIGSTOP");
  const second = await launch();
  expect((await reaches(runs, "r")).result.b.pid).toBe(second.pid);
});

test("a write whose reply is lost is applied once", async () => {
  const address = await newAddress();
  let [armed, writing, cuts, cutLast] = [false, false, 0, false];
  // The first try at every write lands, and its caller never hears so.
  const proxy = await proxyTo(address, (chunk) => {
    if (chunk.includes("BEGIN ISOLATION")) writing = !chunk.includes("READ ONLY");
    if (!armed || !writing || !chunk.includes("COMMIT\0")) return undefined;
    cutLast = !cutLast;
    return cutLast && ++cuts ? "cut" : undefined;
  });
  const { dir, executions } = fleet(address);
  const runs = (await open(proxy.url)).tenant("acme").runs(paused, { context: { dir } });
  armed = true;
  const { waiting } = await runs.start({ n: 1 }, { id: "r" });
  expect((await runs.answer("r", waiting[0].id, { approved: true })).result.c.value).toBe(5);
  expect(executions().map(({ step }) => step)).toEqual(["a", "b", "c"]);
  expect((await runs.audit("r")).filter(({ kind }) => kind === "answer")).toHaveLength(1);
  expect((await runs.verify("r")).ok).toBe(true);
  await runs.erase("r");
  expect((await runs.list()).runs).toEqual([]);
  expect(cuts).toBeGreaterThanOrEqual(7);
});

test("a job whose worker died before taking the run is offered again", async () => {
  const address = await newAddress();
  const db = await open(address);
  const runs = db.tenant("acme").runs(chain);
  await runs.start({ n: 1 }, later);
  await sql(
    address,
    "UPDATE baton_pgboss.job SET state = 'active', started_on = now(), heartbeat_on = now() - interval '9s'",
  );
  await db.work([chain], { context: { dir: fleet(address).dir } });
  expect((await reaches(runs, "r")).result.c.value).toBe(5);
});

test.skipIf(!findPostgres())("a run that was accepted outlives a crash under synchronous_commit=off", async () => {
  const server = await restartable();
  for (const setting of ["synchronous_commit = off", "wal_writer_delay = '10s'"])
    await sql(server.url, `ALTER SYSTEM SET ${setting}`);
  await server.stop();
  await server.start();
  const runs = (await open(server.url)).tenant("acme").runs(chain);
  await runs.start({ n: 1 }, later);
  await server.stop("immediate");
  await server.start();
  expect((await runs.get("r")).status).toBe("queued");
});

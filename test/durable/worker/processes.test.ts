import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { newAddress, postgresUrl, reaches, sql, until } from "../../support/databases.js";
import { entriesOf, open } from "../../support/runs.js";
import { chain, paused } from "../../support/worker-flows.js";
import { fleet } from "../../support/workers.js";

async function setUp(workflow = chain) {
  const address = await newAddress();
  const processes = fleet(address);
  const history = () => processes.executions().map(({ step, pid }) => [step, pid]);
  return { address, runs: (await open(address)).tenant("acme").runs(workflow), history, ...processes };
}

function everything(address) {
  const tables = ["runs", "audit", "values", "checkpoints", "writes"];
  return Promise.all(tables.map((table) => sql(address, `SELECT * FROM baton_${table} ORDER BY 1, 2`)));
}

/** Freezes it between writes. Frozen in the middle of one, it would hold a SQLite file against everyone. */
function freeze(worker, address) {
  const lock = postgresUrl ? undefined : new Sqlite(address, { timeout: 60_000 }).exec("BEGIN IMMEDIATE");
  worker.signal("SIGSTOP");
  lock?.close();
}

test.each([
  ["worker", {}],
  ["foreground call", { start: { n: 1, hold: "b" } }],
])("a killed %s's run is taken over, and only its unfinished step runs again", async (_, role) => {
  const { runs, launch, begins, go, history, executions } = await setUp();
  if (!role.start) await runs.start({ n: 1, hold: "b" }, { id: "r", wait: false });
  const first = await launch(role);
  await begins("b", first.pid);
  const second = await launch();
  await first.end("SIGKILL");
  go();
  expect((await reaches(runs, "r")).result.c.value).toBe(5);
  expect(history()).toEqual([
    ["a", first.pid],
    ["b", first.pid],
    ["b", second.pid],
    ["c", second.pid],
  ]);
  expect(executions()[1].key).toBe(executions()[2].key);
  expect((await runs.verify("r")).ok).toBe(true);
});

test("a frozen worker's run is taken over, and the worker writes nothing once woken", async () => {
  const { address, runs, launch, begins, go, history } = await setUp();
  await runs.start({ n: 1, hold: "b" }, { id: "r", wait: false });
  const first = await launch();
  await begins("b", first.pid);
  freeze(first, address);
  const second = await launch();
  go();
  expect((await reaches(runs, "r")).result.b.pid).toBe(second.pid);
  const before = await everything(address);
  first.signal("SIGCONT");
  await first.says("has passed to another owner");
  expect(await first.end("SIGTERM")).toBe(0);
  expect(await everything(address)).toEqual(before);
  expect(history()).toEqual([
    ["a", first.pid],
    ["b", first.pid],
    ["b", second.pid],
    ["c", second.pid],
  ]);
});

test("a run paused on one worker is answered from another process and finishes on a third", async () => {
  const { runs, launch, history } = await setUp(paused);
  await runs.start({ n: 1 }, { id: "r", wait: false });
  const first = await launch();
  const { waiting } = await reaches(runs, "r", "waiting");
  expect(await first.end("SIGTERM")).toBe(0);
  expect(await (await launch({ answer: waiting[0].id })).exited).toBe(0);
  const third = await launch();
  const run = await reaches(runs, "r");
  expect(run.result.c.value).toBe(5);
  expect(history()).toEqual([
    ["a", first.pid],
    ["b", third.pid],
    ["c", third.pid],
  ]);
  expect(await entriesOf(runs, run, "answer")).toMatchObject([{ by: "ada", output: { approved: true } }]);
  expect((await runs.verify("r")).ok).toBe(true);
});

test("a worker that is told to stop finishes its step, hands the run back and exits 0", async () => {
  const { runs, launch, begins, go } = await setUp();
  await runs.start({ n: 1, hold: "b" }, { id: "r", wait: false });
  const worker = await launch();
  await begins("b", worker.pid);
  worker.signal("SIGTERM");
  await worker.says("stopping");
  go();
  expect(await worker.exited).toBe(0);
  expect(worker.output()).toBe("ready\nstopping\n");
  expect(await runs.get("r")).toMatchObject({ status: "queued", progress: { completed: ["a", "b"] } });
});

test("a run that kills every worker fails in the end, spares the run beside it, and can be resumed", async () => {
  const { runs, dir, launch, go, executions } = await setUp();
  await runs.start({ n: 1, crash: "a" }, { id: "killer", wait: false });
  await runs.start({ n: 2, hold: "a" }, { id: "beside", wait: false });
  const tries = (n) => executions().filter((each) => each.n === n && each.step === "a").length;
  const failed = until(async () => (await runs.get("killer")).status === "failed", 280_000);
  for (let ended = false; !ended; ) {
    const { exited } = await launch();
    // The other run's step ends only in a worker that outlives the killer's.
    if (await Promise.race([exited.then(() => false), sleep(3000, true)])) go();
    ended = await Promise.race([exited.then(() => false), failed]);
  }
  go();
  await reaches(runs, "beside");
  expect(tries(1)).toBe(10);
  expect(tries(2)).toBeLessThanOrEqual(4);
  expect((await runs.get("killer")).error).toMatchObject({
    code: "step_failed",
    step: "a",
    message: expect.stringContaining("10 workers in a row died"),
  });
  writeFileSync(join(dir, "mended"), "");
  await runs.resume("killer", { wait: false });
  expect((await reaches(runs, "killer")).result.c.value).toBe(5);
  expect((await runs.verify("killer")).ok).toBe(true);
}, 300_000);

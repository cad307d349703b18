// A healthy process keeps its runs. Each owner is a child process, and this process is the worker that would take them.
import { mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { build } from "esbuild";
import { beforeAll, describe, test } from "vitest";
import { openDatabase } from "../../../src/index.js";
import { newAddress, postgresUrl, reaches, sql, until } from "../../support/databases.js";
import { root } from "../../support/files.js";
import { chain, table } from "../../support/worker-flows.js";
import { fleet } from "../../support/workers.js";

let bundle: string[];

// A bundle starts faster than the source, and the heartbeat must work from both.
beforeAll(async () => {
  const dir = mkdtempSync(join(tmpdir(), "baton-bundle-"));
  symlinkSync(join(root, "node_modules"), join(dir, "node_modules"), "junction");
  bundle = [join(dir, "worker.cjs")];
  await build({
    entryPoints: [join(root, "test/support/worker-main.ts")],
    outfile: bundle[0],
    bundle: true,
    platform: "node",
    external: ["better-sqlite3"],
    logLevel: "error",
  });
  return () => rmSync(dir, { recursive: true, force: true });
});

async function setUp(atEnd, workflow = chain) {
  const address = await newAddress(undefined, atEnd);
  const processes = fleet(address, atEnd);
  const db = await openDatabase(address);
  atEnd(() => db.close());
  const context = { dir: processes.dir };
  return {
    ...processes,
    address,
    runs: db.tenant("acme").runs(workflow, { context }),
    startRival: () => db.work([workflow], { context }),
    history: () => processes.executions().map(({ step, pid }) => [step, pid]),
  };
}

describe.concurrent("a healthy process keeps its runs", () => {
  test.skipIf(postgresUrl)("while another holds SQLite's write lock for 13 s", async ({ expect, onTestFinished }) => {
    const { address, runs, launch, startRival, executions, go } = await setUp(onTestFinished);
    const ids = Array.from({ length: 20 }, (_, n) => `r${n}`);
    for (const [n, id] of ids.entries()) await runs.start({ n, hold: "a" }, { id, wait: false });
    await Promise.all([launch({}, bundle), launch({}, bundle)]);
    await until(() => executions().length === 20);
    await startRival();

    const lock = new Sqlite(address);
    lock.exec("BEGIN IMMEDIATE");
    await sleep(3000);
    go();
    await sleep(10_000);
    lock.close();
    for (const id of ids) await reaches(runs, id);
    expect(executions().filter(({ step }) => step === "a")).toHaveLength(20);
    expect(executions()).toHaveLength(60);
    await until(() => !readdirSync(dirname(address)).some((name) => name.includes("heartbeat")));
  });

  test("while a worker's step blocks the event loop for 13 s", async ({ expect, onTestFinished }) => {
    const { runs, launch, begins, startRival, history } = await setUp(onTestFinished);
    await runs.start({ n: 1, block: "a" }, { id: "r", wait: false });
    const { pid } = await launch();
    await begins("a", pid);
    await startRival();
    await reaches(runs, "r");
    expect(history()).toEqual(["a", "b", "c"].map((step) => [step, pid]));
  });

  test("while a plain call's step does so, and it exits when the run ends", async ({ expect, onTestFinished }) => {
    const { runs, launch, begins, startRival, history } = await setUp(onTestFinished);
    const { pid, exited, output } = await launch({ start: { n: 1, block: "a" } }, bundle);
    await begins("a", pid);
    await startRival();
    await reaches(runs, "r");
    expect(history()).toEqual(["a", "b", "c"].map((step) => [step, pid]));
    expect([await exited, output()]).toEqual([0, "ready\n"]);
  });

  test("while it stores 1.5 million rows", async ({ expect, onTestFinished }) => {
    const { runs, launch, begins, startRival, history } = await setUp(onTestFinished, table);
    await runs.start({ n: 1_500_000 }, { id: "r", wait: false });
    const { pid } = await launch({}, bundle);
    await begins("load", pid);
    await startRival();
    await reaches(runs, "r");
    expect(history()).toEqual(["load", "a"].map((step) => [step, pid]));
  });

  test.skipIf(postgresUrl)("but not one whose call has thrown", async ({ expect, onTestFinished }) => {
    const { address, runs, launch, begins, go } = await setUp(onTestFinished);
    const kept = runs.start({ n: 1, hold: "a" }, { id: "kept" });
    await begins("a", process.pid);
    const refusal = "BEFORE INSERT ON baton_audit WHEN NEW.seq > 1 BEGIN SELECT RAISE(ABORT, 'refused'); END";
    await sql(address, `CREATE TRIGGER refusal ${refusal}`);
    await expect(runs.start({ n: 2 }, { id: "dropped" })).rejects.toMatchObject({ code: "storage_failed" });
    await sql(address, "DROP TRIGGER refusal");
    const { pid } = await launch({}, bundle);
    expect((await reaches(runs, "dropped")).result.a.pid).toBe(pid);
    go();
    expect((await kept).result.c.pid).toBe(process.pid);
  });
});

import { chmodSync, cpSync, mkdirSync, readdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Sqlite from "better-sqlite3";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openDatabase, parallel } from "../../../src/index.js";
import { root, tempDir } from "../../support/files.js";
import { effectsIn, processes } from "../../support/processes.js";
import { entriesOf, latch, open, runsOf, thrownBy } from "../../support/runs.js";
import { finish, goOn, INPUT, sketch } from "../../support/sketch.js";
import { payment } from "./fixtures/workflows.js";

const startProcess = processes();

/** Its step `slow` ignores its signal, and the first time never returns. */
function hanging() {
  const [ran, signals, began] = [[], [], latch()];
  const flow = ({ state, step }) => [
    step("a"),
    parallel(
      state.step("slow", {
        reads: [],
        writes: [],
        run: (_, { signal, idempotencyKey: key }) => {
          ran.push({ name: "slow", key });
          if (signals.push(signal) === 1) return new Promise(began.release);
        },
      }),
    ),
    step("b"),
  ];
  const expectFinishedBy = async (runs) => {
    expect((await runs.resume("1")).status).toBe("completed");
    expect([ran.map(({ name }) => name), ran[2].key, signals[0].aborted]).toEqual([
      ["a", "slow", "slow", "b"],
      ran[1].key,
      true,
    ]);
  };
  return { workflow: sketch(flow, { ran }), began: began.reached, signals, expectFinishedBy };
}

describe("a run that is stopped", () => {
  test("by its signal is left queued, with no failure, and resumes", async () => {
    const { workflow, began, expectFinishedBy } = hanging();
    const [runs, stop] = [await runsOf(workflow), new AbortController()];
    const call = runs.start(INPUT, { id: "1", signal: stop.signal });
    await began;
    stop.abort();
    expect(await call).toMatchObject({
      status: "queued",
      progress: { completed: ["a"], running: [], remaining: ["slow", "b"], failures: {} },
    });
    await expectFinishedBy(runs);
  });

  test("before it acts on an answer keeps the answer", async () => {
    const runs = await runsOf(sketch(({ ask }) => [ask("q", "", "f")], { result: "f" }));
    const stopped = await goOn(runs, await runs.start(INPUT), { signal: AbortSignal.abort() });
    expect([stopped.status, stopped.waiting, (await runs.resume(stopped.id)).result]).toEqual([
      "queued",
      [],
      { f: "q" },
    ]);
  });

  test("by closing the database resumes on the next connection", async () => {
    const { workflow, began, expectFinishedBy } = hanging();
    const file = join(tempDir(), "runs.db");
    const db = await openDatabase(file);
    const call = db.tenant("acme").runs(workflow).start(INPUT, { id: "1" });
    await began;
    await db.close();
    expect((await call).status).toBe("queued");
    expect((await thrownBy(() => db.tenant("acme").get("1"))).message).toContain("is closed");
    await expectFinishedBy(await runsOf(workflow, {}, file));
  });

  test("by cancel tells its step, and can then be erased", async () => {
    const { workflow, began, signals } = hanging();
    const runs = await runsOf(workflow);
    const call = runs.start(INPUT, { id: "1" });
    await began;
    await runs.cancel("1");
    expect([(await call).status, signals[0].aborted]).toEqual(["cancelled", true]);
    await runs.erase("1");
    expect((await runs.list()).runs).toEqual([]);
  });

  test("by cancel while it waits takes no answer", async () => {
    const runs = await runsOf(sketch(({ ask }) => [ask("q")]));
    const run = await runs.start(INPUT);
    expect(await runs.cancel(run.id)).toMatchObject({ status: "cancelled", waiting: [] });
    expect((await thrownBy(() => goOn(runs, run))).code).toBe("not_waiting");
  });
});

test("each step is on disk before the next one starts, at any depth", async () => {
  const file = join(tempDir(), "runs.db");
  await open(file);
  const reader = new Sqlite(file, { readonly: true });
  onTestFinished(() => reader.close());
  const stored = [];
  const counting = {
    values: () =>
      void stored.push(
        reader.prepare(`SELECT count(*) FROM baton_audit WHERE body LIKE '{"kind":"step"%'`).pluck().get(),
      ),
  };
  const flow = ({ step, each, loop }) => {
    const [a, b, c, d, e] = [..."abcde"].map((name) => step(name, "", "", counting));
    return [a, each([b, parallel([c, loop([d], { until: () => true })])], { concurrency: 1 }), e];
  };
  await (await runsOf(sketch(flow), {}, file)).start(INPUT);
  expect(stored).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
});

test("a clock that steps back an hour at every step changes nothing", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  const back = { values: () => void vi.setSystemTime(Date.now() - 3_600_000) };
  const ran = [];
  const flow = ({ step, ask, each }) => [
    step("a", "", "", back),
    step("pay", "", "", back),
    ask("q"),
    each([step("b", "", "", back), ask("r")]),
    step("c"),
  ];
  const runs = await runsOf(sketch(flow, { ran }));
  const first = await finish(runs, await runs.start(INPUT));
  expect([first.status, ran.map(({ name }) => name).join(" ")]).toEqual(["completed", "a pay b b c"]);
  expect([first.updatedAt >= first.createdAt, (await runs.verify(first.id)).ok]).toEqual([true, true]);
  const second = await runs.start(INPUT);
  expect((await runs.list()).runs.map(({ id }) => id)).toEqual([second.id, first.id]);
});

describe("a database that cannot be written", () => {
  async function waitingRun(input = {}) {
    const database = join(tempDir(), "runs.db");
    const db = await openDatabase(database);
    const { waiting } = await db
      .tenant("acme")
      .runs(payment, { context: { database } })
      .start({ run: "1", ...input }, { id: "1" });
    await db.close();
    return { database, approval: ["payment", "answer", "1", waiting[0].id, { approved: true }] };
  }
  const stepsIn = (database) => effectsIn(database).map(({ step }) => step);

  test("for a full disk stops the run before its next step, and the run resumes once there is room", async () => {
    const { database, approval } = await waitingRun({ bytes: 8_000_000 });
    const cramped = await startProcess({ shell: 'ulimit -f 4000 && exec "$@"' });
    await cramped.call("open", database);
    const full = { code: "storage_failed", message: expect.stringContaining("disk may be full") };
    expect((await cramped.attempt(...approval)).error).toMatchObject(full);
    expect((await cramped.attempt("payment", "resume", "1")).error).toMatchObject(full);
    expect((await cramped.call("payment", "get", "1")).progress.completed).toEqual(["prepare", "approve"]);
    expect(stepsIn(database)).toEqual(["prepare", "pay", "pay"]);
    await cramped.stop();

    const runs = await runsOf(payment, { context: { database } }, database);
    expect([(await runs.resume("1")).result.outcome, (await runs.verify("1")).ok]).toEqual(["paid", true]);
    expect(new Set(effectsIn(database).map(({ key }) => key)).size).toBe(3);
    expect(await entriesOf(runs, { id: "1" })).toHaveLength(4);
  });

  test.each([
    ["file", 0o777],
    ["folder", 0o555],
  ])("for a read-only %s runs no step, and the run goes on once it is writable", async (_, folderMode) => {
    const { database, approval } = await waitingRun();
    const folder = dirname(database);
    chmodSync(`${database}.effects`, 0o666);
    chmodSync(database, 0o444);
    chmodSync(folder, folderMode);
    const user = await startProcess();
    await user.call("dropPrivileges");
    const approve = async () => {
      await user.call("open", database);
      return user.call(...approval);
    };
    const refusal = await thrownBy(approve);
    await user.attempt("close");
    chmodSync(folder, 0o777);
    expect(refusal).toMatchObject({ code: "storage_failed", message: expect.stringMatching(/runs\.db.*read-only/) });
    expect(stepsIn(database)).toEqual(["prepare"]);
    chmodSync(database, 0o666);
    expect((await approve()).status).toBe("completed");
  });
});

test.each(["missing", "unloadable"])("says what to run when SQLite's native module is %s", async (fault) => {
  const dir = tempDir();
  const [installed, copied] = [root, dir].map((base) => join(base, "node_modules", "better-sqlite3"));
  for (const part of ["package.json", "lib"]) cpSync(join(installed, part), join(copied, part), { recursive: true });
  symlinkSync(realpathSync(join(root, "node_modules", "bindings")), join(dir, "node_modules", "bindings"), "junction");
  mkdirSync(join(copied, "build"));
  if (fault === "unloadable") writeFileSync(join(copied, "build", "better_sqlite3.node"), "not for this Node");
  cpSync(dirname(startProcess.program), dir, { recursive: true });
  writeFileSync(join(dir, "package.json"), '{ "type": "module" }');
  const other = await startProcess({ file: join(dir, "main.js") });
  expect((await other.attempt("open", join(dir, "runs.db"))).error).toMatchObject({
    code: "storage_failed",
    message: expect.stringContaining('Run "npm rebuild better-sqlite3"'),
  });
  expect(readdirSync(dir)).not.toContain("runs.db");
});

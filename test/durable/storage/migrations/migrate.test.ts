import { fork } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { FORMAT_VERSION } from "../../../../src/durable/storage/migrations/migrate.js";
import { defineState, workflow } from "../../../../src/index.js";
import { bundleProgram } from "../../../support/bundles.js";
import { directly } from "../../../support/database-file.js";
import { newAddress, postgresUrl, sql } from "../../../support/databases.js";
import { latch, open, thrownBy } from "../../../support/runs.js";
import { loadFixture } from "./fixtures/load.js";
import { answerAll, chatOn, order } from "./fixtures/order.js";

async function readFormat(address) {
  const [row] = await sql(address, postgresUrl ? "SELECT version FROM baton_format" : "PRAGMA user_version");
  return Object.values(row)[0];
}

const raiseFormat = (address) =>
  sql(address, postgresUrl ? "UPDATE baton_format SET version = 99" : "PRAGMA user_version = 99");

/** A process that opens the address when it is told to. */
async function startOpener(address, ...flags) {
  const program = bundleProgram("test/durable/storage/migrations/fixtures/opener.ts");
  const child = fork(program, [address, ...flags], { execArgv: [] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exited = once(child, "exit");
  await once(child, "message");
  return () => child.send("open") && exited;
}

test("a migration that is killed leaves the old format whole, and several processes can then migrate at once", async () => {
  const address = await loadFixture();
  const [doomed, ...others] = await Promise.all([
    startOpener(address, "--die"),
    startOpener(address),
    startOpener(address),
  ]);
  expect(await doomed()).toEqual([null, "SIGKILL"]);
  expect(await readFormat(address)).toBe(1);

  const opened = Promise.all(others.map((openIt) => openIt()));
  const runs = (await open(address)).tenant("acme").runs(order);
  expect(await opened).toEqual(others.map(() => [0, null]));
  expect(await readFormat(address)).toBe(FORMAT_VERSION);
  expect((await answerAll(runs, await runs.get("paused"))).status).toBe("completed");
  expect((await runs.verify("paused")).ok).toBe(true);
});

test("once a newer release has migrated, an open process writes nothing, not even the step that it is in", async () => {
  const [address, entered, raised] = [await newAddress(), latch(), latch()];
  const state = defineState({});
  const run = async () => {
    entered.release();
    await raised.reached;
    return {};
  };
  const flow = [state.step("slow", { reads: [], writes: [], run })];
  const tenant = (await open(address)).tenant("acme");
  const runs = tenant.runs(workflow({ name: "slow", state, input: [], result: [], flow }));
  await runs.start({}, { id: "queued", wait: false });
  const running = thrownBy(() => runs.start({}, { id: "running" }));
  await entered.reached;
  await raiseFormat(address);
  const stored = () =>
    Promise.all(["runs", "audit", "threads"].map((name) => sql(address, `SELECT * FROM baton_${name}`)));
  const before = await stored();
  raised.release();

  const calls = [
    () => runs.start({}),
    () => runs.resume("queued"),
    () => runs.cancel("queued"),
    () => runs.erase("queued"),
    () => chatOn(tenant.checkpointer).invoke({ messages: ["Hi"] }, { configurable: { thread_id: "chat" } }),
  ];
  for (const error of [await running, ...(await Promise.all(calls.map(thrownBy)))])
    expect(error).toMatchObject({ code: "invalid_database", message: expect.stringMatching(/format 99.*Upgrade/) });
  expect(await stored()).toEqual(before);
});

test("the release that wrote format 1, which checks no version, is refused every write", async () => {
  const address = await loadFixture();
  await open(address);
  const writeAsFormat1 = async (statement) =>
    postgresUrl
      ? sql(address, `BEGIN; SET LOCAL application_name = 'baton write'; ${statement}; COMMIT`)
      : directly(address, (db) => db.exec(`PRAGMA journal_size_limit = 16777216; ${statement}`));
  for (const statement of [
    "INSERT INTO baton_threads (tenant, kind, name) VALUES ('acme', 'run', 'new')",
    "UPDATE baton_runs SET epoch = epoch + 1",
    "DELETE FROM baton_runs",
    "DELETE FROM baton_threads",
    "INSERT INTO baton_checkpoints (thread, ns, id, depth, body, metadata) VALUES (5, '', 'new', 0, '', '')",
    "INSERT INTO baton_writes (thread, checkpoint, ns, task, path, body) VALUES (5, '', '', '', '', '')",
  ])
    await expect(writeAsFormat1(statement)).rejects.toThrow(/this process must be upgraded/);
});

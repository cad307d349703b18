import { expect, test } from "vitest";
import { bundleProgram } from "../../support/bundles.js";
import { newAddress, reaches } from "../../support/databases.js";
import { open } from "../../support/runs.js";
import { fleet } from "../../support/workers.js";
import { saga } from "./fixtures/undo-worker.js";

test("after a worker is killed, a step that it had begun is undone, and a rollback goes on where it was", async () => {
  const address = await newAddress();
  const { dir, launch, begins, executions } = fleet(address);
  const db = await open(address);
  const runs = db.tenant("acme").runs(saga, { context: { dir } });
  await runs.start({ hold: "b", fail: "" }, { id: "inStep", wait: false });
  await runs.start({ hold: "undo b", fail: "c" }, { id: "inUndo", wait: false });
  const worker = await launch({}, [bundleProgram("test/durable/runs/fixtures/undo-worker.ts")]);
  await Promise.all([begins("undo b", worker.pid), reaches(runs, "inStep", "running")]);
  const executed = (hold) => executions().filter((each) => each.hold === hold);
  await expect.poll(() => executed("b").length, { timeout: 60_000 }).toBe(2);
  await worker.end("SIGKILL");

  expect((await runs.rollback("inStep")).status).toBe("rolled_back");
  const [a, b, ...undos] = executed("b");
  expect(undos.map(({ step, undoes, output }) => [step, undoes, output])).toEqual([
    ["undo b", b.key, undefined],
    ["undo a", a.key, {}],
  ]);

  await db.work([saga], { context: { dir } });
  expect((await reaches(runs, "inUndo", "rolled_back")).error).toMatchObject({ code: "step_failed", step: "c" });
  const all = executed("undo b");
  expect(all.map(({ step }) => step)).toEqual(["a", "b", "c", "undo c", "undo b", "undo b", "undo a"]);
  expect(all[5]).toEqual({ ...all[4], pid: process.pid });
  expect((await runs.verify("inUndo")).ok).toBe(true);
});

import { expect, test } from "vitest";
import { open } from "../../support/runs.js";
import { projectOf, start } from "./bundled.js";
import { order, sample } from "./fixtures/workflows.js";

test("the command shows the count and acts only on a yes", async () => {
  const { baton, db, dir } = projectOf("order");
  const runs = (await open(db)).tenant("default").runs(order);
  for (const id of ["A", "B", "gone"]) await runs.start(sample, { id, signal: AbortSignal.abort() });
  await runs.cancel("gone");
  const unanswered = await baton("cancel-all", "--workflow", "order");
  expect([unanswered.status, unanswered.stderr]).toEqual([
    2,
    expect.stringMatching(/Cancel 2 runs \(2 queued\).*--yes/),
  ]);
  const resumed = await baton("resume-all", "--yes", "--json");
  expect([resumed.status, resumed.json()]).toEqual([1, { done: 0, refused: [{ id: "gone", code: "not_waiting" }] }]);
  const agreed = await start(dir, ["cancel-all", "--search", "A"], { stdin: "y\n" }).ended;
  expect([agreed.stdout, agreed.stderr]).toEqual(["Cancelled 1 run.\n", expect.stringContaining("█ 1/1")]);
  expect((await runs.list()).runs.map(({ status }) => status)).toEqual(["cancelled", "queued", "cancelled"]);
});

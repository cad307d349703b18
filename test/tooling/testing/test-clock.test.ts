import { defineState, openDatabase, workflow } from "langgraph-baton";
import { testClock } from "langgraph-baton/testing";
import { expect, onTestFinished, test } from "vitest";

test("a test clock gives a run its times, and ends a sleep only once it is advanced", async () => {
  const state = defineState({});
  const nap = workflow({ name: "nap", state, input: [], result: [], flow: [state.sleep("rest", { for: "3d" })] });
  const { now, advance } = testClock("2030-01-01");
  const db = await openDatabase(":memory:", { now });
  onTestFinished(() => db.close());
  const runs = db.tenant("test").runs(nap);
  const { id, createdAt } = await runs.start({});
  expect(createdAt).toBe("2030-01-01T00:00:00.000Z");
  advance("2d");
  expect((await runs.resume(id)).status).toBe("waiting");
  advance(86_400_000);
  expect((await runs.resume(id)).status).toBe("completed");
  expect(now()).toEqual(new Date("2030-01-04"));
});

test("a test clock refuses what is no time or no duration", () => {
  expect(() => testClock("soon")).toThrow("cannot read its start");
  for (const duration of ["3 days", -1, undefined]) expect(() => testClock().advance(duration)).toThrow('"3d"');
});

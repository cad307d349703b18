import { defineState, workflow } from "langgraph-baton";
import { expect, onTestFinished, test } from "vitest";
import { openDriver } from "../../../src/durable/storage/open.js";
import { CrashableConnection, Crashed } from "../../../src/tooling/testing/crashable.js";
import { newAddress } from "../../support/databases.js";

const state = defineState({});
const limit = { name: "bank", perMinute: 1, concurrency: 1 };
const acting = (name) =>
  state.step(name, { reads: [], writes: [], limit, run: (_, ctx) => void ctx.context.push(name) });
const order = workflow({ name: "order", state, input: [], result: [], flow: [acting("charge"), acting("mail")] });

test.for([
  ["before", ["charge", "charge", "mail"]],
  ["after", ["charge", "mail"]],
])("a connection that crashes %s a write does nothing more, and another goes on at once", async ([side, acts]) => {
  const driver = await openDriver(await newAddress());
  onTestFinished(() => driver.close());
  const context = [];
  const runsOn = ({ db }) => db.tenant("test").runs(order, { context });

  const first = new CrashableConnection(driver);
  first.crashAt(2, side);
  await expect(runsOn(first).start({}, { id: "O-1" })).rejects.toThrow(Crashed);
  await expect(runsOn(first).get("O-1")).rejects.toThrow(Crashed);
  await first.close();
  expect([first.writes, context]).toEqual([2, ["charge"]]);

  expect((await runsOn(new CrashableConnection(driver)).resume("O-1")).status).toBe("completed");
  expect(context).toEqual(acts);
});

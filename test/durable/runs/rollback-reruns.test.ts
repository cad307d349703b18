import { expect, test } from "vitest";
import { workflow } from "../../../src/index.js";
import { newAddress } from "../../support/databases.js";
import { ledger } from "../../support/ledger.js";
import { runsOf, thrownBy } from "../../support/runs.js";

const durable = async (options) => runsOf(workflow(options), undefined, await newAddress());
const countKeys = (calls) => new Set(calls.map(({ key }) => key)).size;

test("a rerun reuses what was not undone, and gives each undone step a new key, every time", async () => {
  const { step, flow, faults, find, names } = ledger();
  const runs = await durable(flow(step("a"), step("b", { undo: undefined }), step("c")));
  await runs.start({}, { id: "1" });
  faults["undo a"] = 1;
  await runs.rollback("1");
  // An undo that failed may have acted.
  expect(await thrownBy(() => runs.rerun("1"))).toMatchObject({ code: "busy" });
  await runs.rollback("1");
  await runs.rerun("1", { id: "2" });
  expect(names().slice(3)).toEqual(["undo c", "undo a", "undo a", "a", "c"]);

  await runs.rollback("2");
  await runs.erase("1");
  expect((await runs.rerun("2")).status).toBe("completed");
  expect([countKeys(find("a")), find("b").length, countKeys(find("c"))]).toEqual([3, 1, 3]);
});

test.for([
  ["1", "2"],
  ["2", "1"],
])("a step that run %s undid is not reused by a rerun of run %s, which shared it", async ([rolledBack, other]) => {
  const { step, flow, find } = ledger();
  const runs = await durable(flow(step("a")));
  await runs.start({}, { id: "1" });
  await runs.rerun("1", { id: "2" });
  await runs.rollback(rolledBack);
  await runs.rerun(other);
  expect(countKeys(find("a"))).toBe(2);
});

test("refuses to repeat a step with an undo under a new key, unless from names it or it was undone", async () => {
  const { step, flow, find } = ledger();
  const runs = await durable(flow(step("a")));
  await runs.start({}, { id: "1" });
  const input = { amount: 6 };
  const error = await thrownBy(() => runs.rerun("1", { input }));
  expect(error).toMatchObject({ code: "invalid_input", message: expect.stringContaining('from: "a"') });
  expect((await runs.rerun("1", { input, from: "a" })).status).toBe("completed");
  await runs.rollback("1");
  expect((await runs.rerun("1", { input })).status).toBe("completed");
  expect(countKeys(find("a"))).toBe(3);
});

test("a repeat that shows only on the way fails the rerun before the step, and undoes nothing", async () => {
  const { step, flow, names } = ledger();
  const price = step("b", { run: ({ amount }) => ({ b: `${amount}` }), undo: undefined });
  const steps = [step("a", { reads: [] }), price, step("c", { reads: ["b"] })];
  const runs = await durable({ ...flow(...steps), onFailure: "rollback" });
  await runs.start({}, { id: "1" });
  const refused = await runs.rerun("1", { input: { amount: 6 } });
  expect(refused).toMatchObject({ status: "failed", error: { step: "c" } });
  expect((await runs.rerun(refused.id)).error.step).toBe("c");
  expect(names()).toEqual(["a", "c"]);
});

test("a step that was cut short keeps its key in a rerun, and may not run under another", async () => {
  const { step, flow, faults, find, begins } = ledger();
  const runs = await durable(flow(step("a")));
  faults.a = "hang";
  const started = runs.start({}, { id: "1" });
  await begins("a").then(() => runs.cancel("1"));
  await started;
  faults.a = 0;
  expect(await thrownBy(() => runs.rerun("1", { input: { amount: 6 } }))).toMatchObject({ code: "invalid_input" });
  expect((await runs.rerun("1")).status).toBe("completed");
  expect([find("a").length, countKeys(find("a"))]).toEqual([2, 1]);
});

test.each(["first", "second"])("an undone step stays undone when the %s run, which undid it, is erased", async (id) => {
  const { step, flow, find } = ledger();
  const runs = await durable(flow(step("a")));
  await runs.rerun((await runs.start({}, { id: "first" })).id, { id: "second" });
  await runs.rollback(id);
  await runs.erase(id);
  await runs.rerun(id === "first" ? "second" : "first");
  expect(countKeys(find("a"))).toBe(2);
});

import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { openDriver } from "../../../src/durable/storage/open.js";
import { defineState, output, workflow } from "../../../src/index.js";
import { renderReport } from "../../../src/tooling/insight/report/report.js";
import { CrashableConnection, Crashed } from "../../../src/tooling/testing/crashable.js";
import { newAddress } from "../../support/databases.js";
import { open } from "../../support/runs.js";
import { finish, goOn, INPUT, sketch } from "../../support/sketch.js";

const state = defineState({
  phase: output(z.string()),
  topic: output(z.string()),
  priority: output(z.string()),
  outcome: output(z.string()),
});
const code = (name, reads, writes, options?) =>
  state.step(name, { reads, writes, run: () => Object.fromEntries(writes.map((field) => [field, name])), ...options });
const [classify, rank] = [code("classify", [], ["topic"]), code("rank", [], ["priority"])];
const effect = (name) =>
  code(name, [], [], {
    run: (_, { context, idempotencyKey, step }) => void context.standing.set(idempotencyKey, step),
    undo: (_, __, { context, undoes, step }) => void (context.standing.delete(undoes) && context.undone.push(step)),
  });
const [credit, voucher] = [effect("credit"), effect("voucher")];
const event = (name) => [state.event(name, { reads: [], writes: [] })];
const heard = state.firstOf("heard", {
  as: "outcome",
  cases: { triage: event("replied"), closed: event("cancelled") },
});

function ticket({ triage = [classify], work = [credit], closed = [], wait = "wait", ...options } = {}) {
  const states = {
    triage: { flow: triage, next: "work" },
    work: { flow: work, next: wait },
    [wait]: { flow: [heard], next: { reads: ["outcome"], to: ["triage", "closed"], choose: ({ outcome }) => outcome } },
    closed: { flow: closed },
  };
  const flow = [state.machine("life", { start: "triage", as: "phase", max: 200, states })];
  return workflow({ name: "ticket", state, input: [], result: ["phase"], flow, ...options });
}

async function begin(first = ticket(), address?) {
  const [db, context] = [await open(address ?? (await newAddress())), { standing: new Map(), undone: [] }];
  const runsOn = (version, on = db) => on.tenant("acme").runs(version, { context });
  await runsOn(first).start({}, { id: "T" });
  return { db, runsOn, ...context };
}

test("a ticket goes through three deploys, a kill and a rollback", async () => {
  const [address, first] = [await newAddress(), ticket()];
  const { db, runsOn, standing, undone } = await begin(first, address);
  await runsOn(ticket({ triage: [classify, rank] })).send("T", "replied", {});

  const driver = await openDriver(address);
  onTestFinished(() => driver.close());
  const [killed, third] = [new CrashableConnection(driver), ticket({ triage: [rank], work: [credit, voucher] })];
  killed.crashAt(7, "before");
  await expect(runsOn(third, killed.db).send("T", "replied", {})).rejects.toThrow(Crashed);
  await killed.close();
  await runsOn(third, new CrashableConnection(driver).db).resume("T");

  const last = { triage: [rank], work: [code("note", ["priority"], []), voucher] };
  const run = await runsOn(ticket(last)).send("T", "replied", {});
  expect(run.progress.completed.join(" ").replaceAll("life", "")).toBe(
    "[0]/classify [1]/credit [2]/replied [3]/classify [3]/rank [4]/credit [5]/replied " +
      "[6]/rank [7]/credit [7]/voucher [8]/replied [9]/rank [10]/note [10]/voucher",
  );
  const [entries, verdict] = [await db.tenant("acme").audit("T"), await runsOn(first).verify("T")];
  expect(entries.filter(({ kind }) => kind === "deploy")).toHaveLength(3);
  const report = await renderReport({ run, entries, verdict });
  for (const path of run.progress.completed) expect(report.replaceAll("<wbr>", "")).toContain(`>${path}</a>`);
  expect(report).toMatch(/>wait<\/text>\s*<text[^>]*>current state · 4 visits/);
  expect((await runsOn(first).why("T", "topic")).steps).toContain("life[3]/classify");

  const paid = [...standing.values()];
  await expect(runsOn(ticket(last)).rollback("T")).rejects.toMatchObject({ code: "workflow_changed" });
  expect((await runsOn(ticket({ ...last, previous: [first] })).rollback("T")).status).toBe("rolled_back");
  expect([paid.length, undone]).toEqual([5, paid.reverse()]);
});

const read = (field) => [code("close", [field], [])];

test.each([
  [{ wait: "pending" }, 'stands in the state "wait" of "life", which is gone'],
  [{ triage: [classify, rank], closed: read("priority") }, 'needs "priority", which this run has not written'],
  [{ closed: read("topic?") }, 'reads "topic", which this run has already dropped'],
  [{ work: [], onFailure: "rollback" }, 'cannot undo "life[1]/credit"'],
])("a deploy is refused when the ticket cannot take it: %#", async (change, reason) => {
  const { runsOn } = await begin();
  const refusal = { code: "workflow_changed", message: expect.stringContaining(reason) };
  await expect(runsOn(ticket(change)).send("T", "cancelled", {})).rejects.toMatchObject(refusal);
  expect((await runsOn(ticket()).send("T", "cancelled", {})).result).toEqual({ phase: "closed" });
});

test.each([
  [{ triage: [classify, rank], closed: read("priority?") }],
  [{ work: [], closed: read("phase"), onFailure: "rollback", previous: [ticket()] }],
])("a deploy is taken when its reads are optional and previous has the undos: %#", async (change) => {
  const { runsOn } = await begin();
  expect((await runsOn(ticket(change)).send("T", "cancelled", {})).progress.completed).toContain("life[3]/close");
});

test("a repeat takes a new step from its current round on, and its old rounds stay as they ran", async () => {
  const tenant = (await open(await newAddress())).tenant("acme");
  const runsWith = (name) =>
    tenant.runs(sketch(({ step, ask, loop }) => [loop([ask("q"), step(name, "", "x")], { max: 3 })]));
  const run = await goOn(runsWith("old"), await runsWith("old").start(INPUT));
  const { progress } = await finish(runsWith("new"), run);
  expect(progress.completed.filter((path) => !path.endsWith("q"))).toEqual([
    "loop[0]/old",
    "loop[1]/new",
    "loop[2]/new",
  ]);
});

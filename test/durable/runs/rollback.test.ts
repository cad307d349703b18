import { expect, test, vi } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, parallel, redactAudit, workflow } from "../../../src/index.js";
import { surveyRuns } from "../../../src/tooling/cli/check/unfinished.js";
import { newAddress, reaches } from "../../support/databases.js";
import { ledger } from "../../support/ledger.js";
import { entriesOf, latch, open, runsOf, thrownBy } from "../../support/runs.js";

const durable = async (options) => runsOf(workflow(options), undefined, await newAddress());
const ask = (state) => state.human("ask", { reads: [], writes: [], question: "Go on?" });

test("undoes a completed run's steps in reverse, each with its inputs, output and key, and only once", async () => {
  const { step, flow, find, undone } = ledger();
  const runs = await durable(flow(step("a"), step("b", { undo: undefined }), step("c")));
  await runs.start({ amount: 7 }, { id: "R" });
  const events = [];
  const run = await runs.rollback("R", { onEvent: ({ type, step, undo }) => events.push([type, step, undo]) });

  expect(run).toMatchObject({ status: "rolled_back", progress: { undone: ["c", "a"] } });
  expect([run.result, run.error]).toEqual([undefined, undefined]);
  const [[{ key }], [undo]] = [find("a"), find("undo a")];
  expect(undo).toMatchObject({ inputs: { amount: 7 }, output: { a: "a-id" }, undoes: key });
  expect(new Set([key, undo.key, find("undo c")[0].key]).size).toBe(3);
  expect(events.slice(0, 2)).toEqual([
    ["step_start", "c", true],
    ["step_end", "c", true],
  ]);
  expect((await runs.audit("R")).slice(-4)).toMatchObject([
    { kind: "rollback" },
    { kind: "undo", step: "c" },
    { kind: "undo", step: "a", undoes: key, idempotencyKey: undo.key, attempts: 1 },
    { kind: "end", status: "rolled_back" },
  ]);
  expect((await runs.verify("R")).ok).toBe(true);

  expect([await runs.rollback("R"), await runs.cancel("R")]).toEqual([run, run]);
  expect(await thrownBy(() => runs.resume("R"))).toMatchObject({ code: "not_waiting" });
  expect(undone()).toEqual(["c", "a"]);
  expect((await runs.list({ status: "rolled_back" })).runs).toEqual([run]);
  expect(await runs.prune({ olderThanMs: 0 })).toEqual({ pruned: 1 });
});

test("a failure rolls the run back by itself, the failed step first, and the run keeps its error", async () => {
  const { step, flow, faults, find, names } = ledger();
  const retry = { attempts: 2, backoffMs: 0 };
  const runs = await durable({ ...flow(step("a"), step("b", { retry }), step("c")), onFailure: "rollback" });
  Object.assign(faults, { b: 2, "undo b": 1 });
  const run = await runs.start({});
  expect(run).toMatchObject({ status: "rolled_back", error: { code: "step_failed", step: "b" } });
  expect(run.progress.failures).toEqual({ b: 2 });
  expect(names()).toEqual(["a", "b", "b", "undo b", "undo b", "undo a"]);
  const [first, second] = find("undo b");
  expect(first).toEqual({ ...second, output: undefined, undoes: find("b")[0].key });
});

test.for(["rollback", "resume"])("an undo that fails stops the rollback, and %s goes on from it", async (call) => {
  const { state, step, flow, faults, names } = ledger();
  const b = step("b", { reads: ["card"], onError: "continue" });
  const options = flow(step("a"), b, step("c"), step("d", { undo: undefined }), state.event("paid", { writes: [] }));
  const runs = await durable({ ...options, onFailure: "rollback" });
  Object.assign(faults, { d: 1, "undo b": 1 });
  const stopped = await runs.start({}, { id: "R" });
  expect(stopped).toMatchObject({ status: "failed", error: { code: "undo_failed", step: "b" } });
  expect(stopped.error.message).toMatch(/^The undo of "b" failed: undo b is down for \D+$/);
  expect(await thrownBy(() => runs.send("R", "paid"))).toMatchObject({ code: "not_waiting" });

  expect(await runs[call]("R")).toMatchObject({ status: "rolled_back", error: { code: "step_failed", step: "d" } });
  expect(names().slice(4)).toEqual(["undo c", "undo b", "undo b", "undo a"]);
  expect(JSON.stringify(redactAudit(await runs.audit("R")))).not.toContain("4111");
});

test("an undo fails by its step's timeout, or by a failed handoff; any other return is dropped", async () => {
  const { step, flow, faults } = ledger();
  const undo = vi.fn().mockReturnValueOnce(handoff({ status: "failed", reason: "Too late." }));
  const runs = await durable(flow(step("a", { undo }), step("b", { timeoutMs: 200 })));
  await runs.start({}, { id: "R" });
  faults["undo b"] = "hang";
  expect((await runs.rollback("R")).error).toMatchObject({
    code: "undo_failed",
    message: expect.stringContaining("within 200 ms"),
  });
  faults["undo b"] = 0;
  expect((await runs.rollback("R")).error.message).toBe('The undo of "a" failed: Too late.');
  undo.mockReturnValue({ refund: new Response() });
  expect((await runs.rollback("R")).status).toBe("rolled_back");
});

test.for(["abort", "cancel"])("a step that %s cut short is undone first, without an output", async (how) => {
  const { step, flow, faults, find, begins, undone } = ledger();
  const runs = await durable(flow(step("a"), step("b"), step("c")));
  faults.b = "hang";
  const abort = new AbortController();
  const started = runs.start({ amount: 9 }, { id: "R", signal: abort.signal });
  await begins("b");
  expect(await thrownBy(() => runs.rollback("R"))).toMatchObject({ code: "busy" });
  await (how === "abort" ? abort.abort() : runs.cancel("R"));
  await started;
  expect((await runs.rollback("R")).status).toBe("rolled_back");
  expect(undone()).toEqual(["b", "a"]);
  expect(find("undo b")).toMatchObject([{ inputs: { amount: 9 }, output: undefined, undoes: find("b")[0].key }]);
});

test("undoes a step that failed and let the run go on, and none whose body never began", async () => {
  const { step, flow, faults, undone } = ledger();
  const tooLarge = step("c", { reads: ["card"], maxInputTokens: 1, onError: "continue" });
  const runs = await durable(flow(step("a"), step("b", { onError: "continue" }), tooLarge, step("d")));
  faults.b = 1;
  await runs.rollback((await runs.start({})).id);
  expect(undone()).toEqual(["b", "d", "a"]);
});

test("a step that failed and then finished is undone once, with its output", async () => {
  const { step, flow, faults, find } = ledger();
  const runs = await durable(flow(step("a")));
  faults.a = 1;
  await runs.resume((await runs.start({}, { id: "R" })).id);
  expect((await runs.rollback("R")).error).toBeUndefined();
  expect(find("undo a")).toMatchObject([{ output: { a: "a-id" } }]);
});

test("closes a waiting run's questions, and undoes a draft with the output that it had", async () => {
  const { state, step, flow, find, undone } = ledger();
  const draft = step("b", { refs: ["lines"], run: () => handoff({ status: "needs_review", output: { b: "draft" } }) });
  const runs = await durable(flow(step("a"), parallel(draft, ask(state))));
  const { waiting } = await runs.start({ lines: ["x"] }, { id: "R" });
  expect(await runs.rollback("R", { wait: false })).toMatchObject({ status: "queued", waiting: [] });
  expect(await thrownBy(() => runs.answer("R", waiting[1].id, {}))).toMatchObject({ code: "not_waiting" });
  expect(await thrownBy(() => runs.rerun("R"))).toMatchObject({ code: "busy" });
  expect((await runs.resume("R")).status).toBe("rolled_back");
  expect(undone()).toEqual(["b", "a"]);
  const [{ inputs, output, undoes }] = find("undo b");
  expect([await inputs.lines.load(), output]).toEqual([["x"], { b: "draft" }]);
  // The body never asked for its key.
  expect((await entriesOf(runs, { id: "R" }))[1].idempotencyKey).toBe(undoes);
});

test("undoes branches, items, rounds and a child's steps in the reverse of the order in which they ended", async () => {
  const { state, step, flow, undone } = ledger();
  const inner = defineState({ cents: fact(z.number()) });
  const undo = vi.fn();
  const hold = inner.step("a", { reads: ["cents"], writes: [], run: () => {}, undo });
  const child = workflow({ name: "child", state: inner, input: ["cents"], result: [], flow: [hold] });
  const later = latch();
  const runs = await durable(
    flow(
      parallel(step("a", { run: () => later.reached.then(() => ({ a: "late" })) }), step("b")),
      state.forEach("each", { over: "lines", as: "line", concurrency: 1, flow: [step("c", { reads: ["line"] })] }),
      state.call("kyc", { workflow: child, input: { cents: "amount" }, result: {} }),
      state.repeat("again", { flow: [step("d"), ask(state)], reads: [], until: () => false, max: 3 }),
    ),
  );
  const onEvent = ({ type, step }) => type === "step_end" && step === "b" && later.release();
  await runs.start({ lines: ["x", "x"] }, { id: "R", onEvent });
  await runs.answer("R", "again[0]/ask", {});
  const { progress } = await runs.rollback("R");
  expect(progress.undone).toEqual(["again[1]/d", "again[0]/d", "kyc/a", "each[1]/c", "each[0]/c", "a", "b"]);
  expect(undone()).toHaveLength(6);
  expect(undo.mock.calls).toMatchObject([[{ cents: 5 }, {}, { step: "kyc/a" }]]);
});

test("a worker goes on with a rollback that was stopped, and never runs the flow forwards", async () => {
  const { state, step, flow, faults, find, begins, names } = ledger();
  const order = workflow(flow(step("a"), step("b"), ask(state), step("c")));
  const db = await open(await newAddress());
  const runs = db.tenant("acme").runs(order);
  await runs.start({}, { id: "R" });
  faults["undo a"] = "hang";
  const abort = new AbortController();
  const stopped = runs.rollback("R", { signal: abort.signal });
  await begins("undo a").then(() => abort.abort());
  expect(await stopped).toMatchObject({ status: "queued", progress: { undone: ["b"] } });
  faults["undo a"] = 0;
  await db.work([order]);
  await reaches(runs, "R", "rolled_back");
  expect(names()).toEqual(["a", "b", "undo b", "undo a", "undo a"]);
  expect(find("undo a")[0]).toEqual(find("undo a")[1]);
});

test("refuses a rollback under a deploy that removed or changed a step to undo, and changes nothing", async () => {
  const { step, flow, find, undone } = ledger();
  const tenant = (await open(await newAddress())).tenant("acme");
  const deployed = (...steps) => tenant.runs(workflow(flow(...steps)));
  const run = await deployed(step("a"), step("b", { undo: undefined }), step("c", { undo: undefined })).start({});
  for (const [a, cause] of [
    [[], "it is no longer in the flow"],
    [step("a", { undo: undefined }), "it no longer has an undo"],
    [step("a", { version: 2 }), "its version or its writes have changed"],
    [step("a", { reads: ["amount", "card"] }), 'it now reads "card"'],
  ]) {
    const error = await thrownBy(() => deployed(a, step("e")).rollback(run.id));
    expect(error.code).toBe("workflow_changed");
    expect(error.message).toContain(`"a" must be undone, but ${cause}`);
  }
  expect(await tenant.get(run.id)).toEqual(run);

  // Other changes do no harm, and an undo that is new serves the steps that ran without it.
  await deployed(step("e"), step("b"), step("a")).rollback(run.id);
  expect(undone()).toEqual(["b", "a"]);
  expect(find("undo b")[0].undoes).toBe(find("b")[0].key);
});

test("rolls back under the previous code that still has the undo", async () => {
  const { step, flow, undone } = ledger();
  const tenant = (await open(await newAddress())).tenant("acme");
  const older = workflow(flow(step("a")));
  const { id } = await tenant.runs(older).start({});
  const newer = workflow({ ...flow(step("a", { undo: undefined })), previous: [older] });
  expect([(await tenant.runs(newer).rollback(id)).status, undone()]).toEqual(["rolled_back", ["a"]]);
});

test("a run that has crossed a deploy undoes each step with code that fits it, and with that code's context", async () => {
  const { state, step, flow, faults, undone } = ledger();
  const tenant = (await open(await newAddress())).tenant("acme");
  const older = workflow(flow(step("a"), ask(state)));
  const steps = [step("a", { undo: undefined }), ask(state), step("b"), step("c")];
  const newer = tenant.runs(workflow({ ...flow(...steps), onFailure: "rollback", previous: [older] }));
  const { id } = await tenant.runs(older).start({});
  faults.c = 1;
  expect(await newer.answer(id, "ask", {})).toMatchObject({ status: "rolled_back", error: { step: "c" } });
  expect(undone()).toEqual(["c", "b", "a"]);

  const undo = vi.fn();
  const own = defineState({}, { context: z.object({ bank: z.string() }) });
  const pay = own.step("pay", { reads: [], writes: [], run: () => ({}), undo });
  const first = workflow({ name: "ledger", state: own, input: [], result: [], flow: [pay] });
  await tenant.runs(first, { context: { bank: "B" } }).start({}, { id: "R" });
  const second = workflow({ ...flow(step("a")), previous: [first] });
  expect((await tenant.runs(second).rollback("R")).error).toMatchObject({ code: "undo_failed", step: "pay" });
  expect((await tenant.runs(second, { context: { bank: "B" } }).rollback("R")).status).toBe("rolled_back");
  expect(undo.mock.calls).toMatchObject([[{}, {}, { context: { bank: "B" } }]]);
});

test("the deploy check lists a run that could go on, and could not roll back after a failure", async () => {
  const { state, step, flow } = ledger();
  const address = await newAddress();
  const deploy = (a, options?) => workflow({ ...flow(a, ask(state)), onFailure: "rollback", ...options });
  const older = deploy(step("a"));
  await (await runsOf(older, undefined, address)).start({}, { id: "R" });
  const findBlocked = async (workflow) =>
    (await surveyRuns({ address, tenant: "acme", flags: {} }, [{ kind: "workflow", workflow }], undefined)).blocked;
  const bare = step("a", { undo: undefined });
  expect(await findBlocked(deploy(bare))).toMatchObject([
    { id: "R", reason: expect.stringMatching(/^it cannot be rolled back. Step "a" .* no longer has an undo/) },
  ]);
  expect(await findBlocked(deploy(bare, { previous: [older] }))).toEqual([]);
  expect(await findBlocked(deploy(bare, { onFailure: undefined }))).toEqual([]);
});

test("a cancel stops a rollback, which a watcher follows, and rollback goes on from there", async () => {
  const { step, flow, faults, begins, undone } = ledger();
  const runs = await durable({ ...flow(step("a"), step("b")), onFailure: "rollback" });
  Object.assign(faults, { b: 1, "undo a": "hang" });
  const started = runs.start({}, { id: "R" });
  await begins("undo a");
  const kinds = [];
  const watched = (async () => {
    for await (const { kind, status } of runs.watch("R")) kinds.push(kind === "end" ? status : kind);
  })();
  await runs.cancel("R");
  expect(await started).toMatchObject({ status: "cancelled", progress: { undone: ["b"] } });
  await watched;
  expect(kinds).toEqual(["start", "step", "error", "rollback", "undo", "cancelled"]);
  faults["undo a"] = 0;
  expect(await runs.rollback("R")).toMatchObject({ status: "rolled_back", error: { step: "b" } });
  expect([undone(), (await runs.verify("R")).ok]).toEqual([["b", "a", "a"], true]);
});

test("a rollback straight after a cancel undoes the step that was running, and the flow never goes on", async () => {
  const { step, flow, faults, begins, names } = ledger();
  const address = await newAddress();
  const order = workflow(flow(step("a"), step("b"), step("c")));
  const [here, there] = [await runsOf(order, undefined, address), await runsOf(order, undefined, address)];
  faults.b = "hang";
  const started = here.start({}, { id: "R" });
  await begins("b");
  await there.cancel("R");
  await there.rollback("R");
  await started;
  expect([(await here.get("R")).status, ...names()]).toEqual(["rolled_back", "a", "b", "undo b", "undo a"]);
});

test("a step that keeps killing its workers is rolled back, and an undo that does so stops the rollback", async () => {
  const { step, flow, faults, begins, calls, undone } = ledger();
  const order = workflow({ ...flow(step("a"), step("b")), onFailure: "rollback" });
  const db = await open(await newAddress());
  const tenant = db.tenant("acme");
  const runs = tenant.runs(order);
  const records = tenant[Symbol.for("baton.repository")];
  /** Leaves the run queued at this call, as ten workers that died in it would, and starts the next worker. */
  async function crashAt(id, name, act, status) {
    faults[name] = "hang";
    const abort = new AbortController();
    await Promise.all([act({ signal: abort.signal }), begins(name).then(() => abort.abort())]);
    faults[name] = 0;
    const record = await records.load(id);
    const state = { ...record.state, takenUpAt: Array(10).fill(record.seq) };
    await records.connection.store.transition(record, { status: "queued", owner: null, state, entries: [] });
    const worker = await db.work([order]);
    return reaches(runs, id, status).finally(() => worker.stop());
  }

  const first = await crashAt("R", "b", (options) => runs.start({}, { id: "R", ...options }), "rolled_back");
  expect([first.error.code, first.error.step, undone()]).toEqual(["step_failed", "b", ["b", "a"]]);
  calls.length = 0;
  const { id } = await runs.start({});
  const second = await crashAt(id, "undo a", (options) => runs.rollback(id, options), "failed");
  expect(second).toMatchObject({ error: { code: "undo_failed", step: "a" }, progress: { undone: ["b"] } });
  expect((await runs.rollback(second.id)).status).toBe("rolled_back");
});

test("refuses an undo that is no function, and an unknown onFailure", async () => {
  const { step, flow } = ledger();
  const { message } = await thrownBy(() => workflow({ ...flow(step("a", { undo: "refund" })), onFailure: "undo" }));
  expect(message).toMatch(/"onFailure".*Give "rollback".*as its undo.*Give a function/s);
});

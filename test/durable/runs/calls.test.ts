import { describe, expect, test } from "vitest";
import { z } from "zod";
import { WORKFLOW } from "../../../src/core/flow/definition.js";
import { fieldUses } from "../../../src/core/flow/field-uses.js";
import { defineState, fact, output, parallel, redactAudit, redactRun, workflow } from "../../../src/index.js";
import { mermaidOf } from "../../../src/tooling/cli/check/mermaid.js";
import { renderReport } from "../../../src/tooling/insight/report/report.js";
import { computeSignals } from "../../../src/tooling/insight/signals/signals.js";
import { newAddress } from "../../support/databases.js";
import { refunds } from "../../support/refunds.js";
import { entriesOf, open, runsOf } from "../../support/runs.js";

/** An order that calls one workflow twice. Both workflows have a step "label" and a field "code", of other types. */
function orders({ changeFlow = (flow) => flow, fields = {}, version = 1, taken = "code" } = {}) {
  const keys = [];
  const record = (ctx) => keys.push([ctx.step, ctx.idempotencyKey]);
  const inner = defineState({
    item: fact(z.string()),
    label: output(z.string()),
    code: output(z.string()),
    extra: output(z.string()),
    ...fields,
  });
  const label = inner.step("label", {
    reads: ["item"],
    writes: ["label"],
    version,
    run: ({ item }, ctx) => record(ctx) && { label: item.toUpperCase() },
  });
  const shipped = inner.event("shipped", { reads: ["label"], writes: ["code"] });
  const ship = workflow({
    name: "ship",
    state: inner,
    input: ["item"],
    result: ["code", "item"],
    flow: changeFlow([label, shipped], inner),
  });
  const state = defineState({
    item: fact(z.string()),
    code: output(z.number()),
    a: output(z.string()),
    b: output(z.string()),
  });
  const call = (name, to) => state.call(name, { workflow: ship, input: { item: "item" }, result: { [to]: taken } });
  const own = state.step("label", { reads: ["item"], writes: ["code"], run: (_, ctx) => record(ctx) && { code: 7 } });
  const order = workflow({
    name: "order",
    state,
    input: ["item"],
    result: ["a", "b", "code"],
    flow: [own, parallel(call("air", "a"), call("sea", "b"))],
  });
  return { order, keys, label, own };
}

const pathsOf = (entries) => entries.map(({ step }) => step).sort();

test("an event goes to a called workflow by its path, where its name would mean two", async () => {
  const runs = await runsOf(orders().order, {}, await newAddress());
  const { id, waiting } = await runs.start({ item: "tea" });
  expect(waiting.map(({ step }) => step)).toEqual(["air/shipped", "sea/shipped"]);
  await expect(runs.send(id, "shipped", { code: "X" })).rejects.toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining('"air/shipped" or "sea/shipped"'),
  });
  await expect(runs.send(id, "sea/shipped", { code: 1 })).rejects.toMatchObject({ code: "invalid_answer" });
  expect((await runs.send(id, "sea/shipped", { code: "S" }, { key: "k" })).waiting).toMatchObject([
    { step: "air/shipped" },
  ]);
  expect((await runs.send(id, "air/shipped", { code: "A" }, { key: "k" })).result).toEqual({ a: "A", b: "S", code: 7 });
});

test("a called agent's tool call waits for approval on the run, and runs once", async () => {
  const { build, amounts } = refunds();
  const offline = async (_, { callTool }) => {
    await callTool("refund", { order: "A", amount: 500 });
    return { outcome: "done" };
  };
  const state = defineState({ outcome: output(z.string()) });
  const call = state.call("help", { workflow: build({ offline }), input: {}, result: { outcome: "outcome" } });
  const runs = await runsOf(
    workflow({ name: "desk", state, input: [], result: ["outcome?"], flow: [call] }),
    {},
    await newAddress(),
  );
  const { id, waiting } = await runs.start({});
  expect([waiting, amounts()]).toMatchObject([[{ kind: "tool", step: "help/assist" }], []]);
  const run = await runs.answer(id, waiting[0].id, { action: "edit", args: { amount: 200 } });
  expect([run.error, run.result, amounts()]).toEqual([undefined, { outcome: "done" }, [200]]);
});

describe("a rerun", () => {
  test("reuses each call's own steps, and does again only what from names", async () => {
    const { order, keys } = orders();
    const runs = await runsOf(order, {}, await newAddress());
    const { id } = await runs.start({ item: "tea" });
    const ranAgain = async (from?) =>
      pathsOf(
        (await entriesOf(runs, await runs.rerun(id, { from, keepOriginal: true }))).filter(({ reused }) => !reused),
      );
    expect(await ranAgain()).toEqual([]);
    expect(await ranAgain("label")).toEqual(["label"]);
    expect(await ranAgain("air/label")).toEqual(["air/label"]);
    expect(await ranAgain("sea")).toEqual(["sea/label"]);
    expect(new Set(keys.map(([, key]) => key)).size).toBe(6);
    await expect(ranAgain("air/lable")).rejects.toThrow('Did you mean "air/label"');
  });

  test("runs a called step whose version has changed", async () => {
    const tenant = (await open(await newAddress())).tenant("acme");
    const { id } = await tenant.runs(orders().order).start({ item: "tea" });
    const { order, keys } = orders({ version: 2 });
    await tenant.runs(order).rerun(id);
    expect(keys.map(([step]) => step).sort()).toEqual(["air/label", "sea/label"]);
  });
});

test("replace swaps the step that it is given, and not its namesake across a call", async () => {
  const { order, label, own } = orders();
  const outputs = async (changed) => {
    const runs = await runsOf(changed, {}, await newAddress());
    return (await entriesOf(runs, await runs.start({ item: "tea" }))).map((entry) => entry.output);
  };
  expect(await outputs(order.replace(label, () => ({ label: "?" })))).toEqual([
    { code: 7 },
    { label: "?" },
    { label: "?" },
  ]);
  expect(await outputs(order.replace(own, () => ({ code: 0 })))).toEqual([
    { code: 0 },
    { label: "TEA" },
    { label: "TEA" },
  ]);
});

describe("a deploy that changes a called workflow", () => {
  const step = (state, reads = []) => state.step("new", { reads, writes: ["extra"], run: () => ({ extra: "" }) });
  async function deploy(change, sent = []) {
    const tenant = (await open(await newAddress())).tenant("acme");
    const { id } = await tenant.runs(orders().order).start({ item: "tea" });
    for (const name of sent) await tenant.runs(orders().order).send(id, name, { code: "S" });
    return tenant.runs(orders(change).order).send(id, "air/shipped", { code: "A" });
  }

  test("goes on with a step that was added ahead of the run", async () => {
    const run = await deploy({ changeFlow: (flow, state) => [...flow, step(state, ["item", "label"])] });
    expect(run.progress).toMatchObject({
      completed: expect.arrayContaining(["air/new"]),
      remaining: ["sea/shipped", "sea/new"],
    });
  });

  test.each([
    ['has reached "label"', { changeFlow: (flow, state) => [step(state), ...flow] }],
    [
      '"new" was added at a point that the run has passed',
      { changeFlow: (flow, state) => [...flow, step(state)] },
      ["sea/shipped"],
    ],
    ['stored value of "label" does not fit', { fields: { label: output(z.string().min(9)) } }],
    ['"air/shipped" has changed in how it writes "code"', { fields: { code: output(z.string().max(1)) } }],
    ['needs "b", which this run has not written', { taken: "item" }, ["sea/shipped"]],
  ])("is refused when %s", async (words, change, sent) => {
    await expect(deploy(change, sent)).rejects.toMatchObject({
      code: "workflow_changed",
      message: expect.stringContaining(words),
    });
  });
});

test("a called workflow's sensitive field is masked, and its caller's field of that name is not", async () => {
  const [SSN, PLAIN] = ["078-05-1120", "order-number-42"];
  const inner = defineState({ id: output(z.string(), { sensitive: true }), copy: output(z.string()) });
  const flow = [
    inner.event("lookUp", { writes: ["id"] }),
    inner.step("note", { reads: ["id"], writes: ["copy"], run: ({ id }) => ({ copy: `Seen ${id}` }) }),
  ];
  const child = workflow({ name: "child", state: inner, input: [], result: ["copy"], flow });
  const state = defineState({ id: fact(z.string()), copy: output(z.string()) });
  const fail = state.step("fail", {
    reads: ["id", "copy"],
    writes: [],
    run: ({ id, copy }) => Promise.reject(new Error(`${id}: ${copy}`)),
  });
  const call = state.call("kyc", { workflow: child, input: {}, result: { copy: "copy" } });
  const pause = state.human("pause", { reads: [], writes: [], question: "Go on?" });
  const runs = await runsOf(
    workflow({ name: "parent", state, input: ["id"], result: [], flow: [call, pause, fail] }),
    {},
    await newAddress(),
  );
  const { id } = await runs.start({ id: PLAIN });
  await runs.send(id, "lookUp", { id: SSN });
  const run = await runs.answer(id, "pause", {});
  expect(run.error.message).toContain(`${PLAIN}: Seen [sensitive]`);
  const entries = await runs.audit(id);
  const report = await renderReport({ run, entries, verdict: await runs.verify(id) });
  for (const shown of [JSON.stringify(redactAudit(entries)), JSON.stringify(redactRun(run, entries)), report]) {
    expect(shown).toContain(PLAIN);
    expect(shown).not.toContain(SSN);
  }
  expect(redactAudit(entries)[0].input).toEqual({ id: PLAIN });
  expect(report).toMatch(/calls child.*kyc\/id <small>output, sensitive/s);
});

test("check and signals show what is inside a call", async () => {
  const { order } = orders();
  expect(mermaidOf(order[WORKFLOW].spec)).toMatch(/subgraph n\d+\["air, calls ship"\]\n {2}n\d+\["label"\]/);
  expect(fieldUses(order[WORKFLOW])).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ field: "item", readBy: ["label", "air", "sea"] }),
      expect.objectContaining({ field: "air/label", writtenBy: ["label"], dropped: ["after shipped"] }),
    ]),
  );
  const runs = await runsOf(order, {}, await newAddress());
  const signals = computeSignals(await runs.audit((await runs.start({ item: "tea" })).id));
  expect([pathsOf(signals.steps), signals.warnings]).toEqual([["air/label", "label", "sea/label"], []]);
});

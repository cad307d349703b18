import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, output, parallel, workflow } from "../../../../src/index.js";
import { FIXTURES, loadFixture } from "../../../durable/storage/migrations/fixtures/load.js";
import { order } from "../../../durable/storage/migrations/fixtures/order.js";
import { reply } from "../../../support/chat.js";
import { newAddress } from "../../../support/databases.js";
import { open, thrownBy } from "../../../support/runs.js";

const newTenant = async () => (await open(await newAddress())).tenant("acme");
const CODE = { runCode: true };

function pricing(options = {}, fields = {}) {
  const state = defineState({
    cents: fact(z.int()),
    card: fact(z.string().default("4111-1111-2222"), { sensitive: true }),
    coupon: fact(z.string()),
    fee: fact(z.int()),
    ok: fact(z.boolean()),
    ...fields,
  });
  const price = state.step("price", {
    reads: ["cents"],
    writes: ["fee"],
    run: ({ cents }) => ({ fee: cents }),
    ...options,
  });
  const pay = state.step("pay", { reads: [], writes: [], run: () => {}, undo: () => {} });
  const sign = state.human("sign", { reads: [], writes: ["ok"], question: "Sign?" });
  const input = ["cents", "card", fields.coupon ? "coupon" : "coupon?"];
  return workflow({ name: "pricing", state, input, result: ["fee?"], flow: [price, pay, sign] });
}

test("reports what changed and what failed in the newest runs, or in the given ones, a few cases at a time", async () => {
  const tenant = await newTenant();
  for (const cents of [1, 2, 3, 4, 5, 6, 7]) await tenant.runs(pricing()).start({ cents }, { id: `r${cents}` });
  let [running, most] = [0, 0];
  async function run({ cents, card }) {
    most = Math.max(most, ++running);
    for (let turn = 0; turn < 50; turn += 1) await setImmediate();
    running -= 1;
    if (cents === 1) throw new Error(`No fee for ${card}.`);
    return { fee: Math.min(cents, 5) };
  }
  const runs = tenant.runs(pricing({ reads: ["cents", "card"], run }));
  expect(await runs.backtest("price", CODE)).toEqual({
    ...{ cases: 7, same: 4, usage: { input: 0, output: 0 } },
    changed: [7, 6].map((was) => ({ runId: `r${was}`, step: "price", field: "fee", was, now: 5 })),
    failed: [
      { runId: "r1", step: "price", code: "step_failed", message: 'Step "price" failed: No fee for [sensitive].' },
    ],
  });
  expect(most).toBeLessThanOrEqual(4);
  expect(await runs.backtest("price", { ...CODE, limit: 3 })).toMatchObject({ cases: 3, same: 1 });
  const same = (was, now) => Math.abs(was - now) <= 1;
  expect(await runs.backtest("price", { ...CODE, ids: ["r6", "r7", "r6"], same })).toMatchObject({ cases: 2, same: 1 });
});

test("compares with the step's own output, not a reviewer's edit, and never gives it the run's key", async () => {
  const keys = [];
  const run = (_, ctx) => keys.push(ctx.idempotencyKey) && handoff({ status: "needs_review", output: { fee: 1 } });
  const runs = (await newTenant()).runs(pricing({ run }));
  await reply(runs, await runs.start({ cents: 1 }), { action: "edit", output: { fee: 9 } });
  for (const _ of [1, 2]) expect(await runs.backtest("price", CODE)).toMatchObject({ cases: 1, same: 1 });
  expect(new Set(keys).size).toBe(3);
});

test("fails a case whose run lacks a value that the step now needs, or holds one that no longer fits", async () => {
  const tenant = await newTenant();
  await tenant.runs(pricing()).start({ cents: 1 });
  for (const [flow, words] of [
    [pricing({ reads: ["coupon"] }, { coupon: fact(z.string()) }), '"coupon", which has no value'],
    [pricing({}, { cents: fact(z.string()) }), "does not fit its schema today"],
  ]) {
    const { failed } = await tenant.runs(flow).backtest("price", CODE);
    expect(failed).toMatchObject([{ code: "contract_violation", message: expect.stringContaining(words) }]);
  }
});

test("refuses what it must not run or cannot find, before any case runs", async () => {
  let ran = 0;
  const db = await open(await newAddress());
  const runs = db.tenant("acme").runs(pricing({ run: () => ({ fee: ++ran }) }));
  await runs.start({ cents: 1 }, { id: "first" });
  for (const [step, options, code, words] of [
    ["price", undefined, "invalid_input", /may have effects.*runCode: true/],
    ["pay", CODE, "invalid_input", /has an undo/],
    ["sign", CODE, "invalid_input", /waits/],
    ["pirce", CODE, "invalid_input", /no step "pirce".*"price"/],
    [undefined, CODE, "invalid_input", /name of a step/],
    ["price", { ...CODE, without: ["card"] }, "invalid_input", /does not read "card".*"cents"/],
    ["price", { ...CODE, limit: 0 }, "invalid_input", /"limit"/],
    ["price", { ...CODE, ids: ["first", "frist"] }, "not_found", /no run "frist"/],
  ])
    expect(await thrownBy(() => runs.backtest(step, options))).toMatchObject({
      code,
      message: expect.stringMatching(words),
    });
  expect([ran, (await db.tenant("other").runs(pricing()).backtest("price", CODE)).cases]).toEqual([1, 0]);
});

const EVERYTHING = [
  "early",
  "left?",
  "tags?",
  "item?",
  "draft?",
  "kept?",
  "decisions",
  "openIssues",
  "previousOutputs",
];

/** A probe stands in each kind of place, and gives all that it reads. */
function probed(isReading) {
  const fields = { seen: output(z.unknown()), early: output(z.string()), kept: output(z.string()) };
  const noting = (state, name, writes, write, reads = []) =>
    state.step(name, {
      reads,
      writes,
      run: (inputs, { step }) =>
        handoff({
          output: write(step),
          decisions: [`Did ${step}`],
          openIssues: [`Check ${step}`],
          resolves: (inputs.openIssues ?? []).slice(0, 1).map(({ id }) => id),
        }),
    });
  const seen = {};
  const probe = (state, name, reads = EVERYTHING) =>
    state.step(name, {
      reads: isReading ? [...reads, "tenant"] : [],
      writes: [],
      run: (inputs, { step }) => {
        seen[step] = inputs;
      },
    });
  const inner = defineState(fields);
  const flow = [
    noting(inner, "keep", ["kept"], () => ({ kept: "k" })),
    probe(inner, "called", ["early", ...EVERYTHING.slice(5)]),
  ];
  const child = workflow({ name: "child", state: inner, input: ["early"], result: ["kept"], flow });
  const state = defineState({
    ...fields,
    items: fact(z.array(z.string())),
    item: output(z.string().trim()),
    left: output(z.string()),
    draft: output(z.string()),
    round: output(z.string()),
    tags: output(z.array(z.string()), { merge: "union" }),
  });
  const only = (...names) => ["early", ...names, ...EVERYTHING.slice(6)];
  const draft = (step) => ({ round: step, ...(step.includes("[0]") && { draft: "d" }) });
  const steps = [
    noting(state, "begin", ["early"], () => ({ early: "e" })),
    parallel(
      noting(state, "one", ["left", "tags"], () => ({ left: "l", tags: ["a"] }), ["openIssues"]),
      [noting(state, "two", ["tags"], () => ({ tags: ["b"] })), probe(state, "beside", only("tags"))],
    ),
    state.forEach("each", {
      ...{ over: "items", as: "item", collect: {} },
      flow: [noting(state, "look", [], () => ({})), probe(state, "perItem", only("item", "left", "tags"))],
    }),
    state.repeat("again", {
      ...{ reads: ["round"], until: ({ round }) => round.includes("[1]"), max: 3 },
      flow: [noting(state, "write", ["round", "draft?"], draft), probe(state, "perRound", only("draft?"))],
    }),
    state.call("sub", { workflow: child, input: { early: "early" }, result: { kept: "kept" } }),
    probe(state, "last", only("left", "tags", "draft?", "kept")),
  ];
  return { seen, flow: workflow({ name: "probed", state, input: ["items"], result: [], flow: steps }) };
}

test("gives a step that now reads more just what a live run would, in branches, items, rounds and calls", async () => {
  const db = await open(await newAddress());
  const [live, today, input] = [probed(true), probed(true), { items: [" x ", "y"] }];
  const runsOf = ({ flow }) => db.tenant("acme").runs(flow);
  expect((await runsOf(live).start(input)).status).toBe("completed");
  const ids = [(await runsOf(probed(false)).start(input)).id];
  const counts = [];
  for (const step of ["beside", "perItem", "perRound", "called", "last"])
    counts.push((await runsOf(today).backtest(step, { ...CODE, ids })).same);
  expect([counts, today.seen]).toEqual([[1, 2, 2, 1, 1], live.seen]);
});

test.each(FIXTURES)("takes its cases from the released database %s", async (name) => {
  const runs = (await open(await loadFixture(name))).tenant("acme").runs(order);
  let results = 0;
  for (const { id } of (await runs.list()).runs)
    results += (await runs.audit(id)).filter(({ kind, step }) => kind === "step" && step.endsWith("/price")).length;
  expect(results).toBeGreaterThan(2);
  expect(await runs.backtest("price", CODE)).toMatchObject({ cases: results, same: results });
});

import { describe, expect, test } from "vitest";
import { z } from "zod";
import { WORKFLOW } from "../../../src/core/flow/definition.js";
import { Replay } from "../../../src/durable/audit/replay.js";
import { defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { open, runsOf, thrownBy } from "../../support/runs.js";

const state = defineState({
  id: fact(z.string()),
  round: output(z.int()),
  edited: output(z.string()),
  log: output(z.array(z.string()).default([])),
});
const count = state.step("count", {
  reads: ["round?"],
  writes: ["round"],
  run: ({ round = -1 }) => ({ round: round + 1 }),
});
const edit = state.human("edit", { reads: [], writes: ["edited"], question: "Edit?" });
const idle = state.step("idle", { reads: [], writes: [], run: () => {} });
const use = (spec) =>
  state.step("use", {
    reads: [spec, "log"],
    writes: ["log"],
    run: ({ edited = "-", log }) => ({ log: [...log, edited] }),
  });

/** Three rounds, of which a person edits only those listed. */
function loop({
  clear = undefined,
  keep = clear ? [] : ["edited"],
  edits = [0],
  spec = "edited?",
  wrap = (item) => item,
  inner = (item) => item,
} = {}) {
  const route = state.branch("route", {
    reads: ["round"],
    choose: ({ round }) => (edits.includes(round) ? "person" : "skip"),
    cases: { person: [edit], skip: [] },
  });
  const flow = [count, inner(route), use(spec)];
  const rounds = state.repeat("rounds", {
    flow,
    reads: ["round"],
    until: ({ round }) => round === 2,
    max: 5,
    clear,
    keep,
  });
  return workflow({ name: "w", state, input: ["edited?"], result: ["log", "edited?"], flow: [wrap(rounds)] });
}

const answer = (runs, run, edited) => runs.answer(run.id, run.waiting[0].id, { edited });
const beside = (item) => parallel(item, idle);
const clear = ["edited"];

describe("a repeat's clear", () => {
  test.each([
    ["alone", {}],
    ["inside a parallel", { wrap: beside }],
    ["around a parallel", { inner: beside }],
  ])("starts every round without the field, %s", async (_, options) => {
    const runs = await runsOf(loop({ clear, edits: [1], ...options }));
    const run = await answer(runs, await runs.start({ edited: "given" }), "mine");
    expect(run.result).toEqual({ log: ["-", "mine", "-"] });
    const uses = new Replay(await runs.audit(run.id)).visits.filter(({ node }) => node.name === "use");
    expect(uses.map(({ scope, index }) => scope.get("edited", index)?.value)).toEqual([undefined, "mine", undefined]);
  });

  test("keeps what the last round wrote", async () => {
    const runs = await runsOf(loop({ clear, edits: [2], wrap: beside }));
    expect((await answer(runs, await runs.start({}), "mine")).result.edited).toBe("mine");
  });

  test("acts in a compiled graph", async () => {
    expect(await loop({ clear, edits: [] }).compile().invoke({ edited: "given" })).toMatchObject({
      log: ["-", "-", "-"],
    });
  });

  test("can be added under a waiting run, and is not removed where a value would be missed", async () => {
    const tenant = (await open()).tenant("acme");
    const [without, cleared] = [tenant.runs(loop({ edits: [1] })), tenant.runs(loop({ clear, edits: [1] }))];
    expect((await answer(cleared, await without.start({}), "mine")).result.log).toEqual(["-", "mine", "-"]);
    const first = await tenant.runs(loop({ clear })).start({});
    expect((await thrownBy(() => answer(tenant.runs(loop()), first, "mine"))).code).toBe("workflow_changed");
  });

  test("is checked when the workflow is defined", async () => {
    const codes = async (options) => (await thrownBy(() => loop(options))).problems.map(({ code }) => code);
    expect(await codes({ clear: ["editd"] })).toEqual(["unknown_field"]);
    expect(await codes({ clear: ["id"] })).toEqual(["invalid_option"]);
    expect(await codes({ clear: "edited" })).toEqual(["invalid_option"]);
    expect(await codes({ clear: ["round"], spec: "edited" })).toEqual(["missing_producer"]);
  });

  test("leaves the shape of a workflow without it as it was", () => {
    expect(JSON.stringify(loop({ clear: [], keep: ["edited"] })[WORKFLOW].spec)).not.toContain("clear");
  });
});

describe("a read that may get a skipped branch's earlier value", () => {
  const problemsOf = async (options) => (await thrownBy(() => loop(options))).problems;

  test("is refused, with both fixes", async () => {
    const fix = expect.stringMatching(/"rounds" clear: \["edited"\].*keep: \["edited"\]/);
    expect(await problemsOf({ keep: [], inner: beside })).toMatchObject([
      { code: "stale_read", step: "use", field: "edited", message: expect.stringContaining('"route"'), fix },
      { code: "stale_read", field: "edited", message: expect.stringMatching(/^The result has "edited\?"/), fix },
    ]);
  });

  test("is refused when a forEach with no items would leave the last round's union", async () => {
    const own = defineState({
      todo: output(z.array(z.string())),
      item: output(z.string()),
      faults: output(z.array(z.string()), { merge: "union" }),
    });
    const plan = own.step("plan", {
      reads: ["todo?"],
      writes: ["todo"],
      run: ({ todo }) => ({ todo: todo ? [] : ["a"] }),
    });
    const check = own.step("check", { reads: ["item"], writes: ["faults"], run: ({ item }) => ({ faults: [item] }) });
    const flow = [plan, own.forEach("each", { over: "todo", as: "item", flow: [check] })];
    const define = (clear?) => {
      const rounds = own.repeat("rounds", {
        flow,
        reads: ["faults"],
        until: ({ faults }) => !faults.length,
        max: 2,
        clear,
      });
      return workflow({ name: "w", state: own, input: [], result: ["faults"], flow: [rounds] });
    };
    expect((await thrownBy(define)).problems[0]).toMatchObject({
      code: "stale_read",
      message: expect.stringContaining('"each" has no items'),
    });
    expect((await define(["faults"]).compile().invoke({})).faults).toEqual([]);
  });

  test("gets that value under keep, which no stored run can tell from its absence", async () => {
    const runs = await runsOf(loop());
    expect((await answer(runs, await runs.start({}), "mine")).result.log).toEqual(["mine", "mine", "mine"]);
    expect(JSON.stringify(loop()[WORKFLOW].spec)).not.toContain("keep");
  });

  test("is not excused by a keep that is misspelt, of another field, or also cleared", async () => {
    const codes = async (options) => [...new Set((await problemsOf(options)).map(({ code }) => code))];
    expect(await codes({ keep: ["editd"] })).toEqual(["unknown_field"]);
    expect(await codes({ keep: "edited" })).toEqual(["invalid_option"]);
    expect(await codes({ keep: ["round"] })).toEqual(["stale_read"]);
    expect(await codes({ keep: clear, clear })).toEqual(["invalid_option"]);
  });
});

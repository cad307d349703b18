import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fact, output, parallel } from "../../../src/index.js";
import { entriesOf, latch, open, runsOf, thrownBy } from "../../support/runs.js";
import { finish, goOn, INPUT, sketch } from "../../support/sketch.js";

/** Gives `runs` for any version of a flow, all on one database, and `did()`, the steps that ran since it was last asked. */
async function versions() {
  const tenant = (await open()).tenant("acme");
  const ran = [];
  return { runsFor: (flow, settings) => tenant.runs(sketch(flow, { ...settings, ran })), did: () => ran.splice(0) };
}

const names = (ran) => ran.map(({ name }) => name).join(" ");
const keys = (ran) => ran.map(({ key }) => key);
const echo = (from, to) => ({ values: (inputs) => ({ [to]: inputs[from] }) });
const chain =
  (options = {}) =>
  ({ step }) => [
    parallel(step("a", "given", "x", echo("given", "x")), step("b", "list", "y", options)),
    step("c", "x", "f", echo("x", "f")),
    step("d", "y", "g"),
  ];

describe("what a rerun does again", () => {
  test("nothing, when nothing has changed, and it is a run of its own with the same result", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(chain(), { result: "f g" });
    const first = await runs.start(INPUT);
    const audit = await runs.audit(first.id);
    did();
    const second = await runs.rerun(first.id);
    expect([did(), second.result, second.rerunOf]).toEqual([[], first.result, first.id]);
    expect((await entriesOf(runs, second)).map(({ reused }) => reused)).toEqual([true, true, true, true]);
    expect([await runs.audit(first.id), (await runs.list()).runs.length]).toEqual([audit, 2]);
  });

  test("only the steps that a changed input reaches, in a rerun of a rerun too", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(chain(), { result: "f" });
    const first = await runs.start(INPUT);
    did();
    const second = await runs.rerun(first.id, { input: { given: "other" } });
    expect([names(did()), second.result]).toEqual(["a c", { f: "other" }]);
    const third = await runs.rerun(second.id, { input: { list: [] } });
    expect([names(did()), third.result]).toEqual(["b", { f: "other" }]);
  });

  test("the step named by from, and later ones only if its output differs", async () => {
    const { runsFor, did } = await versions();
    let reading = "same";
    const runs = runsFor(chain({ values: () => ({ y: reading }) }));
    const { id } = await runs.start(INPUT);
    did();
    await runs.rerun(id, { from: "b" });
    expect(names(did())).toBe("b");
    reading = "new";
    await runs.rerun(id, { from: "b" });
    expect(names(did())).toBe("b d");
  });

  test("one item, or a whole loop, when from names it", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(({ step, each }) => [step("a"), each([step("pay", "item")])]);
    const { id } = await runs.start(INPUT);
    did();
    await runs.rerun(id, { from: "each[1]/pay" });
    expect(did()).toMatchObject([{ inputs: { item: "b" } }]);
    await runs.rerun(id, { from: "each" });
    expect(names(did())).toBe("pay pay");
  });

  test.each([
    ["version", chain({ version: 2 }), {}],
    ["write's schema", chain(), { fields: { y: output(z.string().min(1)) } }],
    ["refinement", chain(), { fields: { y: output(z.string().refine(Boolean)) } }],
    ["list of writes", ({ step }) => [step("b", "list", "y z")], {}],
    ["list of reads", ({ step }) => [step("b", "list given", "y")], {}],
  ])("a step with another %s", async (_, flow, settings) => {
    const { runsFor, did } = await versions();
    const { id } = await runsFor(chain()).start(INPUT);
    const before = keys(did());
    await runsFor(flow, settings).rerun(id);
    const again = did();
    expect(names(again)).toBe("b");
    expect(before).not.toContain(again[0].key);
  });

  test("not a step whose write has a computed default, in a new process", async () => {
    const { runsFor, did } = await versions();
    const fresh = () =>
      runsFor(({ step }) => [step("a", "", "x", { values: { x: undefined } })], {
        fields: { x: output(z.object({ id: z.number() }).default(() => ({ id: Math.random() }))) },
      });
    await fresh().rerun((await fresh().start(INPUT)).id);
    expect(names(did())).toBe("a");
  });

  test("an agent whose instructions have changed", async () => {
    const { runsFor } = await versions();
    const reusedUnder = async (before, after) => {
      const [old, now] = [before, after].map((instructions) =>
        runsFor(({ state }) => [
          state.agent("a", { reads: ["given"], writes: ["x"], instructions, offline: () => ({ x: "" }) }),
        ]),
      );
      const rerun = await now.rerun((await old.start(INPUT)).id);
      expect(rerun.offline).toBe(true);
      return (await entriesOf(now, rerun))[0].reused ?? false;
    };
    expect(await reusedUnder("Be brief.", "Be brief.")).toBe(true);
    expect(await reusedUnder("Be brief.", "Be kind.")).toBe(false);
    expect(
      await reusedUnder(
        ({ given }) => `Read ${given}.`,
        ({ given }) => `Read ${given}.`,
      ),
    ).toBe(true);
    expect(
      await reusedUnder(
        ({ given }) => `Read ${given}.`,
        ({ given }) => `Skim ${given}.`,
      ),
    ).toBe(false);
  });

  test("a step whose reference holds other text of the same size", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(({ step }) => [step("a", "", "", { refs: ["given"] })]);
    const { id } = await runs.start(INPUT);
    await runs.rerun(id);
    await runs.rerun(id, { input: { given: "GIVEN" } });
    expect(new Set(keys(did())).size).toBe(2);
  });

  test("every question: an approval, a review, a conflict and a loop's limit", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(
      ({ step, ask, loop }) => [
        ask("approve", "", "f"),
        step("charge", "f", "", { status: "needs_review" }),
        parallel(step("a", "", "x"), step("b", "", "x")),
        loop([step("c")], { max: 1 }),
      ],
      { fields: { x: output(z.string(), { merge: "escalate" }) } },
    );
    const first = await finish(runs, await runs.start(INPUT));
    did();
    const asked = [];
    for (let run = await runs.rerun(first.id); run.status === "waiting"; run = await goOn(runs, run))
      asked.push(run.waiting[0].step);
    expect([asked, did()]).toEqual([["approve", "charge", "join_a", "loop"], []]);
  });

  test("a swapped step, and the real one after it, under the key that they had", async () => {
    const ran = [];
    const real = sketch(({ step }) => [step("charge", "given", "f")], { ran, result: "f" });
    const swapped = real.replace(
      { name: "charge" },
      (_, { idempotencyKey: key }) => ran.push({ name: "swapped", key }) && { f: "swapped" },
    );
    const tenant = (await open()).tenant("acme");
    let run = await tenant.runs(real).start(INPUT);
    for (const next of [swapped, swapped, real]) run = await tenant.runs(next).rerun(run.id);
    expect([names(ran), run.result]).toEqual(["charge swapped swapped charge", { f: "charge" }]);
    expect(new Set(keys(ran)).size).toBe(1);
  });

  test("only the new items of a list that was reordered, even when the rerun is stopped midway", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(
      ({ step, each }) => [
        each([step("pay", "item", "x", echo("item", "x"))], { collect: { all: "x" }, concurrency: 1 }),
      ],
      { result: "all" },
    );
    const { id } = await runs.start(INPUT);
    const paid = keys(did());
    const list = ["b", "c", "a", "b", "a"];
    const stop = new AbortController();
    const stopped = await runs.rerun(id, {
      input: { list },
      signal: stop.signal,
      onEvent: ({ reused }) => reused && stop.abort(),
    });
    expect([stopped.status, (await runs.resume(stopped.id)).result]).toEqual(["queued", { all: list }]);
    const again = [...new Map(did().map((ran) => [ran.key, ran.inputs.item]))];
    expect(again.map(([, item]) => item)).toEqual(["c", "b", "a"]);
    expect(again.filter(([key]) => paid.includes(key))).toEqual([]);
  });
});

describe("idempotency keys", () => {
  test("differ between runs, steps, rounds and like items", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(({ step, each, loop }) => [step("a"), each([step("b", "item")]), loop([step("c")])]);
    for (const id of ["1", "2"]) await runs.start({ given: "", list: ["same", "same"] }, { id });
    expect(new Set(keys(did())).size).toBe(10);
  });

  test.each([
    ["throws", {}],
    ["is passed over", { onError: "continue" }],
  ])("stay the same through reruns of a step that %s, until it is forced", async (_, options) => {
    const { runsFor, did } = await versions();
    const runs = runsFor(({ step }) => [step("pay", "given", "", { fails: () => true, ...options })]);
    let run = await runs.start(INPUT);
    run = await runs.rerun((await runs.rerun(run.id)).id, { input: { list: [] } });
    run = await runs.rerun(run.id, { from: "pay" });
    run = await runs.rerun(run.id);
    await runs.rerun(run.id, { input: { given: "other" } });
    const all = keys(did());
    expect(all.map((key) => all.indexOf(key))).toEqual([0, 0, 0, 3, 3, 5]);
  });

  test("stay the same for a step that was stopped midway and then rerun", async () => {
    const { runsFor, did } = await versions();
    const stop = new AbortController();
    const runs = runsFor(({ step }) => [step("pay", "given", "", { values: () => stop.abort() })]);
    await runs.rerun((await runs.start(INPUT, { signal: stop.signal })).id);
    const [first, second] = keys(did());
    expect(second).toBe(first);
  });

  test("follow a failed item that moves in its list", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(({ step, each }) => [each([step("pay", "item", "", { fails: ({ item }) => item === "b" })])]);
    let run = await runs.start(INPUT);
    run = await runs.rerun(run.id, { input: { list: ["b"] } });
    await runs.resume(run.id);
    await runs.rerun(run.id, { input: { list: ["c", "a", "b"] } });
    const attempts = did().filter(({ inputs }) => inputs.item === "b");
    expect(keys(attempts)).toEqual(Array(4).fill(attempts[0].key));
  });

  test("are new for a second like item, wherever the first has stood", async () => {
    const { runsFor, did } = await versions();
    const runs = runsFor(({ step, each }) => [each([step("pay", "item")])]);
    let run = await runs.start({ given: "", list: ["a"] });
    for (const list of [
      ["b", "a"],
      ["a", "a"],
      ["a", "a", "a"],
    ])
      run = await runs.rerun(run.id, { input: { list } });
    const paid = did();
    expect([paid.length, new Set(keys(paid)).size]).toEqual([4, 4]);
  });

  test("are new for a step whose version changed in a deploy after it had run", async () => {
    const { runsFor, did } = await versions();
    const [old, now] = [1, 2].map((version) =>
      runsFor(({ step, ask }) => [step("pay", "", "", { version }), ask("q")]),
    );
    await now.rerun((await goOn(now, await old.start(INPUT))).id);
    expect(new Set(keys(did())).size).toBe(2);
  });
});

describe("a rerun's input", () => {
  test("keeps transformed values and computed defaults as they were", async () => {
    const { runsFor, did } = await versions();
    let calls = 0;
    const cents = z.number().transform((euros) => ++calls && euros * 100);
    const fields = { v: fact(cents), w: fact(cents.prefault(2)), x: fact(z.number().default(() => Math.random())) };
    const runs = runsFor(({ step }) => [step("a", "v w x")], { fields, input: "v w x", result: "v w x" });
    const first = await runs.start({ v: 1 });
    const third = await runs.rerun((await runs.rerun(first.id)).id);
    expect([third.result, calls, names(did())]).toEqual([{ v: 100, w: 200, x: first.result.x }, 2, "a"]);
    expect((await runs.rerun(third.id, { input: { v: 3 } })).result).toMatchObject({ v: 300, w: 200 });
  });

  test("is parsed from what was given when a transform's schema has changed", async () => {
    const { runsFor } = await versions();
    const [old, now] = [
      z.number().transform((n) => n * 100),
      z
        .number()
        .min(0)
        .transform((n) => n * 1000),
    ].map((schema) => runsFor(({ step }) => [step("a")], { fields: { v: fact(schema) }, input: "v", result: "v" }));
    const second = await old.rerun((await old.start({ v: 2 })).id);
    expect((await now.rerun(second.id)).result).toEqual({ v: 2000 });
  });

  test.each([
    [{ input: { given: 1 } }, '"given"'],
    [{ input: { givn: "" } }, 'Did you mean "given"'],
    [{ input: "given" }, "Expected an object"],
    [{ from: "pey" }, 'Did you mean "pay"'],
    [{ from: "each[7]/pay" }, "each[7]/pay"],
    [{ from: 7 }, '7 as its "from"'],
    [{ signal: new AbortController() }, "signal"],
  ])("is refused, and no run is made, for %j", async (options, words) => {
    const runs = await runsOf(sketch(({ step, each }) => [each([step("pay")])]));
    const { id } = await runs.start(INPUT);
    expect(await thrownBy(() => runs.rerun(id, options))).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining(words),
    });
    expect((await runs.list()).runs).toHaveLength(1);
  });
});

test("the same rerun under one id is made once, and another is refused", async () => {
  const { runsFor, did } = await versions();
  const runs = runsFor(chain());
  const { id } = await runs.start(INPUT);
  did();
  const options = { id: "again", from: "d" };
  expect(await runs.rerun(id, options)).toEqual(await runs.rerun(id, options));
  expect(names(did())).toBe("d");
  expect((await thrownBy(() => runs.rerun(id, { ...options, from: "c" }))).code).toBe("id_taken");
});

test("a run cannot be rerun while it is running", async () => {
  const [began, done] = [latch(), latch()];
  const runs = await runsOf(
    sketch(({ state }) => [state.step("slow", { reads: [], writes: [], run: () => began.release() ?? done.reached })]),
  );
  const running = runs.start(INPUT, { id: "1" });
  await began.reached;
  expect((await thrownBy(() => runs.rerun("1"))).code).toBe("busy");
  done.release();
  await running;
});

test("a rerun stays whole when the earlier run is erased", async () => {
  const runs = await runsOf(
    sketch(
      ({ step, ask }) => [step("a", "", "f", { values: { f: "long ".repeat(500) } }), ask("q"), step("b", "f", "g")],
      { result: "f g" },
    ),
  );
  const first = await finish(runs, await runs.start(INPUT));
  const second = await runs.rerun(first.id);
  await runs.erase(first.id);
  expect([(await finish(runs, second)).result, (await runs.verify(second.id)).ok]).toEqual([first.result, true]);
});

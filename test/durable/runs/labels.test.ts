import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, parallel, redactRun, workflow } from "../../../src/index.js";
import { newAddress, postgresUrl, reaches, sql, until } from "../../support/databases.js";
import { latch, open, thrownBy } from "../../support/runs.js";
import { loadFixture, WITH_PAYMENTS } from "../storage/migrations/fixtures/load.js";
import { KEYS } from "../storage/migrations/fixtures/trip.js";

const state = defineState({
  customer: fact(z.string()),
  phase: output(z.string().nullable()),
  score: output(z.number(), { merge: (claims) => Math.max(...claims.map(({ value }) => value)) }),
  urgent: output(z.boolean()),
  card: fact(z.string(), { sensitive: true }),
  lines: fact(z.array(z.number()).default([1])),
  line: output(z.number()),
});
const write = (name, values) => state.step(name, { reads: [], writes: Object.keys(values), run: () => values });
const ask = state.human("ask", { reads: [], writes: [], question: "Go on?" });
const define = (flow, labels?, more = {}) =>
  workflow({ name: "ticket", state, input: ["customer", "lines"], result: [], flow, labels, ...more });
const ids = async (runs, filter) => (await runs.list(filter)).runs.map(({ id }) => id);
const tenantAt = async (address?, options?) => (await open(address ?? (await newAddress()), options)).tenant("acme");
const newKey = () => randomBytes(32).toString("base64");

describe("labels", () => {
  test("follow the newest values while a run runs, in branches and after their outputs are dropped", async () => {
    const { reached, release } = latch();
    const slow = state.step("slow", { reads: [], writes: [], run: () => reached.then(() => ({})) });
    const branches = parallel([write("a", { score: 7, urgent: false }), slow], write("b", { score: 3 }));
    const flow = [write("triage", { phase: "new" }), branches, write("close", { phase: null })];
    const runs = (await tenantAt()).runs(define(flow, ["customer", "phase", "score", "urgent"]));
    expect((await runs.start({ customer: "C-1" }, { id: "A", wait: false })).labels).toEqual({ customer: "C-1" });
    const ended = runs.resume("A");
    await until(async () => (await ids(runs, { labels: { urgent: false, phase: "new" }, status: "running" })).length);
    release();
    expect((await ended).labels).toEqual({ customer: "C-1", score: 7, urgent: false });
    expect([await ids(runs, { labels: { phase: "new" } }), await ids(runs, { labels: { score: 7 } })]).toEqual([
      [],
      ["A"],
    ]);
    const rerun = await runs.rerun("A", { id: "B", input: { customer: "C-2" } });
    expect(rerun.labels).toEqual({ customer: "C-2", score: 7, urgent: false });
  });

  test("take nothing from a called workflow's fields", async () => {
    const inner = workflow({ name: "inner", state, input: [], result: [], flow: [write("in", { phase: "inner" })] });
    const flow = [
      write("triage", { phase: "outer" }),
      state.call("sub", { workflow: inner, input: {}, result: {} }),
      ask,
    ];
    const tenant = await tenantAt();
    expect((await tenant.runs(define(flow, ["phase"])).start({ customer: "C" })).labels).toEqual({ phase: "outer" });
  });

  test.each(["fits", "needs previous"])(
    "reach a stored run whose flow %s once it goes on, and leave it again",
    async (how) => {
      const tenant = await tenantAt();
      const wait = state.event("paid", { writes: [] });
      const flow = [write("triage", { phase: "new" }), write("work", { phase: "work" }), ask, wait];
      expect((await tenant.runs(define(flow)).start({ customer: "C-1" }, { id: "A" })).labels).toEqual({});
      const labels = ["customer", "phase"];
      const labelled =
        how === "fits"
          ? define(flow, labels)
          : define([write("other", { phase: "x" })], labels, { previous: [define(flow)] });
      expect((await tenant.runs(labelled).answer("A", "ask", {})).labels).toEqual({ customer: "C-1", phase: "work" });
      expect(await ids(tenant, { labels: { phase: "work" } })).toEqual(["A"]);
      expect((await tenant.runs(define(flow)).send("A", "paid", {})).labels).toEqual({});
      expect(await ids(tenant, { labels: { phase: "work" } })).toEqual([]);
    },
  );

  test("follow a machine's state though no step reads it, from whichever visit they were added in", async () => {
    const paid = state.event("paid", { writes: [] });
    const states = {
      triage: { flow: [write("rate", { urgent: true })], next: "review" },
      review: { flow: [ask], next: "billing" },
      billing: { flow: [paid], next: "closed" },
      closed: { flow: [] },
    };
    const flow = [state.machine("life", { start: "triage", as: "phase", max: 9, states })];
    const tenant = await tenantAt();
    const runs = tenant.runs(define(flow, ["phase", "urgent"]));
    expect((await runs.start({ customer: "C" })).labels).toEqual({ phase: "review", urgent: true });
    await tenant.runs(define(flow)).start({ customer: "C" }, { id: "old" });
    expect((await runs.answer("old", "life[1]/ask", {})).labels).toEqual({ phase: "billing", urgent: true });
    const more = tenant.runs(define(flow, ["phase", "customer"]));
    expect((await more.send("old", "paid", {})).labels).toEqual({ phase: "closed", customer: "C" });
  });

  test("must be simple fields that are not sensitive, and a copy of a secret is masked", async () => {
    const { problems } = await thrownBy(() => define([ask], ["card", "lines", "custmer"]));
    expect(problems.map(({ message }) => message)).toEqual([
      expect.stringContaining('"custmer"'),
      expect.stringContaining('"card" is sensitive'),
      expect.stringContaining('"lines" is not text'),
    ]);
    const runs = (await tenantAt()).runs(
      define([write("copy", { card: "4111-2222", phase: "paid by 4111-2222" })], ["phase"]),
    );
    const run = await runs.start({ customer: "C" });
    expect(redactRun(run, await runs.audit(run.id)).labels).toEqual({ phase: "paid by [sensitive]" });
  });

  test("are encrypted, found through each change of key and only by their tenant, and erased", async () => {
    const [address, first, second] = [await newAddress(), newKey(), newKey()];
    const flow = define([ask, write("close", { phase: "closed" })], ["customer", "phase"]);
    const filter = { labels: { customer: "Zebediah" } };
    const terms = async () => (await sql(address, "SELECT term FROM baton_labels")).map(({ term }) => term);
    await (await tenantAt(address)).runs(flow).start(filter.labels, { id: "clear" });
    const [guessable] = await terms();
    const db = await open(address, { keys: [first] });
    const runs = db.tenant("acme").runs(flow);
    await runs.start(filter.labels, { id: "keyed" });
    expect([await ids(runs, filter), await ids(db.tenant("other"), filter)]).toEqual([["keyed", "clear"], []]);
    expect(await db.rekey()).toEqual({ encrypted: 1, rewrapped: 0 });
    expect(await terms()).not.toContain(guessable);
    expect(JSON.stringify(await sql(address, "SELECT * FROM baton_runs"))).not.toContain("Zebediah");
    if (!postgresUrl) expect(readFileSync(address, "latin1")).not.toMatch(new RegExp(`Zebediah|${guessable}`));

    expect(await (await open(address, { keys: [second, first] })).rekey()).toEqual({ encrypted: 0, rewrapped: 2 });
    const later = (await tenantAt(address, { keys: [second] })).runs(flow);
    await later.answer("clear", "ask", {});
    expect([await ids(later, filter), await ids(later, { labels: { phase: "closed" } })]).toEqual([
      ["keyed", "clear"],
      ["clear"],
    ]);
    for (const id of ["keyed", "clear"]) await later.erase(id);
    expect(await terms()).toEqual([]);
  });
});

async function outage(options = {}) {
  const world = { isDown: true, day: 1 };
  const db = await open(await newAddress(), { now: () => new Date(Date.UTC(2026, 2, world.day)) });
  const charge = state.step("charge", {
    reads: ["line"],
    writes: [],
    run: ({ line }) => (world.isDown && line < 0 ? Promise.reject(new Error("down")) : {}),
  });
  const flow = define([state.forEach("each", { over: "lines", as: "line", flow: [charge] })], ["customer"], options);
  const runs = db.tenant("acme").runs(flow);
  for (const [id, lines] of Object.entries({ A: [-1], B: [1, -1], C: [1] })) {
    await runs.start({ customer: "C-1", lines }, { id });
    world.day += 1;
  }
  return { world, db, flow, runs };
}

describe("a filter", () => {
  test("finds runs by their error, their start and their workflow", async () => {
    const { runs, world } = await outage();
    const expected = [
      [{ step: "charge" }, "BA"],
      [{ step: "each[1]/charge", code: "step_failed" }, "B"],
      [{ code: "timeout" }, ""],
      [{ since: "2026-03-02" }, "CB"],
      [{ until: new Date("2026-03-02"), labels: { customer: "C-1" }, step: "charge" }, "A"],
      [{ since: "2026-03-02T01:00+01:00", until: "2026-03-03 00:00" }, "B"],
      [{ workflow: "other" }, ""],
    ];
    for (const [filter, found] of expected)
      expect([filter, (await ids(runs, filter)).join("")]).toEqual([filter, found]);
    world.isDown = false;
    await runs.resume("A");
    expect(await ids(runs, { step: "charge" })).toEqual(["B"]);
  });

  test("finds the runs that a step's failure rolled back", async () => {
    const { runs } = await outage({ onFailure: "rollback" });
    expect(await ids(runs, { step: "charge", status: "rolled_back" })).toEqual(["B", "A"]);
  });

  test.each(WITH_PAYMENTS)("finds the runs that failed in %s", async (name) => {
    const tenant = await tenantAt(await loadFixture(name), name.includes("encrypted") ? { keys: KEYS } : {});
    const failed = (await tenant.list()).runs.filter(({ error }) => error);
    expect(failed.length).toBeGreaterThan(0);
    for (const { id, error } of failed) expect(await ids(tenant, { step: error.step, code: error.code })).toContain(id);
  });

  test("is refused where it could be taken for a wider one", async () => {
    const { runs } = await outage();
    const wrong = [
      { labels: { customer: undefined } },
      { label: {} },
      { since: "2026-02-30" },
      { until: "1/2/26" },
      { code: "timout" },
      { since: new Date("") },
    ];
    for (const filter of wrong)
      expect([filter, (await thrownBy(() => runs.cancelAll(filter))).code]).toEqual([filter, "invalid_input"]);
    expect(await ids(runs, { status: "cancelled" })).toEqual([]);
  });
});

describe("bulk repair", () => {
  test("queues the matching runs for workers, past one that refuses", async () => {
    const { runs, world, db, flow } = await outage();
    await runs.cancel("B");
    world.isDown = false;
    const result = await runs.resumeAll({ labels: { customer: "C-1" } });
    expect(result).toEqual({ done: 1, refused: [{ id: "B", code: "not_waiting" }] });
    expect((await runs.get("A")).status).toBe("queued");
    await db.work([flow]);
    await reaches(runs, "A");
  });

  test("cancels every match over several pages, and no other run", async () => {
    const { runs, db } = await outage();
    await Promise.all(Array.from({ length: 210 }, () => runs.start({ customer: "C-2" }, { wait: false })));
    expect(await db.tenant("other").cancelAll({})).toEqual({ done: 0, refused: [] });
    expect(await db.tenant("acme").cancelAll({ labels: { customer: "C-2" } })).toEqual({ done: 210, refused: [] });
    expect(await ids(runs, { status: "failed" })).toEqual(["B", "A"]);
  });
});

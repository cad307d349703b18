// Runs that write in the same moment share a transaction, and nothing else.
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { newAddress, postgresUrl, sql, until } from "../../support/databases.js";
import { entriesOf, latch, open } from "../../support/runs.js";

const state = defineState({ name: fact(z.string()), greeting: output(z.string()), ok: fact(z.boolean()) });
const NAMES = Array.from({ length: 70 }, (_, at) => `n${at}`);

/** Starts a run for each name, and holds all in their first step. `finish` lets those steps end in one turn. */
async function holdRuns(names = NAMES, keys?) {
  const [address, gate, begun, went] = [await newAddress(), latch(), [], []];
  const greet = state.step("greet", {
    reads: ["name"],
    writes: ["greeting"],
    run: ({ name }) => begun.push(name) && gate.reached.then(() => ({ greeting: `Hello, ${name}` })),
  });
  const next = state.step("next", { reads: ["name"], writes: [], run: ({ name }) => void went.push(name) });
  const ask = state.human("ask", { reads: [], writes: ["ok"], question: "Go on?" });
  const flow = workflow({ name: "w", state, input: ["name"], result: ["greeting", "ok"], flow: [greet, next, ask] });
  const db = await open(address, { keys });
  const runs = db.tenant("acme").runs(flow);
  const calls = Promise.allSettled(names.map((name) => runs.start({ name }, { id: name })));
  await until(() => begun.length === names.length);
  const finish = async () => {
    gate.release();
    return (await calls).map(({ value, reason }) => value?.status ?? reason.code);
  };
  return { address, flow, runs, went, finish };
}

test.each([[undefined], [[Buffer.alloc(32, 7).toString("base64")]]])(
  "each of many runs keeps its own values and its own audit, with keys %j",
  async (keys) => {
    const { runs, finish } = await holdRuns(NAMES, keys);
    expect(await finish()).toEqual(NAMES.map(() => "waiting"));
    const ended = await Promise.all(NAMES.map((name, at) => runs.answer(name, "ask", { ok: at % 2 === 0 })));
    expect(ended.map(({ result }) => result)).toEqual(
      NAMES.map((name, at) => ({ greeting: `Hello, ${name}`, ok: at % 2 === 0 })),
    );
    for (const id of NAMES) expect((await runs.verify(id)).ok).toBe(true);
  },
);

test.runIf(postgresUrl)("steps that end together are committed together", async () => {
  const { address, finish } = await holdRuns();
  await finish();
  const commits = await sql(address, "SELECT count(*)::int AS runs FROM baton_audit WHERE seq = 2 GROUP BY xmin::text");
  expect(commits.length).toBeLessThan(NAMES.length / 4);
});

test("a write that the database refuses fails its own run alone, before that run's next step", async () => {
  const { address, runs, went, finish } = await holdRuns(["ann", "bad", "cy"]);
  const refuse = postgresUrl
    ? "ALTER TABLE baton_audit ADD CHECK (data NOT LIKE '%Hello, bad%')"
    : "CREATE TRIGGER refuse BEFORE INSERT ON baton_audit WHEN NEW.data LIKE '%Hello, bad%' BEGIN SELECT RAISE(ABORT, 'no'); END";
  await sql(address, refuse);
  expect(await finish()).toEqual(["waiting", "storage_failed", "waiting"]);
  expect(went.sort()).toEqual(["ann", "cy"]);
  expect(await entriesOf(runs, { id: "bad" })).toEqual([]);
  for (const id of ["ann", "cy"])
    expect((await entriesOf(runs, { id })).map(({ step }) => step)).toEqual(["greet", "next"]);
});

test("a run that was cancelled from elsewhere stores nothing, and the runs beside it go on", async () => {
  const { address, flow, runs, went, finish } = await holdRuns(["ann", "gone", "cy"]);
  await (await open(address)).tenant("acme").runs(flow).cancel("gone");
  expect(await finish()).toEqual(["waiting", "cancelled", "waiting"]);
  expect([went.sort(), await entriesOf(runs, { id: "gone" })]).toEqual([["ann", "cy"], []]);
});

test("of two answers to each of many runs, given in one moment, one is acted on", async () => {
  const names = NAMES.slice(0, 10);
  const { runs, finish } = await holdRuns(names);
  await finish();
  const race = (id) => Promise.allSettled([true, false].map((ok) => runs.answer(id, "ask", { ok })));
  for (const [at, calls] of (await Promise.all(names.map(race))).entries()) {
    expect(calls.map(({ reason }) => reason?.code ?? "taken").sort()).toEqual(["not_waiting", "taken"]);
    expect((await runs.get(names[at])).result.ok).toBe(calls[0].status === "fulfilled");
  }
});

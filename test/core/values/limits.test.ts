import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fact, openDatabase, output, parallel } from "../../../src/index.js";
import { tempDir } from "../../support/files.js";
import { entriesOf, runsOf, thrownBy } from "../../support/runs.js";
import { finish, INPUT, sketch } from "../../support/sketch.js";

const MB = 2 ** 20;
const nested = (depth) =>
  Array.from({ length: depth }).reduce((inside, _, at) => (at % 2 ? [inside] : new Map([["in", inside]])), 0);
const fields = { x: output(z.unknown()), given: fact(z.unknown()) };

function handingOver(x, ran = []) {
  const flow = ({ step, ask }) => [parallel(step("a", "", "x", { values: () => ({ x }) }), ask("q")), step("b", "x")];
  return sketch(flow, { fields, ran });
}

test("30 MB arrives whole across a pause, and is stored once", async () => {
  const file = join(tempDir(), "runs.db");
  const [text, ran] = [randomBytes(15 * MB).toString("hex"), []];
  const flow = ({ step, ask }) => [
    step("a", "", "x", { values: { x: text } }),
    parallel(step("b", "x"), ask("q", "x")),
    step("c", "x"),
  ];
  const large = sketch(flow, { ran, result: "x" });
  const inTurn = async (call) => {
    const db = await openDatabase(file);
    return call(db.tenant("acme").runs(large)).finally(() => db.close());
  };
  const waiting = await inTurn((runs) => runs.start(INPUT));
  const { result } = await inTurn((runs) => finish(runs, waiting));
  expect([ran[2].inputs.x === text, result.x === text]).toEqual([true, true]);
  expect(statSync(file).size).toBeLessThan(31 * MB);
});

describe("a value just within the limit arrives", () => {
  test.each([
    ["80 MB of text", () => "x".repeat(80 * MB - 2)],
    ["256 levels", () => nested(256)],
  ])("%s", async (_, make) => {
    const [value, ran] = [make(), []];
    const runs = await runsOf(handingOver(value, ran));
    const run = await finish(runs, await runs.start(INPUT));
    expect([run.status, (await runs.verify(run.id)).ok]).toEqual(["completed", true]);
    expect(ran[1].inputs.x).toEqual(value);
  });
});

describe("a value past the limit is refused as an input, and fails a step whose run stays readable", () => {
  const looped = { list: [] };
  looped.list.push(looped);
  test.each([
    ["80 MB of text and a byte", () => "x".repeat(80 * MB - 1), "80 MB"],
    ["text whose bytes outnumber its characters", () => "€".repeat(27 * MB), "80 MB"],
    ["bytes", () => new Uint8Array(81 * MB), "80 MB"],
    ["many small parts", () => Array(100_000).fill("x".repeat(1000)), "80 MB"],
    ["a list of a billion holes", () => Array(1e9), "5,000,000 values"],
    ["257 levels", () => nested(257), "256 levels"],
    ["100,000 levels", () => nested(100_000), "256 levels"],
    ["a value that contains itself", () => looped, "contains itself"],
  ])("%s", async (_, make, words) => {
    const value = make();
    const runs = await runsOf(handingOver(value));
    expect(await thrownBy(() => runs.start({ given: value, list: [] }))).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining(words),
    });
    const run = await runs.start(INPUT);
    expect(run.error).toMatchObject({
      code: "contract_violation",
      step: "a",
      message: expect.stringMatching(`"x" .*${words}`),
    });
    expect([
      await runs.get(run.id),
      (await entriesOf(runs, run, "error")).length,
      (await runs.verify(run.id)).ok,
    ]).toEqual([run, 1, true]);
  });
});

test("a forEach takes 100,000 items, and refuses one more before any runs", async () => {
  const ran = [];
  const runs = await runsOf(sketch(({ step, each }) => [each([step("a", "item")])], { ran }));
  const listOf = (length) => ({ given: "", list: Array.from({ length }, (_, at) => `${at}`) });
  const refused = await thrownBy(() => runs.start(listOf(100_001)));
  expect([refused.code, ran, (await runs.list()).runs]).toEqual(["invalid_input", [], []]);
  expect(refused.message).toContain("is 100,000 items");

  // Running them all takes minutes, so it is stopped once it is under way.
  const stop = new AbortController();
  const taken = await runs.start(listOf(100_000), {
    signal: stop.signal,
    onEvent: () => ran.length >= 50 && stop.abort(),
  });
  expect([taken.status, taken.progress.completed.length > 20]).toEqual(["queued", true]);
});

import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { fingerprint } from "../../../src/core/values/codec.js";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { newAddress, sql } from "../../support/databases.js";
import { runsOf } from "../../support/runs.js";

const noise = (seed, length) =>
  createHash("shake256", { outputLength: length / 2 })
    .update(`${seed}`)
    .digest("hex");
const lines = (count, length) => Array.from({ length: count }, (_, at) => noise(at, length));

const state = defineState({ log: output(z.any()), rounds: fact(z.number()), round: output(z.number()) });

/** Changes a list in each round, and gives the last list and the bytes of all large values. */
async function runRounds(log, rounds, change) {
  const edit = state.step("edit", {
    reads: ["log", "round"],
    writes: ["log", "round"],
    run: ({ log, round }) => ({ log: change(log, round), round: round + 1 }),
  });
  const until = ({ round }) => round === rounds;
  const flow = [state.repeat("loop", { flow: [edit], reads: ["round"], until, max: 1000 })];
  const address = await newAddress();
  const runs = await runsOf(
    workflow({ name: "w", state, input: ["log", "round"], result: ["log"], flow }),
    {},
    address,
  );
  const { id } = await runs.start({ log, round: 0 });
  const [{ bytes }] = await sql(address, "SELECT sum(length(body)) AS bytes FROM baton_values");
  return { log: (await runs.get(id)).result.log, bytes };
}

test.each([50, 500, 5000])(
  "a list that gains %i bytes a round stores little more than that each time",
  async (size) => {
    const { log, bytes } = await runRounds([], 200, (log, round) => [...log, noise(round, size)]);
    expect(log).toEqual(lines(200, size));
    expect(bytes / 200).toBeLessThan(3 * size + 1800);
  },
);

test("a list that loses its first item keeps sharing the rest", async () => {
  const all = lines(1000, 500);
  const { log, bytes } = await runRounds(all, 20, (log) => log.slice(1));
  expect(log).toEqual(all.slice(20));
  expect(bytes).toBeLessThan(2 * 1000 * 500);
});

test("lists, sets and maps of any length come back whole", async () => {
  const forms = [(items) => items, (items) => new Set(items), (items) => new Map(items.map((item) => [item, [item]]))];
  const sizes = fc.tuple(fc.nat(1500), fc.constantFrom(2, 30, 400, 700), fc.constantFrom(...forms));
  await fc.assert(
    fc.asyncProperty(sizes, async ([count, length, form]) => {
      const value = form(lines(count, length));
      expect((await runRounds(value, 1, (log) => log)).log).toEqual(value);
    }),
    { seed: 7, numRuns: 15 },
  );
});

test("a long list has the fingerprint that earlier releases gave it, so idempotency keys hold", () => {
  expect(fingerprint(Array.from({ length: 5000 }, (_, at) => `item ${at}`))).toBe("Lphg-Xgs-bcn8drnUSbc_JN0CbQjLN-A");
});

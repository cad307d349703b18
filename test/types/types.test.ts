import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { root } from "../support/files.js";
import { typeErrors } from "../support/typecheck.js";

const extra = `
    import { defineState, output } from "langgraph-baton";
    import { z } from "zod";
    defineState({ score: output(z.number()) }).step("s", { reads: [], writes: ["score"], run: () => ({ score: 1, rank: 2 }) });`;
const mistakes = {
  'input: { personId: "id", person: "id" }, result: {}': '"person" is not an input of the workflow',
  'input: { personId: "ident" }, result: {}': '"ident" is not a field of the state',
  'input: { personId: "ok" }, result: {}': `"ok" does not fit the type of the workflow's input "personId"`,
  "input: {}, result: {}": 'the workflow needs the input "personId"',
  'input: { personId: "id" }, result: { fine: "passed" }': '"fine" is not a field of the state',
  'input: { personId: "id" }, result: { ok: "note" }': '"note" is not a result of the workflow',
  'input: { personId: "id" }, result: { passed: "passed" }': `result "passed" does not fit the type of "passed"`,
};
const calls = Object.keys(mistakes).map((maps) => `state.call("c", { workflow: kyc, ${maps} });`);
const wiring = ['import { kyc, state } from "./calls.js";', ...calls].join("\n");

const at = (name) => join(root, "test/types", name);
let errors = [];
beforeAll(() => {
  errors = typeErrors([at("mistakes.ts"), at("calls.ts"), at("approve.ts"), at("test-kit.ts")], {
    [at("extra.ts")]: extra,
    [at("wiring.ts")]: wiring,
  });
}, 120_000);
const isWiring = (error) => error.includes("wiring.ts");

test("mistakes in a contract do not compile, and an extra write is explained in words", () => {
  expect(errors.filter((error) => !isWiring(error))).toEqual([
    expect.stringMatching(/extra\.ts.*returns \\?"rank\\?", which is not in writes/s),
  ]);
});

test("wrong wiring across a call does not compile, and is explained in words", () => {
  expect(errors.filter(isWiring).map((error) => error.replaceAll("\\", ""))).toEqual(
    Object.values(mistakes).map((words) => expect.stringContaining(words)),
  );
});

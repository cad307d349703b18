// All that the tests ask of the compiler. They share one program, since reading the library's types is most of the work.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { blocks, layOut } from "../support/docs.js";
import { root, tempDir } from "../support/files.js";
import { typeErrors } from "../support/typecheck.js";
import { bin } from "../tooling/cli/bundled.js";
import { AWKWARD_NAMES } from "../tooling/cli/project.js";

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
const contracts = ["mistakes.ts", "calls.ts", "approve.ts", "machine.ts", "test-kit.ts"].map(at);
const dir = tempDir(afterAll);
const documented = blocks.map(({ path }) => join(dir, path));
const generated = [];
let errors = new Map();
const errorsIn = (files) => files.flatMap((file) => errors.get(file));

beforeAll(() => {
  layOut(dir);
  for (const name of AWKWARD_NAMES) {
    execFileSync(process.execPath, [bin, "new", name], { cwd: dir });
    const files = readdirSync(join(dir, "graphs", name)).filter((file) => file.endsWith(".ts"));
    generated.push(...files.map((file) => join(dir, "graphs", name, file)));
  }
  const sources = { [at("extra.ts")]: extra, [at("wiring.ts")]: wiring };
  errors = typeErrors([...contracts, ...documented, ...generated], sources);
});

test("every code block in the docs type-checks", () => {
  expect(documented.length).toBeGreaterThan(10);
  expect(errorsIn(documented)).toEqual([]);
});

test("what baton new writes type-checks untouched, with its test", () => {
  expect(generated.filter((file) => file.endsWith(".test.ts"))).toHaveLength(AWKWARD_NAMES.length);
  expect(errorsIn(generated)).toEqual([]);
});

test("mistakes in a contract do not compile, and an extra write is explained in words", () => {
  expect(errorsIn([...contracts, at("extra.ts")])).toEqual([
    expect.stringMatching(/extra\.ts.*returns \\?"rank\\?", which is not in writes/s),
  ]);
});

test("wrong wiring across a call does not compile, and is explained in words", () => {
  expect(errorsIn([at("wiring.ts")]).map((error) => error.replaceAll("\\", ""))).toEqual(
    Object.values(mistakes).map((words) => expect.stringContaining(words)),
  );
});

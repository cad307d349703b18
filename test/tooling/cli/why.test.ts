import { expect, test } from "vitest";
import { z } from "zod";
import { WORKFLOW } from "../../../src/core/flow/definition.js";
import { defineState, fact, openDatabase, workflow } from "../../../src/index.js";
import { formatInfluences, listInfluences } from "../../../src/tooling/cli/commands/check.js";
import { project } from "./bundled.js";
import { quick, sample } from "./fixtures/workflows.js";

test("why draws a value's causes without the workflow's code, masked until --reveal", async () => {
  const { db: address, baton } = project();
  const db = await openDatabase(address);
  await db
    .tenant("default")
    .runs(quick)
    .start({ ...sample, item: "\u001b[2J\u009b\u202eevil" }, { id: "r" });
  await db.close();
  const [tree, json, revealed] = await Promise.all([
    baton("why", "r", "receipt"),
    baton("why", "r", "price", "--json"),
    baton("why", "r", "card", "--reveal"),
  ]);
  expect(tree.stdout).toMatch(/^receipt = .* ← step pay\n.*─ card = "\[sensitive\]" {2}← input/s);
  for (const hidden of ["4111", "\u001b", "\u009b", "\u202e"]) expect(tree.stdout).not.toContain(hidden);
  expect(json.json()).toMatchObject({
    field: "price",
    steps: ["quote"],
    inputs: ["item"],
    unused: ["card", "address"],
  });
  expect(revealed.stdout).toContain("4111-1111");
});

test("check shows where untrusted text goes, and what is independent", () => {
  const state = defineState({
    mail: fact(z.string(), { untrusted: true }),
    ...{ gist: fact(z.string()), count: fact(z.int()), age: fact(z.int()) },
  });
  const step = (name, reads, writes) => state.step(name, { reads, writes, run: () => ({}) });
  const flow = [step("digest", ["mail"], ["gist", "count"]), step("file", ["gist", "count"], [])];
  const defined = workflow({ name: "w", state, input: ["mail"], result: [], flow, independent: { count: ["age"] } });
  const text = formatInfluences(listInfluences(defined[WORKFLOW]));
  expect(text).toMatch(
    /^On no path can "age" reach "count"\.\n\nUNTRUSTED.*\nmail +\(declared\) +digest\ngist +digest +file$/,
  );
  expect(text).not.toMatch(/^count/m);
});

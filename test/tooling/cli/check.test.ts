import { expect, test } from "vitest";
import { z } from "zod";
import { WORKFLOW } from "../../../src/core/flow/definition.js";
import { fieldUses, warningsOf } from "../../../src/core/flow/field-uses.js";
import { defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { mermaidOf } from "../../../src/tooling/cli/check/mermaid.js";

const text = () => output(z.string());
const state = defineState({
  items: fact(z.array(z.string())),
  flags: output(z.array(z.string()), { merge: "union" }),
  notes: output(z.array(z.string())),
  ...{ item: text(), rules: text(), note: text(), draft: text(), aside: text(), spare: text() },
});
const step = (name, reads, writes) => state.step(name, { reads, writes, run: () => ({}) });
const flow = [
  state.forEach("each", {
    over: "items",
    as: "item",
    flow: [parallel(step("a", ["item", "rules"], ["note", "flags"]), step("b", ["item"], ["flags"]))],
    collect: { notes: "note" },
  }),
  state.repeat("polish", {
    flow: [step("write", ["notes"], ["draft", "aside"])],
    reads: ["draft"],
    until: () => true,
    max: 2,
  }),
  state.branch("route", {
    reads: [],
    choose: () => "skip",
    cases: { 'say "it"': [step("send", ["draft", "previousOutputs"], ["spare"])], skip: [] },
  }),
];
const definition = workflow({ name: "nested", state, input: ["items", "rules"], result: [], flow })[WORKFLOW];

test("says when each field is dropped, through loops and branches", () => {
  expect(Object.fromEntries(fieldUses(definition).map(({ field, dropped }) => [field, dropped]))).toEqual({
    items: [],
    item: ["after a and b"],
    rules: ["after each"],
    flags: ["after each"],
    note: ["after each item"],
    notes: ["after polish"],
    draft: ["after send", "if route takes skip"],
    aside: ["after write"],
    spare: ["after send"],
  });
});

test("does not warn of an output that a later step reads through previousOutputs", () => {
  expect(warningsOf(definition).map(({ field }) => field)).toEqual(["spare"]);
});

test("draws a loop's way back, and keeps a case's name as text", () => {
  expect(mermaidOf(definition.spec)).toContain('|"again, up to 2 rounds"|');
  expect(mermaidOf(definition.spec)).toContain('|"say #34;it#34;"|');
});

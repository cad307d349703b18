import { expect, test } from "vitest";
import { z } from "zod";
import { DefinitionError, defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { kit } from "../../support/steps.js";

const { state, step, put, ask } = kit("x y items item", {
  id: fact(z.string()),
  verdict: fact(z.string()),
  tags: fact(z.array(z.string()), { merge: "union" }),
  total: output(z.number(), { merge: "lastWrite" }),
  rank: output(z.number().default(3)),
  ages: fact(z.array(z.number()), { sensitive: true }),
});
const read = (name, ...reads) => step(name, reads, [], () => ({}));
const route = (cases) => state.branch("route", { reads: [], choose: () => "", cases });
const each = (flow, options = {}) => state.forEach("each", { over: "items", as: "item", flow, ...options });
const loop = (flow, options = {}) => state.repeat("loop", { flow, reads: [], until: () => true, max: 2, ...options });
const agent = (reads, options = {}) => state.agent("agent", { reads, writes: [], instructions: "Decide.", ...options });
const twice = put("twice");

function errorOf(flow, result = []) {
  try {
    workflow({ name: "loan", state, input: ["id", "items", "ages", "y?"], result, flow });
  } catch (error) {
    return error;
  }
}

test.each([
  ["missing_producer", "x", "no earlier step writes", [read("r", "x"), put("w", { x: 1 })]],
  ["missing_producer", "y", "optional input", [read("r", "y")]],
  [
    "missing_producer",
    "x",
    'when "route" takes "fast"',
    [route({ slow: put("w", { x: 1 }), fast: [] }), read("r", "x")],
  ],
  ["missing_producer", "x", "leaves it out", [step("w", [], ["x?"], () => ({})), read("r", "x")]],
  [
    "missing_producer",
    "x",
    "allowed to fail",
    [step("w", [], ["x"], () => ({}), { onError: "continue" }), read("r", "x")],
  ],
  ["missing_producer", "x", "stays inside each item", [each(put("w", { x: 1 })), read("r", "x")]],
  ["missing_producer", "total", "has no items", [each(put("w", { total: 1 })), read("r", "total")]],
  ["missing_producer", "x", "collects", [each([], { collect: { y: "x" } })]],
  ["missing_producer", "x", '"x?"', [loop([read("r", "x"), put("w", { x: 1 })])]],
  [
    "undeclared_overlap",
    "x",
    '"a" and "b" both write',
    [parallel(put("a", { x: 1 }), [put("c"), parallel(put("b", { x: 1 }))])],
  ],
  ["read_write_race", "x", 'only "w" writes', [parallel(put("w", { x: 1 }), [parallel(read("r", "x"))])]],
  ["read_write_race", "x", 'only "w" writes', [parallel(read("r", "x?"), put("w", { x: 1 }))]],
  ["fact_rewritten", "id", "after the input", [put("w", { id: "" })]],
  [
    "fact_rewritten",
    "verdict",
    'after "a"',
    [route({ yes: put("a", { verdict: "" }), no: [] }), put("b", { verdict: "" })],
  ],
  ["fact_rewritten", "verdict", "every round", [loop(put("w", { verdict: "" }))]],
  ["sensitive_read", "ages", "a model", [agent(["ages"])]],
  ["sensitive_read", "ages", "a model", [agent([], { refs: ["ages"] })]],
  ["sensitive_read", "ages", "a person", [ask("q", ["ages"], [])]],
  ["sensitive_read", "item", "a model", [each(agent(["item"]), { over: "ages" })]],
  ["unknown_field", "verdcit", 'Did you mean "verdict"', [read("r", "verdcit")]],
  ["unknown_field", "decisions", "writes", [put("w", { decisions: [] })]],
  ["unknown_field", "toString", "goes over", [each([], { over: "toString" })]],
  ["duplicate_name", undefined, '"same"', [route({ a: put("same"), b: put("same") })]],
  ["duplicate_name", undefined, '"twice"', [twice, parallel(twice)]],
  ["duplicate_name", undefined, '"twice"', [parallel(twice, twice)]],
  ["invalid_option", undefined, "max set to 0", [loop([], { max: 0 })]],
  ["invalid_option", undefined, 'Did you mean "timeoutMs"', [step("s", [], [], () => ({}), { timeoutMS: 5 })]],
  ["invalid_option", undefined, "cannot be used in a path", [put("a/b")]],
  ["invalid_option", undefined, "circular import", [undefined]],
])("%s on %s: %s", (code, field, words, flow) => {
  const error = errorOf(flow);
  expect(error.problems.map((problem) => [problem.code, problem.field])).toEqual([[code, field]]);
  expect(error.message).toContain(words);
});

test.each([
  ["a default for a required read", [read("r", "rank")]],
  [
    "one fact in each case",
    [route({ a: put("a", { verdict: "" }), b: put("b", { verdict: "" }) }), read("r", "verdict")],
  ],
  ["a fact that merges", [parallel(put("a", { tags: [] }), put("b", { tags: [] }))]],
  ["a fact inside each item", [each(put("w", { verdict: "" }))]],
  ["a read of what a sibling replaces", [put("first", { x: 1 }), parallel(put("w", { x: 2 }), read("r", "x"))]],
  ["a sibling's value from the round before", [loop(parallel(put("w", { x: 1 }), read("r", "x?")))]],
  ["a sensitive field for code, or when allowed", [read("r", "ages"), agent(["ages"], { allowSensitive: ["ages"] })]],
])("accepts %s", (_, flow) => {
  expect(errorOf(flow)).toBeUndefined();
});

test("lists every problem at once, each with its fix", () => {
  const flow = [
    read("r", "nope"),
    parallel(put("a", { x: 1 }), put("b", { x: 1 })),
    put("w", { id: "" }),
    agent(["ages"]),
  ];
  const error = errorOf(flow, ["verdict"]);
  expect(error).toBeInstanceOf(DefinitionError);
  expect(error.problems.map(({ code }) => code).sort()).toEqual([
    "fact_rewritten",
    "missing_producer",
    "sensitive_read",
    "undeclared_overlap",
    "unknown_field",
  ]);
  expect(error.message).toMatch(/^Workflow "loan" has 5 problems:(\n {2}\S.*\n {4}\S.*){5}$/);
});

test.each([
  [{ decisions: fact(z.string()) }, "reserves"],
  [{ constructor: fact(z.string()) }, "reserves"],
  [{ plain: z.string() }, "not a fact or an output"],
  [{ list: output(z.array(z.string()), { merge: "onion" }) }, 'Did you mean "union"'],
  [{ text: output(z.string(), { merge: "union" }) }, "not a list"],
])("refuses a state with a wrong field (%#)", (fields, words) => {
  expect(() => defineState(fields)).toThrow(words);
});

test("checks a step that is used outside a workflow", () => {
  expect(() => agent(["ages"]).node).toThrow(DefinitionError);
});

test("takes a recursive schema, even one that is built afresh at each level", async () => {
  const node = () => z.object({ next: z.lazy(node).optional() });
  const chain = defineState({ list: fact(node()) });
  const graph = workflow({ name: "w", state: chain, input: ["list"], result: ["list"], flow: [] }).compile();
  expect((await graph.invoke({ list: { next: {} } })).list).toEqual({ next: {} });
});

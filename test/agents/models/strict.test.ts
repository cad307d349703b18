import { tool } from "@langchain/core/tools";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { agentWriting, errorOf } from "../../support/agents.js";
import { answers, calls, fromSchema, mockOpenAI, strictFaults } from "../../support/mock-openai.js";

const DAY = "2026-01-31T09:30:00Z";
const day = new Date(DAY);
const Tree = z.object({
  name: z.string(),
  born: z.date().optional(),
  get children() {
    return z.array(Tree);
  },
});
const Chain = z.lazy(() => z.object({ n: z.number(), next: Chain.optional().describe("The next link") }));
const Payment = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("card"), note: z.string().nullable() }),
  z.object({ kind: z.literal("bank"), note: z.string().optional(), on: z.date() }),
]);
const pairs = (record) => Object.entries(record).map(([key, value]) => ({ key, value }));

// A name, a schema, what a strict model sends, and what is stored.
const CASES = [
  ["an optional key", z.object({ a: z.string().optional() }), { a: null }, {}],
  ["a nullable key", z.object({ a: z.string().nullable() }), { a: null }, { a: null }],
  ["a nullish key", z.object({ a: z.string().nullish() }), { a: null }, { a: null }],
  ["a described default", z.number().default(3).describe("rank"), null, 3],
  ["a default that is given", z.number().default(3), 0, 0],
  ["a nested default", z.array(z.object({ n: z.int().prefault(2) })), [{ n: null }], [{ n: 2 }]],
  ["a fallback", z.number().catch(1), 5, 5],
  ["a union of scalars", z.union([z.string(), z.number()]), 4, 4],
  ["an exclusive union", z.xor([z.string(), z.number()]), "a", "a"],
  ["a union of objects", z.union([z.object({ a: z.int() }), z.object({ b: z.int().optional() })]), { b: null }, {}],
  ["a discriminated union", Payment, { kind: "bank", note: null, on: DAY }, { kind: "bank", on: day }],
  ["a null within a union", Payment, { kind: "card", note: null }, { kind: "card", note: null }],
  ["a record", z.record(z.string(), z.date()), pairs({ a: DAY }), { a: day }],
  ["an empty record", z.record(z.string(), z.number()), [], {}],
  ["a record with number keys", z.record(z.number(), z.string()), [{ key: 1, value: "a" }], { 1: "a" }],
  ["a record of every key", z.record(z.enum(["a", "b"]), z.int()), { a: 1, b: 2 }, { a: 1, b: 2 }],
  ["a record of some keys", z.partialRecord(z.enum(["a", "b"]), z.int()), pairs({ b: 2 }), { b: 2 }],
  ["a record beside a list", z.union([z.array(z.int()), z.record(z.string(), z.int())]), { entries: [] }, {}],
  ["an open object", z.looseObject({ a: z.int() }), { a: 1 }, { a: 1 }],
  ["a catchall", z.object({ a: z.int() }).catchall(z.int()), { a: 1, otherKeys: pairs({ b: 2 }) }, { a: 1, b: 2 }],
  ["an intersection", z.object({ a: z.int() }).and(z.object({ b: z.int().optional() })), { a: 1, b: null }, { a: 1 }],
  ["a tuple", z.tuple([z.string(), z.date(), z.int().optional()]), { item1: "a", item2: DAY, item3: null }, ["a", day]],
  ["a tuple with a rest", z.tuple([z.string()], z.int()), { item1: "a", rest: [1, 2] }, ["a", 1, 2]],
  ["a list of optionals", z.array(z.int().optional()), [1], [1]],
  ["a date", z.date(), DAY, day],
  ["a coerced date", z.coerce.date(), DAY, day],
  ["a BigInt", z.bigint().positive(), "90071992547409930", 90071992547409930n],
  ["bytes", z.instanceof(Uint8Array), "AQID", new Uint8Array([1, 2, 3])],
  ["a set", z.set(z.object({ a: z.int().optional() })).min(1), [{ a: null }], new Set([{}])],
  ["a map", z.map(z.date(), z.bigint()), [{ key: DAY, value: 2 }], new Map([[day, 2n]])],
  [
    "a tree",
    Tree,
    { name: "a", born: null, children: [{ name: "b", born: DAY, children: [] }] },
    { name: "a", children: [{ name: "b", born: day, children: [] }] },
  ],
  ["a lazy chain", Chain, { n: 1, next: { n: 2, next: null } }, { n: 1, next: { n: 2 } }],
  ["an enum", z.enum(["low", "high"]), "high", "high"],
  ["a numeric enum", z.enum({ Low: 1, High: 2 }), 2, 2],
  ["mixed literals", z.literal(["a", 1, true, null, 7n]), "7", 7n],
  ["a literal with a quote", z.literal('5" nail'), '5" nail', '5" nail'],
  ["an email", z.email(), "a@example.com", "a@example.com"],
  ["a URL", z.url(), "https://example.com/a", "https://example.com/a"],
  ["ISO text", z.iso.datetime(), DAY, DAY],
  [
    "several patterns",
    z
      .string()
      .regex(/^(?=.*\d)/)
      .startsWith("a")
      .endsWith("z"),
    "a1z",
    "a1z",
  ],
  ["a template", z.templateLiteral(["v", z.int()]), "v2", "v2"],
  ["bounds", z.array(z.int().gt(2).max(9)).min(1).max(2), [3], [3]],
  ["a length", z.string().length(6), "abcdef", "abcdef"],
  ["a transform", z.string().transform((text) => `${text}!`), "a", "a!"],
  ["a preprocess", z.preprocess((n) => n, z.number()), 2, 2],
  ["a brand", z.string().brand("id").readonly(), "a", "a"],
  ["anything", z.any(), { entries: pairs({ a: [1, "2", { entries: [] }], b: null }) }, { a: [1, "2", {}], b: null }],
  ["unknown text", z.unknown(), "42", "42"],
  ["any JSON", z.json(), [{ entries: pairs({ a: [] }) }], [{ a: [] }]],
  ["a record of anything", z.record(z.string(), z.unknown()), pairs({ a: [1] }), { a: [1] }],
];
// Their rules have no keyword in strict mode, or are patterns, which the mock cannot satisfy.
const IN_WORDS = ["a URL", "several patterns", "a template", "a literal with a quote"];

function validatorOf(json) {
  return z.fromJSONSchema(json);
}

describe.each(CASES)("%s", (name, schema, sent, stored) => {
  test("is asked for under strict mode, and stored as its schema says", async () => {
    const mock = await mockOpenAI(answers({ value: sent }));
    expect((await agentWriting({ value: schema }).ask()).output).toEqual({ value: stored });
    const format = mock.requests[0].response_format.json_schema;
    expect([format.strict, strictFaults(format.schema)]).toEqual([true, []]);
    const whole = { status: "completed", reason: null, decisions: [], openIssues: [], confidence: null };
    expect(validatorOf(format.schema).safeParse({ ...whole, output: { value: sent } }).error).toBeUndefined();
  });

  test("reaches a tool as its schema says", async () => {
    const mock = await mockOpenAI(calls(["take", { value: sent }]), answers({ answer: "ok" }));
    const received = [];
    const take = tool((args) => received.push(args), { name: "take", schema: z.object({ value: schema }) });
    await agentWriting(undefined, { tools: [take] }).ask();
    expect(received).toEqual([{ value: stored }]);
    const offered = mock.requests[0].tools[0].function;
    const faults = name === "a nullish key" ? ["$.value: does not require every key"] : [];
    expect([offered.strict, strictFaults(offered.parameters)]).toEqual([faults.length === 0, faults]);
  });

  if (IN_WORDS.includes(name)) return;
  test("is usable from a reply made from the request's schema alone", async () => {
    const mock = await mockOpenAI(fromSchema);
    expect((await agentWriting({ value: schema }).ask()).status).toBe("completed");
    expect(mock.requests).toHaveLength(1);
  });
});

test("keeps descriptions and bounds, and puts in words what has no keyword", async () => {
  const mock = await mockOpenAI(answers({ rank: 1, site: "https://example.com", n: 2 }));
  const rank = z.number().default(3).describe("rank");
  await agentWriting({ rank, site: z.url().describe("Home page."), n: z.int().min(2) }).ask();
  expect(mock.requests[0].response_format.json_schema.schema.properties.output.properties).toEqual({
    rank: { anyOf: [{ type: "number" }, { type: "null" }], description: "rank" },
    site: { type: "string", description: "Home page. A full URL." },
    n: { type: "integer", minimum: 2 },
  });
});

test("accepts the ordinary JSON of any value, from a model that has no strict mode", async () => {
  const values = fc
    .sample(fc.jsonValue({ maxDepth: 3 }), { seed: 7, numRuns: 40 })
    .map((v) => JSON.parse(JSON.stringify(v)));
  const fields = {
    values: z.array(z.unknown()),
    record: z.record(z.string(), z.object({ on: z.date(), n: z.int().optional() })),
    pair: z.tuple([z.string(), z.int()]),
    map: z.map(z.string(), z.int()),
  };
  await mockOpenAI(answers({ values, record: { a: { on: DAY, n: null } }, pair: ["a", 1], map: [["a", 1]] }));
  const { output } = await agentWriting(fields).ask();
  expect(output).toEqual({ values, record: { a: { on: day } }, pair: ["a", 1], map: new Map([["a", 1]]) });
});

test("a record's key named __proto__ changes no prototype", async () => {
  await mockOpenAI(answers({ value: { entries: [{ key: "__proto__", value: { entries: pairs({ admin: true }) } }] } }));
  const { value } = (await agentWriting({ value: z.unknown() }).ask()).output;
  expect([Object.keys(value), value.admin]).toEqual([["__proto__"], undefined]);
});

test("a transform inside a union runs once", async () => {
  await mockOpenAI(answers({ value: { a: "x", b: null } }));
  let runs = 0;
  const counted = z.object({ a: z.string().transform(() => ++runs), b: z.int().optional() });
  expect((await agentWriting({ value: z.union([z.int(), counted]) }).ask()).output).toEqual({ value: { a: 1 } });
});

test.each([
  ["zod 3", z3.object({ q: z3.string(), n: z3.number().default(2) }), { q: "a", n: null }, { q: "a", n: 2 }],
  [
    "JSON Schema",
    { type: "object", properties: { q: { type: "string" }, n: { type: "integer" } }, required: ["q"] },
    { q: "a", n: null },
    { q: "a" },
  ],
  ["an empty JSON Schema", { type: "object", properties: {} }, {}, {}],
  ["a string", z.string(), { input: "a" }, "a"],
  ["a union at the root", Payment, { input: { kind: "card", note: null } }, { kind: "card", note: null }],
  ["a record at the root", z.record(z.string(), z.int()), { input: pairs({ a: 1 }) }, { a: 1 }],
  ["a tree at the root", Tree, { name: "a", born: null, children: [] }, { name: "a", children: [] }],
])("a tool may take %s", async (_, schema, sent, expected) => {
  const mock = await mockOpenAI(calls(["take", sent]), answers({ answer: "ok" }));
  const received = [];
  await agentWriting(undefined, { tools: [tool((args) => received.push(args), { name: "take", schema })] }).ask();
  expect(received).toEqual([expected]);
  expect(validatorOf(mock.requests[0].tools[0].function.parameters).safeParse(sent).error).toBeUndefined();
});

const endless = () => z.object({ next: z.lazy(endless).optional() });
const nested = (depth) => (depth === 0 ? z.string() : z.object({ in: nested(depth - 1) }));

test.each([
  ["a function", z.object({ call: z.function() }), '"value.call", a function schema'],
  ["a class", z.array(z.instanceof(URL)), '"value[]", a custom schema'],
  ["a symbol", z.symbol(), "a symbol schema"],
  ["an intersection of scalars", z.string().and(z.email()), "intersection"],
  ["deep nesting", nested(9), "nested more than 10 deep"],
  ["a huge enum", z.enum(Array.from({ length: 1001 }, (_, n) => `v${n}`)), "1,000 enum values"],
])("%s is refused when the workflow is defined", async (_, schema, words) => {
  const { name, problems } = await errorOf(() => agentWriting({ answer: z.string(), value: schema }));
  expect(name).toBe("DefinitionError");
  expect(problems).toMatchObject([{ code: "unsupported_schema", step: "ask", field: "value" }]);
  expect(problems[0].message).toContain(words);
});

test("a schema that is built anew at every level is refused", async () => {
  const take = tool(() => "", { name: "take", schema: endless() });
  const { problems } = await errorOf(() => agentWriting(undefined, { tools: [take] }));
  expect(problems).toMatchObject([{ code: "unsupported_schema", message: expect.stringContaining("never ends") }]);
});

test("a tool that strict mode cannot describe is refused when the workflow is defined", async () => {
  const take = tool(() => "", { name: "take", schema: z.object({ file: z.file() }) });
  const { problems } = await errorOf(() => agentWriting(undefined, { tools: [take] }));
  expect(problems).toMatchObject([{ code: "unsupported_schema", message: expect.stringMatching(/"take".*file/) }]);
});

test("the checker of strict mode refuses what zod writes by itself", () => {
  const faults = (schema) => strictFaults(z.toJSONSchema(schema, { io: "input" })).join();
  expect(faults(z.strictObject({ a: z.int().optional() }))).toContain("does not require every key");
  expect(faults(z.strictObject({ a: z.record(z.string(), z.int()) }))).toContain("open to other keys");
  expect(faults(z.strictObject({ a: z.int().default(1) }))).toContain('"default" is not permitted');
  expect(faults(z.strictObject({ a: z.url() }))).toContain('"uri" is unknown');
  expect(faults(z.array(z.int()))).toContain("the root is not an object");
});

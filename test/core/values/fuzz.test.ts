// Our own parsers, on input that nobody would write. Each gives the right value or a refusal, and never crashes.
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { decode, encode } from "../../../src/core/values/codec.js";
import { toJson, toJsonSchema } from "../../../src/core/values/json.js";
import { parseValue } from "../../../src/core/values/parse.js";
import { parseJson } from "../../../src/core/values/parse-json.js";
import { BatonError } from "../../../src/index.js";
import { applySets } from "../../../src/tooling/cli/input/set.js";
import { thrownBy } from "../../support/runs.js";

const seeded = { seed: 11, numRuns: 200 };
const SECRET = "s3cret-4821";
const joined = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((list) => list.join(""));

test("the codec gives back data that is shaped like its own tags, whole or in shared parts", () => {
  const key = fc.constantFrom("$", "v", "ref", "__proto__", "a");
  const values = [
    fc.constantFrom("ref", "runs", "date", '{"$":"ref","v":"x"}', "x".repeat(600)),
    fc.double(),
    fc.bigInt(),
  ];
  const data = fc.anything({ key, values, withMap: true, withSet: true });
  const property = fc.property(fc.array(data, { maxLength: 60, size: "max" }), (value) => {
    const parts = new Map();
    const text = encode(value, { parts });
    for (const shared of [undefined, new Map()]) expect(decode(text, { parts, shared })).toEqual(value);
  });
  fc.assert(property, { ...seeded, numRuns: 25 });
});

const rich = z.object({ at: z.date(), sums: z.map(z.bigint(), z.set(z.union([z.date(), z.boolean()]))) });

test("a value's JSON form is read back as that value", async () => {
  const date = fc.date({ min: new Date("0000-01-01"), max: new Date("9999-01-01"), noInvalidDate: true });
  const set = fc.array(fc.oneof(date, fc.boolean())).map((items) => new Set(items));
  const sums = fc.array(fc.tuple(fc.bigInt(), set)).map((pairs) => new Map(pairs));
  const property = fc.asyncProperty(date, sums, async (at, sums) => {
    expect(await parseValue("x", rich, toJson({ at, sums }), true)).toEqual({ value: { at, sums } });
  });
  await fc.assert(property, { ...seeded, numRuns: 50 });
});

test("JSON of any other shape is judged by the schema, and never breaks the reader", async () => {
  const property = fc.asyncProperty(fc.jsonValue(), fc.jsonValue(), async (at, sums) => {
    const { faults } = await parseValue("x", rich, { at, sums: [[sums, sums]] }, true);
    expect(faults.join()).toMatch(/^"x\.(at|sums)/);
  });
  await fc.assert(property, seeded);
});

test("a deep tree of tagged unions is read once, and not once for each option at each level", async () => {
  const node = (type) => z.object({ type: z.literal(type), at: z.date(), next: z.lazy(() => tree).optional() });
  const tree = z.discriminatedUnion("type", [node("a"), node("b")]);
  const json = Array.from({ length: 60 }).reduce((next) => ({ type: "b", at: "2026-01-31", next }), undefined);
  expect((await parseValue("x", tree, json, true)).value.next.next.at).toEqual(new Date("2026-01-31"));
});

test("the command reads JSON as JSON.parse does, or refuses it without showing a value", () => {
  const texts = joined(...'{}[]:," \n\\-.e01', "null", "/*", `"${SECRET}"`, `{"${SECRET}":1,"${SECRET}":`, SECRET);
  const property = fc.property(texts, (text) => {
    let value: unknown;
    try {
      value = parseJson(text, "It");
    } catch (error) {
      expect([error instanceof BatonError, error.message.includes(SECRET)]).toEqual([true, false]);
      return;
    }
    expect(value).toEqual(JSON.parse(text));
  });
  fc.assert(property, { ...seeded, numRuns: 2000 });
});

const schema = toJsonSchema(z.object({ a: z.any(), n: z.number(), list: z.array(z.object({ a: z.string() })) }));

test("--set gives data or a refusal that shows no value, and changes no prototype", async () => {
  const keys = fc.array(
    fc.constantFrom("a", "n", "list", "list[0]", "0", "9999999999", "__proto__", "constructor", ""),
    { maxLength: 4 },
  );
  const property = fc.asyncProperty(keys, joined(...'{}[]":0+-', SECRET), async (path, value) => {
    const outcome = await applySets({}, [`${path.join(".")}=${value}`], schema).catch((error) => error);
    if (outcome instanceof Error)
      expect([outcome.name, outcome.message.includes(SECRET)]).toEqual(["BatonError", false]);
    else expect([Object.keys(outcome).length, Object.getPrototypeOf(outcome)]).toEqual([1, Object.prototype]);
    expect(Object.keys(Object.prototype)).toEqual([]);
  });
  await fc.assert(property, seeded);
});

// Each of these takes minutes if the work grows with the square of the length.
const LENGTH = 500_000;
test.each([
  ["a long integer", () => parseJson("9".repeat(LENGTH), "It"), "10,000 digits"],
  ["a long fraction", () => parseJson(`${"9".repeat(LENGTH)}.${"0".repeat(LENGTH)}1`, "It"), "too large"],
  ["spaces before a fault", () => parseJson(`[1,${" \n".repeat(LENGTH)}]`, "It"), "a comma"],
  ["text that is never closed", () => parseJson(`"${"\\\\".repeat(LENGTH)}`, "It"), "not closed"],
  ["a long path in --set", () => applySets({}, [`${"a.".repeat(LENGTH)}a=1`], schema), "256 levels"],
  ["a long name in --set", () => applySets({}, [`${"[1".repeat(LENGTH)}=1`], schema), "no field"],
])("the command refuses %s in linear time", async (_, read, words) => {
  const { name, message } = await thrownBy(read);
  expect([name, message.length < 10_000]).toEqual(["BatonError", true]);
  expect(message).toContain(words);
});

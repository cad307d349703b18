// The many spellings of an input, in this process. running.test.ts shows that the command reads through these.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { toJsonSchema } from "../../../src/core/values/json.js";
import { fact } from "../../../src/index.js";
import { fitInput } from "../../../src/tooling/cli/input/fit.js";
import { applySets } from "../../../src/tooling/cli/input/set.js";
import { readInput } from "../../../src/tooling/cli/input/supplied.js";
import { tempDir } from "../../support/files.js";

function saved(content) {
  const file = join(tempDir(), "input.json");
  writeFileSync(file, content);
  return file;
}

const schema = z.strictObject({
  code: z.string().nullable(),
  amount: z.number(),
  big: z.bigint(),
  urgent: z.boolean(),
  size: z.union([z.literal("auto"), z.int()]),
  scan: z.instanceof(Uint8Array),
  tags: z.array(z.string()),
  labels: z.record(z.string(), z.string()),
  person: z.object({ name: z.string(), nickname: z.string().optional(), age: z.coerce.number() }),
  papers: z.strictObject({ payslip: z.string() }),
});
const fields = Object.fromEntries(Object.entries(schema.shape).map(([name, part]) => [name, fact(part)]));
const set = async (base, ...sets) => fitInput(fields, await applySets(base, sets, toJsonSchema(schema)));
const read = async (content) => fitInput(fields, await readInput(saved(content)));

const text = '{\r\n  "code": "₹ Zoë 日本語 😀"\r\n}\r\n';
const utf16 = (words) => Buffer.from(words, "utf16le");

test.each([
  ["UTF-8", text],
  ["UTF-8 with a mark", `\ufeff${text}`],
  ["UTF-16 LE with a mark", utf16(`\ufeff${text}`)],
  ["UTF-16 BE with a mark", utf16(`\ufeff${text}`).swap16()],
])("reads %s", async (_, content) => {
  expect(await read(content)).toEqual({ code: "₹ Zoë 日本語 😀" });
});

test("reads any JSON as JSON.parse does, a key named __proto__ included", async () => {
  const same = async (json) => {
    expect(JSON.stringify(await readInput(json))).toBe(json);
  };
  await same('{"__proto__":{"a":1}}');
  const safe = (_, value) => (typeof value === "number" && Math.abs(value) > 2 ** 52 ? 0 : value);
  await fc.assert(
    fc.asyncProperty(fc.jsonValue({ stringUnit: "binary" }), (value) => same(JSON.stringify([value], safe))),
    { seed: 1 },
  );
});

test.each([
  ['{\r\n  "a": 1\r\n  "b": 2\r\n}', 'line 3, column 3: expected ","'],
  ['{ "a": 1,\n}', "line 2, column 1: a comma comes before"],
  ['{ "a": 1, "a": 2 }', 'line 1, column 11: the key "a" is given twice'],
  ["{ “a”: 1 }", "straight double quotes"],
  ["```json\n{}\n```", "a Markdown code fence"],
  ['{ "a": NaN }', "no NaN or Infinity"],
  ['{ "a": 007 }', "leading zero"],
  ['{ "a": 1e999 }', "too large"],
  ["{} {}", "line 1, column 4: more follows"],
  ["// note\n{}", "JSON has no comments"],
  ["[".repeat(100_000), "nested more than"],
  [" \n", "is empty"],
  [Buffer.from('{\n"a": "Zo\xeb"}', "latin1"), "not valid UTF-8 at line 2, column 9"],
  [utf16("\ufeff{}").subarray(0, 5), "not valid UTF-16LE"],
  [utf16(text), "UTF-16 with no byte-order mark"],
  [utf16(text).swap16(), "UTF-16 with no byte-order mark"],
  ['{ "papers": { "paysilp": "" } }', 'Did you mean "payslip"?'],
  ['{ "person": { "name": "Ada", "nickName": "A" } }', 'Did you mean "nickname"?'],
])("refuses broken input %#, saying where and why", async (content, words) => {
  await expect(read(content)).rejects.toThrow(words);
});

test("keeps every digit of a huge integer, for its schema to judge", async () => {
  expect(await read('{ "big": 9007199254740993, "amount": 10000000000000000000 }')).toEqual({
    big: 9007199254740993n,
    amount: 10n ** 19n,
  });
});

test("warns of a key that the schema would drop", async () => {
  const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  await read('{ "person": { "name": "Ada", "shoeSize": 5 } }');
  expect(stderr.mock.calls[0][0]).toContain('"person" has no field "shoeSize", so it is left out');
  stderr.mockRestore();
});

test.each([
  ["code=007", { code: "007" }],
  ["code=true", { code: "true" }],
  ["code=a=b", { code: "a=b" }],
  ["code=", { code: "" }],
  ["code=@@ada", { code: "@ada" }],
  ["amount=007.50", { amount: 7.5 }],
  ["amount=-0.5", { amount: -0.5 }],
  ["amount=45,000", { amount: "45,000" }],
  ["big=9007199254740993", { big: "9007199254740993" }],
  ["urgent=False", { urgent: false }],
  ["size=auto", { size: "auto" }],
  ["size=3", { size: 3 }],
  ['tags=["a"]', { tags: ["a"] }],
  ["tags[0]=1", { tags: ["1"] }],
  ["labels.any=1", { labels: { any: "1" } }],
])("--set %s is typed by the field's schema", async (given, expected) => {
  expect(await set({}, given)).toEqual(expected);
});

test("--set reads a file as text, bytes or JSON, and leaves what it is laid over unchanged", async () => {
  const base = Object.freeze({ person: Object.freeze({ name: "Ada", age: 36 }) });
  const sets = [
    `person.name=@${saved(utf16("\ufeffZoë\r\n"))}`,
    `scan=@${saved(Buffer.from([255, 0]))}`,
    `tags=@${saved('["a"]')}`,
  ];
  expect(await set(base, ...sets)).toEqual({ person: { name: "Zoë\r\n", age: 36 }, scan: "/wA=", tags: ["a"] });
});

test.each([
  ["amuont=1", 'Did you mean "amount"?'],
  ["person.naem=x", '"person" has no field "naem". Did you mean "name"?'],
  ["__proto__.x=1", 'no field "__proto__"'],
  ["tags.5=x", "next item is number 0"],
  ["tags=a,b", "not valid JSON"],
  ["code", "field=value"],
  ["code=@absent.txt", 'There is no file "absent.txt"'],
])("refuses --set %s", async (given, words) => {
  await expect(set({}, given)).rejects.toThrow(words);
});

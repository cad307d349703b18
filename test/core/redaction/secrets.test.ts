import fc from "fast-check";
import { expect, test } from "vitest";
import { MASK, redactText } from "../../../src/core/redaction/secrets.js";

const seeded = { seed: 11, numRuns: 300 };
const secretText = fc
  .string({ unit: "grapheme", minLength: 6, maxLength: 150, size: "max" })
  .map((text) => text.trim())
  .filter(({ length }) => length >= 6);
const holders = [
  (secret) => secret,
  (secret) => [{ deep: new Set([secret]) }],
  (secret) => new Map([[secret, true]]),
  (secret) => `A first line\r\n<${secret}>\nA last line`,
];
const spellings = [
  (text) => text,
  (text) => text.toUpperCase(),
  (text) => JSON.stringify(text).slice(1, -1),
  encodeURIComponent,
  encodeURI,
  (text) => String(new URLSearchParams({ "": text })).slice(1),
];

test("no character of a copy is left, wherever the secret stands and however it is spelt", () => {
  const copies = [secretText, fc.constantFrom(...holders), fc.constantFrom(...spellings)];
  const property = fc.property(...copies, (text, hold, spell) => {
    const secret = hold === holders[3] ? `<${text}>` : text;
    expect(redactText(`\t${spell(secret)}\t`, hold(text))).toBe(`\t${MASK}\t`);
  });
  fc.assert(property, seeded);
});

test("any value can be a secret, and any text can be redacted", () => {
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    withSparseArray: true,
    withNullPrototype: true,
    stringUnit: "binary",
  });
  const property = fc.property(anything, fc.string({ unit: "binary" }), (value, text) => {
    const redacted = redactText(text, [value, "half \ud83c a pair"]);
    // What is left is the text's own, in its order.
    let at = 0;
    for (const kept of redacted.split(MASK)) {
      at = text.indexOf(kept, at);
      expect(at).toBeGreaterThanOrEqual(0);
    }
  });
  fc.assert(property, seeded);
});

test("a number is found however it is grouped", () => {
  const property = fc.property(fc.maxSafeNat(), fc.constantFrom("en-US", "en-IN", "de-DE"), (number, locale) => {
    expect(redactText(`owes ${number.toLocaleString(locale)}.`, number)).toBe(`owes ${MASK}.`);
  });
  fc.assert(property, seeded);
});

test.each([
  [["Priya Raman", "Raman Road 12"], "to Priya Raman Road 12!", `to ${MASK}!`],
  ["Smith", "Dear SMITH, or smith; Smithson", `Dear ${MASK}, or ${MASK}; Smithson`],
  ["李明", "没有李明的账户", `没有${MASK}的账户`],
  [4821, "order#4821, ?pin=my%204821", `order#${MASK}, ?pin=my%20${MASK}`],
  [new URL("https://bank.test/a?sig=c2VjcmV0Cg"), "bad sig c2VjcmV0Cg", `bad sig ${MASK}`],
  [{ address: "Elm Row" }, "no address like Elm Row", `no address like ${MASK}`],
  ["sensitive", `${MASK} is sensitive`, `${MASK} is ${MASK}`],
])("masks %o in %j", (secret, text, redacted) => {
  expect(redactText(text, secret)).toBe(redacted);
});

// Each of these takes minutes if the work grows with the square of the length.
const LENGTH = 500_000;
test.each([
  ["a row of zeros", 41, `1.${"0".repeat(LENGTH)}1`],
  ["a list of digits", 41, "1,".repeat(LENGTH / 2)],
  [
    "a text that nearly matches at every place",
    `${"a".repeat(LENGTH / 2)}b`.replaceAll("aaaaaaaaa", "aaaaaaaab"),
    "a".repeat(LENGTH),
  ],
  ["a secret of blank lines", `x${"\n ".repeat(LENGTH / 2)}y`, " ".repeat(LENGTH)],
  [
    "many secrets that begin alike",
    Array.from({ length: 5000 }, (_, at) => `account-${at}-x`),
    "account-".repeat(LENGTH / 8),
  ],
])("reads %s in linear time", (_, secret, text) => {
  expect(redactText(`${text} 41`, [secret, 41]) === `${text} ${MASK}`).toBe(true);
});

// The ways in which a value can turn up in text.
import { bytesOf, hasTooManyDigits, isMessage, isPlainObject } from "../values/copy.js";

/** A sentence of this length counts as a copy of the text that it comes from. */
const SENTENCE = 24;
/** So does a line of this length, unless it is one ordinary word, as a heading is. */
const LINE = 6;
const URL_PART = 8;
const LONGEST_IN_URL = 2048;

/** The keys that are names in a schema. Without one, those that look like `name`, `dateOfBirth` or `line_1`. */
export type KeyNames = readonly string[] | undefined;

export function isName(key: string, names?: KeyNames): boolean {
  return names ? names.includes(key) : /^[a-z][A-Za-z_]{0,39}\d?$/.test(key);
}

/** The parts of a value, one level down. A key that is not a name is data, as in a record of balances by account. */
export function listParts(value: unknown, names: KeyNames): unknown[] {
  if (isMessage(value)) {
    // Who spoke is no secret, and "user" or a step's name would be masked everywhere.
    const { role: _, step: __, ...said } = value;
    return listParts(said, names);
  }
  if (isPlainObject(value))
    return [...Object.keys(value).filter((key) => !isName(key, names)), ...Object.values(value)];
  if (Array.isArray(value)) return Object.values(value);
  if (value instanceof Map) return [...value.keys(), ...value.values()];
  if (value instanceof Set) return [...value];
  if (value instanceof Date) return value.toJSON() ? [value.toJSON(), value.toJSON().slice(0, 10), String(value)] : [];
  if (value instanceof RegExp) return [value.source];
  if (!(value instanceof URL)) return [bytesOf(value)?.toString("base64")];
  const parts = [value.pathname, value.password, ...value.searchParams.values()];
  return [value.href, ...parts.filter(({ length }) => length >= URL_PART)];
}

function listPassages(text: string): string[] {
  const lines = text.split(/[\r\n]/).map((line) => line.trim());
  return [
    ...lines.filter((line) => line.length >= LINE && !/^\p{L}{1,11}$/u.test(line)),
    ...lines.flatMap((line) => line.split(/(?<=[.!?।])\s|(?<=[。！？])/)).filter(({ length }) => length >= SENTENCE),
  ];
}

function spellInUrl(text: string): string[] {
  if (text.length > LONGEST_IN_URL) return [];
  const query = new URLSearchParams({ text });
  // The other two encoders throw on half of a surrogate pair, which this has replaced.
  const wellFormed = query.get("text") as string;
  return [String(query).slice("text=".length), encodeURIComponent(wellFormed), encodeURI(wellFormed)];
}

/** A text and each of its lines and sentences: as they are, in capitals, as JSON and in a URL. */
export function spellText(whole: string): string[] {
  const passages = new Set([whole, ...listPassages(whole)].map((text) => text.trim()));
  return [...passages].flatMap((text) => [
    ...new Set([text, text.toUpperCase(), JSON.stringify(text).slice(1, -1), ...spellInUrl(text)]),
  ]);
}

/** A number's digits, in full and as `toLocaleString` rounds them. */
export function spellNumber(value: number | bigint): string[] {
  if (typeof value === "bigint") return hasTooManyDigits(value) ? [] : [String(value).replace("-", "")];
  const size = Math.abs(value);
  return size < 1 ? [String(size)] : [String(size), String(Number(size.toFixed(3)))];
}

/** A numeral as `String(number)` would write it, whichever of "," and "." groups its digits. */
export function readNumeral(numeral: string): string[] {
  const readings = [numeral];
  if (/^\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?$/.test(numeral)) readings.push(numeral.replaceAll(",", ""));
  if (/^\d{1,3}(\.\d{3})+(,\d+)?$/.test(numeral)) readings.push(numeral.replaceAll(".", "").replace(",", "."));
  // Without the lookbehind, each zero of a long row would start a search of its own.
  return readings.map((text) => (text.includes(".") ? text.replace(/(?<!0)0+$/, "").replace(/\.$/, "") : text));
}

// The reader of all JSON from outside. It is strict, and loses nothing, where `JSON.parse` rounds a large
// integer and keeps only the last of two equal keys.
// Its errors give a line and a column, and never a value, which may be sensitive.

import { invalidInput } from "../errors.js";
import { isName } from "../redaction/spellings.js";
import { describePosition } from "../text/files.js";
import { MAX_DEPTH, MAX_DIGITS, MAX_VALUES, setKey, TOO_MANY_DIGITS, TOO_MANY_VALUES, type Values } from "./copy.js";

const SPACE = /[ \t\r\n]*/y;
const NUMBER = /(-?(?:0|[1-9]\d*))(\.\d+)?([eE][+-]?\d+)?/y;
const WORDS: [string, unknown][] = [
  ["true", true],
  ["false", false],
  ["null", null],
];

/** The likely slip, where the text at `offset` is not what was expected. */
function findSlip(text: string, offset: number): string | undefined {
  const [before, rest] = [text.slice(0, offset).trimEnd().slice(-1), text.slice(offset, offset + 9)];
  if (before === "," && /^[}\]]/.test(rest)) return "a comma comes before the closing bracket. Remove it";
  if (/\d/.test(before) && /^\d/.test(rest))
    return "a number has a leading zero or a space. If it is text, put it in quotes";
  if (/^\s/.test(rest)) return "this is a non-breaking or other special space. Use a plain one";
  if (rest.startsWith("```")) return "this is a Markdown code fence. Keep only what is inside it";
  if (/^(NaN|-?Infinity)/.test(rest)) return "JSON has no NaN or Infinity. Give a number or null";
  if (/^\/[/*]/.test(rest)) return "JSON has no comments. Remove it";
  if (/^[-+.]/.test(rest) || (/\d/.test(before) && /^e/i.test(rest))) return "this number is malformed";
  return /^[^"{}[\],:\d]/.test(rest)
    ? "this is not a JSON value. Put text and keys in straight double quotes"
    : undefined;
}

/** The offset just past the quote that closes the text which opens at `start`. */
function findTextEnd(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at + 1;
}

function describeBadText(quoted: string): string {
  for (const [part] of quoted.matchAll(/\\(?:u[\da-fA-F]{4}|.)|[^ -\uffff]/gs)) {
    if (part === "\n" || part === "\r") break;
    if (part.length === 1) return "this text holds a control character. Write a tab as \\t";
    if (part === "\\u") return "\\u needs four hex digits. Write a backslash as \\\\";
    if (!/^\\["\\/bfnrtu]/.test(part)) return "this text has an unknown escape. Write a backslash as \\\\";
  }
  return "this text is not closed on its line. Write a line break as \\n";
}

/** Counts without building: the root, each item that follows a comma, and the first item of each list or object. */
function holdsTooManyValues(text: string): boolean {
  let [count, opened] = [1, false];
  for (let at = 0; at < text.length && count <= MAX_VALUES; at++) {
    const mark = text[at] as string;
    if (mark <= " ") continue;
    if (mark === "," || (opened && mark !== "]" && mark !== "}")) count++;
    opened = mark === "[" || mark === "{";
    if (mark === '"') at = findTextEnd(text, at) - 1;
  }
  return count > MAX_VALUES;
}

/** An integer past 2^53 comes back as a BigInt, with every digit, for `revive` to fit to its schema. */
export function parseJson(text: string, subject: string): unknown {
  if (text.trim() === "") throw invalidInput(`${subject} is empty. Expected JSON.`);
  if (text.length > MAX_VALUES && holdsTooManyValues(text)) throw invalidInput(`${subject} ${TOO_MANY_VALUES}`);
  let at = 0;

  function refuse(fault: string, offset = at): never {
    throw invalidInput(`${subject} is not valid JSON at ${describePosition(text, offset)}: ${fault}.`);
  }
  const expected = (what: string): never => refuse(findSlip(text, at) ?? what);

  /** The next character that is no space. */
  function peek(): string {
    if (text.charCodeAt(at) <= 32) {
      SPACE.lastIndex = at;
      SPACE.test(text);
      at = SPACE.lastIndex;
    }
    return text.charAt(at);
  }

  function take(mark: string): boolean {
    const found = peek() === mark;
    if (found) at++;
    return found;
  }

  function readText(): string {
    const quoted = text.slice(at, findTextEnd(text, at));
    try {
      const value = JSON.parse(quoted);
      at += quoted.length;
      return value;
    } catch {
      return refuse(describeBadText(quoted));
    }
  }

  function readNumber(): number | bigint {
    NUMBER.lastIndex = at;
    const [whole, digits = "", fraction = "", exponent] = NUMBER.exec(text) ?? expected("expected a value");
    const value = Number(whole);
    const isLarge = Math.abs(value) > Number.MAX_SAFE_INTEGER && !exponent && !/[1-9]/.test(fraction);
    if (isLarge && digits.replace("-", "").length > MAX_DIGITS) throw invalidInput(`${subject} ${TOO_MANY_DIGITS}`);
    if (!isLarge && !Number.isFinite(value)) refuse("this number is too large");
    at += whole.length;
    return isLarge ? BigInt(digits) : value;
  }

  function readItems(close: string, readItem: () => unknown): void {
    if (take(close)) return;
    do readItem();
    while (take(","));
    if (!take(close)) expected(`expected "," or "${close}"`);
  }

  function readProperty(object: Values, depth: number): void {
    if (peek() !== '"') expected("expected a key in double quotes");
    const [start, key] = [at, readText()];
    if (Object.hasOwn(object, key))
      refuse(`${isName(key) ? `the key "${key}"` : "this key"} is given twice. Keep one`, start);
    if (!take(":")) expected('expected ":"');
    setKey(object, key, readValue(depth));
  }

  function readValue(depth: number): unknown {
    // As JSON, a map takes two levels.
    if (depth > 2 * MAX_DEPTH) refuse(`it is nested more than ${MAX_DEPTH} levels deep. Flatten it`);
    if (take("[")) {
      const list: unknown[] = [];
      readItems("]", () => list.push(readValue(depth + 1)));
      return list;
    }
    if (take("{")) {
      const object: Values = {};
      readItems("}", () => readProperty(object, depth + 1));
      return object;
    }
    if (peek() === '"') return readText();
    const word = WORDS.find(([spelling]) => text.startsWith(spelling, at));
    if (!word) return readNumber();
    at += word[0].length;
    return word[1];
  }

  const value = readValue(0);
  return peek() === "" ? value : expected("more follows the end of the value. Give one value");
}

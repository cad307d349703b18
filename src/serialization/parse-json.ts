// The reader of all JSON from outside. It is strict, and loses nothing.
// Its errors give a line and a column, and never a value, which may be sensitive.

import { type ParseErrorCode, printParseErrorCode, visit } from "jsonc-parser";
import { invalidInput } from "../errors.js";
import { isName } from "../redaction/spellings.js";
import { describePosition } from "../text/files.js";
import { MAX_DEPTH, MAX_DIGITS, MAX_VALUES, setKey, TOO_MANY_DIGITS, TOO_MANY_VALUES, type Values } from "./copy.js";

const FAULTS: Record<string, string> = {
  InvalidSymbol: "this is not a JSON value. Put text and keys in straight double quotes",
  InvalidNumberFormat: "this number is malformed",
  PropertyNameExpected: "expected a key in double quotes",
  ValueExpected: "expected a value",
  ColonExpected: 'expected ":"',
  CommaExpected: 'expected ","',
  CloseBraceExpected: 'expected "}"',
  CloseBracketExpected: 'expected "]"',
  EndOfFileExpected: "more follows the end of the value. Give one value",
  InvalidCommentToken: "JSON has no comments. Remove it",
  UnexpectedEndOfString: "this text is not closed on its line. Write a line break as \\n",
  UnexpectedEndOfNumber: "this number is cut short",
  InvalidUnicode: "\\u needs four hex digits. Write a backslash as \\\\",
  InvalidEscapeCharacter: "this text has an unknown escape. Write a backslash as \\\\",
  InvalidCharacter: "this text holds a control character. Write a tab as \\t",
};

function faultAt(text: string, offset: number, code: ParseErrorCode): string {
  const before = text.slice(0, offset).trimEnd();
  if (before.endsWith(",") && /[}\]]/.test(text.charAt(offset)))
    return "a comma comes before the closing bracket. Remove it";
  if (/\d$/.test(before) && /\d/.test(text.charAt(offset)))
    return "a number has a leading zero or a space. If it is text, put it in quotes";
  if (/[^\S \t\r\n]/.test(text.charAt(offset))) return "this is a non-breaking or other special space. Use a plain one";
  if (text.startsWith("```", offset)) return "this is a Markdown code fence. Keep only what is inside it";
  if (/^(NaN|-?Infinity)/.test(text.slice(offset, offset + 9)))
    return "JSON has no NaN or Infinity. Give a number or null";
  return FAULTS[printParseErrorCode(code)] ?? "this is not JSON";
}

/** Counts without building: the root, each item that follows a comma, and the first item of each list or object. */
function holdsTooManyValues(text: string): boolean {
  let [count, inText, opened] = [1, false, false];
  for (let at = 0; at < text.length && count <= MAX_VALUES; at++) {
    const mark = text[at] as string;
    if (inText) {
      if (mark === "\\") at++;
      else inText = mark !== '"';
    } else if (mark > " ") {
      if (mark === "," || (opened && mark !== "]" && mark !== "}")) count++;
      opened = mark === "[" || mark === "{";
      inText = mark === '"';
    }
  }
  return count > MAX_VALUES;
}

/** An integer past 2^53 comes back as a BigInt, with every digit, for `revive` to fit to its schema. */
export function parseJson(text: string, subject: string): unknown {
  if (text.trim() === "") throw invalidInput(`${subject} is empty. Expected JSON.`);
  if (text.length > MAX_VALUES && holdsTooManyValues(text)) throw invalidInput(`${subject} ${TOO_MANY_VALUES}`);
  const refuse = (offset: number, fault: string): never => {
    throw invalidInput(`${subject} is not valid JSON at ${describePosition(text, offset)}: ${fault}.`);
  };
  const root: unknown[] = [];
  const open: (unknown[] | Values)[] = [root];
  let key = "";

  function add(value: unknown): void {
    const parent = open.at(-1) as unknown[] | Values;
    if (Array.isArray(parent)) parent.push(value);
    else setKey(parent, key, value);
  }

  function begin(container: unknown[] | Values, offset: number): void {
    add(container);
    if (open.push(container) > 2 * MAX_DEPTH)
      refuse(offset, `it is nested more than ${MAX_DEPTH} levels deep. Flatten it`);
  }

  function exact(value: number, offset: number, length: number): number | bigint {
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    const digits = /^(-?\d+)(\.0+)?$/.exec(text.slice(offset, offset + length))?.[1];
    if (digits && digits.replace("-", "").length > MAX_DIGITS) throw invalidInput(`${subject} ${TOO_MANY_DIGITS}`);
    if (digits) return BigInt(digits);
    return Number.isFinite(value) ? value : refuse(offset, "this number is too large");
  }

  visit(
    text,
    {
      onObjectBegin: (offset) => begin({}, offset),
      onArrayBegin: (offset) => begin([], offset),
      onObjectEnd: () => void open.pop(),
      onArrayEnd: () => void open.pop(),
      onObjectProperty: (name, offset) => {
        if (Object.hasOwn(open.at(-1) as Values, name))
          refuse(offset, `${isName(name) ? `the key "${name}"` : "this key"} is given twice. Keep one`);
        key = name;
      },
      onLiteralValue: (value, offset, length) => add(typeof value === "number" ? exact(value, offset, length) : value),
      onError: (code, offset) => refuse(offset, faultAt(text, offset, code)),
    },
    { disallowComments: true },
  );
  return root[0];
}

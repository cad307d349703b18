// What is wrong with a typed value, for someone who is no programmer.
import { z } from "zod";
import { capitalise, counted } from "../../../../core/text/wording.js";
import { describeIssues } from "../../../../core/values/parse.js";
import type { Control } from "./control.js";

/** zod's words for its limits. */
const PLAIN_WORDS: [RegExp, string][] = [
  [/^Too (big|small): expected (?:number|bigint) to be/, "Too $1: it must be"],
  [/^Too (big|small): expected (?:string|array|set) to have/, "It must have"],
  [/ <=(?=-?\d)/, " at most "],
  [/ >=(?=-?\d)/, " at least "],
  [/ <(?=-?\d)/, " below "],
  [/ >(?=-?\d)/, " above "],
  [/^expected int, received number/, "Enter a whole number"],
  [/^Invalid string: must/, "It must"],
];

const CLASSES: Record<string, [one: string, many?: string]> = {
  "\\d": ["digit"],
  "[0-9]": ["digit"],
  "[A-Z]": ["capital letter"],
  "[a-z]": ["small letter"],
  "[A-Za-z]": ["letter"],
  "[a-zA-Z]": ["letter"],
  "[A-Z0-9]": ["capital letter or digit", "capital letters or digits"],
};
/** A class with its count, or plain text. */
const PART = /(\\d|\[[\w-]+\])(?:\{(\d+)(?:,(\d+))?\}|(\+))?|((?:[\w @#:-]|\\\W)+)/gy;

/** `^[A-Z]{2}-\d{4}$` gives `Enter 2 capital letters, then "-", then 4 digits.` One that is harder is not spelt out. */
function describePattern(pattern: string): string {
  const body = /^\/\^(.+)\$\/[a-z]*\.$/.exec(pattern)?.[1] ?? "";
  const parts = [...body.matchAll(PART)];
  const words = parts.map(([, kind = "", least = "1", most, more, text]) => {
    if (text) return `"${text.replace(/\\(.)/g, "$1")}"`;
    const [one, many = `${one}s`] = CLASSES[kind] ?? [];
    return one && (more ? `one or more ${many}` : most ? `${least} to ${most} ${many}` : counted(+least, one, many));
  });
  const isWhole = body !== "" && parts.map(([part]) => part).join("") === body && words.every(Boolean);
  return isWhole ? `Enter ${words.join(", then ")}.` : "This is not in the form that is asked for.";
}

export function sayPlainly(fault: string): string {
  const [, pattern] = /^Invalid string: must match pattern (.*)$/s.exec(fault) ?? [];
  if (pattern) return describePattern(pattern);
  return capitalise(PLAIN_WORDS.reduce((text, [words, plain]) => text.replace(words, plain), fault));
}

/** The limits that a control's JSON Schema states. Only the library's own check decides whether a value is taken. */
export function findLimitFault({ kind, schema }: Control, value: unknown): string | undefined {
  if (!["text", "number", "list"].includes(kind)) return undefined;
  try {
    const { anyOf, oneOf, $ref, items, ...limits } = schema;
    const { error } = z.fromJSONSchema({ ...limits, ...(kind === "list" && { items: {} }) }).safeParse(value);
    return error && describeIssues("", error.issues).map(sayPlainly).join(" ");
  } catch {
    return undefined;
  }
}

import { z } from "zod";
import { errorMessage } from "../errors.js";
import { shorten } from "../text/wording.js";
import { admit, checkSize, TOO_DEEP, Unstorable } from "./copy.js";
import { revive } from "./revive.js";
import type { Schema } from "./schema.js";

export type Parsed<T = unknown> = { value: T; faults?: undefined } | { value?: undefined; faults: string[] };

const JSON_FORMS: Record<string, string> = {
  date: ' (as JSON, ISO text such as "2026-01-31" or "2026-01-31T09:30:00Z")',
  bigint: ' (as JSON, digits such as "12000")',
  Uint8Array: " (as JSON, base64 text)",
  Buffer: " (as JSON, base64 text)",
};

/** Keeps a value out of the words that refuse it. The name of its field stays. */
export interface Censor {
  path(keys: PropertyKey[]): PropertyKey[];
  text(words: string): string;
}

const UNCENSORED: Censor = { path: (keys) => keys, text: (words) => words };
/** It names only types, and masking a word of it would give away a value that is spelt like one. */
const TYPE_MESSAGE = /^Invalid input: expected \w+, received \w+$/;

function describePlace(name: string, path: PropertyKey[], censor: Censor): string {
  const steps = censor.path(path).map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  return shorten(`${name}${steps.join("")}`.replace(/^\./, ""));
}

/** One sentence for each of zod's first few issues, starting with the place: `"documents.payslip": expected …`. */
export function describeIssues(name: string, issues: readonly z.core.$ZodIssue[], censor = UNCENSORED): string[] {
  const faults = issues.slice(0, 5).map((issue) => {
    const place = describePlace(name, issue.path, censor);
    const message = shorten(TYPE_MESSAGE.test(issue.message) ? issue.message : censor.text(issue.message), 500);
    const hint = issue.code === "invalid_type" ? (JSON_FORMS[issue.expected] ?? "") : "";
    const said = `${message.replace(/^Invalid (input|option): /, "").replace(/\.$/, "")}${hint}.`;
    return place === "" ? said : `"${place}": ${said}`;
  });
  return issues.length > 5 ? [...faults, `"${name}" has ${issues.length - 5} more faults.`] : faults;
}

export function describeThrow(name: string, error: unknown, censor = UNCENSORED): string {
  if (error instanceof Unstorable) return `"${describePlace(name, error.path, censor)}" ${error.message}`;
  if (error instanceof RangeError && error.message.includes("call stack")) return `"${name}" ${TOO_DEEP}`;
  return `"${name}" made its schema throw: ${shorten(censor.text(errorMessage(error)), 500)}.`;
}

/** Gives the run its own copy of a value that needs no parsing. */
export function admitValue(name: string, value: unknown): Parsed {
  try {
    return { value: admit(value) };
  } catch (error) {
    return { faults: [describeThrow(name, error)] };
  }
}

/** A larger value is checked only up to its first wrong type, since a fault takes far more memory than a value. */
const MOST_CHECKED_IN_FULL = 10_000;

/** Parses a value, once, and gives the run its own copy. With `json`, its JSON form is accepted too. */
export async function parseValue(
  name: string,
  schema: Schema,
  raw: unknown,
  json = false,
  censor?: Censor,
): Promise<Parsed> {
  try {
    const survey = checkSize(raw);
    const options: object = { abortEarly: survey.count > MOST_CHECKED_IN_FULL };
    const result = await z.safeParseAsync(schema, json ? revive(schema, raw, survey) : raw, options);
    return result.success
      ? admitValue(name, result.data)
      : { faults: describeIssues(name, result.error.issues, censor) };
  } catch (error) {
    return { faults: [describeThrow(name, error, censor)] };
  }
}

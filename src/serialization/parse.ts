import { z } from "zod";
import { errorMessage } from "../errors.js";
import { admit, TOO_DEEP, Unstorable } from "./copy.js";
import { revive } from "./revive.js";
import type { Schema } from "./schema.js";

export type Parsed<T = unknown> = { value: T; faults?: undefined } | { value?: undefined; faults: string[] };

const JSON_FORMS: Record<string, string> = {
  date: ' (as JSON, ISO text such as "2026-01-31" or "2026-01-31T09:30:00Z")',
  bigint: ' (as JSON, digits such as "12000")',
  Uint8Array: " (as JSON, base64 text)",
  Buffer: " (as JSON, base64 text)",
};

/** One sentence for each of zod's first few issues, starting with the place: `"documents.payslip": expected …`. */
export function describeIssues(name: string, issues: readonly z.core.$ZodIssue[]): string[] {
  const faults = issues.slice(0, 5).map((issue) => {
    const steps = issue.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
    const place = `${name}${steps.join("")}`.replace(/^\./, "");
    const hint = issue.code === "invalid_type" ? (JSON_FORMS[issue.expected] ?? "") : "";
    const said = `${issue.message.replace(/^Invalid (input|option): /, "").replace(/\.$/, "")}${hint}.`;
    return place === "" ? said : `"${place}": ${said}`;
  });
  return issues.length > 5 ? [...faults, `"${name}" has ${issues.length - 5} more faults.`] : faults;
}

function faultOf(name: string, error: unknown): string {
  if (error instanceof Unstorable) return `"${name}" ${error.message}`;
  if (error instanceof RangeError && error.message.includes("call stack")) return `"${name}" ${TOO_DEEP}`;
  return `"${name}" made its schema throw: ${errorMessage(error)}.`;
}

/** Gives the run its own copy of a value that needs no parsing. */
export function admitValue(name: string, value: unknown): Parsed {
  try {
    return { value: admit(value) };
  } catch (error) {
    return { faults: [faultOf(name, error)] };
  }
}

/** Parses a value, once, and gives the run its own copy. With `json`, its JSON form is accepted too. */
export async function parseValue(name: string, schema: Schema, raw: unknown, json = false): Promise<Parsed> {
  try {
    const result = await z.safeParseAsync(schema, json ? revive(schema, raw) : raw);
    return result.success ? admitValue(name, result.data) : { faults: describeIssues(name, result.error.issues) };
  } catch (error) {
    return { faults: [faultOf(name, error)] };
  }
}

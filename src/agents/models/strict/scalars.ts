// Single values in strict mode. A rule that it has no keyword for is said in words, and zod still checks it.
import type { z } from "zod";
import { type JsonSchema, toJson, toJsonSchema } from "../../../core/values/json.js";
import { narrowInteger } from "../../../core/values/revive.js";
import { bytesClassOf, type Schema, zodDefinition } from "../../../core/values/schema.js";
import { described, either, type Form, NULL, scalar } from "./forms.js";
import { respellPattern } from "./patterns.js";

const FORMATS = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
const NUMBER_KEYWORDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
/** Look-around, back references, named groups, word boundaries and Unicode classes. */
const BEYOND_STRICT = /\(\?[=!<]|\\[1-9kbBpP]/;

function pick(json: JsonSchema, keywords: string[]): JsonSchema {
  // Zod bounds every integer by what a double can hold, which tells a model nothing.
  const said = (value: unknown): boolean => typeof value === "number" && Math.abs(value) < Number.MAX_SAFE_INTEGER;
  return Object.fromEntries(Object.entries(json).filter(([key, value]) => keywords.includes(key) && said(value)));
}

function text(json: JsonSchema): Form {
  const format = json.format as string | undefined;
  const parts = [json, ...((json.allOf ?? []) as JsonSchema[])];
  const patterns = parts.flatMap(({ pattern }) =>
    typeof pattern === "string" ? [respellPattern(pattern) ?? pattern] : [],
  );
  const base = { type: "string", ...pick(json, ["minLength", "maxLength"]) };
  if (format && FORMATS.includes(format)) {
    const utcOnly = format === "date-time" && patterns.some((pattern) => pattern.endsWith("(?:Z))$"));
    return described(scalar({ ...base, format }), utcOnly ? "In UTC, ending in Z." : undefined);
  }
  const pattern = patterns.find((candidate) => !BEYOND_STRICT.test(candidate));
  const rules = patterns.filter((other) => other !== pattern).map((other) => `Matches /${other}/.`);
  if (format && patterns.length === 0) rules.push(format === "uri" ? "A full URL." : `In the format ${format}.`);
  return described(scalar({ ...base, ...(pattern && { pattern }) }), rules.join(" "));
}

function choice(values: unknown[]): Form {
  const byType = new Map<string, unknown[]>();
  for (const value of values) {
    const json = toJson(value);
    if (json !== undefined && json !== null) byType.set(typeof json, [...(byType.get(typeof json) ?? []), json]);
  }
  const forms = [...byType].map(([type, options]) => {
    const form = scalar({ type, enum: options });
    // Strict mode takes no literal that holds a quote or a line break.
    if (!options.some((option) => /["\n]/.test(String(option)))) return form;
    return { ...form, json: { type, description: `One of ${JSON.stringify(options)}.` } };
  });
  const form = either(values.includes(null) || forms.length === 0 ? [...forms, NULL] : forms);
  const original = (json: unknown): unknown => values.find((value) => typeof value === "bigint" && `${value}` === json);
  return { ...form, read: (json) => original(json) ?? json };
}

function checksOf(schema: Schema): z.core.$ZodChecks["_zod"]["def"][] {
  return (zodDefinition(schema).checks ?? []).map((check) => (check as z.core.$ZodChecks)._zod.def);
}

function rangeOf(schema: Schema): string[] {
  return checksOf(schema).flatMap((check) => {
    if (check.check === "greater_than") return `${check.inclusive ? "At least" : "Above"} ${toJson(check.value)}.`;
    if (check.check === "less_than") return `${check.inclusive ? "At most" : "Below"} ${toJson(check.value)}.`;
    return [];
  });
}

/** The bounds on the length of a list or a set. */
export function sizeOf(schema: Schema): JsonSchema {
  const bounds: JsonSchema = {};
  for (const check of checksOf(schema)) {
    const exact = check.check === "length_equals" ? check.length : check.check === "size_equals" ? check.size : null;
    if (exact !== null) Object.assign(bounds, { minItems: exact, maxItems: exact });
    if ("minimum" in check) bounds.minItems = check.minimum;
    if ("maximum" in check) bounds.maxItems = check.maximum;
  }
  return bounds;
}

/** Undefined when the schema is not of a single value that JSON can carry. */
export function scalarOf(schema: Schema): Form | undefined {
  if (bytesClassOf(schema)) return scalar({ type: "string", description: "Bytes, as base64." });
  switch (zodDefinition(schema).type) {
    case "string":
    case "template_literal":
      return text(toJsonSchema(schema));
    case "number": {
      const json = toJsonSchema(schema);
      const type = json.type === "integer" ? "integer" : "number";
      return { ...scalar({ type, ...pick(json, NUMBER_KEYWORDS) }), read: narrowInteger };
    }
    case "boolean":
      return scalar({ type: "boolean" });
    case "null":
      return NULL;
    case "undefined":
    case "void":
    case "never":
      return { ...NULL, fits: () => false };
    case "enum":
    case "literal":
      return choice([...(schema._zod.values ?? [])]);
    case "nan":
      return choice(["NaN"]);
    case "date":
      return described(scalar({ type: "string", format: "date-time" }), rangeOf(schema).join(" "));
    case "bigint": {
      const form = either([scalar({ type: "integer" }), scalar({ type: "string", pattern: "^-?\\d+$" })]);
      return described(form, ["A whole number; past 15 digits, write it as text.", ...rangeOf(schema)].join(" "));
    }
    default:
      return undefined;
  }
}

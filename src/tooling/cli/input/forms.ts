// What a JSON Schema says about the values that a person may type.
import { isPlainObject } from "../../../core/values/copy.js";
import type { JsonSchema } from "../../../core/values/json.js";

/** The plain schemas that a value may match, with unions and references undone. */
export function listOptions(schema: JsonSchema, root: JsonSchema, depth = 0): JsonSchema[] {
  if (depth > 20) return [{}];
  if (typeof schema.$ref === "string") {
    const target = schema.$ref
      .split("/")
      .slice(1)
      .reduce((part, key) => (part[key] ?? {}) as JsonSchema, root);
    return listOptions(target, root, depth + 1);
  }
  const parts = Array.isArray(schema.type)
    ? schema.type.map((type) => ({ ...schema, type }))
    : (schema.anyOf ?? schema.oneOf ?? schema.allOf);
  return Array.isArray(parts) ? parts.flatMap((part) => listOptions(part, root, depth + 1)) : [schema];
}

export function getProperties({ properties }: JsonSchema): Record<string, JsonSchema> {
  return isPlainObject(properties) ? (properties as Record<string, JsonSchema>) : {};
}

export function listChoices(schema: JsonSchema): unknown[] | undefined {
  return "const" in schema ? [schema.const] : (schema.enum as unknown[] | undefined);
}

const requiredOf = (schema: JsonSchema): string[] => (schema.required as string[] | undefined) ?? [];

function textExample({ format, pattern, contentEncoding }: JsonSchema): string {
  if (format === "date-time" || format === "date")
    return new Date().toISOString().slice(0, format === "date" ? 10 : undefined);
  return contentEncoding ? "" : pattern === "^-?\\d+$" ? "0" : "...";
}

/** A value of the right shape, for a person to edit. */
export function buildExample(whole: JsonSchema, root = whole, depth = 0): unknown {
  const [schema = {}] = listOptions(whole, root);
  const choices = listChoices(schema);
  if (choices) return choices[0];
  if (schema.type === "object") {
    const keys = depth < 5 ? requiredOf(schema) : [];
    return Object.fromEntries(
      keys.map((key) => [key, buildExample(getProperties(schema)[key] ?? {}, root, depth + 1)]),
    );
  }
  if (schema.type === "number" || schema.type === "integer") {
    const least =
      typeof schema.exclusiveMinimum === "number" ? schema.exclusiveMinimum + 1 : Number(schema.minimum ?? 0);
    return Math.min(Math.max(least, 0), Number(schema.maximum ?? Number.POSITIVE_INFINITY));
  }
  if (schema.type === "array") return [];
  return schema.type === "boolean" ? true : schema.type === "null" ? null : textExample(schema);
}

/** The schema in a line, such as `{ approval: "approved" | "declined", note?: string }`. */
export function describeSchema(whole: JsonSchema, root = whole, depth = 0): string {
  const forms = listOptions(whole, root).map((schema) => {
    const choices = listChoices(schema);
    if (choices) return choices.map((choice) => JSON.stringify(choice)).join(" | ");
    if (schema.type === "array")
      return depth < 3 ? `[${describeSchema((schema.items ?? {}) as JsonSchema, root, depth + 1)}, …]` : "[…]";
    if (schema.type !== "object") return String(schema.format ?? schema.contentEncoding ?? schema.type ?? "anything");
    if (depth >= 3 || !schema.properties) return "{…}";
    const keys = Object.entries(getProperties(schema)).map(
      ([key, part]) => `${key}${requiredOf(schema).includes(key) ? "" : "?"}: ${describeSchema(part, root, depth + 1)}`,
    );
    return keys.length > 0 ? `{ ${keys.join(", ")} }` : "{}";
  });
  return forms.join(depth === 0 ? " or " : " | ");
}

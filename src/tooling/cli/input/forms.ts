// A schema, put for a person at a terminal.
import type { JsonSchema } from "../../../core/values/json.js";
import { SchemaNode } from "../../schema-node.js";

function makeExample(whole: SchemaNode, depth: number): unknown {
  const [{ schema, type, choices, members, textKind } = whole] = whole.listOptions();
  if (choices) return choices[0];
  if (type === "object") {
    const needed = members.filter(({ isRequired }) => isRequired && depth < 5);
    return Object.fromEntries(needed.map(({ key, node }) => [key, makeExample(node, depth + 1)]));
  }
  if (type === "number" || type === "integer") {
    const least =
      typeof schema.exclusiveMinimum === "number" ? schema.exclusiveMinimum + 1 : Number(schema.minimum ?? 0);
    return Math.min(Math.max(least, 0), Number(schema.maximum ?? Number.POSITIVE_INFINITY));
  }
  if (type === "array") return [];
  if (type === "boolean") return true;
  if (type === "null") return null;
  const now = new Date().toISOString();
  return { moment: now, date: now.slice(0, 10), bytes: "", digits: "0", text: "..." }[textKind ?? "text"];
}

/** A value of the right shape, for a person to edit. */
export const buildExample = (schema: JsonSchema): unknown => makeExample(new SchemaNode(schema), 0);

/** In a line, such as `{ approval: "approved" | "declined", note?: string }`. */
export function describeNode(whole: SchemaNode, depth = 0): string {
  const forms = whole.listOptions().map(({ schema, type, choices, members, item }) => {
    if (choices) return choices.map((choice) => JSON.stringify(choice)).join(" | ");
    if (type === "array") return depth < 3 ? `[${describeNode(item, depth + 1)}, …]` : "[…]";
    if (type !== "object") return String(schema.format ?? schema.contentEncoding ?? type ?? "anything");
    if (depth >= 3 || !schema.properties) return "{…}";
    const keys = members.map(
      ({ key, node, isRequired }) => `${key}${isRequired ? "" : "?"}: ${describeNode(node, depth + 1)}`,
    );
    return keys.length > 0 ? `{ ${keys.join(", ")} }` : "{}";
  });
  return forms.join(depth === 0 ? " or " : " | ");
}

export const describeSchema = (schema: JsonSchema): string => describeNode(new SchemaNode(schema));

// Chooses the control for each part of a JSON Schema. What fits no other gets a box of JSON.
import { isPlainObject } from "../../../../core/values/copy.js";
import type { JsonSchema } from "../../../../core/values/json.js";
import type { SchemaNode, TextKind } from "../../../schema-node.js";

type Kind =
  | { kind: TextKind | "number" | "file" | "json" | "textOrJson" }
  | { kind: "choice"; options: unknown[] }
  | { kind: "list"; item: Control }
  | { kind: "object"; members: [key: string, control: Control][] };

export type Control = Kind & {
  schema: JsonSchema;
  /** Left blank, it is left out. */
  optional?: boolean;
  /** Left blank, it is null. */
  nullable?: boolean;
};

export const mayBeBlank = ({ optional, nullable }: Control): boolean => !!(optional || nullable);

function chooseKind(node: SchemaNode): Kind {
  const { schema, type, choices, textKind } = node;
  if (schema.langgraph_type === "messages") return { kind: "textOrJson" };
  if (choices) return { kind: "choice", options: choices };
  if (type === "boolean") return { kind: "choice", options: [true, false] };
  if (type === "number" || type === "integer") return { kind: "number" };
  if (textKind) return { kind: textKind };
  const item = type === "array" && !schema.prefixItems ? buildControl(node.item) : undefined;
  if (item && item.kind !== "json") return { kind: "list", item };
  if (type !== "object" || !isPlainObject(schema.properties)) return { kind: "json" };
  const members = node.members.map(({ key, node, isRequired }): [string, Control] => [
    key,
    { ...buildControl(node), ...(!isRequired && { optional: true }) },
  ]);
  const isFile =
    "mimeType" in schema.properties &&
    members.every(([key]) => ["mimeType", "data", "name"].includes(key)) &&
    members.some(([key, { kind }]) => key === "data" && kind === "bytes");
  if (isFile) return { kind: "file" };
  return members.length === 0 && schema.additionalProperties ? { kind: "json" } : { kind: "object", members };
}

/** The one control that stands for all of a union's options. */
function mergeOptions(options: SchemaNode[]): Control {
  const [first, second] = options;
  if (first && !second) return buildControl(first);
  if (options.every(({ choices }) => choices))
    return { kind: "choice", options: options.flatMap(({ choices = [] }) => choices), schema: {} };
  // "One, or a list of them" is a list.
  const list = options.length === 2 ? options.find(({ type }) => type === "array") : undefined;
  const single = options.find((option) => option !== list);
  if (list && JSON.stringify(list.item.schema) === JSON.stringify(single?.schema)) return buildControl(list);
  return { kind: options.some(({ textKind }) => textKind === "text") ? "textOrJson" : "json", schema: {} };
}

export function buildControl(node: SchemaNode): Control {
  const { schema, branches } = node;
  if (node.isRecursive || (branches && schema.allOf)) return { kind: "json", schema };
  if (!branches) return { ...chooseKind(node), schema };
  const options = branches.filter(({ type }) => type !== "null");
  const merged = schema.langgraph_type === "messages" ? { kind: "textOrJson" as const, schema } : mergeOptions(options);
  return {
    ...merged,
    schema: { ...schema, ...merged.schema },
    ...(options.length < branches.length && { nullable: true }),
  };
}

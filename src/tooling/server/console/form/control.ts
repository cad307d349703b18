// Chooses the control for each part of a JSON Schema. What fits no other gets a box of JSON.
import { isPlainObject } from "../../../../core/values/copy.js";
import type { JsonSchema } from "../../../../core/values/json.js";

export type Scalar = "text" | "number" | "digits" | "date" | "moment" | "file" | "bytes" | "json" | "textOrJson";

type Kind =
  | { kind: Scalar }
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

/** The pattern of a `BigInt`. */
export const DIGITS = "^-?\\d+$";

/** Follows a reference, unless that leads back into itself. */
function resolve(schema: JsonSchema, root: JsonSchema, seen: string[]): [JsonSchema, string[]] {
  const { $ref, ...own } = schema;
  if (typeof $ref !== "string" || seen.includes($ref)) return [schema, seen];
  const target = (root.$defs as Record<string, JsonSchema> | undefined)?.[$ref.replace("#/$defs/", "")];
  return target ? resolve({ ...target, ...own }, root, [...seen, $ref]) : [schema, seen];
}

function chooseForText({ format, pattern, contentEncoding }: JsonSchema): Scalar {
  if (contentEncoding === "base64") return "bytes";
  if (format === "date-time") return "moment";
  if (format === "date") return "date";
  return pattern === DIGITS ? "digits" : "text";
}

function chooseKind(schema: JsonSchema, build: (part: unknown) => Control): Kind {
  const { type, items, properties, required = [] } = schema;
  const options = (schema.enum ?? ("const" in schema ? [schema.const] : undefined)) as unknown[] | undefined;
  if (schema.langgraph_type === "messages") return { kind: "textOrJson" };
  if (options) return { kind: "choice", options };
  if (type === "boolean") return { kind: "choice", options: [true, false] };
  if (type === "number" || type === "integer") return { kind: "number" };
  if (type === "string") return { kind: chooseForText(schema) };
  const item = type === "array" && items && !schema.prefixItems ? build(items) : undefined;
  if (item && item.kind !== "json") return { kind: "list", item };
  if (type !== "object" || !isPlainObject(properties)) return { kind: "json" };
  const members = Object.entries(properties).map(([key, part]): [string, Control] => {
    const control = build(part);
    return [key, (required as string[]).includes(key) ? control : { ...control, optional: true }];
  });
  const isFile =
    "mimeType" in properties &&
    members.every(([key]) => ["mimeType", "data", "name"].includes(key)) &&
    members.some(([key, { kind }]) => key === "data" && kind === "bytes");
  if (isFile) return { kind: "file" };
  return members.length === 0 && schema.additionalProperties ? { kind: "json" } : { kind: "object", members };
}

/** The one schema that stands for all of a union's options, if there is one. */
function mergeOptions(options: JsonSchema[]): JsonSchema | undefined {
  if (options.length === 1) return options[0];
  if (options.every((option) => "const" in option || "enum" in option))
    return { enum: options.flatMap((option) => option.enum ?? [option.const]) };
  // "One, or a list of them" is a list.
  const list = options.length === 2 ? options.find(({ type }) => type === "array") : undefined;
  const single = options.find((option) => option !== list);
  return list && JSON.stringify(list.items) === JSON.stringify(single) ? list : undefined;
}

export function buildControl(given: JsonSchema, root = given, within: string[] = []): Control {
  const [schema, seen] = resolve(given, root, within);
  const build = (part: unknown): Control => buildControl(isPlainObject(part) ? part : {}, root, seen);
  const { anyOf, oneOf, ...own } = schema;
  const types = Array.isArray(schema.type) ? schema.type.map((type) => ({ type })) : undefined;
  const union = (anyOf ?? oneOf ?? types) as JsonSchema[] | undefined;
  if (!union) return { ...chooseKind(schema, build), schema };
  const options = union.filter(({ type }) => type !== "null");
  const merged = mergeOptions(options);
  const takesText = options.some((option) => option.type === "string" && chooseForText(option) === "text");
  const control: Control = merged ? build({ ...own, ...merged }) : { kind: takesText ? "textOrJson" : "json", schema };
  return options.length < union.length ? { ...control, nullable: true } : control;
}

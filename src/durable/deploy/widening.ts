// Whether one JSON Schema accepts all that another does. It reads what zod writes, and says no when it cannot tell.
import { fingerprint } from "../../core/values/codec.js";
import type { JsonSchema } from "../../core/values/json.js";

/** A part of a schema, and the whole in which its references are looked up. */
export interface SchemaPart {
  part: JsonSchema;
  root: JsonSchema;
}

type Covers = (now: unknown, was: unknown) => boolean;

const FLOORS = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const CEILINGS = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];
const EXACT = ["pattern", "format", "multipleOf", "uniqueItems", "contentEncoding", "not"];

const toList = <T = JsonSchema>(value: unknown): T[] => (value ?? []) as T[];
const toRecord = (value: unknown): Record<string, JsonSchema> => (value ?? {}) as Record<string, JsonSchema>;
const listValues = (schema: JsonSchema): unknown[] | undefined =>
  "const" in schema ? [schema.const] : (schema.enum as unknown[] | undefined);

function resolve(schema: JsonSchema, root: JsonSchema): JsonSchema {
  if (typeof schema.$ref !== "string") return schema;
  const keys = schema.$ref.split("/").slice(1);
  return keys.reduce((part, key) => toRecord(part[key]), root);
}

function listAlternatives(schema: JsonSchema): JsonSchema[] | undefined {
  if (Array.isArray(schema.type)) return schema.type.map((type) => ({ ...schema, type }));
  return (schema.anyOf ?? schema.oneOf) as JsonSchema[] | undefined;
}

function coversLimits(now: JsonSchema, was: JsonSchema): boolean {
  const floor = (key: string): number => Number(was[key] ?? (key === "minimum" ? was.exclusiveMinimum : undefined));
  const ceiling = (key: string): number => Number(was[key] ?? (key === "maximum" ? was.exclusiveMaximum : undefined));
  return (
    FLOORS.every((key) => !(key in now) || floor(key) >= Number(now[key])) &&
    CEILINGS.every((key) => !(key in now) || ceiling(key) <= Number(now[key])) &&
    EXACT.every((key) => !(key in now) || fingerprint(now[key]) === fingerprint(was[key]))
  );
}

/** A key that the new schema does not name would be dropped or refused, and neither is wider. */
function coversKeys(now: JsonSchema, was: JsonSchema, covers: Covers): boolean {
  const [nowKeys, wasKeys] = [toRecord(now.properties), toRecord(was.properties)];
  const [nowRest, wasRest] = [now.additionalProperties, was.additionalProperties];
  return (
    toList<string>(now.required).every((key) => toList<string>(was.required).includes(key)) &&
    Object.keys({ ...wasKeys, ...nowKeys }).every((key) =>
      covers(nowKeys[key] ?? nowRest ?? false, wasKeys[key] ?? wasRest ?? false),
    ) &&
    (wasRest === undefined ? nowRest !== false : covers(nowRest ?? false, wasRest)) &&
    covers(now.propertyNames, was.propertyNames)
  );
}

function coversEach(now: JsonSchema[], was: JsonSchema[], covers: Covers): boolean {
  return now.length === was.length && now.every((part, at) => covers(part, was[at]));
}

function coversPlain(now: JsonSchema, was: JsonSchema, covers: Covers): boolean {
  const values = listValues(now);
  if (now.type && now.type !== was.type && !(now.type === "number" && was.type === "integer")) return false;
  if (values && !listValues(was)?.every((value) => values.includes(value))) return false;
  if (now.allOf && !coversEach(toList(now.allOf), toList(was.allOf), covers)) return false;
  if (!coversLimits(now, was)) return false;
  if (now.type === "object") return coversKeys(now, was, covers);
  if (now.type !== "array") return true;
  return coversEach(toList(now.prefixItems), toList(was.prefixItems), covers) && covers(now.items, was.items);
}

/** Descriptions, titles and examples do not count. */
export function isAsWide(wider: SchemaPart, earlier: SchemaPart): boolean {
  // A recursive schema meets the same pair again. If that pair differs, its first visit finds out.
  const open: [JsonSchema, JsonSchema][] = [];

  function covers(nowPart: unknown, wasPart: unknown): boolean {
    if (wasPart === false || nowPart === false) return wasPart === false;
    const [now, was] = [resolve(toRecord(nowPart), wider.root), resolve(toRecord(wasPart), earlier.root)];
    if (open.some(([a, b]) => a === now && b === was)) return true;
    open.push([now, was]);
    const result = compare(now, was);
    open.pop();
    return result;
  }

  function compare(now: JsonSchema, was: JsonSchema): boolean {
    const [nowOptions, wasOptions] = [listAlternatives(now), listAlternatives(was)];
    if (wasOptions) return wasOptions.every((option) => covers(now, option));
    if (nowOptions) return nowOptions.some((option) => covers(option, was));
    return coversPlain(now, was, covers);
  }

  return covers(wider.part, earlier.part);
}

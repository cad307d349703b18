// Translates a zod schema for OpenAI's strict mode, and a reply back.
import { z } from "zod";
import { mapValues } from "../../../core/values/copy.js";
import type { JsonSchema } from "../../../core/values/json.js";
import { innerSchema, type Schema, zodDefinition } from "../../../core/values/schema.js";
import {
  described,
  either,
  entries,
  type Form,
  list,
  object,
  openObject,
  orNull,
  type Property,
  tuple,
} from "./forms.js";
import { scalarOf, sizeOf } from "./scalars.js";

/** Its message completes a sentence that starts with what has the schema. */
export class UnsupportedSchema extends Error {}

const ANY_JSON: z.ZodType = z.lazy(() =>
  z.union([z.string(), z.number(), z.boolean(), z.null(), z.array(ANY_JSON), z.record(z.string(), ANY_JSON)]),
);
const DEEPEST = 100;

interface Walk {
  /** The schemas being translated, outermost first. */
  open: Set<Schema>;
  /** Those that contain themselves. A form is set once its translation ends. */
  recursive: Map<Schema, { name: string; form?: Form }>;
  /** Strict mode is given up, rather than have null stand both for itself and for a key that is left out. */
  keepsAbsence: boolean;
  isStrict: boolean;
}

function isAnything(schema: Schema): boolean {
  return ["any", "unknown", "transform"].includes(zodDefinition(schema).type);
}

/** The schema that says what a wrapper accepts. */
function insideOf(schema: Schema): Schema | undefined {
  const def = zodDefinition(schema);
  if (def.type === "pipe" && isAnything(def.in)) return def.out;
  return def.type === "promise" ? undefined : innerSchema(schema);
}

export function isOptional(schema: Schema): boolean {
  const def = zodDefinition(schema);
  if (["optional", "default", "prefault", "undefined", "void"].includes(def.type)) return true;
  if (def.type === "union") return def.options.some(isOptional);
  const inner = insideOf(schema);
  return def.type !== "nonoptional" && inner !== undefined && isOptional(inner);
}

/** The keys of an object, or of an intersection of objects. */
function specOf(schema: Schema): Record<string, Schema> | undefined {
  const def = zodDefinition(schema);
  if (def.type === "object") return def.shape;
  if (def.type === "lazy" || def.type === "readonly") return specOf(innerSchema(schema) as Schema);
  const [left, right] = def.type === "intersection" ? [specOf(def.left), specOf(def.right)] : [];
  if (!left || !right) return undefined;
  const joined = mapValues(right, (part, key) => {
    const other = Object.hasOwn(left, key) ? (left[key] as Schema) : undefined;
    if (other && specOf(other) && specOf(part)) return z.intersection(other, part);
    return other && isOptional(part) ? other : part;
  });
  return { ...left, ...joined };
}

function translate(schema: Schema, at: string, walk: Walk, inUnion: boolean): Form {
  const def = zodDefinition(schema);
  const part = (inner: Schema, step = "[]"): Form => formOf(inner, `${at}${step}`, walk);
  const property = (inner: Schema, key: string | number): Property => {
    const [form, optional] = [part(inner, `.${key}`), isOptional(inner)];
    const mayBeLeftOut = walk.keepsAbsence && optional && form.fits(null);
    if (mayBeLeftOut) walk.isStrict = false;
    return { form, optional, mayBeLeftOut };
  };
  const record = (key: Schema, value: Schema, wrap: boolean): Form =>
    entries(part(key), part(value), (pairs) => Object.fromEntries(pairs), wrap);
  if (isAnything(schema)) return formOf(ANY_JSON, at, walk);
  switch (def.type) {
    case "array":
      return list(part(def.element), sizeOf(schema));
    case "set":
      return described(list(part(def.valueType), sizeOf(schema)), "No item twice.");
    case "map":
      return entries(part(def.keyType), part(def.valueType), (pairs) => pairs, inUnion);
    case "tuple":
      return tuple(def.items.map(property), def.rest ? part(def.rest) : undefined);
    case "union":
      return either(def.options.map((option) => formOf(option, at, walk, true)));
    case "nullable":
      return orNull(formOf(def.innerType, at, walk, inUnion));
    case "record": {
      const keys = def.keyType._zod.values;
      if (!keys || ("partial" in def && def.partial)) return record(def.keyType, def.valueType, inUnion);
      return object(Object.fromEntries([...keys].map((key) => [key, property(def.valueType, String(key))])));
    }
    case "object": {
      const [named, others] = [mapValues(def.shape, property), def.catchall];
      if (!others || zodDefinition(others).type === "never") return object(named);
      if (Object.keys(named).length === 0) return record(z.string(), others, inUnion);
      return isAnything(others) ? object(named) : openObject(named, record(z.string(), others, false));
    }
    case "intersection": {
      const spec = specOf(schema);
      if (spec) return object(mapValues(spec, property));
      throw new UnsupportedSchema(`has, at "${at}", an intersection of something other than objects`);
    }
    default: {
      const inner = insideOf(schema);
      const form = inner ? formOf(inner, at, walk, inUnion) : scalarOf(schema);
      if (form) return form;
      throw new UnsupportedSchema(`has, at "${at}", a ${def.type} schema, which has no JSON form`);
    }
  }
}

function formOf(schema: Schema, at: string, walk: Walk, inUnion = false): Form {
  const { open, recursive } = walk;
  if (open.has(schema)) {
    const target = recursive.get(schema) ?? { name: `part${recursive.size + 1}` };
    recursive.set(schema, target);
    return {
      json: { $ref: `#/$defs/${target.name}` },
      fits: (value) => target.form?.fits(value) ?? false,
      read: (value) => target.form?.read(value),
    };
  }
  if (open.size > DEEPEST)
    throw new UnsupportedSchema("has a lazy schema that is built anew each time, and so never ends");
  open.add(schema);
  const form = described(translate(schema, at, walk, inUnion), z.globalRegistry.get(schema)?.description);
  open.delete(schema);
  const target = recursive.get(schema);
  if (target) target.form = form;
  return form;
}

export interface StrictSchema {
  json: JsonSchema;
  /** False if `keepsAbsence` made some key optional. */
  isStrict: boolean;
  /** A reply in ordinary JSON, ready for `revive`. */
  read(value: unknown): unknown;
}

/** `name` is what an error calls the schema. Throws `UnsupportedSchema`. */
export function toStrictSchema(schema: Schema, name: string, keepsAbsence = false): StrictSchema {
  const walk: Walk = { open: new Set(), recursive: new Map(), keepsAbsence, isStrict: true };
  const form = formOf(schema, name, walk);
  // The root must be an object, so anything else becomes its one key.
  const root = form.json.type === "object" ? form : object({ input: { form } });
  const parts = [...walk.recursive.values()].map((part) => [part.name, part.form?.json]);
  const json = { ...root.json, ...(parts.length > 0 && { $defs: Object.fromEntries(parts) }) };
  const limit = limitBrokenBy(json);
  if (limit) throw new UnsupportedSchema(`has ${limit}, which is more than strict mode allows`);
  const unwrapped = (value: unknown): unknown =>
    Object.keys(Object(value)).join() === "input" ? Object(value).input : value;
  return { json, isStrict: walk.isStrict, read: root === form ? form.read : (value) => form.read(unwrapped(value)) };
}

/** The first of strict mode's limits on size that a schema breaks, in words. */
export function limitBrokenBy(root: JsonSchema): string | undefined {
  const total = { depth: 0, keys: 0, options: 0, characters: 0, longestEnum: 0 };
  const visit = (json: JsonSchema, depth: number): void => {
    const properties = (json.properties ?? {}) as Record<string, JsonSchema>;
    const [keys, options] = [Object.keys(properties), (json.enum ?? []) as unknown[]];
    const level = json.type === "object" ? depth + 1 : depth;
    total.depth = Math.max(total.depth, level);
    total.keys += keys.length;
    total.options += options.length;
    total.characters += [...keys, ...options].join("").length;
    if (options.length > 250) total.longestEnum = Math.max(total.longestEnum, options.join("").length);
    const children = [...Object.values(properties), json.items ?? [], json.anyOf ?? []].flat() as JsonSchema[];
    for (const child of children) visit(child, level);
  };
  for (const json of [root, ...Object.values(root.$defs ?? {})]) visit(json as JsonSchema, 0);
  if (total.depth > 10) return "objects nested more than 10 deep in the request";
  if (total.keys > 5000) return "over 5,000 keys";
  if (total.options > 1000) return "over 1,000 enum values";
  if (total.longestEnum > 15_000) return "an enum of over 15,000 characters";
  return total.characters > 120_000 ? "over 120,000 characters of keys and enum values" : undefined;
}

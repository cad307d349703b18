// How values and schemas look as JSON: a date is ISO text, a BigInt is digits and bytes are base64.

import { z } from "zod";
import { fingerprint } from "./codec.js";
import { bytesOf, isPlainObject, mapValues } from "./copy.js";
import { describeBytes, isFile } from "./files.js";
import { anywhere, bytesClassOf, isEndless, mayBeOmitted, type Schema, zodDefinition } from "./schema.js";

export type JsonSchema = Record<string, unknown>;

/** `holder` is the object of which the bytes are a property. */
type ShowBytes = (bytes: Buffer, holder: unknown) => unknown;

/** Bare bytes up to this length may be a hash or a key, which a person wants to see. */
const LONGEST_SHOWN = 256;

export function toJsonWith(value: unknown, showBytes: ShowBytes, holder?: unknown): unknown {
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  if (typeof value !== "object" || value === null) return value;
  if (isPlainObject(value)) return mapValues(value, (part) => toJsonWith(part, showBytes, value));
  if (Array.isArray(value) || value instanceof Set || value instanceof Map)
    return Array.from(value as Iterable<unknown>, (item) => toJsonWith(item, showBytes));
  if (value instanceof Date) return value.toJSON();
  if (value instanceof RegExp || value instanceof URL) return String(value);
  const bytes = bytesOf(value);
  return bytes ? showBytes(bytes, holder) : value;
}

export function toJson(value: unknown): unknown {
  return toJsonWith(value, (bytes) => bytes.toString("base64"));
}

/** JSON for a person to read, with the size of a file in place of its bytes. */
export function toShownJson(value: unknown): unknown {
  return toJsonWith(value, (bytes, holder) =>
    isFile(holder) || bytes.length > LONGEST_SHOWN ? describeBytes(bytes) : bytes.toString("base64"),
  );
}

/** A value as a model reads it: text as it is, and anything else as JSON, which only describes its bytes. */
export function toText(value: unknown, showBytes: ShowBytes = describeBytes): string {
  return typeof value === "string" ? value : (JSON.stringify(toJsonWith(value, showBytes)) ?? "");
}

function standIn(schema: Schema, io: "input" | "output"): JsonSchema | undefined {
  const def = zodDefinition(schema);
  const inner = (part: Schema): JsonSchema => toJsonSchema(part, io);
  if (io === "input" && z.globalRegistry.get(schema)?.langgraph_type === "messages")
    return { type: ["array", "string"] };
  if (def.type === "date") return { type: "string", format: "date-time" };
  if (def.type === "bigint") return { type: "string", pattern: "^-?\\d+$" };
  if (bytesClassOf(schema)) return { type: "string", contentEncoding: "base64" };
  if (def.type === "set") return { type: "array", uniqueItems: true, items: inner(def.valueType) };
  if (def.type !== "map") return undefined;
  return { type: "array", items: { type: "array", prefixItems: [inner(def.keyType), inner(def.valueType)] } };
}

const converting = new Set<Schema>();

/** Never throws: a part that JSON Schema cannot express accepts anything, and zod still checks it. */
export function toJsonSchema(schema: Schema, io: "input" | "output" = "input"): JsonSchema {
  if (converting.has(schema) || isEndless(schema)) return {};
  converting.add(schema);
  try {
    const { $schema: _, ...json } = z.toJSONSchema(schema, {
      io,
      unrepresentable: "any",
      override: ({ zodSchema, jsonSchema }) => void Object.assign(jsonSchema, standIn(zodSchema, io)),
    });
    return json;
  } catch {
    return {};
  } finally {
    converting.delete(schema);
  }
}

const prints = new WeakMap<Schema, string>();

/** A default's value is left out, since one that is computed differs each time, and so is the order of keys. */
function steady(json: unknown, isKeyword = true): unknown {
  if (Array.isArray(json)) return json.map((part) => steady(part));
  if (!isPlainObject(json)) return json;
  return mapValues(json, (part, key) => {
    if (isKeyword && key === "default") return true;
    if (isKeyword && key === "required" && Array.isArray(part)) return new Set(part);
    return steady(part, !isKeyword || key !== "properties");
  });
}

/** JSON Schema leaves out refinements, and limits on dates and sets. Their kinds show when one is added or removed. */
function checksIn(schema: Schema): string[] {
  const kinds: string[] = [];
  anywhere((part) => {
    for (const { check } of (zodDefinition(part).checks ?? []).map(({ _zod }) => _zod.def))
      if (check === "custom" || !kinds.includes(check)) kinds.push(check);
    return false;
  })(schema);
  return kinds.sort();
}

/** Changes when a schema does, short of the code inside a refinement or a transform. */
export function schemaFingerprint(schema: Schema | undefined): string {
  if (!schema) return "";
  let print = prints.get(schema);
  if (print === undefined) {
    const sides = JSON.stringify([toJsonSchema(schema, "input"), toJsonSchema(schema, "output")]);
    print = fingerprint([steady(JSON.parse(sides)), mayBeOmitted(schema), checksIn(schema)]).slice(0, 16);
    prints.set(schema, print);
  }
  return print;
}

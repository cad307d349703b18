import { z } from "zod";
import { binaryOf, isPlainObject, MAX_DIGITS, mapValues, TOO_MANY_DIGITS, Unstorable } from "./copy.js";
import { anywhere, bytesClassOf, innerSchema, listOptions, type Schema, zodDefinition } from "./schema.js";

const BEYOND_JSON = new Set(["date", "bigint", "map", "set", "nan"]);
const needsReviving = anywhere((schema) => BEYOND_JSON.has(zodDefinition(schema).type) || !!bytesClassOf(schema));

// A time with no zone is left as text, and so refused: it would mean another moment on another machine.
const isoDate = z.union([
  z.iso.date(),
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
]);
const base64 = z.base64();

function accepts(schema: Schema, value: unknown): boolean {
  try {
    return z.safeParse(schema, value).success;
  } catch {
    return false;
  }
}

/** Turns the JSON form of dates, BigInts, bytes, maps and sets into what `schema` expects. All else is left for it to judge. */
export function revive(schema: Schema, json: unknown): unknown {
  if (!needsReviving(schema)) return json;
  const def = zodDefinition(schema);
  const list = Array.isArray(json) ? (json as unknown[]) : undefined;
  switch (def.type) {
    case "date":
      return accepts(isoDate, json) ? new Date(json as string) : json;
    case "bigint":
      if (!(typeof json === "string" && /^-?\d+$/.test(json)))
        return Number.isSafeInteger(json) ? BigInt(json as number) : json;
      if (json.replace("-", "").length > MAX_DIGITS) throw new Unstorable(TOO_MANY_DIGITS);
      return BigInt(json);
    case "nan":
      return json === "NaN" ? Number.NaN : json;
    case "array":
      return list?.map((item) => revive(def.element, item)) ?? json;
    case "set":
      return list ? new Set(list.map((item) => revive(def.valueType, item))) : json;
    case "map": {
      const pairs = isPlainObject(json) ? Object.entries(json) : list;
      if (!pairs?.every((pair): pair is unknown[] => Array.isArray(pair) && pair.length === 2)) return json;
      return new Map(pairs.map(([key, value]) => [revive(def.keyType, key), revive(def.valueType, value)]));
    }
    case "tuple":
      return list?.map((item, index) => reviveIf(def.items[index] ?? def.rest, item)) ?? json;
    case "object":
      if (!isPlainObject(json)) return json;
      return mapValues(json, (item, key) =>
        reviveIf(Object.hasOwn(def.shape, key) ? def.shape[key] : def.catchall, item),
      );
    case "record":
      return isPlainObject(json) ? mapValues(json, (item) => revive(def.valueType, item)) : json;
    case "intersection":
      return revive(def.right, revive(def.left, json));
    case "union":
      return reviveUnion(listOptions(def, json), json);
    default: {
      const bytes = bytesClassOf(schema);
      if (bytes) return accepts(base64, json) ? binaryOf(bytes, Buffer.from(json as string, "base64")) : json;
      return reviveIf(innerSchema(schema), json);
    }
  }
}

function reviveUnion(options: readonly Schema[], json: unknown): unknown {
  if (options.length === 1) return reviveIf(options[0], json);
  let refusal: unknown;
  for (const option of options) {
    try {
      const revived = revive(option, json);
      if (accepts(option, revived)) return revived;
    } catch (error) {
      // What is past a limit for one option may suit another.
      if (!(error instanceof Unstorable)) throw error;
      refusal = error;
    }
  }
  if (refusal) throw refusal;
  return json;
}

function reviveIf(schema: Schema | null | undefined, json: unknown): unknown {
  return schema ? revive(schema, json) : json;
}

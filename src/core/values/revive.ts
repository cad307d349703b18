import { z } from "zod";
import {
  binaryOf,
  checkSize,
  isLargeInteger,
  isPlainObject,
  MAX_DIGITS,
  mapValues,
  TOO_MANY_DIGITS,
  Unstorable,
} from "./copy.js";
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

const TOO_LARGE_FOR_NUMBER =
  "is an integer too large for a number to hold exactly. Its schema must take it as text or as a BigInt.";

/** A large integer becomes a number only if that number is written with the same digits, as 10^18 is. */
export function narrowInteger(value: unknown): unknown {
  if (!isLargeInteger(value)) return value;
  const number = Number(value);
  return number.toLocaleString("en-US", { useGrouping: false }) === String(value) ? number : value;
}

/** Runs `read` on one part of a value, and tells a refusal where that part is. */
function atKey<T>(key: PropertyKey, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof Unstorable) error.path.unshift(key);
    throw error;
  }
}

/**
 * Turns the JSON form of dates, BigInts, bytes, maps and sets into what `schema` expects. All else is left for it to
 * judge. Throws `Unstorable` for a value past a limit, or an integer that the schema would round.
 */
export function revive(schema: Schema, json: unknown, { hasLargeInteger } = checkSize(json)): unknown {
  return revivePart(schema, json, hasLargeInteger);
}

/** Without `everywhere`, only the parts that JSON lacks are visited. */
function revivePart(schema: Schema | null | undefined, json: unknown, everywhere: boolean): unknown {
  if (!schema || !(everywhere || needsReviving(schema))) return json;
  const def = zodDefinition(schema);
  const list = Array.isArray(json) ? (json as unknown[]) : undefined;
  const whole = (inner: Schema | undefined, item: unknown): unknown => revivePart(inner, item, everywhere);
  const part = (inner: Schema | null | undefined, item: unknown, key: PropertyKey): unknown =>
    atKey(key, () => revivePart(inner, item, everywhere));
  switch (def.type) {
    case "number":
      if (isLargeInteger(narrowInteger(json))) throw new Unstorable(TOO_LARGE_FOR_NUMBER);
      return narrowInteger(json);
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
      return list?.map((item, at) => part(def.element, item, at)) ?? json;
    case "set":
      return list ? new Set(list.map((item, at) => part(def.valueType, item, at))) : json;
    case "map": {
      const pairs = isPlainObject(json) ? Object.entries(json) : list;
      if (!pairs?.every((pair): pair is unknown[] => Array.isArray(pair) && pair.length === 2)) return json;
      return new Map(pairs.map(([key, value]) => [whole(def.keyType, key), whole(def.valueType, value)]));
    }
    case "tuple":
      return list?.map((item, at) => part(def.items[at] ?? def.rest, item, at)) ?? json;
    case "object":
      if (!isPlainObject(json)) return json;
      return mapValues(json, (item, key) =>
        part(Object.hasOwn(def.shape, key) ? def.shape[key] : def.catchall, item, key),
      );
    case "record":
      return isPlainObject(json) ? mapValues(json, (item, key) => part(def.valueType, item, key)) : json;
    case "intersection":
      return whole(def.right, whole(def.left, json));
    case "union":
      return reviveUnion(listOptions(def, json), json, everywhere);
    default: {
      const bytes = bytesClassOf(schema);
      if (bytes) return accepts(base64, json) ? binaryOf(bytes, Buffer.from(json as string, "base64")) : json;
      return whole(innerSchema(schema), json);
    }
  }
}

function reviveUnion(options: readonly Schema[], json: unknown, everywhere: boolean): unknown {
  if (options.length === 1) return revivePart(options[0], json, everywhere);
  let refusal: unknown;
  for (const option of options) {
    try {
      const revived = revivePart(option, json, everywhere);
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

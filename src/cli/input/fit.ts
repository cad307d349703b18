// What a schema would lose without a word: a misspelled key inside a field, and the digits of a huge integer.

import { isPlainObject, mapValues, type Values } from "../../serialization/copy.js";
import { innerSchema, type Schema, zodDefinition } from "../../serialization/schema.js";
import type { Fields } from "../../state/field.js";
import { didYouMean, quoted } from "../../text/wording.js";
import { wrongCall } from "../outcome.js";
import { note } from "../terminal.js";

function unknownKey(key: string, shape: object, given: Values, strict: boolean, place: string): void {
  const absent = Object.keys(shape).filter((name) => !Object.hasOwn(given, name));
  // Any short key is within two edits of any other.
  const slip = key.length > 3 ? didYouMean(key, absent) : "";
  const hint = slip || didYouMean(key, Object.keys(shape)) || ` Expected only ${quoted(Object.keys(shape))}.`;
  if (strict || slip) throw wrongCall(`"${place}" has no field "${key}".${hint}`);
  note(`Warning: "${place}" has no field "${key}", so it is left out.${hint}`);
}

function fitInteger(type: string, value: bigint, place: string): unknown {
  if (type !== "number" && type !== "string") return value;
  const number = Number(value);
  if (type === "number" && Number.isFinite(number) && BigInt(number) === value) return number;
  const fix = type === "string" ? "Put it in quotes." : "Declare the field as z.bigint() or z.string().";
  throw wrongCall(`"${place}" is an integer too large for a number to hold exactly. ${fix}`);
}

function fitPart(schema: Schema | null | undefined, value: unknown, place: string): unknown {
  if (!schema) return value;
  const def = zodDefinition(schema);
  // A preprocessor may rename keys.
  if (def.type === "pipe" && zodDefinition(def.in).type === "transform" && typeof value !== "bigint") return value;
  const inner = innerSchema(schema);
  if (inner) return fitPart(inner, value, place);
  if (typeof value === "bigint") return fitInteger(def.type, value, place);
  if (Array.isArray(value)) {
    const itemAt = (at: number): Schema | null | undefined =>
      def.type === "array" ? def.element : def.type === "tuple" ? (def.items[at] ?? def.rest) : undefined;
    return value.map((item, at) => fitPart(itemAt(at), item, `${place}[${at}]`));
  }
  if (!isPlainObject(value)) return value;
  if (def.type === "record") return mapValues(value, (item, key) => fitPart(def.valueType, item, `${place}.${key}`));
  if (def.type === "union" && "discriminator" in def) {
    const tag = String(def.discriminator);
    return fitPart(
      def.options.find((option) => option._zod.propValues?.[tag]?.has(value[tag] as string)),
      value,
      place,
    );
  }
  if (def.type !== "object") return value;
  const strict = !!def.catchall && zodDefinition(def.catchall).type === "never";
  return mapValues(value, (item, key) => {
    const known = Object.hasOwn(def.shape, key);
    if (!known && (strict || !def.catchall)) unknownKey(key, def.shape, value, strict, place);
    return fitPart(known ? def.shape[key] : def.catchall, item, `${place}.${key}`);
  });
}

/** Looks inside each field. The library judges the outer keys, and everything else. */
export function fitted(fields: Fields, values: unknown): unknown {
  if (!isPlainObject(values)) return values;
  return mapValues(values, (value, name) =>
    Object.hasOwn(fields, name) ? fitPart(fields[name]?.schema, value, name) : value,
  );
}

import type { Field, Fields } from "../state/field.js";
import { mapValues, type Values } from "../values/copy.js";
import { type Censor, type Parsed, parseValue } from "../values/parse.js";
import { hasOpenKeys, listKeyNames, type Schema } from "../values/schema.js";
import { MASK, Secrets } from "./secrets.js";
import type { KeyNames } from "./spellings.js";

/** For a schema with a record in it: the keys that it names. Every other key of its value is data. */
export function findKeyNames(schema: Schema): KeyNames {
  return hasOpenKeys(schema) ? listKeyNames(schema) : undefined;
}

/** The sensitive fields by name, each with what `findKeyNames` gives for it. */
export type SensitiveFields = ReadonlyMap<string, KeyNames>;

export function findSensitiveFields(fields: Fields): Map<string, KeyNames> {
  const sensitive = Object.entries(fields).filter(([, field]) => field?.sensitive);
  return new Map(sensitive.map(([name, { schema }]) => [name, findKeyNames(schema)]));
}

/** A place inside a sensitive value shows the keys that its schema names, and the positions in its lists. */
export function createCensor(schema: Schema, raw: unknown): Censor {
  let secrets: Secrets | undefined;
  return {
    text: (words) => {
      // Not before it is needed, by when the value is known to be within the limits.
      secrets ??= new Secrets().add(raw, findKeyNames(schema));
      return secrets.redact(words);
    },
    path: (keys) => {
      const names: PropertyKey[] = listKeyNames(schema);
      let holder = raw;
      return keys.map((key) => {
        // A map can arrive as a list of pairs, and zod then gives its key where a position would be.
        const isPosition = typeof key === "number" && Array.isArray(holder) && key < holder.length;
        holder = holder instanceof Map ? holder.get(key) : (holder as Values | undefined)?.[key as string];
        return isPosition || names.includes(key) ? key : MASK;
      });
    },
  };
}

/** Parses a field's value. The faults of a sensitive one name the field, and show nothing of the value. */
export function parseField(
  name: string,
  { schema, sensitive }: Pick<Field, "schema" | "sensitive">,
  raw: unknown,
  json = false,
): Promise<Parsed> {
  return parseValue(name, schema, raw, json, sensitive ? createCensor(schema, raw) : undefined);
}

export function maskFields(values: Values, sensitive: SensitiveFields, allowed: readonly string[] = []): Values {
  return mapValues(values, (value, name) => (sensitive.has(name) && !allowed.includes(name) ? MASK : value));
}

// The shapes that strict mode has, and how the ones it lacks are written in them and read back.
import { isPlainObject, mapValues, type Values } from "../../../core/values/copy.js";
import type { JsonSchema } from "../../../core/values/json.js";

/** How one schema is put to a model. */
export interface Form {
  json: JsonSchema;
  /** Whether a value has this shape, which picks among the options of a union. */
  fits(value: unknown): boolean;
  /** The value's ordinary JSON form. One that is already so, or that fits nothing, is left for zod to judge. */
  read(value: unknown): unknown;
}

export interface Property {
  form: Form;
  optional?: boolean;
  /** Null is a value of its own here, so it cannot stand for the key's absence. */
  mayBeLeftOut?: boolean;
}

export function scalar(json: JsonSchema & { type: string; enum?: unknown[] }): Form {
  const type = json.type === "integer" ? "number" : json.type;
  const typeOf = (value: unknown): string =>
    value === null ? "null" : typeof value === "bigint" ? "number" : typeof value;
  const fits = (value: unknown): boolean => json.enum?.includes(value) ?? typeOf(value) === type;
  return { json, fits, read: (value) => value };
}

export const NULL = scalar({ type: "null" });

export function described(form: Form, description: string | undefined): Form {
  const own = form.json.description as string | undefined;
  if (!description || own?.startsWith(description)) return form;
  // A reference may have no other keyword beside it.
  const json = form.json.$ref ? { anyOf: [form.json] } : form.json;
  return { ...form, json: { ...json, description: own ? `${description} ${own}` : description } };
}

export function either(forms: Form[]): Form {
  if (forms.length === 1) return forms[0] as Form;
  const options = forms.flatMap(({ json }) => (json.anyOf && !json.description ? json.anyOf : json));
  return {
    json: { anyOf: [...new Set(options)] },
    fits: (value) => forms.some((form) => form.fits(value)),
    read: (value) => (forms.find((form) => form.fits(value)) ?? NULL).read(value),
  };
}

export function orNull(form: Form): Form {
  const { description, ...json } = form.json;
  const nullable = (json.anyOf as JsonSchema[] | undefined)?.includes(NULL.json) || json.type === "null";
  if (nullable) return form;
  // Whatever is not null is read as the form, so that a fault is reported where it is and nowhere else.
  return described({ ...either([{ ...form, json }, NULL]), read: form.read }, description as string | undefined);
}

export function list(item: Form, bounds: JsonSchema = {}): Form {
  return {
    json: { type: "array", items: item.json, ...bounds },
    fits: (value) => Array.isArray(value) && value.every(item.fits),
    read: (value) => (Array.isArray(value) ? value.map(item.read) : value),
  };
}

/** Every key is required in strict mode, so null stands for one that is left out. */
export function object(properties: Record<string, Property>): Form {
  const find = (key: string): Property | undefined => (Object.hasOwn(properties, key) ? properties[key] : undefined);
  const absent = (key: string, value: unknown): boolean =>
    value === null && find(key)?.optional === true && !find(key)?.form.fits(null);
  return {
    json: {
      type: "object",
      properties: mapValues(properties, ({ form, optional }) => (optional ? orNull(form) : form).json),
      required: Object.keys(properties).filter((key) => !find(key)?.mayBeLeftOut),
      additionalProperties: false,
    },
    fits: (value) =>
      isPlainObject(value) &&
      Object.entries(properties).every(([key, { optional }]) => optional || Object.hasOwn(value, key)) &&
      Object.entries(value).every(([key, item]) => absent(key, item) || find(key)?.form.fits(item)),
    read: (value) => {
      if (!isPlainObject(value)) return value;
      const present = Object.entries(value).filter(([key, item]) => !absent(key, item));
      return Object.fromEntries(present.map(([key, item]) => [key, (find(key)?.form ?? NULL).read(item)]));
    },
  };
}

/** A list of `{ key, value }`, which `gather` makes a record or a map of. With `wrap`, no list is mistaken for it. */
export function entries(key: Form, value: Form, gather: (pairs: unknown[][]) => unknown, wrap: boolean): Form {
  const pairs = list(object({ key: { form: key }, value: { form: value } }));
  const isPair = (item: unknown): item is Values =>
    isPlainObject(item) && Object.keys(item).sort().join() === "key,value";
  const pairsIn = (given: unknown): Values[] | undefined => {
    const found = wrap && isPlainObject(given) && Object.keys(given).length === 1 ? given.entries : given;
    return Array.isArray(found) && found.every(isPair) ? found : undefined;
  };
  const form = wrap ? object({ entries: { form: pairs } }) : pairs;
  return {
    json: form.json,
    fits: (given) => form.fits(given) || (isPlainObject(given) && Object.values(given).every(value.fits)),
    read: (given) => {
      const found = pairsIn(given);
      if (found) return gather(found.map((pair) => [key.read(pair.key), value.read(pair.value)]));
      return isPlainObject(given) ? mapValues(given, value.read) : given;
    },
  };
}

/** An object with a key for each position: `item1`, `item2` and so on, then `rest`. */
export function tuple(items: Property[], rest: Form | undefined): Form {
  const keys = items.map((_, index) => `item${index + 1}`);
  const named = Object.fromEntries(items.map((item, index) => [keys[index], item]));
  const form = object({ ...named, ...(rest && { rest: { form: list(rest) } }) });
  const at = (index: number): Form => items[index]?.form ?? rest ?? NULL;
  return {
    json: form.json,
    fits: (value) => (Array.isArray(value) ? value.every((item, index) => at(index).fits(item)) : form.fits(value)),
    read: (value) => {
      if (Array.isArray(value)) return value.map((item, index) => at(index).read(item));
      if (!isPlainObject(value) || !Object.keys(value).every((key) => keys.includes(key) || key === "rest"))
        return value;
      const read = form.read(value) as Values;
      const all = keys.map((key) => read[key]).concat(read.rest ?? []);
      return all.slice(0, all.findLastIndex((item) => item !== undefined) + 1);
    },
  };
}

/** An object with named keys, and any others under `otherKeys`. */
export function openObject(properties: Record<string, Property>, others: Form): Form {
  const form = object({ ...properties, otherKeys: { form: others, optional: true } });
  return {
    ...form,
    read: (value) => {
      if (!isPlainObject(value)) return value;
      const { otherKeys = {}, ...named } = form.read(value) as Values;
      return isPlainObject(otherKeys) ? { ...otherKeys, ...named } : value;
    },
  };
}

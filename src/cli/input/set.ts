// `--set a.b=value`. The field's schema says whether the value is text or JSON, so "007" stays as it was typed.
import { isPlainObject, MAX_DEPTH, mapValues, setKey, TOO_DEEP } from "../../serialization/copy.js";
import type { JsonSchema } from "../../serialization/json.js";
import { didYouMean, quoted, shorten } from "../../text/wording.js";
import { wrongCall } from "../outcome.js";
import { choicesOf, optionsOf, propertiesOf } from "./forms.js";
import { parseJson } from "./json.js";
import { decode, readSource } from "./text.js";

/** A key, or a place in a list. */
type Key = string | number;

function partsAt(schema: JsonSchema, key: string): unknown[] {
  if (schema.type === "array")
    return /^\d+$/.test(key) ? [(schema.prefixItems as unknown[])?.[Number(key)] ?? schema.items ?? {}] : [];
  if (schema.type !== "object") return schema.type ? [] : [{}];
  if (Object.hasOwn(propertiesOf(schema), key)) return [propertiesOf(schema)[key]];
  return isPlainObject(schema.additionalProperties) ? [schema.additionalProperties] : [];
}

function locate(root: JsonSchema, name: string): { path: Key[]; options: JsonSchema[] } {
  const keys = Object.hasOwn(propertiesOf(root), name) ? [name] : name.replace(/\[(\d+)\]/g, ".$1").split(".");
  if (keys.length > MAX_DEPTH) throw wrongCall(`--set ${keys[0]} ${TOO_DEEP}`);
  const path: Key[] = [];
  let options = optionsOf(root, root);
  for (const key of keys) {
    const inner = options
      .flatMap((option) => partsAt(option, key))
      .flatMap((part) => optionsOf(part as JsonSchema, root));
    if (inner.length === 0) {
      const known = new Set(options.flatMap((option) => Object.keys(propertiesOf(option))));
      const hint = didYouMean(key, known) || (known.size > 0 ? ` Expected ${quoted(known, "or")}.` : "");
      throw wrongCall(
        `--set ${shorten(name)}: ${path.length > 0 ? `"${path.join(".")}" has` : "there is"} no field "${shorten(key)}".${hint}`,
      );
    }
    path.push(/^\d+$/.test(key) && options.some(({ type }) => type === "array") ? Number(key) : key);
    options = inner;
  }
  return { path, options };
}

function typed(text: string, options: JsonSchema[], subject: string): unknown {
  const allows = (...types: unknown[]): boolean => options.some(({ type }) => types.includes(type));
  const word = text.trim();
  if (options.some((option) => option.type === "string" && !choicesOf(option))) {
    return options.every(({ format, pattern }) => format || pattern) ? text.replace(/\r?\n$/, "") : text;
  }
  if (options.some((option) => choicesOf(option)?.includes(word))) return word;
  if (allows("boolean") && /^(true|false)$/i.test(word)) return word.toLowerCase() === "true";
  const json = allows("number", "integer") ? word.replace(/^\+?(-?)0*(?=\d)/, "$1") : text;
  try {
    return parseJson(json, subject);
  } catch (error) {
    if (allows("object", "array")) throw error;
    // The field's own schema refuses it, and says what it expected.
    return text;
  }
}

async function valueFrom(given: string, options: JsonSchema[], name: string): Promise<unknown> {
  if (!/^@[^@]/.test(given)) return typed(given.replace(/^@@/, "@"), options, `The value of --set ${name}`);
  const { bytes, subject } = await readSource(given.slice(1));
  if (options.some(({ contentEncoding }) => contentEncoding === "base64")) return bytes.toString("base64");
  return typed(decode(bytes, subject), options, subject);
}

/** Copies along the path, so that a workflow's sample stays as it was. */
function laidOver(base: unknown, [key, ...rest]: Key[], value: unknown, name: string): unknown {
  if (key === undefined) return value;
  if (typeof key === "number" || (Array.isArray(base) && /^\d+$/.test(key))) {
    const [list, at] = [Array.isArray(base) ? [...base] : [], Number(key)];
    if (at > list.length)
      throw wrongCall(`--set ${name}: the list's next item is number ${list.length}, counting from 0.`);
    list[at] = laidOver(list[at], rest, value, name);
    return list;
  }
  const object = isPlainObject(base) ? mapValues(base, (part) => part) : {};
  setKey(object, key, laidOver(Object.hasOwn(object, key) ? object[key] : undefined, rest, value, name));
  return object;
}

export async function withSets(base: unknown, sets: string[], schema: JsonSchema): Promise<unknown> {
  // Anything but an object is left for the workflow to refuse.
  if (!isPlainObject(base)) return base;
  let result: unknown = base;
  for (const set of sets) {
    const at = set.indexOf("=");
    if (at < 1) throw wrongCall("--set takes field=value or field=@file, with no space around the =.");
    const name = set.slice(0, at);
    const { path, options } = locate(schema, name);
    result = laidOver(result, path, await valueFrom(set.slice(at + 1), options, name), name);
  }
  return result;
}

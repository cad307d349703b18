// `--set a.b=value`. The field's schema says whether the value is text or JSON, so "007" stays as it was typed.

import { basename } from "node:path";
import { buffer } from "node:stream/consumers";
import { lookup } from "mime-types";
import { invalidInput } from "../../../core/errors.js";
import { decodeText, readBytes } from "../../../core/text/files.js";
import { didYouMean, quoted, shorten } from "../../../core/text/wording.js";
import { isPlainObject, MAX_DEPTH, mapValues, setKey, TOO_DEEP } from "../../../core/values/copy.js";
import type { JsonSchema } from "../../../core/values/json.js";
import { parseJson } from "../../../core/values/parse-json.js";
import { SchemaNode } from "../../schema-node.js";
import { note } from "../terminal.js";

let stdinRead = false;

/** A file, or standard input for `-`. */
export async function readSource(path: string): Promise<{ bytes: Buffer; subject: string }> {
  if (path !== "-") return { bytes: readBytes(path), subject: `"${path}"` };
  if (stdinRead) throw invalidInput("Standard input can be read only once. Name a file for the other value.");
  stdinRead = true;
  if (process.stdin.isTTY) note("Reading standard input. End it with Ctrl-D.");
  return { bytes: await buffer(process.stdin), subject: "Standard input" };
}

/** A key, or a place in a list. */
type Key = string | number;

function locate(root: SchemaNode, name: string): { path: Key[]; options: SchemaNode[] } {
  const keys = root.members.some(({ key }) => key === name) ? [name] : name.replace(/\[(\d+)\]/g, ".$1").split(".");
  if (keys.length > MAX_DEPTH) throw invalidInput(`--set ${keys[0]} ${TOO_DEEP}`);
  const path: Key[] = [];
  let options = root.listOptions();
  for (const key of keys) {
    const inner = options.flatMap((option) => option.at(key)?.listOptions() ?? []);
    if (inner.length === 0) {
      const known = new Set(options.flatMap(({ members }) => members.map((member) => member.key)));
      const hint = didYouMean(key, known) || (known.size > 0 ? ` Expected ${quoted(known, "or")}.` : "");
      throw invalidInput(
        `--set ${shorten(name)}: ${path.length > 0 ? `"${path.join(".")}" has` : "there is"} no field "${shorten(key)}".${hint}`,
      );
    }
    path.push(/^\d+$/.test(key) && options.some(({ type }) => type === "array") ? Number(key) : key);
    options = inner;
  }
  return { path, options };
}

function parseValue(text: string, options: SchemaNode[], subject: string): unknown {
  const allows = (...types: unknown[]): boolean => options.some(({ type }) => types.includes(type));
  const word = text.trim();
  if (options.some((option) => option.type === "string" && !option.choices)) {
    return options.every(({ schema }) => schema.format || schema.pattern) ? text.replace(/\r?\n$/, "") : text;
  }
  if (options.some((option) => option.choices?.includes(word))) return word;
  if (allows("boolean") && /^(true|false)$/i.test(word)) return word.toLowerCase() === "true";
  const json = allows("number", "integer") ? word.replace(/^\+?(-?)0*(?=\d)/, "$1") : text;
  try {
    return parseJson(json, subject);
  } catch (error) {
    if (options.some(({ schema }) => schema.format === "file"))
      throw invalidInput(`${subject} must be a file. Put @ before its path.`);
    if (allows("object", "array")) throw error;
    // The field's own schema refuses it, and says what it expected.
    return text;
  }
}

async function readValue(given: string, options: SchemaNode[], name: string): Promise<unknown> {
  if (!/^@[^@]/.test(given)) return parseValue(given.replace(/^@@/, "@"), options, `The value of --set ${name}`);
  const { bytes, subject } = await readSource(given.slice(1));
  if (options.some(({ schema }) => schema.format === "file")) {
    const name = basename(given.slice(1));
    const mimeType = lookup(name) || "application/octet-stream";
    return { mimeType, data: bytes.toString("base64"), ...(name !== "-" && { name }) };
  }
  if (options.some(({ textKind }) => textKind === "bytes")) return bytes.toString("base64");
  return parseValue(decodeText(bytes, subject), options, subject);
}

/** Copies along the path, so that a workflow's sample stays as it was. */
function setAtPath(base: unknown, [key, ...rest]: Key[], value: unknown, name: string): unknown {
  if (key === undefined) return value;
  if (typeof key === "number" || (Array.isArray(base) && /^\d+$/.test(key))) {
    const [list, at] = [Array.isArray(base) ? [...base] : [], Number(key)];
    if (at > list.length)
      throw invalidInput(`--set ${name}: the list's next item is number ${list.length}, counting from 0.`);
    list[at] = setAtPath(list[at], rest, value, name);
    return list;
  }
  const object = isPlainObject(base) ? mapValues(base, (part) => part) : {};
  setKey(object, key, setAtPath(Object.hasOwn(object, key) ? object[key] : undefined, rest, value, name));
  return object;
}

export async function applySets(base: unknown, sets: string[], schema: JsonSchema): Promise<unknown> {
  // Anything but an object is left for the workflow to refuse.
  if (!isPlainObject(base)) return base;
  let result: unknown = base;
  for (const set of sets) {
    const at = set.indexOf("=");
    if (at < 1) throw invalidInput("--set takes field=value or field=@file, with no space around the =.");
    const name = set.slice(0, at);
    const { path, options } = locate(new SchemaNode(schema), name);
    result = setAtPath(result, path, await readValue(set.slice(at + 1), options, name), name);
  }
  return result;
}

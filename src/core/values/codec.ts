// The stored form of a value: JSON, with `{"$": tag, "v": payload}` for whatever JSON would lose.
import { describeType } from "../text/wording.js";
import { binaryOf, bytesOf, isMessage, isPlainObject, MAX_DEPTH, TOO_DEEP, Unstorable, type Values } from "./copy.js";
import {
  hashText,
  joinItems,
  refer,
  referIfLong,
  splitForFingerprint,
  splitList,
  splitMessages,
  tagged,
} from "./parts.js";

const CACHED_LENGTH = 4096;
/** Room for the records that Baton wraps around a value of the greatest depth. */
const DEPTH_LIMIT = MAX_DEPTH * 4;

export interface EncodeOptions {
  /** Receives each large part; the text then holds a reference to it. */
  parts?: Map<string, string>;
  /** Equal values give equal text, whatever the order of their keys. */
  sorted?: boolean;
  /** Gives a `[tag, payload]` for an object that the codec does not know. */
  extend?: (value: unknown) => [string, unknown] | undefined;
}

export interface DecodeOptions {
  parts?: ReadonlyMap<string, string>;
  /** Large parts already decoded, for a reader that changes nothing. Without it only text is shared. */
  shared?: Map<string, unknown>;
  extend?: (tag: string, payload: unknown) => unknown;
}

type Part = { value: string; text: string; hash: string };
let recent = new WeakRef<Part[]>([]);

/** A step's long text is encoded for its audit entry, a checkpoint and its reader, one right after another. */
function partFor(value: string): Part {
  const known = recent.deref() ?? [];
  let found = known.find((part) => part.value === value);
  if (!found) {
    const text = JSON.stringify(value);
    found = { value, text, hash: hashText(text) };
    recent = new WeakRef([found, ...known.slice(0, 3)]);
  }
  return found;
}

function list(items: string[], { parts, sorted }: EncodeOptions): string {
  return parts ? (sorted ? splitForFingerprint : splitList)(items, parts) : joinItems(items);
}

function unordered(items: string[], options: EncodeOptions): string {
  return list(options.sorted ? items.sort() : items, options);
}

function pairs(entries: Iterable<[unknown, unknown]>, options: EncodeOptions, depth: number): string[] {
  return Array.from(entries, ([key, item]) => `[${encodeAt(key, options, depth)},${encodeAt(item, options, depth)}]`);
}

/** `depth` is that of the value's own parts. */
function objectText(value: unknown, options: EncodeOptions, depth: number): string {
  if (depth > DEPTH_LIMIT) throw new Unstorable(TOO_DEEP);
  if (Array.isArray(value)) {
    const items = Array.from(value, (item) => encodeAt(item, options, depth));
    // A fingerprint must not depend on how a list is stored.
    const isTalk = !options.sorted && value.length > 0 && value.every(isMessage);
    return options.parts && isTalk ? splitMessages(items, options.parts) : list(items, options);
  }
  if (isPlainObject(value)) {
    if (Object.getPrototypeOf(value) === null && !options.sorted)
      return tagged("bare", list(pairs(Object.entries(value), options, depth), options));
    if (Object.hasOwn(value, "$"))
      return tagged("object", unordered(pairs(Object.entries(value), options, depth), options));
    const keys = options.sorted ? Object.keys(value).sort() : Object.keys(value);
    let text = "";
    for (const key of keys) text += `${text && ","}${JSON.stringify(key)}:${encodeAt(value[key], options, depth)}`;
    return `{${text}}`;
  }
  if (value instanceof Map) return tagged("map", unordered(pairs(value, options, depth), options));
  if (value instanceof Set)
    return tagged(
      "set",
      unordered(
        Array.from(value, (item) => encodeAt(item, options, depth)),
        options,
      ),
    );
  const known = taggedFormOf(value) ?? options.extend?.(value);
  if (!known) throw new Unstorable(`holds ${describeType(value)}, which cannot be stored.`);
  return tagged(known[0], encodeAt(known[1], options, depth));
}

function taggedFormOf(value: unknown): [tag: string, payload: unknown] | undefined {
  if (value instanceof Date) return ["date", value.getTime()];
  if (value instanceof RegExp) return ["regexp", [value.source, value.flags]];
  if (value instanceof URL) return ["url", value.href];
  const bytes = bytesOf(value);
  return bytes && ["bytes", [(value as object).constructor.name, bytes.toString("base64")]];
}

function encodeAt(value: unknown, options: EncodeOptions, depth: number): string {
  if (options.parts && typeof value === "string" && value.length >= CACHED_LENGTH) {
    const { text, hash } = partFor(value);
    return refer(text, options.parts, hash);
  }
  if (typeof value === "string" || typeof value === "boolean" || value === null)
    return referIfLong(JSON.stringify(value), options.parts);
  if (typeof value === "number") {
    if (Object.is(value, -0)) return tagged("number", '"-0"');
    return Number.isFinite(value) ? String(value) : tagged("number", `"${value}"`);
  }
  if (value === undefined) return tagged("undefined", "0");
  return referIfLong(
    typeof value === "bigint" ? tagged("bigint", `"${value}"`) : objectText(value, options, depth + 1),
    options.parts,
  );
}

export function encode(value: unknown, options: EncodeOptions = {}): string {
  return encodeAt(value, options, 0);
}

export function decode(text: string, { parts, extend, shared }: DecodeOptions = {}): unknown {
  const texts = new Map<string, string>();
  // Most data is plain JSON, with no tag to look for.
  const parse = (json: string): unknown => (json.includes('"$"') ? visit(JSON.parse(json)) : JSON.parse(json));
  const resolve = (hash: string): unknown => {
    if (texts.has(hash)) return texts.get(hash);
    const stored = parts?.get(hash);
    if (stored === undefined) throw new Error(`the stored value ${hash} is missing`);
    const value = parse(stored);
    if (typeof value === "string") texts.set(hash, value);
    return value;
  };
  const visit = (json: unknown): unknown => {
    if (typeof json !== "object" || json === null) return json;
    if (Array.isArray(json)) return json.map(visit);
    const object = json as Values;
    if (shared && (object.$ === "ref" || object.$ === "runs")) {
      const key = JSON.stringify(object.v);
      if (!shared.has(key)) shared.set(key, untag(object.$, visit(object.v)));
      return shared.get(key);
    }
    if (typeof object.$ === "string") return untag(object.$, visit(object.v));
    for (const key of Object.keys(object)) object[key] = visit(object[key]);
    return object;
  };
  const untag = (tag: string, payload: unknown): unknown => {
    const pairs = payload as [string, unknown][];
    const [first, second] = Array.isArray(payload) ? payload : [];
    switch (tag) {
      case "ref":
        return resolve(payload as string);
      case "runs":
        return ([] as unknown[]).concat(...pairs);
      case "undefined":
        return undefined;
      case "number":
        return Number(payload);
      case "bigint":
        return BigInt(payload as string);
      case "date":
        return new Date(payload as number);
      case "object":
        return Object.fromEntries(pairs);
      case "bare":
        return Object.setPrototypeOf(Object.fromEntries(pairs), null);
      case "map":
        return new Map(pairs);
      case "set":
        return new Set(pairs);
      case "regexp":
        return new RegExp(first, second);
      case "url":
        return new URL(payload as string);
      case "bytes":
        return binaryOf(first, Buffer.from(second, "base64"));
      default:
        if (!extend) throw new Error(`a stored value has the unknown tag "${tag}"`);
        return extend(tag, payload);
    }
  };
  return parse(text);
}

/** The same for equal values, and different for all others. */
export function fingerprint(value: unknown): string {
  return hashText(encode(value, { sorted: true, parts: new Map() }));
}

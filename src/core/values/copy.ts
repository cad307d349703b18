import { types } from "node:util";
import { describeType } from "../text/wording.js";

export type Values = Record<string, unknown>;

/** Escaped as JSON, text can grow sixfold; 80 MB still fits in the longest string that Node allows. */
export const MAX_BYTES = 80 * 1024 * 1024;
export const MAX_DEPTH = 256;
export const TOO_DEEP = `is nested more than ${MAX_DEPTH} levels deep, or contains itself. Flatten it.`;

/** Each list and object counts, and each thing in one. It leaves room for a full `forEach` of wide records. */
export const MAX_VALUES = 5_000_000;
export const TOO_MANY_VALUES =
  "holds more than 5,000,000 values, which is the limit. Split it, or keep it elsewhere and pass its address.";

/** Turning a BigInt into text takes more than linear time. */
export const MAX_DIGITS = 10_000;
export const TOO_MANY_DIGITS = "has an integer of more than 10,000 digits, which is the limit. Keep it as text.";
const TOO_LARGE_INTEGER = 10n ** BigInt(MAX_DIGITS);

export function isLargeInteger(value: unknown): value is bigint {
  return typeof value === "bigint" && !Number.isSafeInteger(Number(value));
}

export function hasTooManyDigits(value: bigint): boolean {
  return (value < 0n ? -value : value) >= TOO_LARGE_INTEGER;
}

/** Its message completes a sentence that starts with the field's name. */
export class Unstorable extends Error {
  /** Where in the field the fault is, if that is known. */
  readonly path: PropertyKey[] = [];
}

export function isPlainObject(value: unknown): value is Values {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return true;
  // One from another realm, as `fetch` gives under Jest, has that realm's prototype.
  return Object.getPrototypeOf(prototype) === null && prototype.constructor?.name === "Object";
}

/** A plain assignment to `__proto__` would lose the key. */
export function setKey<T>(object: Record<string, T>, key: string, value: T): void {
  if (key !== "__proto__") object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Like `Object.fromEntries` over mapped values, so a key named `__proto__` stays a key. */
export function mapValues<T, U>(object: Record<string, T>, change: (value: T, key: string) => U): Record<string, U> {
  const result: Record<string, U> = Object.getPrototypeOf(object) === null ? Object.create(null) : {};
  for (const key of Object.keys(object)) setKey(result, key, change(object[key] as T, key));
  return result;
}

export function pick<T>(from: Record<string, T>, names: string[]): Record<string, T> {
  const picked: Record<string, T> = {};
  for (const name of names) if (from[name] !== undefined) setKey(picked, name, from[name]);
  return picked;
}

export const BINARY_TYPES = {
  Uint8Array,
  Uint8ClampedArray,
  Int8Array,
  Uint16Array,
  Int16Array,
  Uint32Array,
  Int32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
};

/** The bytes of a `Buffer`, `ArrayBuffer` or typed array, not copied. */
export function bytesOf(value: unknown): Buffer | undefined {
  if (value instanceof ArrayBuffer) return Buffer.from(value);
  if (!ArrayBuffer.isView(value)) return undefined;
  const known = Buffer.isBuffer(value) || Object.hasOwn(BINARY_TYPES, value.constructor.name);
  return known ? Buffer.from(value.buffer, value.byteOffset, value.byteLength) : undefined;
}

/** A fresh binary value of the named type. */
export function binaryOf(type: string, bytes: Uint8Array): unknown {
  if (type === "Buffer") return Buffer.from(bytes);
  const { buffer } = new Uint8Array(bytes);
  return type === "ArrayBuffer" ? buffer : new BINARY_TYPES[type as keyof typeof BINARY_TYPES](buffer);
}

function listParts(value: object): unknown[] | undefined {
  if (Array.isArray(value)) return value;
  if (isPlainObject(value)) return Object.values(value);
  if (!types.isMap(value) && !types.isSet(value)) return undefined;
  if (value.size > MAX_VALUES) throw new Unstorable(TOO_MANY_VALUES);
  return types.isMap(value) ? [...value.keys(), ...value.values()] : [...value];
}

export interface Survey {
  count: number;
  hasCycle: boolean;
  hasLargeInteger: boolean;
}

/**
 * Throws `Unstorable` for a value that is too large to copy or check. A part counts each time that it appears, as it
 * would in a copy. A cycle is only reported, since a schema may leave it out.
 */
export function checkSize(root: unknown): Survey {
  const open = new Set<unknown>();
  /** The counts of large parts, so that one which appears again is not walked again. */
  const counts = new Map<unknown, number>();
  const outer: { holder?: object; parts: unknown[]; at: number; before: number }[] = [];
  let [count, hasCycle, hasLargeInteger] = [1, false, false];
  for (let level: (typeof outer)[number] | undefined = { parts: [root], at: 0, before: 0 }; level; ) {
    if (count > MAX_VALUES) throw new Unstorable(TOO_MANY_VALUES);
    if (level.at === level.parts.length) {
      open.delete(level.holder);
      if (count - level.before > 1000) counts.set(level.holder, count - level.before);
      level = outer.pop();
      continue;
    }
    const value: unknown = level.parts[level.at++];
    if (typeof value !== "object" || value === null) hasLargeInteger ||= isLargeInteger(value);
    else if (open.has(value)) hasCycle = true;
    else if (counts.has(value)) count += counts.get(value) as number;
    else {
      const parts = listParts(value) ?? [];
      open.add(value);
      outer.push(level);
      level = { holder: value, parts, at: 0, before: count };
      count += parts.length;
    }
  }
  return { count, hasCycle, hasLargeInteger };
}

/** Copies one value, and counts its bytes on the way. */
class Copier {
  bytes = 0;
  readonly #maxBytes: number;
  readonly #maxDepth: number;

  constructor(maxBytes = Number.POSITIVE_INFINITY, maxDepth = Number.POSITIVE_INFINITY) {
    this.#maxBytes = maxBytes;
    this.#maxDepth = maxDepth;
  }

  #spend(amount: number): void {
    this.bytes += amount;
    if (this.bytes <= this.#maxBytes) return;
    throw new Unstorable(
      `is larger than the limit of ${MAX_BYTES / 2 ** 20} MB. Keep it elsewhere and pass its address.`,
    );
  }

  copy(value: unknown, depth = 0): unknown {
    const type = typeof value;
    if (typeof value === "string")
      this.#spend(value.length > this.#maxBytes ? value.length : Buffer.byteLength(value) + 2);
    else if (typeof value !== "bigint") this.#spend(4);
    else if (Number.isFinite(this.#maxBytes) && hasTooManyDigits(value)) throw new Unstorable(TOO_MANY_DIGITS);
    else this.#spend(Math.max(4, value.toString(16).length));
    if (value === null || (type !== "object" && type !== "function" && type !== "symbol")) return value;
    if (depth >= this.#maxDepth) throw new Unstorable(TOO_DEEP);
    return this.#copyObject(value, depth + 1);
  }

  /** `depth` is that of the value's own parts. */
  #copyObject(value: unknown, depth: number): unknown {
    if (Array.isArray(value) && value.constructor.name === "Array")
      return Array.from(value, (item) => this.copy(item, depth));
    if (isPlainObject(value)) {
      return mapValues(value, (item, key) => {
        this.#spend(key.length);
        return this.copy(item, depth);
      });
    }
    const type = (value as object).constructor;
    // By name, since a value from another realm has that realm's class; a subclass would not come back as itself.
    const name: unknown = type?.name;
    if (name === "Date" && types.isDate(value)) return new Date(value);
    if (name === "Map" && types.isMap(value))
      return new Map(Array.from(value, ([key, item]) => [this.copy(key, depth), this.copy(item, depth)]));
    if (name === "Set" && types.isSet(value)) return new Set(Array.from(value, (item) => this.copy(item, depth)));
    if (type === RegExp) return new RegExp(value as RegExp);
    if (type === URL) return new URL(value as URL);
    const binary = bytesOf(value);
    if (!binary) {
      const kind = Array.isArray(value) ? `an instance of ${type.name}` : describeType(value);
      throw new Unstorable(`holds ${kind}, which cannot be stored. Write plain data instead.`);
    }
    this.#spend(binary.length);
    return binaryOf(type.name, binary);
  }
}

/** A private copy of a value on its way into a run. Throws `Unstorable` if it could not come back the same. */
export function admit<T>(value: T): T {
  if (checkSize(value).hasCycle) throw new Unstorable(TOO_DEEP);
  return new Copier(MAX_BYTES, MAX_DEPTH).copy(value) as T;
}

/** A private copy of a value that was admitted before, with its size in bytes, roughly. */
export function copyWithSize<T>(value: T): { value: T; bytes: number } {
  const copier = new Copier();
  return { value: copier.copy(value) as T, bytes: copier.bytes };
}

export function copy<T>(value: T): T {
  return copyWithSize(value).value;
}

/** Whether a value looks like a message of a conversation. */
export function isMessage(value: unknown): value is Values & { role: string; content: string } {
  return (
    isPlainObject(value) &&
    typeof value.content === "string" &&
    ["user", "assistant", "tool"].includes(value.role as string)
  );
}

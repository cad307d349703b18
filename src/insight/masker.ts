// Learns what a run's sensitive fields held, then masks those fields and the copies of their values.

import type { AuditEntry } from "../audit/entries.js";
import { MASK } from "../redaction/scrub.js";
import { Secrets } from "../redaction/secrets.js";
import { bytesOf, isPlainObject, mapValues, type Values } from "../serialization/copy.js";
import { toJson } from "../serialization/json.js";
import { BUILT_IN_READS } from "../state/field.js";
import { slotNames } from "../state/slots.js";
import { listNodes, nameInPath, type Shape } from "../workflow/shape.js";
import { isRef } from "./signals/measure.js";

/** A number this long that equals a secret is no coincidence. */
const TELLING_DIGITS = 5;

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function eachLeaf(value: unknown, key: string, visit: (leaf: unknown, key: string) => void): void {
  if (isPlainObject(value)) for (const [name, item] of Object.entries(value)) eachLeaf(item, name, visit);
  else if (Array.isArray(value) || value instanceof Set || value instanceof Map)
    for (const item of value) eachLeaf(item, key, visit);
  else visit(value, key);
}

const labelled = (key: string, leaf: unknown): string => `${key.replace(/[\s_-]/g, "").toLowerCase()}=${leaf}`;

export class Masker {
  readonly sensitive: ReadonlySet<string>;
  readonly #secrets = new Secrets();
  /** Numbers and booleans with their keys: `age: 41` is a copy wherever it stands, and `count: 41` is not. */
  readonly #labelled = new Set<string>();
  /** What was said by steps that held a secret. Only there is a single character taken for a copy. */
  readonly #exposed = new Set<string>();
  readonly #holders = new Set<string>();
  readonly #writers = new Set<string>();
  readonly #masked = new Map<string, string>();

  constructor(sensitive: ReadonlySet<string>, shapes: Shape[], entries: AuditEntry[]) {
    this.sensitive = sensitive;
    for (const node of shapes.flatMap(({ flow }) => listNodes(flow))) {
      if (node.type !== "step") continue;
      if (slotNames(node.writes).some((name) => sensitive.has(name))) this.#writers.add(node.name);
      if (slotNames([...node.reads, ...node.writes]).some((name) => sensitive.has(name))) this.#holders.add(node.name);
    }
    for (const entry of entries) this.#learnFrom(entry);
  }

  #learnFrom(entry: AuditEntry): void {
    const { input, given, output, refs, field, claims, question } = entry as unknown as Values;
    if (this.#holders.has(nameInPath(entry.step ?? ""))) {
      const said = [output, question, entry.kind === "tool" && input];
      eachLeaf(said, "", (leaf) => typeof leaf === "string" && this.#exposed.add(leaf));
    }
    if (entry.kind === "tool") return;
    if (entry.kind === "model") {
      // A reply that was refused holds values that no field ever stored.
      const reply = this.#writers.has(nameInPath(entry.step)) && parsed(String(entry.output.text));
      if (isPlainObject(reply)) for (const values of [reply, reply.output]) this.learn(values);
      return;
    }
    const isConflict = entry.kind === "answer" && entry.questionKind === "conflict";
    for (const values of [!isConflict && input, given, output, refs]) this.learn(values);
    if (Array.isArray(claims)) for (const { value } of claims) this.learn({ [String(field)]: value });
  }

  learn(values: unknown): void {
    if (!isPlainObject(values)) return;
    for (const [name, value] of Object.entries(values)) {
      if (!this.sensitive.has(name) || isRef(name, value)) continue;
      this.#secrets.add(value);
      eachLeaf(value, name, (leaf, key) => typeof leaf !== "string" && this.#labelled.add(labelled(key, leaf)));
    }
  }

  text(text: string): string {
    let masked = this.#masked.get(text);
    if (masked === undefined) {
      masked = this.#secrets.mask(text, this.#exposed.has(text) ? 1 : 2);
      this.#masked.set(text, masked);
    }
    return masked;
  }

  /** Any value. Under `anyNumber`, a number that equals a secret is taken for a copy, however short. */
  value(value: unknown, key = "", anyNumber = false): unknown {
    const inner = (item: unknown): unknown => this.value(item, key, anyNumber);
    if (typeof value === "string") return this.text(value);
    if (typeof value === "boolean") return this.#labelled.has(labelled(key, value)) ? MASK : value;
    if (typeof value === "number" || typeof value === "bigint") {
      const telling = anyNumber || String(value).length >= TELLING_DIGITS || this.#labelled.has(labelled(key, value));
      return telling && this.#secrets.hasNumber(value) ? MASK : value;
    }
    if (Array.isArray(value)) return value.map(inner);
    if (isPlainObject(value)) return Object.fromEntries(this.#pairs(Object.entries(value), anyNumber));
    if (value instanceof Map) return new Map(this.#pairs([...value], anyNumber));
    if (value instanceof Set) {
      const items = [...value].map(inner);
      return new Set(items).size === value.size ? new Set(items) : items;
    }
    if (!(value instanceof Date || value instanceof URL || bytesOf(value))) return value;
    const text = String(toJson(value));
    const masked = this.#secrets.mask(text, 8);
    return masked === text ? value : masked;
  }

  /** A secret can be a key too. Masked keys are numbered, so that no entry replaces another. */
  #pairs(pairs: [unknown, unknown][], anyNumber: boolean): [string, unknown][] {
    return pairs.map(([key, item], index) => {
      const masked = typeof key === "string" ? this.#secrets.mask(key, TELLING_DIGITS) : this.value(key);
      return [masked === key ? (key as string) : `${masked} ${index + 1}`, this.value(item, String(key), anyNumber)];
    });
  }

  field(name: string, value: unknown): unknown {
    if (this.sensitive.has(name)) return MASK;
    if (name === "tenant" || isRef(name, value)) return value;
    if (!BUILT_IN_READS.includes(name) || !Array.isArray(value)) return this.value(value, name);
    const maskPart = (part: unknown, key: string): unknown => {
      if (key === "id" || key === "step") return part;
      if (key === "rejected") return this.field(name, part);
      return key === "output" ? this.fields(part as Values) : this.value(part);
    };
    return value.map((item: Values) => mapValues(item, maskPart));
  }

  fields(values: Values): Values {
    return mapValues(values, (value, name) => this.field(name, value));
  }

  /** A tool call's arguments or result. */
  call(step: string, value: unknown): unknown {
    return this.value(value, "", this.#holders.has(nameInPath(step)));
  }

  /** A model's words. Where it was to write a sensitive field and broke the form, any of them may be the value. */
  reply(step: string, text: string): string {
    if (!this.#writers.has(nameInPath(step)) || text === "") return this.text(text);
    const reply = parsed(text);
    if (!isPlainObject(reply)) return MASK;
    const hide = (values: Values): Values =>
      mapValues(values, (part, key) => (this.sensitive.has(key) ? MASK : this.value(part, key)));
    const { output } = reply;
    return JSON.stringify({
      ...hide(reply),
      ...(isPlainObject(output) && !this.sensitive.has("output") && { output: hide(output) }),
    });
  }
}

// Learns what a run's sensitive fields held, then masks the copies of their values in any other value.
import { tryJson } from "../../agents/models/final-answer.js";
import { findDefinition, type WorkflowDefinition } from "../../core/flow/definition.js";
import { findCallPrefix, qualifyName } from "../../core/flow/paths.js";
import { listNodes, listWorkflows, type WorkflowSpec } from "../../core/flow/spec.js";
import type { SecretRecords } from "../../core/redaction/run-secrets.js";
import { LONG, MASK, Secrets } from "../../core/redaction/secrets.js";
import type { KeyNames } from "../../core/redaction/spellings.js";
import { fieldNames } from "../../core/state/field-refs.js";
import { isRef } from "../../core/steps/inputs.js";
import { bytesOf, isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import { toJson } from "../../core/values/json.js";
import { admitValue } from "../../core/values/parse.js";
import { hashText } from "../../core/values/parts.js";
import type { AuditEntry } from "./entries.js";

/** A number or a key this long that equals a secret is no coincidence. */
const TELLING = 5;

/**
 * Where a value comes from. In a call by a step that `held` a secret, an equal number is a copy, however short.
 * In an `unknown` part of an entry, a key that is named like a sensitive field is taken for that field.
 */
type Origin = "field" | "held" | "unknown";

/** Gives each leaf with the nearest key above it. What is in `seen` has been given before. */
function visitLeaves(
  root: unknown,
  name: string,
  seen: Set<unknown>,
  visit: (leaf: unknown, key: string) => void,
): void {
  const stack: [unknown, string][] = [[root, name]];
  for (let next = stack.pop(); next; next = stack.pop()) {
    const [value, key] = next;
    const isList = Array.isArray(value) || value instanceof Set || value instanceof Map;
    if (!isList && !isPlainObject(value)) visit(value, key);
    else if (!seen.has(value)) {
      seen.add(value);
      if (isList) for (const item of value) stack.push([item, key]);
      else for (const [inner, item] of Object.entries(value)) stack.push([item, inner]);
    }
  }
}

const label = (key: string, leaf: unknown): string => `${key.replace(/[\s_-]/g, "").toLowerCase()}=${leaf}`;

/** So that a redactor does not keep a long text alive. */
const abridge = (text: string): string => (text.length > 100 ? hashText(text) : text);

/** Says which numbers and booleans cannot be the sensitive value that a step has yet to write. */
export type IsHarmless = (leaf: unknown) => boolean;

/** An argument's name says nothing of its value, but a key can be data too. */
const hasNames = (value: unknown): value is Values =>
  isPlainObject(value) && !Object.keys(value).some((key) => /[\s@]|\d{3}/.test(key));

function withhold(value: unknown, isHarmless?: IsHarmless): unknown {
  if (value === undefined || value === null || value === "" || isHarmless?.(value)) return value;
  if (isHarmless && Array.isArray(value)) return value.map((item) => withhold(item, isHarmless));
  return isHarmless && hasNames(value) ? mapValues(value, (item) => withhold(item, isHarmless)) : MASK;
}

export class Redactor {
  /** The fields that were sensitive under any code that the run has used, by their qualified names. */
  readonly sensitive = new Map<string, KeyNames>();
  /** Their own names, for where it is not known whose field a key is. */
  readonly #sensitiveNames = new Set<string>();
  readonly #secrets = new Secrets();
  readonly #learned = new Set<unknown>();
  /** Numbers and booleans with their keys: `age: 41` is a copy wherever it stands, and `count: 41` is not. */
  readonly #labelled = new Set<string>();
  /** What was said by steps that held a secret. Only there is a single character taken for a copy. */
  readonly #exposed = new Set<string>();
  readonly #holders = new Set<string>();
  /** The steps that write sensitive fields, and those fields. */
  readonly #writers = new Map<string, string[]>();
  /** The paths at which a writer has written them. Until then its values cannot be looked for, so its calls are withheld. */
  readonly #written = new Set<string>();
  /** What those calls held. An error or a reason may quote it. */
  readonly #withheld = new Secrets();
  /** The steps that take turns in a sensitive conversation. All that they say and call is part of it. */
  readonly #speakers = new Set<string>();
  /** Thousands of entries can share one large value, which is masked once for each place that it has. */
  readonly #objects = new WeakMap<object, Map<string, unknown>>();
  readonly #texts = new Map<string, unknown>();

  /** The `allowed` fields, by their qualified names, count as ordinary ones. */
  constructor(specs: WorkflowSpec[], entries: readonly AuditEntry[], allowed: readonly string[] = []) {
    const workflows = specs.flatMap(listWorkflows);
    for (const [prefix, { fields }] of workflows) {
      for (const [name, { keyNames }] of Object.entries(fields).filter(([, field]) => field.sensitive)) {
        if (allowed.includes(prefix + name)) continue;
        this.sensitive.set(prefix + name, keyNames ?? this.sensitive.get(prefix + name));
        this.#sensitiveNames.add(name);
      }
    }
    for (const [prefix, { flow, fields }] of workflows) {
      const isSensitive = (name: string): boolean => this.sensitive.has(prefix + name);
      const isPrivateTalk = (name: string): boolean => isSensitive(name) && fields[name]?.layer === "conversation";
      for (const node of listNodes(flow).filter((each) => "writes" in each)) {
        const written = fieldNames(node.writes).filter(isSensitive);
        // Two sub-agents may each have a step of this name.
        const others = (prefix && this.#writers.get(prefix + node.name)) || [];
        if (written.length > 0) this.#writers.set(prefix + node.name, [...others, ...written]);
        if (fieldNames(node.writes).some(isPrivateTalk)) this.#speakers.add(prefix + node.name);
        if (fieldNames([...node.reads, ...node.writes]).some(isSensitive)) this.#holders.add(prefix + node.name);
      }
    }
    const seen = new Set<unknown>();
    for (const entry of entries) {
      const [step, prefix] = [qualifyName(entry.step ?? ""), findFieldPrefix(entry)];
      if (this.#holders.has(step)) {
        const said = [entry.output, "question" in entry && entry.question, entry.kind === "tool" && entry.input];
        visitLeaves(said, "", seen, (leaf) => typeof leaf === "string" && this.#exposed.add(abridge(leaf)));
      }
      for (const values of listFieldRecords(entry)) this.learn(values, prefix);
      if (entry.kind === "answer" && this.#speakers.has(step)) this.#secrets.add(entry.output.message);
      // A reply that was refused holds values that no field ever stored.
      const reply = entry.kind === "model" && this.#writers.has(step) && tryJson(String(entry.output.text));
      if (isPlainObject(reply)) for (const values of [reply, reply.output]) this.learn(values, prefix);
      if (entry.kind === "model" || entry.kind === "tool") this.#written.delete(entry.step);
      if (entry.kind === "step" && this.#writers.get(step)?.every((name) => entry.output[name] !== undefined))
        this.#written.add(entry.step);
    }
    for (const entry of entries.filter(({ step }) => step !== undefined && this.#isUnwritten(step))) {
      if (entry.kind === "tool") this.#withheld.add(entry.input).add(entry.output.result);
      if (entry.kind === "answer" && entry.questionKind === "tool")
        this.#withheld.add(entry.input.args).add(entry.output);
      if (entry.kind === "model")
        for (const { args } of (entry.output.toolCalls ?? []) as { args: unknown }[]) this.#withheld.add(args);
    }
  }

  #isUnwritten(path: string): boolean {
    return this.#writers.has(qualifyName(path)) && !this.#written.has(path);
  }

  /** Lets go of the texts that it has masked. It holds an object only as long as its caller does. */
  forgetTexts(): void {
    this.#texts.clear();
  }

  learn(values: unknown, prefix = ""): void {
    if (!isPlainObject(values)) return;
    for (const [name, value] of Object.entries(values)) {
      if (!this.sensitive.has(prefix + name) || isRef(name, value)) continue;
      this.#secrets.add(value, this.sensitive.get(prefix + name));
      visitLeaves(value, name, this.#learned, (leaf, key) => {
        if (typeof leaf !== "string" && typeof leaf !== "object") this.#labelled.add(label(key, leaf));
      });
    }
  }

  /** Any value, standing under `key`. */
  value(value: unknown, key = "", origin: Origin = "field"): unknown {
    if (origin === "unknown" && this.#sensitiveNames.has(key)) return MASK;
    if (typeof value === "boolean") return this.#labelled.has(label(key, value)) ? MASK : value;
    if (typeof value === "number" || typeof value === "bigint") {
      if (!this.#secrets.hasNumber(value)) return value;
      return origin === "held" || String(value).length >= TELLING || this.#labelled.has(label(key, value))
        ? MASK
        : value;
    }
    if (typeof value === "string") {
      if (!this.#texts.has(value)) this.#texts.set(value, this.#redact(value, key, origin));
      return this.#texts.get(value);
    }
    if (typeof value !== "object" || value === null) return value;
    const known = this.#objects.get(value) ?? new Map<string, unknown>();
    const place = `${origin} ${key}`;
    if (!known.has(place)) this.#objects.set(value, known.set(place, this.#redact(value, key, origin)));
    return known.get(place);
  }

  #redact(value: unknown, key: string, origin: Origin): unknown {
    const inner = (item: unknown): unknown => this.value(item, key, origin);
    if (typeof value === "string") return this.#secrets.redact(value, this.#exposed.has(abridge(value)) ? 1 : 2);
    if (Array.isArray(value)) return value.map(inner);
    if (isPlainObject(value)) return Object.fromEntries(this.#pairs(Object.entries(value), origin));
    if (value instanceof Map) return new Map(this.#pairs([...value], origin));
    if (value instanceof Set) {
      const items = [...value].map(inner);
      return new Set(items).size === value.size ? new Set(items) : items;
    }
    if (!(value instanceof Date || value instanceof URL || value instanceof RegExp || bytesOf(value))) return value;
    const text = String(toJson(value));
    const redacted = this.#secrets.redact(text, 8);
    return redacted === text ? value : redacted;
  }

  /** A secret can be a key too. Masked keys are numbered, so that no entry replaces another. */
  #pairs(pairs: [unknown, unknown][], origin: Origin): [unknown, unknown][] {
    return pairs.map(([key, item], index) => {
      const shown = typeof key === "string" ? this.#secrets.redact(key, TELLING) : this.value(key);
      const numbered = typeof shown === "string" && shown !== key ? `${shown} ${index + 1}` : shown;
      return [numbered, this.value(item, typeof key === "string" ? key : "", origin)];
    });
  }

  /** A tool call's arguments or result. */
  call(step: string, value: unknown, isHarmless?: IsHarmless): unknown {
    if (this.#speakers.has(qualifyName(step))) return isPlainObject(value) ? mapValues(value, () => MASK) : MASK;
    const masked = this.value(value, "", this.#holders.has(qualifyName(step)) ? "held" : "field");
    if (!this.#isUnwritten(step)) return masked;
    return hasNames(masked) ? mapValues(masked, (part) => withhold(part, isHarmless)) : withhold(masked);
  }

  /** Words about a step, such as its error. */
  remark(step: string, text: string): string {
    return this.#isUnwritten(step) ? this.#withheld.redact(text, LONG) : text;
  }

  /** A model's words. Where it was to write a sensitive field and broke the form, any of them may be the value. */
  reply(step: string, text: string): unknown {
    if (this.#speakers.has(qualifyName(step)) && text !== "") return MASK;
    if (!this.#writers.has(qualifyName(step)) || text === "") return this.value(text);
    const reply = tryJson(text);
    if (!isPlainObject(reply) || admitValue("reply", reply).faults) return MASK;
    const names = [reply, reply.output].flatMap((part) => (isPlainObject(part) ? Object.keys(part) : []));
    if (this.#isUnwritten(step) && !names.some((name) => this.#sensitiveNames.has(name))) return MASK;
    return JSON.stringify(toJson(this.value(reply, "", "unknown")));
  }
}

/** Each record in an entry that may be keyed by fields. Any object counts, so a new kind of entry needs no line here. */
export function listFieldRecords(entry: AuditEntry): Values[] {
  if (entry.kind === "model" || entry.kind === "tool") return [];
  const { shape: _, tokens: __, defaulted: ___, ...parts } = entry as unknown as Values;
  // A conflict shows `{ field, claims }`.
  const { field, claims } = (parts.questionKind === "conflict" ? parts.input : parts) as Values;
  if (parts.questionKind === "conflict") delete parts.input;
  const claimed = Array.isArray(claims) ? claims.map(({ value }) => ({ [String(field)]: value })) : [];
  return [...Object.values(parts).filter(isPlainObject), ...claimed];
}

/** Says whose fields an entry, a question or a note holds: `""` for the run's own, `"kyc/"` for a called workflow's. */
export function findFieldPrefix(record: object, otherwise = ""): string {
  const path = findFieldPath(record);
  return path === undefined ? otherwise : findCallPrefix(path);
}

function findFieldPath(record: object): string | undefined {
  const { kind, step, name } = record as Values;
  const path = kind === "call" ? `${step}/` : (step ?? (kind === "event" ? name : undefined));
  return typeof path === "string" ? path : undefined;
}

export function listSecretRecords(definition: WorkflowDefinition, entries: AuditEntry[]): SecretRecords[] {
  return entries.flatMap((entry): SecretRecords[] => {
    const sensitive = findDefinition(definition, findFieldPath(entry) ?? "")?.sensitive;
    return sensitive?.size ? [[sensitive, listFieldRecords(entry), entry.step]] : [];
  });
}

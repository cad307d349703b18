// A slot is a field as a step or a workflow lists it: "name", or "name?" when it is optional.
import { z } from "zod";
import { BatonError } from "../errors.js";
import { parseField } from "../redaction/sensitive.js";
import { counted, describeType, didYouMean, quoted, shorten } from "../text/wording.js";
import { isPlainObject, type Values } from "../values/copy.js";
import { type Parsed, parseValue } from "../values/parse.js";
import { hasDefault, mayBeOmitted } from "../values/schema.js";
import type { Field, Fields } from "./field.js";

const MAX_UNKNOWN_KEYS = 10;

export interface Slot {
  name: string;
  optional: boolean;
}

export function parseSlot(spec: string): Slot {
  return spec.endsWith("?") ? { name: spec.slice(0, -1), optional: true } : { name: spec, optional: false };
}

export function optionalSlots(names: string[]): Slot[] {
  return names.map((name) => ({ name, optional: true }));
}

export function slotNames(slots: readonly Slot[]): string[] {
  return slots.map(({ name }) => name);
}

export type SlotSpec<Name> = (Name & string) | `${Name & string}?`;
export type Flat<T> = { [K in keyof T]: T[K] } & {};
export type InputsOf<F extends Fields> = { [K in keyof F]: z.input<F[K]["schema"]> };
export type OutputsOf<F extends Fields> = { [K in keyof F]: z.output<F[K]["schema"]> };

type OptionalIn<Spec> = Spec extends `${infer Name}?` ? Name : never;

/** The entries of `T` that the slots name. */
export type Picked<T, Spec> = Flat<{ [K in Spec & keyof T]: T[K] } & { [K in OptionalIn<Spec> & keyof T]?: T[K] }>;

/** The same for what a caller supplies, who may also leave out a field whose schema has a default. */
export type Supplied<F extends Fields, Spec> = Picked<
  InputsOf<F>,
  Spec extends keyof F & string ? (F[Spec]["schema"]["_zod"] extends { optin: string } ? `${Spec}?` : Spec) : Spec
>;

/** The slots as one object schema, for forms and prompts. */
export function buildObjectSchema(fields: Fields, slots: readonly Slot[]): z.ZodObject {
  const entries = slots.map(({ name, optional }) => {
    const { schema } = fields[name] as Field;
    return [name, optional ? schema.optional() : schema];
  });
  return z.strictObject(Object.fromEntries(entries));
}

const listKeys = (names: string[]): string => (names.length > 0 ? quoted(names) : "no keys");

/**
 * Checks an object against slots: no key undeclared, none missing, each value parsed once.
 * A caller may send JSON forms and lean on defaults; a step must return every write that it declared.
 */
export async function parseSlots(
  fields: Fields,
  slots: readonly Slot[],
  raw: unknown,
  from: "caller" | "step",
): Promise<Parsed<Values>> {
  const names = slotNames(slots);
  if (!isPlainObject(raw)) return { faults: [`Expected an object with ${listKeys(names)}, not ${describeType(raw)}.`] };
  const unknown = Object.keys(raw).filter((key) => !names.includes(key));
  const faults = unknown
    .slice(0, MAX_UNKNOWN_KEYS)
    .map((key) => `"${shorten(key)}" is not declared.${didYouMean(key, names) || ` Expected ${listKeys(names)}.`}`);
  if (unknown.length > faults.length)
    faults.push(`${counted(unknown.length - faults.length, "more key is", "more keys are")} not declared.`);
  const value: Values = {};
  for (const { name, optional } of slots) {
    const { schema, sensitive } = fields[name] as Field;
    const given = raw[name];
    if (given === undefined) {
      if (optional && !(from === "caller" && hasDefault(schema))) continue;
      if (!Object.hasOwn(raw, name) && (from === "step" || !mayBeOmitted(schema))) {
        faults.push(`"${name}" is missing${await expectationOf(schema)}.`);
        continue;
      }
    }
    const parsed = await parseField(name, { schema, sensitive }, given, from === "caller");
    if (parsed.faults) faults.push(...parsed.faults);
    else if (parsed.value !== undefined) value[name] = parsed.value;
  }
  return faults.length > 0 ? { faults } : { value };
}

async function expectationOf(schema: z.ZodType): Promise<string> {
  if (mayBeOmitted(schema)) return "";
  const { faults } = await parseValue("", schema, undefined);
  const expected = faults?.[0]?.match(/expected (.+?)(, received undefined.*|\.)$/)?.[1];
  return expected ? `: expected ${expected}` : "";
}

/** Parses what a caller supplied, or refuses it before anything runs. */
export async function parseSupplied(
  fields: Fields,
  slots: readonly Slot[],
  raw: unknown,
  code: "invalid_input" | "invalid_answer",
  subject: string,
): Promise<Values> {
  const { value, faults } = await parseSlots(fields, slots, raw, "caller");
  if (faults) throw invalidValueError(code, subject, faults);
  return value;
}

export function invalidValueError(
  code: "invalid_input" | "invalid_answer",
  subject: string,
  faults: string[],
): BatonError {
  return new BatonError(code, `${subject} is not valid:${faults.map((fault) => `\n  ${fault}`).join("")}`);
}

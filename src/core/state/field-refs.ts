// A field as a step or a workflow lists it: "name", or "name?" when it is optional.
import { z } from "zod";
import { BatonError } from "../errors.js";
import { parseField } from "../redaction/sensitive.js";
import { counted, describeType, didYouMean, quoted, shorten } from "../text/wording.js";
import { isPlainObject, type Values } from "../values/copy.js";
import { type Parsed, parseValue } from "../values/parse.js";
import { hasDefault, mayBeOmitted } from "../values/schema.js";
import type { Field, Fields } from "./field.js";

const MAX_UNKNOWN_KEYS = 10;

export interface FieldRef {
  name: string;
  optional: boolean;
}

export function parseFieldRef(spec: string): FieldRef {
  return spec.endsWith("?") ? { name: spec.slice(0, -1), optional: true } : { name: spec, optional: false };
}

export function optionalFields(names: string[]): FieldRef[] {
  return names.map((name) => ({ name, optional: true }));
}

export function fieldNames(fieldRefs: readonly FieldRef[]): string[] {
  return fieldRefs.map(({ name }) => name);
}

export type FieldName<Name> = (Name & string) | `${Name & string}?`;
export type Flat<T> = { [K in keyof T]: T[K] } & {};
export type InputsOf<F extends Fields> = { [K in keyof F]: z.input<F[K]["schema"]> };
export type OutputsOf<F extends Fields> = { [K in keyof F]: z.output<F[K]["schema"]> };

type OptionalIn<Spec> = Spec extends `${infer Name}?` ? Name : never;

/** The entries of `T` that the fields name. */
export type Picked<T, Spec> = Flat<{ [K in Spec & keyof T]: T[K] } & { [K in OptionalIn<Spec> & keyof T]?: T[K] }>;

/** The same for what a caller supplies, who may also leave out a field whose schema has a default. */
export type Supplied<F extends Fields, Spec> = Picked<
  InputsOf<F>,
  Spec extends keyof F & string ? (F[Spec]["schema"]["_zod"] extends { optin: string } ? `${Spec}?` : Spec) : Spec
>;

/** The fields as one object schema, for forms and prompts. */
export function buildObjectSchema(fields: Fields, fieldRefs: readonly FieldRef[]): z.ZodObject {
  const entries = fieldRefs.map(({ name, optional }) => {
    const { schema } = fields[name] as Field;
    return [name, optional ? schema.optional() : schema];
  });
  return z.strictObject(Object.fromEntries(entries));
}

const listKeys = (names: string[]): string => (names.length > 0 ? quoted(names) : "no keys");

/**
 * Checks an object against fields: no key undeclared, none missing, each value parsed once.
 * A caller may send JSON forms and lean on defaults; a step must return every write that it declared.
 */
export async function parseFields(
  fields: Fields,
  fieldRefs: readonly FieldRef[],
  raw: unknown,
  from: "caller" | "step",
): Promise<Parsed<Values>> {
  const names = fieldNames(fieldRefs);
  if (!isPlainObject(raw)) return { faults: [`Expected an object with ${listKeys(names)}, not ${describeType(raw)}.`] };
  const unknown = Object.keys(raw).filter((key) => !names.includes(key));
  const faults = unknown
    .slice(0, MAX_UNKNOWN_KEYS)
    .map((key) => `"${shorten(key)}" is not declared.${didYouMean(key, names) || ` Expected ${listKeys(names)}.`}`);
  if (unknown.length > faults.length)
    faults.push(`${counted(unknown.length - faults.length, "more key is", "more keys are")} not declared.`);
  const value: Values = {};
  for (const { name, optional } of fieldRefs) {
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
  fieldRefs: readonly FieldRef[],
  raw: unknown,
  code: "invalid_input" | "invalid_answer",
  subject: string,
): Promise<Values> {
  const { value, faults } = await parseFields(fields, fieldRefs, raw, "caller");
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

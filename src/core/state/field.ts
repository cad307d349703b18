import { z } from "zod";
import { DefinitionError, type Problem } from "../errors.js";
import { definitionProblems, FLAG, FUNCTION, type OptionFault, optionFaults, type Rules, TEXT } from "../options.js";
import { didYouMean, quoted } from "../text/wording.js";
import { hasDefault, innerSchema, type Schema, zodDefinition } from "../values/schema.js";

/** One branch's or item's value for a field that several write in parallel. */
export interface Claim<T = unknown> {
  step: string;
  value: T;
  confidence?: number;
}

const STRATEGIES = ["lastWrite", "highestConfidence", "union", "escalate", "fail"] as const;
export type Strategy = (typeof STRATEGIES)[number];
export type Merge<T = unknown> = Strategy | ((claims: Claim<T>[]) => T);

export interface FieldOptions<T> {
  /** How parallel writes combine. Without one, they are refused when the workflow is defined. */
  merge?: Merge<T>;
  /** Reaches an agent or a person only through `allowSensitive`, and is masked wherever it is shown. */
  sensitive?: boolean;
  /** An outsider wrote it. An agent that reads it, or text made from it, must name each of its tools in `approve`. */
  untrusted?: boolean;
}

export interface Field<S extends z.ZodType = z.ZodType> {
  readonly layer: "fact" | "output" | "conversation";
  readonly schema: S;
  readonly merge: Merge | undefined;
  readonly sensitive: boolean;
  readonly untrusted?: boolean;
}

export type Fields = Record<string, Field>;

const OPTIONS: Rules<FieldOptions<unknown>> = {
  merge: z.union([TEXT, FUNCTION]).describe("a strategy's name, or a function"),
  sensitive: FLAG,
  untrusted: FLAG,
};
/** Checked with the state, where the field has a name. */
const givenOptions = new WeakMap<object, unknown>();

export function createField<S extends z.ZodType>(
  layer: Field["layer"],
  schema: S,
  options?: FieldOptions<z.output<S>>,
): Field<S> {
  const { merge, sensitive = false, untrusted } = options ?? {};
  const made = { layer, schema, merge: merge as Merge | undefined, sensitive, ...(untrusted && { untrusted }) };
  givenOptions.set(made, options);
  return made;
}

/** An input or a settled finding: written once, and kept for the whole run. */
export function fact<S extends z.ZodType>(schema: S, options?: FieldOptions<z.output<S>>): Field<S> {
  return createField("fact", schema, options);
}

/** One step's product for later steps: dropped from the state after its last reader. */
export function output<S extends z.ZodType>(schema: S, options?: FieldOptions<z.output<S>>): Field<S> {
  return createField("output", schema, options);
}

export const BUILT_IN_READS: readonly string[] = ["tenant", "decisions", "openIssues", "previousOutputs"];

export function findField(fields: Fields, name: string): Field | undefined {
  return Object.hasOwn(fields, name) ? fields[name] : undefined;
}

/** What a read gives when nothing has been written. */
export async function readDefault(field: Field | undefined): Promise<unknown> {
  return field && hasDefault(field.schema) ? z.parseAsync(field.schema, undefined) : undefined;
}

function mayBeList(schema: Schema): boolean {
  const { type } = zodDefinition(schema);
  const inner = innerSchema(schema);
  return ["array", "set", "pipe", "union", "any", "unknown", "custom"].includes(type) || (!!inner && mayBeList(inner));
}

const SCHEMA = z.custom((schema) => !!(schema as Schema | null)?._zod).describe("a zod 4 schema");

function faultIn(name: string, field: Field): OptionFault | undefined {
  const engineKey = name in Object.prototype || name === "lg_name" || /^$|^__|[?:]/.test(name);
  if (engineKey || BUILT_IN_READS.includes(name)) return ["has a name that Baton or LangGraph reserves", "Rename it."];
  if (!field?.layer || !SCHEMA.safeParse(field.schema).success) {
    return ["is not a fact or an output", "Declare it as fact(schema) or output(schema), with a zod 4 schema."];
  }
  if (typeof field.merge === "string" && !STRATEGIES.includes(field.merge)) {
    const fix = `Use ${quoted(STRATEGIES, "or")}, or a function.${didYouMean(field.merge, STRATEGIES)}`;
    return [`has the unknown merge "${field.merge}"`, fix];
  }
  if (field.merge === "union" && !mayBeList(field.schema)) {
    return ['merges by "union" but is not a list', "Make it a z.array(…), or choose another merge."];
  }
  const { merge: _, ...unmerged } = OPTIONS;
  return optionFaults(givenOptions.get(field), field.layer === "conversation" ? unmerged : OPTIONS)[0];
}

export function checkState(fields: Fields, options: unknown): void {
  const problems = Object.entries(fields).flatMap(([name, field]): Problem[] => {
    const fault = faultIn(name, field);
    const code = BUILT_IN_READS.includes(name) ? "duplicate_name" : "invalid_option";
    return fault ? [{ code, field: name, message: `Field "${name}" ${fault[0]}.`, fix: fault[1] }] : [];
  });
  problems.push(...definitionProblems("It", options, { context: SCHEMA }));
  if (problems.length > 0) throw new DefinitionError("The state", problems);
}

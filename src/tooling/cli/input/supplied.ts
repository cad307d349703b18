// A workflow's input, from --input and --set.

import { existsSync } from "node:fs";
import { type AnyWorkflow, WORKFLOW } from "../../../core/flow/definition.js";
import { buildObjectSchema } from "../../../core/state/field-refs.js";
import { decodeText } from "../../../core/text/files.js";
import type { Values } from "../../../core/values/copy.js";
import { type JsonSchema, toJsonSchema } from "../../../core/values/json.js";
import { parseJson } from "../../../core/values/parse-json.js";
import { fitInput } from "./fit.js";
import { applySets, readSource } from "./set.js";

export interface InputFlags {
  input?: string;
  set?: string[];
}

async function readJson(path: string): Promise<unknown> {
  const { bytes, subject } = await readSource(path);
  return parseJson(decodeText(bytes, subject), subject);
}

/** JSON typed in place of the file's name is taken as it is. */
export async function readInput(input: string): Promise<unknown> {
  return /^\s*[{[]/.test(input) && !existsSync(input) ? parseJson(input, "--input") : readJson(input);
}

export interface ValueFlags {
  value?: string;
  set?: string[];
}

/** An answer or an event's value, from --value and --set. */
export async function readValue({ value, set = [] }: ValueFlags, schema: JsonSchema): Promise<unknown> {
  const isFile = value === "-" || value?.startsWith("@");
  const base =
    value === undefined ? {} : isFile ? await readJson(value.replace(/^@/, "")) : parseJson(value, "--value");
  return applySets(base, set, schema);
}

export function buildInputSchema(workflow: AnyWorkflow): JsonSchema {
  const { fields, spec } = workflow[WORKFLOW];
  return toJsonSchema(buildObjectSchema(fields, spec.input));
}

/** The input that --set makes of `base`, once its inner keys are checked. */
export async function buildInput(workflow: AnyWorkflow, base: unknown, { set = [] }: InputFlags): Promise<Values> {
  return fitInput(workflow[WORKFLOW].fields, await applySets(base, set, buildInputSchema(workflow))) as Values;
}

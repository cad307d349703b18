// What goes into a workflow's graph and what comes out, whether it runs durably or as plain LangGraph.

import { randomUUID } from "node:crypto";
import type { WorkflowDefinition } from "../core/flow/definition.js";
import { droppedFields } from "../core/flow/lifetimes.js";
import { findOversizedLists } from "../core/flow/limits.js";
import { readDefault } from "../core/state/field.js";
import { fieldNames, invalidValueError, parseSupplied } from "../core/state/field-refs.js";
import { isPlainObject, pick, type Values } from "../core/values/copy.js";
import { HIDDEN } from "./channels.js";

export async function parseInput({ fields, spec }: WorkflowDefinition, raw: unknown): Promise<Values> {
  const subject = `The input to "${spec.name}"`;
  function refuseOversized(values: Values): void {
    const faults = findOversizedLists(spec, values);
    if (faults.length > 0) throw invalidValueError("invalid_input", subject, faults);
  }
  // Before parsing, so that the refusal is quick. A transform may change a list's length, so once more after it.
  const fixed = fieldNames(spec.input).filter((name) => !spec.fields[name]?.transforms);
  if (isPlainObject(raw)) refuseOversized(pick(raw, fixed));
  const input = await parseSupplied(fields, spec.input, raw, "invalid_input", subject);
  refuseOversized(input);
  return input;
}

/** The first write to a graph, from a parsed input. */
export function firstUpdate({ spec, lifetimes }: WorkflowDefinition, input: Values): Values {
  const unread = droppedFields(spec, Object.keys(input), lifetimes.start);
  const kept = Object.entries(input).filter(([name]) => !unread.includes(name));
  return {
    ...Object.fromEntries(kept),
    decisions: undefined,
    openIssues: undefined,
    [HIDDEN.seed]: randomUUID(),
  };
}

export async function readResult({ fields, spec }: WorkflowDefinition, values: Values): Promise<Values> {
  const result: Values = {};
  for (const { name } of spec.result) {
    const value = values[name] === undefined ? await readDefault(fields[name]) : values[name];
    if (value !== undefined) result[name] = value;
  }
  return result;
}

// What goes into a workflow's graph and what comes out, whether it runs durably or as plain LangGraph.

import { randomUUID } from "node:crypto";
import type { WorkflowDefinition } from "../core/flow/definition.js";
import { droppedFields } from "../core/flow/lifetimes.js";
import { findOversizedLists } from "../core/flow/limits.js";
import { readDefault } from "../core/state/field.js";
import { invalidValueError, parseSupplied, slotNames } from "../core/state/field-refs.js";
import { isPlainObject, pick, type Values } from "../core/values/copy.js";
import { HIDDEN } from "./channels.js";

export async function parseInput({ fields, shape }: WorkflowDefinition, raw: unknown): Promise<Values> {
  const subject = `The input to "${shape.name}"`;
  function refuseOversized(values: Values): void {
    const faults = findOversizedLists(shape, values);
    if (faults.length > 0) throw invalidValueError("invalid_input", subject, faults);
  }
  // Before parsing, so that the refusal is quick. A transform may change a list's length, so once more after it.
  const fixed = slotNames(shape.input).filter((name) => !shape.fields[name]?.transforms);
  if (isPlainObject(raw)) refuseOversized(pick(raw, fixed));
  const input = await parseSupplied(fields, shape.input, raw, "invalid_input", subject);
  refuseOversized(input);
  return input;
}

/** The first write to a graph, from a parsed input. */
export function firstUpdate({ shape, lifetimes }: WorkflowDefinition, input: Values): Values {
  const unread = droppedFields(shape, Object.keys(input), lifetimes.start);
  const kept = Object.entries(input).filter(([name]) => !unread.includes(name));
  return {
    ...Object.fromEntries(kept),
    decisions: undefined,
    openIssues: undefined,
    [HIDDEN.seed]: randomUUID(),
  };
}

export async function readResult({ fields, shape }: WorkflowDefinition, values: Values): Promise<Values> {
  const result: Values = {};
  for (const { name } of shape.result) {
    const value = values[name] === undefined ? await readDefault(fields[name]) : values[name];
    if (value !== undefined) result[name] = value;
  }
  return result;
}

// What goes into a workflow's graph and what comes out, whether it runs durably or as plain LangGraph.

import { randomUUID } from "node:crypto";
import { isPlainObject, type Values } from "../serialization/copy.js";
import { readDefault } from "../state/field.js";
import { invalidValueError, parseSupplied } from "../state/slots.js";
import type { WorkflowDefinition } from "../workflow/definition.js";
import { droppedFields } from "../workflow/lifetimes.js";
import { findOversizedLists } from "../workflow/limits.js";
import { HIDDEN } from "./channels.js";

export async function parseInput({ fields, shape }: WorkflowDefinition, raw: unknown): Promise<Values> {
  const subject = `The input to "${shape.name}"`;
  const oversized = isPlainObject(raw) ? findOversizedLists(shape, raw) : [];
  if (oversized.length > 0) throw invalidValueError("invalid_input", subject, oversized);
  return parseSupplied(fields, shape.input, raw, "invalid_input", subject);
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

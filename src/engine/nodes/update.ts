// What a node writes to its graph's channels.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { droppedFields, isKept, type Live, PREVIOUS_OUTPUTS } from "../../core/flow/lifetimes.js";
import type { FieldRef } from "../../core/state/field-refs.js";
import type { StepNotes } from "../../core/state/notes.js";
import type { NodeExecution } from "../../core/steps/runtime.js";
import type { Values } from "../../core/values/copy.js";
import { HIDDEN } from "../channels.js";
import type { NodeCall } from "../graph.js";
import type { Scope, Writers } from "../scope.js";

export interface Change extends Partial<StepNotes> {
  values?: Values;
  writers?: Writers;
}

export function createExecution(
  { sensitive }: WorkflowDefinition,
  name: string,
  { scope, task }: NodeCall,
): NodeExecution {
  const { runtime, seed, read, prefix } = scope;
  return { path: prefix + name, runtime, task, read, sensitive, contested: [], seed };
}

/** Within a round, a write that is left out clears what an earlier round wrote. */
export function clearOmitted({ round, writer }: Scope, writes: FieldRef[]): Writers {
  const isStale = (name: string): boolean => round !== undefined && !writer(name)?.step.startsWith(round);
  return Object.fromEntries(writes.flatMap(({ name, optional }) => (!optional || isStale(name) ? [[name, null]] : [])));
}

const undropped = new WeakMap<Values, Values>();

/**
 * What an update's node wrote, with the outputs that were dropped at once because nothing reads them. It knows an update
 * by its identity, so a node that writes fields adds to its update and does not copy it.
 */
export const findWritten = (update: Values): Values => undropped.get(update) ?? update;

/** Gives the function that turns a node's change into its update, and drops the outputs among `held` that are no longer live. */
export function createUpdater(
  { spec, tracked }: WorkflowDefinition,
  held: Iterable<string>,
  live: Live,
): (change?: Change) => Values {
  const drops = droppedFields(spec, held, live);
  const keepsHistory = isKept(live, PREVIOUS_OUTPUTS);
  return ({ values = {}, writers = {}, decisions, openIssues, previousOutputs } = {}) => {
    const update = { ...values };
    const kept = Object.entries(writers).filter(([name, writer]) => writer === null || tracked.has(name));
    for (const [name, writer] of kept) if (writer === null) update[name] = undefined;
    if (kept.length > 0) update[HIDDEN.writers] = Object.fromEntries(kept);
    if (decisions?.length) update.decisions = decisions;
    if (openIssues?.length) update.openIssues = openIssues;
    if (previousOutputs?.length && keepsHistory) update[PREVIOUS_OUTPUTS] = previousOutputs;
    if (drops.some((name) => update[name] !== undefined)) undropped.set(update, { ...update });
    for (const name of drops) update[name] = undefined;
    return update;
  };
}

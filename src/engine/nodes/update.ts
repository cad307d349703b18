// What a node writes to its graph's channels.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { droppedFields, isKept, type Live, PREVIOUS_OUTPUTS } from "../../core/flow/lifetimes.js";
import type { Slot } from "../../core/state/field-refs.js";
import type { StepNotes } from "../../core/state/notes.js";
import type { NodeExecution } from "../../core/steps/runtime.js";
import type { Values } from "../../core/values/copy.js";
import { HIDDEN } from "../channels.js";
import type { NodeCall } from "../graph.js";
import type { Scope, Stamps } from "../scope.js";

export interface Change extends Partial<StepNotes> {
  values?: Values;
  stamps?: Stamps;
}

export function createExecution(
  { sensitive }: WorkflowDefinition,
  name: string,
  { scope, task }: NodeCall,
): NodeExecution {
  const { runtime, seed, read, prefix } = scope;
  return { path: prefix + name, runtime, task, read, sensitive, contested: [], seed };
}

/** The stamps of writes that are left out. Within a round, those clear what an earlier round wrote. */
export function stampOmitted({ round, stamp }: Scope, writes: Slot[]): Stamps {
  const isStale = (name: string): boolean => round !== undefined && !stamp(name)?.step.startsWith(round);
  return Object.fromEntries(writes.flatMap(({ name, optional }) => (!optional || isStale(name) ? [[name, null]] : [])));
}

/** Gives the function that turns a node's change into its update, and drops the outputs among `held` that are no longer live. */
export function createUpdater(
  { shape, stamped }: WorkflowDefinition,
  held: Iterable<string>,
  live: Live,
): (change?: Change) => Values {
  const drops = droppedFields(shape, held, live);
  const keepsHistory = isKept(live, PREVIOUS_OUTPUTS);
  return ({ values = {}, stamps = {}, decisions, openIssues, previousOutputs } = {}) => {
    const update = { ...values };
    const kept = Object.entries(stamps).filter(([name, stamp]) => stamp === null || stamped.has(name));
    for (const [name, stamp] of kept) if (stamp === null) update[name] = undefined;
    if (kept.length > 0) update[HIDDEN.stamps] = Object.fromEntries(kept);
    if (decisions?.length) update.decisions = decisions;
    if (openIssues?.length) update.openIssues = openIssues;
    if (previousOutputs?.length && keepsHistory) update[PREVIOUS_OUTPUTS] = previousOutputs;
    for (const name of drops) update[name] = undefined;
    return update;
  };
}

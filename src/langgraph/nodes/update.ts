// What a node writes to its graph's channels.

import { mapValues, type Values } from "../../serialization/copy.js";
import { seal } from "../../serialization/sealed.js";
import type { StepNotes } from "../../state/notes.js";
import type { Execution } from "../../steps/runtime.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import { droppedFields, isKept, type Live, PREVIOUS_OUTPUTS } from "../../workflow/lifetimes.js";
import type { NodeConfig } from "../internals.js";
import { HIDDEN, type Scope, type Stamps } from "../scope.js";

/** A node's work. It is given the scope at its place in the flow, and its own graph's values. */
export type NodeBody = (scope: Scope, config: NodeConfig, values: Values) => Promise<object>;

export interface Change extends Partial<StepNotes> {
  values?: Values;
  stamps?: Stamps;
}

export function createExecution(
  { sensitive }: WorkflowDefinition,
  scope: Scope,
  name: string,
  config: NodeConfig,
): Execution & { config: NodeConfig } {
  const { runtime, seed, read, prefix } = scope;
  return { path: prefix + name, runtime, config, read, sensitive, contested: [], seed };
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
    const update = mapValues(values, seal);
    const kept = Object.entries(stamps).filter(([name, stamp]) => stamp === null || stamped.has(name));
    for (const [name, stamp] of kept) if (stamp === null) update[name] = undefined;
    if (kept.length > 0) update[HIDDEN.stamps] = seal(Object.fromEntries(kept));
    if (decisions?.length) update.decisions = seal(decisions);
    if (openIssues?.length) update.openIssues = seal(openIssues);
    if (previousOutputs?.length && keepsHistory) update[PREVIOUS_OUTPUTS] = seal(previousOutputs);
    for (const name of drops) update[name] = undefined;
    return update;
  };
}

// Running a branch or an item as a subgraph, and bringing what they wrote together again.

import { mapValues, pick, type Values } from "../../serialization/copy.js";
import { seal } from "../../serialization/sealed.js";
import type { Fields } from "../../state/field.js";
import type { Stamp } from "../../state/merge.js";
import { joinNotes, type StepNotes } from "../../state/notes.js";
import type { MergePoint } from "../../steps/resolve-merge.js";
import { resolveMerge } from "../../steps/resolve-merge.js";
import { RunAborted, throwIfAborted } from "../../steps/runtime.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import { type FlowShape, findWriters, mergedFields, type ParallelShape } from "../../workflow/shape.js";
import { type NodeConfig, subgraphConfig } from "../internals.js";
import { HIDDEN, type Scope, type Stamps, scopeConfig } from "../scope.js";
import { type Change, createExecution, createUpdater, type NodeBody } from "./update.js";

export interface Subgraph {
  invoke(input: Values, config: NodeConfig): Promise<Values | undefined>;
}

/** What a finished branch or item holds for the join. */
export interface BranchResult extends StepNotes {
  /** Its values of the fields that merge. */
  claims: Values;
  stamps: Stamps;
}

/** The engine wraps several failures in one error. A real failure says more than the halts that it caused. */
export function firstFailure(error: unknown): unknown {
  if (!(error instanceof AggregateError) || error.errors.length === 0) return error;
  return error.errors.find((each) => !(each instanceof RunAborted)) ?? error.errors[0];
}

export async function runSubgraph(graph: Subgraph, scope: Scope, config: NodeConfig, index = 0): Promise<Values> {
  throwIfAborted(scope.runtime);
  try {
    return (await graph.invoke({}, subgraphConfig(config, index, scopeConfig(scope)))) ?? {};
  } catch (error) {
    throw firstFailure(error);
  }
}

export function toBranchResult(end: Values, merged: string[], leaving: string[]): BranchResult {
  return {
    ...joinNotes([end]),
    claims: pick(end, merged),
    stamps: pick((end[HIDDEN.stamps] ?? {}) as Stamps, leaving),
  };
}

/** Merges reports, given in declared order, into one change. */
export async function join(
  point: MergePoint,
  fields: Fields,
  merged: string[],
  reports: BranchResult[],
): Promise<Required<Change>> {
  const values: Values = {};
  const stamps: Stamps = Object.fromEntries(reports.flatMap((report) => Object.entries(report.stamps)));
  const allNotes: Partial<StepNotes>[] = [...reports];
  for (const field of merged) {
    const claims = reports.flatMap((report) =>
      field in report.claims ? [{ ...(report.stamps[field] as Stamp), value: report.claims[field] }] : [],
    );
    if (claims.length === 0) continue;
    const { winner, ...stepNotes } = await resolveMerge(fields, field, claims, point);
    const { value, ...stamp } = winner;
    [values[field], stamps[field]] = [value, stamp];
    allNotes.push(stepNotes);
  }
  return { values, stamps, ...joinNotes(allNotes) };
}

/** A branch writes what is its alone straight to the state, and leaves the rest for the join. */
export function parallelBranchNode(
  definition: WorkflowDefinition,
  node: ParallelShape,
  branch: { node: string; flow: FlowShape },
  graph: Subgraph,
): NodeBody {
  const merged = mergedFields(definition.shape, node);
  const leaving = [...findWriters(definition.shape, branch.flow).keys()];
  const own = leaving.filter((field) => !merged.includes(field));
  return async ({ scope, config }) => {
    const end = await runSubgraph(graph, scope, config);
    const report = { ...toBranchResult(end, merged, leaving), branch: branch.node };
    return { ...mapValues(pick(end, own), seal), [HIDDEN.reports]: seal([report]) };
  };
}

export function joinNode(definition: WorkflowDefinition, node: ParallelShape): NodeBody {
  const { before, after } = definition.lifetimes.of(node);
  const update = createUpdater(definition, [...before, ...findWriters(definition.shape, [node]).keys()], after);
  const merged = mergedFields(definition.shape, node);
  return async (call) => {
    const reports = call.values[HIDDEN.reports] as (BranchResult & { branch: string })[];
    const ordered = node.branches.flatMap((branch) => reports.filter((report) => report.branch === branch.node));
    return {
      ...update(await join(createExecution(definition, node.name, call), definition.fields, merged, ordered)),
      [HIDDEN.reports]: undefined,
    };
  };
}

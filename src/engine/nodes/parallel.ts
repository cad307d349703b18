// Runs a branch as a subgraph, and brings what branches or items wrote together again.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { type FlowSpec, findWriters, mergedFields, type ParallelSpec } from "../../core/flow/spec.js";
import type { Fields } from "../../core/state/field.js";
import type { WriteInfo } from "../../core/state/merge.js";
import { joinNotes, type StepNotes } from "../../core/state/notes.js";
import type { MergePoint } from "../../core/steps/resolve-merge.js";
import { resolveMerge } from "../../core/steps/resolve-merge.js";
import { pick, type Values } from "../../core/values/copy.js";
import { HIDDEN } from "../channels.js";
import type { NodeBody } from "../graph.js";
import type { Writers } from "../scope.js";
import { type Change, createExecution, createUpdater } from "./update.js";

/** What a finished branch or item holds for the join. */
export interface BranchResult extends StepNotes {
  /** Its values of the fields that merge. */
  claims: Values;
  /** Its name is stored. */
  stamps: Writers;
}

export function toBranchResult(end: Values, merged: string[], leaving: string[]): BranchResult {
  return {
    ...joinNotes([end]),
    claims: pick(end, merged),
    stamps: pick((end[HIDDEN.writers] ?? {}) as Writers, leaving),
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
  const writers: Writers = Object.fromEntries(reports.flatMap((report) => Object.entries(report.stamps)));
  const allNotes: Partial<StepNotes>[] = [...reports];
  for (const field of merged) {
    const claims = reports.flatMap((report) =>
      field in report.claims ? [{ ...(report.stamps[field] as WriteInfo), value: report.claims[field] }] : [],
    );
    if (claims.length === 0) continue;
    const { winner, ...stepNotes } = await resolveMerge(fields, field, claims, point);
    const { value, ...writer } = winner;
    [values[field], writers[field]] = [value, writer];
    allNotes.push(stepNotes);
  }
  return { values, writers, ...joinNotes(allNotes) };
}

/** A branch writes what is its alone straight to the state, and leaves the rest for the join. */
export function parallelBranchNode(
  definition: WorkflowDefinition,
  node: ParallelSpec,
  branch: { node: string; flow: FlowSpec },
): NodeBody {
  const merged = mergedFields(definition.spec, node);
  const leaving = [...findWriters(definition.spec, branch.flow).keys()];
  const own = leaving.filter((field) => !merged.includes(field));
  return async (call) => {
    const end = await call.runSubgraph(call.scope);
    const report = { ...toBranchResult(end, merged, leaving), branch: branch.node };
    return { update: { ...pick(end, own), [HIDDEN.reports]: [report] } };
  };
}

export function joinNode(definition: WorkflowDefinition, node: ParallelSpec): NodeBody {
  const { before, after } = definition.lifetimes.of(node);
  const update = createUpdater(definition, [...before, ...findWriters(definition.spec, [node]).keys()], after);
  const merged = mergedFields(definition.spec, node);
  return async (call) => {
    const reports = call.values[HIDDEN.reports] as (BranchResult & { branch: string })[];
    const ordered = node.branches.flatMap((branch) => reports.filter((report) => report.branch === branch.node));
    const change = await join(createExecution(definition, node.name, call), definition.fields, merged, ordered);
    return { update: Object.assign(update(change), { [HIDDEN.reports]: undefined }) };
  };
}

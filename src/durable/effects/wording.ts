// An effect, as a refusal or an open issue names it.
import type { LedgerEffect } from "./ledger.js";

function describeDeed([{ step, runId, origin }, { tool, output, isApproved }]: LedgerEffect): string {
  const call = `${output ? "ran" : "started"} ${isApproved ? "an approved" : "a"} call of ${tool}`;
  const deed = tool ? call : `${output ? "had" : "may have had"} an effect`;
  return `Step "${step}" ${deed}${origin === "own" ? "" : ` in the run "${runId}"`}`;
}

export function describeRepeat(effect: LedgerEffect, isPartlyUndone = false): string {
  const [{ step, origin }, { tool }] = effect;
  const afresh = origin === "own" ? "its item has started again with other inputs" : "this rerun would start it afresh";
  const fault = isPartlyUndone ? "the step cannot go on, since its other calls were" : afresh;
  const fixes = [
    `To have both effects, rerun with from: "${step}". To name several steps, give from a list.`,
    ...(origin === "own" && tool ? [`To have the first taken back, give ${tool} an undo, and resume.`] : []),
    ...(tool ? [`If ${tool} changes nothing, list it in readOnly.`] : []),
  ];
  return `${describeDeed(effect)}. That was not undone, and ${fault}. ${fixes.join(" ")}`;
}

export function describeStanding(effect: LedgerEffect, isRollback: boolean): string {
  const [{ origin }, { key, tool }] = effect;
  const rollback = origin === "earlier" ? "this run did not share it" : `${tool} has no undo`;
  const cause = isRollback ? rollback : "this run's final path did not take it";
  return `${describeDeed(effect)}, under the key ${key}. It was not undone, and ${cause}. Take it back by hand if it must not stand.`;
}

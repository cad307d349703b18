// Work that a rerun must not do again unasked. It may reuse such work or go on with it, and start it afresh only by `from`.

import type { AuditEntry } from "../../audit/entries.js";
import { BatonError, StepError } from "../../errors.js";
import { slotNames } from "../../state/slots.js";
import { qualifyName } from "../../workflow/paths.js";
import { findWriters, listNodes, type Shape, type StepShape } from "../../workflow/shape.js";
import type { SavedLoop } from "../saved-loops.js";

export interface Effect {
  runId: string;
  step: string;
  /** The step's idempotency key then. */
  key?: string | undefined;
  /** The tool whose call was approved. Without one, the step may run again under the same key. */
  tool?: string;
}

/** `carried` are the effects of the runs before this one, which it may never have reached. */
export function listEffects(runId: string, audit: AuditEntry[], loops: SavedLoop[], carried: Effect[] = []): Effect[] {
  const keys = new Map<string, string>();
  const tools = new Map<string, string>();
  for (const entry of audit) {
    if (entry.kind === "tool" && entry.approvedBy !== undefined) tools.set(entry.step, entry.tool);
    if ("idempotencyKey" in entry && entry.idempotencyKey) keys.set(entry.step, entry.idempotencyKey);
  }
  for (const { step, key, transcript } of loops) {
    keys.set(step, key);
    const approved = transcript.batches.flat().find((call) => call.approvedBy !== undefined);
    if (approved) tools.set(step, approved.tool);
  }
  const own = Array.from(tools, ([step, tool]): Effect => ({ runId, step, key: keys.get(step), tool }));
  return [...new Map([...carried, ...own].map((effect) => [effect.key + effect.step, effect])).values()];
}

export function isForced({ step }: { step: string }, forced: string[]): boolean {
  return forced.includes(step) || forced.includes(qualifyName(step));
}

/** Stops a rerun short of a repeat. It is a refusal, so it never rolls back the work that the rerun shares. */
export class RepeatRefused extends StepError {}

export function describeRepeat({ runId, step, tool }: Effect): string {
  const done = tool === undefined ? "had an effect that was not undone" : `ran an approved call of ${tool}`;
  const fix = `To do that work again, rerun with from: "${step}". To name several steps, give from a list.`;
  return `Step "${step}" ${done} in the run "${runId}", and this rerun would start it afresh. ${fix}`;
}

/**
 * Refuses a rerun that is sure to start such a step afresh. What depends on a result or a route is known only once
 * the rerun gets there.
 */
export function refuseKnownRepeat(effects: Effect[], shape: Shape, changed: string[], inputs: string[]): void {
  const written = findWriters(shape, shape.flow);
  const nodes = listNodes(shape.flow);
  const routed = listNodes(nodes.filter(({ type }) => type === "branch"));
  const iterated = listNodes(nodes.filter(({ type }) => type === "forEach"));
  const readsNewInput = (step: StepShape): boolean =>
    !iterated.includes(step) && slotNames(step.reads).some((name) => inputs.includes(name) && !written.has(name));
  const afresh = nodes
    .filter((node) => node.type === "step" && (changed.includes(node.name) || readsNewInput(node)))
    .filter((node) => inputs.length === 0 || !routed.includes(node))
    .map(({ name }) => name);
  const repeated = effects.find(({ step }) => afresh.includes(qualifyName(step)));
  if (repeated) throw new BatonError("invalid_input", describeRepeat(repeated));
}

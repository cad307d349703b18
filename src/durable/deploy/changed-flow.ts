// Whether a run's path is the same through a changed flow, and its state has all that the rest of that flow needs.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import {
  asNeeded,
  computeLifetimes,
  findGate,
  isKept,
  isNeed,
  type Lifetimes,
  type Live,
  PREVIOUS_OUTPUTS,
  unmarked,
} from "../../core/flow/lifetimes.js";
import { alwaysWritten, findWriters, listWrites, nameSubAgent, type WorkflowSpec } from "../../core/flow/spec.js";
import { findState } from "../../core/flow/states.js";
import { STEP_KINDS } from "../../core/kinds.js";
import type { Field } from "../../core/state/field.js";
import { fieldNames } from "../../core/state/field-refs.js";
import { fingerprint } from "../../core/values/codec.js";
import { mayBeOmitted } from "../../core/values/schema.js";
import { listNotes } from "../audit/past-reads.js";
import {
  type Change,
  findTaken,
  listMerged,
  type Replay,
  type ReplayedPart,
  type ReplayedPass,
} from "../audit/replay.js";
import type { Scope, Version } from "../audit/scope.js";
import type { Part, Pass, Stretch } from "../audit/walk.js";

/** Its message says why the run cannot go on. */
export class Changed extends Error {}

/** Stored values that the rest of the flow reads, each with the spec under which it was written. */
type Needed = Map<Version, { owner: WorkflowDefinition; field: string; old: WorkflowSpec | undefined }>;

/** A point of the run, in its own workflow or in one that it calls. */
interface Place {
  replay: Replay;
  needed: Needed;
  prefix: string;
  was: Lifetimes;
  now: WorkflowDefinition;
  scope: Scope;
  /**
   * The fields that the new code takes for written, and the run did not write; each with where it should have.
   * One that past rounds left without a value is here as a need, since only a read that needs it is at fault.
   */
  unwritten: Map<string, Scope>;
}

const listBranches = ({ parts }: Pass): Part["key"][] =>
  parts.flatMap(({ kind, key }) => (kind === "branch" ? key : []));

function describePass(pass: Pass): string {
  const branches = listBranches(pass).map((key) => `"${key}"`);
  return branches.length > 0 ? `the parallel of ${branches.join(", ")}` : `"${pass.node.name}"`;
}

/** What must be the same in a node that the run has reached. */
function identifyPass(spec: WorkflowSpec, pass: Pass): string {
  const { node, items } = pass;
  const own = items ? [items.over, items.as] : [new Set(listBranches(pass)), new Set(listMerged(spec, pass))];
  const asksPerson = "kind" in node && STEP_KINDS[node.kind].shownTo === "a person";
  return fingerprint([node.type, node.name, asksPerson, own]);
}

function markUnwritten({ now, scope, unwritten }: Place, fields: string[]): void {
  for (const field of fields) if (!now.spec.fields[field]?.hasDefault) unwritten.set(field, scope);
}

/** The new code may count on a value that the run cleared, unless it would clear that here too. */
function markChanges({ scope, unwritten }: Place, changes: Change[], clearable: string[] = []): void {
  for (const { field, how, hadValue } of changes) {
    if (how === "written") for (const name of [field, asNeeded(field)]) unwritten.delete(name);
    else if (how === "cleared" && hadValue && !clearable.includes(field)) unwritten.set(field, scope);
  }
}

const lacks = ({ scope, unwritten }: Place, field: string): boolean => unwritten.get(field) === scope;

/** The run stands here, where the old code kept `live`. All that the new code needs from here on must be stored. */
function checkState(place: Place, live: Live, needs: Iterable<string>): void {
  for (const name of needs) {
    const field = unmarked(name);
    const ownOnly = field !== name;
    if (ownOnly && !isNeed(name) ? lacks(place, field) : place.unwritten.has(name))
      throw new Changed(`the new code needs "${field}", which this run has not written`);
    if (!isNeed(name) && isDropped(place, field, live, ownOnly))
      throw new Changed(`the new code reads "${field}", which this run has already dropped`);
  }
}

/** Adds the field's value to those that are needed, if it has one. */
function isDropped(place: Place, field: string, live: Live, ownOnly: boolean): boolean {
  const { replay, prefix, scope } = place;
  const version = scope.findOwn(field);
  if (version?.seq !== undefined && !(ownOnly && version.itemOf)) {
    const specs = replay.listSpecsSince(version.seq, prefix);
    place.needed.set(version, { owner: place.now, field, old: specs[0] });
    return !version.itemOf && !isKept(live, field) && specs.some(({ fields }) => fields[field]?.layer !== "fact");
  }
  // Earlier outputs are added to, not replaced, so those of every scope count.
  if (field === PREVIOUS_OUTPUTS && !isKept(live, field) && listNotes(scope).previousOutputs.length > 0) return true;
  if (version || ownOnly || !scope.around || !scope.node) return false;
  // A value from outside a branch or an item stays in the state until their join.
  return isDropped({ ...place, scope: scope.around }, field, place.was.of(scope.node).before, false);
}

/** A workflow starts with its input alone. */
function startWorkflow(
  { replay, needed }: Pick<Place, "replay" | "needed">,
  { scope, changes }: Replay["root"],
  prefix: string,
  now: WorkflowDefinition,
): Place {
  const place: Place = { replay, needed, prefix, was: computeLifetimes(scope.spec), now, scope, unwritten: new Map() };
  const required = now.spec.input.filter(
    ({ name, optional }) => !optional && !mayBeOmitted((now.fields[name] as Field).schema),
  );
  markUnwritten(place, fieldNames(required));
  markChanges(place, changes);
  return place;
}

/** Gives the place at the part's end. */
function checkPart(part: ReplayedPart, pass: Pass, next: Pass, place: Place): Place {
  const { key, scope, clear } = part;
  const now = next.items?.follow(Number(key)) ?? next.parts.find((each) => each.key === key);
  if (!now && part.entry) throw new Changed(`the run is inside "${part.entry.step}", and that sub-agent is gone`);
  if (!now) throw new Changed(`the run took the case "${key}" of "${next.node.name}", which is gone`);
  if (next.node.type === "machine" && !findState(next.node, pass.state))
    throw new Changed(`the run stands in the state "${pass.state}" of "${pass.path}", which is gone`);
  // Until the first round has ended, the engine may stand at the node that clears.
  if (!pass.ended && key === 0 && clear?.node && clear.node !== now.clear?.node)
    throw new Changed(`"${pass.path}" has lost its clear while its first round was under way`);
  const child =
    part.call &&
    (place.now.children.get(
      part.entry ? nameSubAgent(next.node.name, String(key).replace(/\[.*/, "")) : next.node.name,
    ) as WorkflowDefinition);
  const around = scope === place.scope ? place : { ...place, scope, unwritten: new Map(place.unwritten) };
  const inside = child ? startWorkflow(place, part, part.prefix, child) : around;
  for (const field of clear?.fields ?? []) if (now.clear?.fields.includes(field)) inside.unwritten.delete(field);
  markChanges(inside, part.changes, now.clear?.fields);
  checkStretch(part, now, inside);
  if (!part.ended || pass.ended || inside === place) return inside;
  // It has ended, and holds what it wrote until its node does.
  const [last, nextLast] = [part.passes.at(-1), now.passes.at(-1)];
  const taken = fieldNames(child && part.entry ? child.spec.result : Object.values(findTaken(next.node)));
  const needs = fieldNames(child?.spec.result.filter(({ optional }) => !optional) ?? []).map(asNeeded);
  if (child) checkState(inside, new Set(fieldNames(scope.spec.result)), [...taken, ...needs]);
  else if (last && nextLast)
    checkState(inside, place.was.of(last.node).after, place.now.lifetimes.of(nextLast.node).after);
  return inside;
}

/** The run has passed this node. `ends` are the places at the ends of its parts. */
function markPassed({ work, items, declared, changes }: ReplayedPass, next: Pass, ends: Place[], place: Place): void {
  const writes = "writes" in next.node ? next.node.writes : [];
  markUnwritten(place, fieldNames(writes.filter(({ optional }) => !optional)));
  markChanges(place, changes, fieldNames(writes));
  // A merged or collected value is not what the new code means by it if one of its parts was never written.
  const isPartial = (field: string): boolean => work === "join" && ends.some((end) => lacks(end, field));
  const leaving = items ? listMerged(place.now.spec, next) : ends.flatMap(({ unwritten }) => [...unwritten.keys()]);
  markUnwritten(place, leaving.filter(isPartial));
  for (const [to, from] of Object.entries(findTaken(next.node))) {
    const isWritten = changes.some(({ field, value }) => field === to && value !== undefined);
    const isOther = findTaken(declared)[to]?.name !== from.name;
    const isLacking = isPartial(from.name) || (!from.optional && isPartial(asNeeded(from.name)));
    if ((isOther && (isWritten || items)) || isLacking) markUnwritten(place, [to]);
  }
}

/** Rounds that have ended pin no code: all that counts is what they left in the state. */
function markPastRounds({ path, node }: Pass, { now, scope, unwritten }: Place): void {
  const writers = findWriters(now.spec, [node]);
  for (const [field, { hasDefault }] of Object.entries(now.spec.fields)) {
    const { seq, writer = "", itemOf } = scope.find(field) ?? {};
    const isLacking = seq === undefined && !itemOf && !hasDefault;
    if (writer === path || writer.startsWith(`${path}[`)) {
      // The new code may count on a value that they cleared, if it leaves that field alone.
      if (isLacking && !writers.has(field)) unwritten.set(field, scope);
      else unwritten.delete(field);
    }
    if (isLacking) unwritten.set(asNeeded(field), scope);
    else unwritten.delete(asNeeded(field));
  }
}

/** The run stands at this node, or within it. */
function checkStanding(pass: ReplayedPass, next: Pass, place: Place): void {
  const [was, is] = [place.was.of(pass.node), place.now.lifetimes.of(next.node)];
  if (pass.work === "join") {
    const overwritten = alwaysWritten([next.node]);
    const through = [...is.after].filter((name) => !overwritten.includes(unmarked(name)) && is.before.has(name));
    checkState(place, was.before, next.items ? [...through, next.items.over] : through);
  } else if (pass.parts.every(({ ended, scope }) => ended || scope !== place.scope))
    checkState(place, findGate(was, pass.state), findGate(is, pass.state));
  // A write keeps its step and confidence only if its field merges at the time.
  const { fields } = place.scope.spec;
  const untracked = next.items && listMerged(place.now.spec, next).find((name) => fields[name] && !fields[name].merge);
  if (untracked) throw new Changed(`"${untracked}" gained a merge while the items of "${pass.path}" were under way`);
  const [from, to] = [pass, next].map(
    ({ node }) => ((node.type === "machine" && findState(node, pass.state)) || node).node,
  );
  if (from !== to) throw new Changed(`the run stands at the node "${from}", which is now "${to}"`);
}

/** `now` is the same run laid over the new flow. */
function checkStretch({ passes, ended }: Replay["root"], now: Stretch, place: Place): void {
  for (const [at, pass] of passes.entries()) {
    const next = now.passes[at];
    if (!next) throw new Changed(`${describePass(pass)}, which the run has reached, is gone`);
    if (identifyPass(place.scope.spec, pass) !== identifyPass(place.now.spec, next)) {
      const [before, after] = [describePass(pass), describePass(next)];
      const change = before === after ? "it has changed" : `the new code has ${after} there`;
      throw new Changed(`the run has reached ${before}, and ${change}`);
    }
    if (pass.work === "gate" && pass.ended) {
      if (pass.choice === "done" || !passes[at + 1]?.ended) markPastRounds(next, place);
      continue;
    }
    // A choice writes before its case runs.
    if (pass.work === "choice" && pass.choice !== undefined) {
      markUnwritten(place, listWrites(next.node));
      markChanges(place, pass.changes);
    }
    // A sub-agent that has given its result pins no code.
    const ends = pass.parts.filter(({ isClosed }) => !isClosed).map((part) => checkPart(part, pass, next, place));
    if (pass.ended) markPassed(pass, next, ends, place);
    else checkStanding(pass, next, place);
  }
  const added = ended && now.passes[passes.length];
  if (added) throw new Changed(`${describePass(added)} was added at a point that the run has passed`);
}

/** Throws `Changed` if the paths part, or the state lacks something. */
export function checkPath(replay: Replay, definition: WorkflowDefinition): Needed {
  const place = startWorkflow({ replay, needed: new Map() }, replay.root, "", definition);
  checkStretch(replay.root, replay.walk.follow(definition.spec.flow), place);
  return place.needed;
}

/** A run that has not begun will start from its whole input, on whatever flow there is by then. */
export function checkInput(replay: Replay, definition: WorkflowDefinition): Needed {
  const place = startWorkflow({ replay, needed: new Map() }, replay.root, "", definition);
  checkState(place, new Set(place.scope.listFields()), definition.lifetimes.start);
  return place.needed;
}

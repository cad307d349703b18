// Links each value in a run's replay to what it came from and to what could have changed it.

import { FieldCauses, listCauses, listChangeable, listMergeNotes, NOTES } from "../../../core/flow/influence/causes.js";
import { listDeciding, type NodeSpec, type WorkflowSpec } from "../../../core/flow/spec.js";
import { findState } from "../../../core/flow/states.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { mapValues } from "../../../core/values/copy.js";
import { type AuditEntry, filterEntries } from "../../../durable/audit/entries.js";
import {
  type Change,
  findTaken,
  listMerged,
  Replay,
  type ReplayedPart,
  type ReplayedPass,
} from "../../../durable/audit/replay.js";

/**
 * An `input` or a `value` is what a field held. `work` is a step, a choice or a merge.
 * A `say` is work that could have changed a field and did not, or that may have added to a built-in read.
 */
export interface Cause {
  kind: "input" | "value" | "work" | "say";
  field?: string;
  /** For a conversation, the turns that were added. */
  value?: unknown;
  /** Where it was written or done. */
  path: string;
  node?: NodeSpec;
  entries?: AuditEntry[];
  reads: Cause[];
}

export interface Scope {
  spec: WorkflowSpec;
  causes: FieldCauses<Cause>;
}

interface Place extends Scope {
  /** The choice that led here. */
  choices: Cause[];
  /** The run's state under `""`, and that of each item and call under its prefix. */
  scopes: Map<string, Scope>;
}

const read = ({ causes }: Scope, names: string[]): Cause[] => names.flatMap((name) => causes.read(name));

function createWork(pass: ReplayedPass, place: Place, entries = pass.entries, reads?: Cause[]): Cause {
  const { path, node, declared } = pass;
  const deciding =
    declared.type === "machine" ? (findState(declared, pass.state)?.reads ?? []) : listDeciding(declared);
  const names = pass.items ? [pass.items.over] : fieldNames(deciding);
  return { kind: "work", path, node, entries, reads: [...(reads ?? read(place, names)), ...place.choices] };
}

function write({ causes }: Place, field: string, value: unknown, path: string, reads: Cause[]): void {
  causes.replace(field, { kind: "value", field, value, path, reads });
}

function addSay({ causes }: Place, field: string, reads: Cause[]): void {
  if (reads.length > 0) causes.add(field, { kind: "say", field, path: "", reads: [...reads] });
}

function addChange(place: Place, { field, how, value }: Change, path: string, reads: Cause[]): void {
  // An earlier step of the round could have written what was cleared, and then it would have stayed.
  const says = how === "cleared" ? read(place, [field]).filter(({ kind }) => kind === "say") : [];
  if (how === "kept") addSay(place, field, reads);
  else write(place, field, value, path, [...reads, ...says]);
}

/** Gives the place at the part's end. */
function followPart(part: ReplayedPart, path: string, place: Place): Place {
  const { kind, prefix, call, spec } = part;
  const inside = { ...place, spec };
  if (call || kind === "item") inside.causes = new FieldCauses(call ? undefined : place.causes);
  for (const { field, value } of part.changes) {
    const given = call && Object.hasOwn(call.input, field) ? read(place, [call.input[field]?.name as string]) : [];
    write(inside, field, value, kind === "item" ? prefix : path, [...given, ...place.choices]);
  }
  // What it was given is no claim of its own at the join.
  if (kind === "branch" || kind === "item") inside.causes = new FieldCauses(inside.causes);
  if (call || kind === "item") place.scopes.set(prefix, inside);
  followPasses(part.passes, inside);
  return inside;
}

function takeResult({ path, declared, changes }: ReplayedPass, inside: Place, place: Place): void {
  for (const change of changes) {
    const { layer, sensitive } = place.spec.fields[change.field] ?? {};
    const taken = [...read(inside, [findTaken(declared)[change.field]?.name as string]), ...place.choices];
    addChange(place, change, path, [...taken, ...read(place, layer === "conversation" ? [change.field] : [])]);
    if (!sensitive) addSay(place, "previousOutputs", taken);
  }
  for (const note of ["decisions", "openIssues"]) addSay(place, note, read(inside, [note]));
}

/** A finished branch's own fields count even while its siblings are under way. */
function join(pass: ReplayedPass, ends: Place[], place: Place, count: Cause[]): void {
  const merged = listMerged(place.spec, pass);
  // An item's reads fall through to the state as it was before the join.
  const collected = mapValues(findTaken(pass.declared), ({ name }) => ends.flatMap((item) => read(item, [name])));
  for (const field of listChangeable(place.spec, pass.declared)) {
    const isMerged = merged.includes(field);
    if (isMerged ? !pass.arrived : pass.items && !NOTES.includes(field)) continue;
    const held = ends.map(({ causes }) => causes.own.get(field) ?? {});
    const claims = held.flatMap(listCauses);
    const merge = filterEntries(pass.entries, "merge").findLast((entry) => entry.field === field);
    const entries = pass.entries.filter(
      (entry) => entry === merge || (entry.kind === "answer" && field in entry.output),
    );
    const work = merge && createWork(pass, place, entries, claims);
    for (const note of isMerged ? listMergeNotes(place.spec.fields[field]) : [])
      addSay(place, note, work ? [work] : claims);
    if (work) {
      write(place, field, merge.output[field], pass.path, [work]);
      continue;
    }
    const source = held.findLast((each) => each.source)?.source;
    if (source) place.causes.replace(field, source);
    const others = claims.filter((claim) => claim !== source);
    addSay(place, field, others);
  }
  for (const [field, value] of Object.entries(filterEntries(pass.entries, "route").at(-1)?.output ?? {})) {
    // What is not collected is the empty list that a merge gives when there is nothing else.
    write(place, field, value, pass.path, [...(collected[field] ?? read(place, [field])), ...count]);
  }
}

const readResult = (end: Place): Cause[] => read(end, fieldNames(end.spec.result));

/** What an agent gives a sub-agent may come from all that it read, and from the calls before. */
function followSubAgents(pass: ReplayedPass, place: Place): Place[] {
  let known: Cause[] = pass.parts.length > 0 ? createWork(pass, place).reads : [];
  return pass.parts.map((part) => {
    const asked: Cause = { kind: "say", path: "", reads: known };
    const end = followPart(part, part.prefix.slice(0, -1), { ...place, choices: [asked] });
    known = [asked, ...readResult(end)];
    return end;
  });
}

/** Gives the choice that leads to the next round, if there is one. */
function followPass(pass: ReplayedPass, place: Place): Cause | undefined {
  const { path, work, items, ended, changes } = pass;
  // A case is chosen before it runs, and so is the number of items.
  const routes = items && filterEntries(pass.entries, "route");
  const chosen = items || (work === "choice" && pass.parts.length > 0) ? [createWork(pass, place, routes)] : [];
  const changeable = chosen.length > 0 ? listChangeable(place.spec, pass.declared) : [];
  const before = changeable.map((field) => place.causes.findSource(field));
  if (work === "choice") for (const change of changes) addChange(place, change, path, chosen);
  // Items with an empty flow leave no entries, and one of them stands for all.
  const ends =
    work === "step"
      ? followSubAgents(pass, place)
      : pass.parts
          .filter(({ isPending, key }) => !isPending || (ended && key === 0))
          .map((part) => followPart(part, path, chosen.length > 0 ? { ...place, choices: chosen } : place));
  if (!ended && (items || (work !== "join" && work !== "choice"))) return undefined;
  switch (work) {
    case "step":
    case "gate": {
      const own = createWork(pass, place);
      for (const end of work === "step" ? ends : []) {
        own.reads.push(...readResult(end));
        for (const note of ["decisions", "openIssues"]) addSay(place, note, read(end, [note]));
      }
      for (const change of changes) addChange(place, change, path, [own]);
      // A step that noted nothing might have, on other inputs. The last gate could have asked for another round.
      const open = work === "step" ? NOTES : pass.choice === "done" ? listChangeable(place.spec, pass.declared) : [];
      for (const field of open) addSay(place, field, [own]);
      return work === "gate" && pass.choice !== "done" ? own : undefined;
    }
    case "return":
      takeResult(pass, ends[0] as Place, place);
      return undefined;
    case "join":
    case "choice":
      if (work === "join") join(pass, ends, place, chosen);
      // A choice has a say in all that its node could have changed. What was written because of it knows that already.
      for (const [at, field] of changeable.entries())
        if (place.causes.findSource(field) === before[at]) addSay(place, field, chosen);
      return undefined;
  }
}

function followPasses(passes: ReplayedPass[], place: Place): void {
  let gate: Cause | undefined;
  for (const pass of passes) gate = followPass(pass, gate ? { ...place, choices: [gate] } : place);
}

/** What the run holds now, and what each of its items and calls held last. */
export function buildCauses(entries: AuditEntry[]): Map<string, Scope> {
  const { spec, root } = new Replay(entries);
  const causes = new FieldCauses<Cause>();
  for (const { field, value } of root.changes)
    causes.replace(field, { kind: "input", field, value, path: "", reads: [] });
  const scopes = new Map<string, Scope>([["", { spec, causes }]]);
  followPasses(root.passes, { spec, causes, choices: [], scopes });
  for (const [field, value] of Object.entries(filterEntries(entries, "end")[0]?.output ?? {})) {
    if (causes.findSource(field)?.value === undefined)
      causes.replace(field, { kind: "value", field, value, path: "its default", reads: causes.read(field) });
  }
  return scopes;
}

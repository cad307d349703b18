// Follows a run's audit through its flow, and links each value to what it came from and to what could have changed it.

import { FieldCauses, listCauses, listChangeable, listMergeNotes, NOTES } from "../../../core/flow/influence/causes.js";
import { formatPrefix, qualifyName } from "../../../core/flow/paths.js";
import {
  type CallSpec,
  type ForEachSpec,
  listQualifiedNodes,
  mergedFields,
  type NodeSpec,
  type ParallelSpec,
  type RepeatSpec,
  type WorkflowSpec,
} from "../../../core/flow/spec.js";
import { type FieldRef, fieldNames } from "../../../core/state/field-refs.js";
import { mapValues, type Values } from "../../../core/values/copy.js";
import { type AuditEntry, filterEntries, listSpecs } from "../../../durable/audit/entries.js";
import { History } from "../../../durable/audit/history.js";
import { listWriting } from "../../../durable/audit/trace.js";
import { type Part, type Pass, type Stretch, Walk } from "../../../durable/audit/walk.js";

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
  /** The prefix as far as the innermost `repeat`. */
  round?: string | undefined;
  /** The run's state under `""`, and that of each item and call under its prefix. */
  scopes: Map<string, Scope>;
  findDeclared(pass: Pass): NodeSpec;
}

const read = ({ causes }: Scope, names: string[]): Cause[] => names.flatMap((name) => causes.read(name));
const enter = (place: Place): Place => ({ ...place, causes: new FieldCauses(place.causes) });

function createWork({ path, node, entries }: Pass, reads: Cause[], { choices }: Place): Cause {
  return { kind: "work", path, node, entries, reads: [...reads, ...choices] };
}

function write({ causes }: Place, field: string, value: unknown, path: string, reads: Cause[]): void {
  causes.replace(field, { kind: "value", field, value, path, reads });
}

function addSay({ causes }: Place, field: string, reads: Cause[]): void {
  if (reads.length > 0) causes.add(field, { kind: "say", field, path: "", reads: [...reads] });
}

/** A write that is left out keeps the earlier value, unless that is from before the round. */
function writeRef(place: Place, { name, optional }: FieldRef, output: Values, path: string, reads: Cause[]): void {
  const { causes, round, spec } = place;
  if (Object.hasOwn(output, name) || !optional) write(place, name, output[name], path, reads);
  else if (round && !causes.findSource(name)?.path.startsWith(round) && spec.fields[name]?.layer !== "conversation") {
    // An earlier step of this round could have written it, and then it would have stayed.
    const says = causes.read(name).filter(({ kind }) => kind === "say");
    write(place, name, undefined, path, [...reads, ...says]);
  } else addSay(place, name, reads);
}

function followStep(pass: Pass, reads: FieldRef[], writes: FieldRef[], place: Place): void {
  const { entries, path } = pass;
  const work = createWork(pass, read(place, fieldNames(reads)), place);
  // An item that was started again has more than one result.
  const last = entries.slice(entries.findLastIndex(({ kind }) => kind === "step"));
  const output: Values = Object.assign({}, ...listWriting(last).map((entry) => entry.output));
  for (const fieldRef of writes) writeRef(place, fieldRef, output, path, [work]);
  // A step that noted nothing might have, on other inputs.
  for (const note of NOTES) addSay(place, note, [work]);
}

function followCall({ path, entries, parts: [part], ended }: Pass, node: CallSpec, place: Place): void {
  if (!part) return;
  const inside: Place = { ...place, spec: node.workflow, causes: new FieldCauses(), round: undefined };
  place.scopes.set(`${path}/`, inside);
  const input = filterEntries(entries, "call").at(-1)?.input ?? {};
  for (const name of fieldNames(node.workflow.input)) {
    const given = Object.hasOwn(node.input, name) ? read(place, [node.input[name]?.name as string]) : [];
    write(inside, name, input[name], path, [...given, ...place.choices]);
  }
  followStretch(part, inside);
  if (!ended) return;
  const output = filterEntries(entries, "route").at(-1)?.output ?? {};
  for (const fieldRef of node.writes) {
    const { layer, sensitive } = place.spec.fields[fieldRef.name] ?? {};
    const taken = [...read(inside, [node.result[fieldRef.name]?.name as string]), ...place.choices];
    writeRef(place, fieldRef, output, path, [
      ...taken,
      ...read(place, layer === "conversation" ? [fieldRef.name] : []),
    ]);
    if (!sensitive) addSay(place, "previousOutputs", taken);
  }
  for (const note of ["decisions", "openIssues"]) addSay(place, note, read(inside, [note]));
}

function join(pass: Pass, node: ParallelSpec | ForEachSpec, parts: Place[], place: Place): void {
  const merged = mergedFields(place.spec, node);
  for (const field of listChangeable(place.spec, node)) {
    const isMerged = merged.includes(field);
    if (isMerged ? !pass.arrived : node.type === "forEach" && !NOTES.includes(field)) continue;
    const held = parts.map(({ causes }) => causes.own.get(field) ?? {});
    const claims = held.flatMap(listCauses);
    const merge = filterEntries(pass.entries, "merge").findLast((entry) => entry.field === field);
    const entries = pass.entries.filter(
      (entry) => entry === merge || (entry.kind === "answer" && field in entry.output),
    );
    const work = merge && createWork({ ...pass, entries }, claims, place);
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
}

/** A choice has a say in all that its node could have changed. What was written because of it knows that already. */
function addChoice(choice: Cause, node: NodeSpec, place: Place, follow: () => void): void {
  const fields = listChangeable(place.spec, node);
  const before = fields.map((field) => place.causes.findSource(field));
  follow();
  for (const [at, field] of fields.entries())
    if (place.causes.findSource(field) === before[at]) addSay(place, field, [choice]);
}

function followForEach(pass: Pass, node: ForEachSpec, place: Place): void {
  const { path, parts, entries } = pass;
  const count = createWork({ ...pass, entries: filterEntries(entries, "route") }, read(place, [node.over.name]), place);
  const list = place.causes.findSource(node.over.name)?.value;
  const values: unknown[] = Array.isArray(list) || list instanceof Set ? [...list] : [];
  const route = filterEntries(entries, "route").at(-1);
  // Items with an empty flow leave no entries, and one of them stands for all.
  const silent = { key: 0, passes: [] };
  const items = (parts.length === 0 && route?.items ? [silent] : parts).map((part) => {
    const [given, prefix] = [{ ...enter(place), choices: [count] }, formatPrefix(path, Number(part.key))];
    // A sensitive list is masked whole, and so is each of its items.
    write(given, node.as, typeof list === "string" ? list : values[Number(part.key)], prefix, [count]);
    const item = enter(given);
    place.scopes.set(prefix, item);
    return followStretch(part, item);
  });
  if (!pass.ended) return;
  // An item's reads fall through to the state as it was before the join.
  const collected = mapValues(node.collect, ({ name }) => items.flatMap((item) => read(item, [name])));
  addChoice(count, node, place, () => {
    join(pass, node, items, place);
    for (const [field, value] of Object.entries(route?.output ?? {})) {
      // What is not collected is the empty list that a merge gives when there is nothing else.
      write(place, field, value, path, [...(collected[field] ?? read(place, [field])), count]);
    }
  });
}

/** Gives the choice that leads to the next round. */
function followRound(pass: Pass, node: RepeatSpec, place: Place): Cause[] {
  const part = pass.parts[0] as Part;
  const round = { ...place, round: formatPrefix(pass.path, Number(part.key)) };
  for (const field of part.cleared ?? []) write(place, field, undefined, pass.path, place.choices);
  followStretch(part, round);
  if (!pass.ended) return [];
  const gate = createWork(pass, read(place, fieldNames(node.reads)), place);
  if (pass.choice === "done") for (const field of listChangeable(place.spec, node)) addSay(place, field, [gate]);
  return [gate];
}

function followStretch({ passes }: Pick<Stretch, "passes">, place: Place): Place {
  let choices = place.choices;
  for (const pass of passes) {
    const node = place.findDeclared(pass);
    const [part] = pass.parts;
    if (node.type === "step" && pass.ended) followStep(pass, node.reads, node.writes, place);
    else if (node.type === "call") followCall(pass, node, place);
    else if (node.type === "forEach") followForEach(pass, node, place);
    else if (node.type === "repeat") choices = followRound(pass, node, part?.key === 0 ? place : { ...place, choices });
    else if (node.type === "parallel") {
      const branches = pass.parts.map((branch) => followStretch(branch, enter(place)));
      join(pass, node, branches, place);
    } else if (node.type === "branch" && part) {
      const choice = createWork(pass, read(place, fieldNames(node.reads)), place);
      addChoice(choice, node, place, () => followStretch(part, { ...place, choices: [choice] }));
    }
  }
  return place;
}

/** A node that ran before a deploy read and wrote what the code of that time declared. */
function createNodeFinder(entries: AuditEntry[]): Place["findDeclared"] {
  const versions = filterEntries(entries, "start", "deploy").map(({ seq, shape: spec }) => ({
    seq,
    nodes: new Map(listQualifiedNodes(spec.flow)),
  }));
  return ({ node, path, entries: own }) => {
    const ranAt = own.findLast(({ kind }) => kind === "step" || kind === "route")?.seq;
    const then = ranAt === undefined ? undefined : versions.findLast(({ seq }) => seq < ranAt);
    const declared = then === versions.at(-1) ? undefined : then?.nodes.get(qualifyName(path));
    return declared?.type === node.type ? declared : node;
  };
}

/** What the run holds now, and what each of its items and calls held last. */
export function buildCauses(entries: AuditEntry[]): Map<string, Scope> {
  const specs = listSpecs(entries);
  const spec = specs.at(-1) as WorkflowSpec;
  const input = filterEntries(entries, "start")[0]?.input ?? {};
  const causes = new FieldCauses<Cause>();
  for (const field of fieldNames((specs[0] as WorkflowSpec).input))
    causes.replace(field, { kind: "input", field, value: input[field], path: "", reads: [] });
  const scopes = new Map<string, Scope>([["", { spec, causes }]]);
  const stretch = new Walk(new History(entries).positions, entries).follow(spec.flow);
  followStretch(stretch, { spec, causes, choices: [], scopes, findDeclared: createNodeFinder(entries) });
  for (const [field, value] of Object.entries(filterEntries(entries, "end")[0]?.output ?? {})) {
    if (causes.findSource(field)?.value === undefined)
      causes.replace(field, { kind: "value", field, value, path: "its default", reads: causes.read(field) });
  }
  return scopes;
}

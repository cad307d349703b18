// What can influence what, on any path of a flow. A step sees only what it declared, so its spec tells it all.

import { isConversation } from "../../conversation/field.js";
import { type Field, findField } from "../../state/field.js";
import { fieldNames } from "../../state/field-refs.js";
import type { StepDefinition } from "../../steps/definition.js";
import type { BuiltSpec } from "../elements.js";
import {
  type CallSpec,
  type ChoiceSpec,
  childFlows,
  type FlowSpec,
  type ForEachSpec,
  listDeciding,
  listWrites,
  type MachineSpec,
  mergedFields,
  type NodeSpec,
  nameSubAgent,
  type ParallelSpec,
  type RepeatSpec,
  type StepSpec,
} from "../spec.js";
import { listSources } from "../states.js";
import { FieldCauses, listCauses, listChangeable, listMergeNotes, NOTES } from "./causes.js";

/** A field's value at one point, a step, what its tools return, or the choice of a branch or a loop. */
export interface Influence {
  kind: "field" | "step" | "tools" | "choice";
  /** Qualified by the calls around it. */
  name: string;
  /** A built-in read has none. */
  field?: Field | undefined;
  step?: StepDefinition;
  /** What can pass into it. */
  reads: Influence[];
  /** What can only decide whether it happens. */
  choices: Influence[];
  /** For a conversation that is an input: how the run leaves it. A thread's next message starts from there. */
  carried?: Influence[];
  /** It is a sub-agent's input, which a model wrote. */
  isArgument?: true;
}

interface Place {
  workflow: BuiltSpec;
  prefix: string;
  causes: FieldCauses<Influence>;
  /** The choice that leads here. */
  choices: Influence[];
  all: Influence[];
}

function addNode(place: Place, kind: Influence["kind"], name: string, reads: Influence[]): Influence {
  const node: Influence = { kind, name: place.prefix + name, reads, choices: [] };
  if (kind === "field") node.field = findField(place.workflow.fields, name);
  else node.choices = place.choices;
  place.all.push(node);
  return node;
}

/** A write that is not sure leaves the earlier value a say. */
function write(place: Place, name: string, reads: Influence[], isSure: boolean): Influence {
  const value = addNode(place, "field", name, reads);
  if (isSure) place.causes.replace(name, value);
  else place.causes.add(name, value);
  return value;
}

/** A write that no step makes, so that no step passes on the choice that led to it. */
function writeDirectly(place: Place, name: string, reads: Influence[], isSure: boolean): Influence {
  return Object.assign(write(place, name, reads, isSure), { choices: place.choices });
}

const read = ({ causes }: Place, names: string[]): Influence[] => names.flatMap((name) => causes.read(name));

const enter = (place: Place, choice?: Influence): Place => ({
  ...place,
  causes: new FieldCauses(place.causes),
  choices: choice ? [choice] : place.choices,
});

const readOwn = (parts: Place[], name: string): Influence[] =>
  parts.flatMap(({ causes }) => listCauses(causes.own.get(name)));
const listWritten = (parts: Place[]): string[] => [...new Set(parts.flatMap(({ causes }) => [...causes.own.keys()]))];
const hasReplaced = ({ causes }: Place, name: string): boolean => !!causes.own.get(name)?.source;

function addPreviousOutput(place: Place, written: Map<string, Influence>): Influence {
  const shared = [...written].flatMap(([name, value]) => (place.workflow.sensitive.has(name) ? [] : value));
  return write(place, "previousOutputs", shared, false);
}

/** Gives what its sub-agents return, and their notes. The agent can pass each one all that it has met elsewhere. */
function followSubAgents(
  { name, subAgents = [] }: StepDefinition,
  [work, ...tools]: Influence[],
  place: Place,
): { returned: Influence[]; ends: Place[] } {
  const calls = subAgents.map(({ tool }) => addNode(place, "step", nameSubAgent(name, tool), []));
  const ends = subAgents.map(({ tool, isExposed }, at) => {
    const [child, call] = [nameSubAgent(name, tool), calls[at] as Influence];
    const workflow = place.workflow.children.get(child) as BuiltSpec;
    const choices = [work as Influence];
    const inside = start({ ...place, workflow, prefix: `${place.prefix}${child}/`, choices });
    const met = [...choices, ...(isExposed ? tools : []), ...calls.filter((other) => other !== call)];
    for (const field of fieldNames(workflow.spec.input)) write(inside, field, [...met], true).isArgument = true;
    followFlow(workflow.spec.flow, inside);
    call.reads = read(inside, fieldNames(workflow.spec.result));
    return inside;
  });
  return { returned: calls, ends };
}

function followStep(node: StepSpec, place: Place): void {
  const step = place.workflow.elements.get(node.name) as StepDefinition;
  // A step from another state brings that state's marks with it.
  const markedAtHome = (name: string): Influence[] => {
    const field = findField(step.shared?.own ?? {}, name);
    return field?.untrusted ? [Object.assign(addNode(place, "field", name, []), { field })] : [];
  };
  const names = fieldNames(node.reads);
  const work = addNode(place, "step", node.name, [...read(place, names), ...names.flatMap(markedAtHome)]);
  work.step = step;
  const sources = step.guard?.marksWrites() ? [work, addNode(place, "tools", node.name, [])] : [work];
  const { returned, ends } = followSubAgents(step, sources, place);
  sources.push(...returned);
  const written = new Map<string, Influence>();
  for (const { name, optional } of node.writes)
    written.set(name, write(place, name, [...sources, ...markedAtHome(name)], !optional));
  for (const name of ["decisions", "openIssues"])
    write(place, name, [...sources, ...ends.flatMap((end) => read(end, [name]))], false);
  addPreviousOutput(place, written).choices.push(work);
}

function followCall(node: CallSpec, place: Place): void {
  const workflow = place.workflow.children.get(node.name) as BuiltSpec;
  const inside = start({ ...place, workflow, prefix: `${place.prefix}${node.name}/` });
  for (const [to, from] of Object.entries(node.input)) write(inside, to, read(place, [from.name]), true);
  followFlow(workflow.spec.flow, inside);
  const written = new Map<string, Influence>();
  for (const { name, optional } of node.writes) {
    const taken = read(inside, [node.result[name]?.name as string]);
    const held = isConversation(place.workflow.fields, name) ? read(place, [name]) : [];
    written.set(name, writeDirectly(place, name, [...taken, ...held], !optional));
  }
  for (const name of ["decisions", "openIssues"]) write(place, name, read(inside, [name]), false);
  addPreviousOutput(place, written).choices = place.choices;
}

function join(node: ParallelSpec | ForEachSpec, place: Place, parts: Place[]): void {
  const { spec } = place.workflow;
  const merged = mergedFields(spec, node);
  const isParallel = node.type === "parallel";
  for (const name of listWritten(parts)) {
    if (!isParallel && !merged.includes(name) && !NOTES.includes(name)) continue;
    const isSure = isParallel && parts.some((part) => hasReplaced(part, name));
    const value = write(place, name, readOwn(parts, name), isSure);
    for (const note of merged.includes(name) ? listMergeNotes(spec.fields[name]) : [])
      write(place, note, [value], false);
  }
}

function followRepeat(node: RepeatSpec, place: Place): void {
  const gate = addNode(place, "choice", node.name, []);
  const round = enter(place, gate);
  // What the round before left. Its causes are known once the round has been followed.
  const changeable = node.max > 1 ? listChangeable(place.workflow.spec, node) : [];
  const carried = changeable.map((name) => [name, write(round, name, [], false)] as const);
  for (const name of node.clear?.fields ?? []) writeDirectly(round, name, [], true);
  followFlow(node.flow, round);
  gate.reads = read(round, fieldNames(node.reads));
  for (const [name, value] of carried) value.reads.push(...readOwn([round], name));
  for (const name of listWritten([round])) write(place, name, readOwn([round], name), hasReplaced(round, name));
}

function followMachine(node: MachineSpec, place: Place): void {
  const changeable = listChangeable(place.workflow.spec, node);
  const visits = new Map(
    Object.entries(node.states).map(([name, { flow, reads, clear }]) => {
      // What leads here, and what it left. Those causes are known once every state has been followed.
      const choices = [...place.choices];
      const end = { ...enter(place), choices };
      const carried = changeable.map((field) => [field, write(end, field, [], true)] as const);
      for (const field of [...clear, ...listWrites(node)]) writeDirectly(end, field, [], true);
      followFlow(flow, end);
      return [name, { end, carried, gate: addNode(end, "choice", node.name, read(end, fieldNames(reads))) }];
    }),
  );
  for (const [name, { end, carried }] of visits) {
    const sources = listSources(node, name).flatMap((from) => visits.get(from) ?? []);
    const before = [...(name === node.start ? [place] : []), ...sources.map((source) => source.end)];
    end.choices.push(...sources.map(({ gate }) => gate));
    for (const [field, value] of carried) value.reads.push(...before.flatMap((each) => read(each, [field])));
  }
  // At its `max` it may be left from any state.
  const ends = [...visits.values()].map(({ end }) => end);
  for (const field of changeable) write(place, field, readOwn(ends, field), true);
}

function followForEach(node: ForEachSpec, place: Place): void {
  const list = read(place, [node.over.name]);
  const count = addNode(place, "choice", node.name, list);
  const given = enter(place, count);
  writeDirectly(given, node.as, [...list], true);
  const item = followFlow(node.flow, enter(given));
  // An item's reads fall through to the state as it was before the join.
  const collected = Object.entries(node.collect).map(([to, from]) => [to, read(item, [from.name])] as const);
  join(node, place, [item]);
  for (const [to, values] of collected) write(place, to, values, true).choices.push(count);
}

function followChoice(node: ChoiceSpec, place: Place): void {
  const choice = addNode(place, "choice", node.name, read(place, fieldNames(listDeciding(node))));
  for (const name of listWrites(node)) write(place, name, [], true).choices.push(choice);
  const cases = childFlows(node).map((flow) => followFlow(flow, enter(place, choice)));
  for (const name of listWritten(cases)) {
    const isSure = cases.every((taken) => hasReplaced(taken, name));
    write(place, name, readOwn(cases, name), isSure);
  }
}

function followNode(node: NodeSpec, place: Place): void {
  if (node.type === "step") followStep(node, place);
  else if (node.type === "call") followCall(node, place);
  else if (node.type === "repeat") followRepeat(node, place);
  else if (node.type === "machine") followMachine(node, place);
  else if (node.type === "forEach") followForEach(node, place);
  else if (node.type === "parallel") {
    const branches = childFlows(node).map((flow) => followFlow(flow, enter(place)));
    join(node, place, branches);
  } else followChoice(node, place);
}

function followFlow(flow: FlowSpec, place: Place): Place {
  for (const node of flow) followNode(node, place);
  return place;
}

/** Each field starts as its input, its default or nothing. */
function start(around: Omit<Place, "causes">): Place {
  const place = { ...around, causes: new FieldCauses<Influence>() };
  for (const name of Object.keys(place.workflow.fields)) write(place, name, [], true);
  return place;
}

/** For a flow that has passed its other checks. Called workflows are followed as part of it. */
export function buildInfluences(workflow: BuiltSpec): Influence[] {
  const place = start({ workflow, prefix: "", choices: [], all: [] });
  const talks = fieldNames(workflow.spec.input).filter((name) => isConversation(workflow.fields, name));
  const given = read(place, talks);
  followFlow(workflow.spec.flow, place);
  for (const value of given) value.carried = read(place, [value.name]);
  return place.all;
}

// The shortest chains along which some fields reach the rest of a flow.

/** All that is reached, nearest first, each with the link before it. */
export type Reach = Map<Influence, Influence | undefined>;

export function findReach(all: Influence[], starts: Influence[], listLinks: (to: Influence) => Influence[]): Reach {
  const onward = new Map(all.map((node): [Influence, Influence[]] => [node, []]));
  for (const to of all) for (const from of listLinks(to)) onward.get(from)?.push(to);
  const reach: Reach = new Map(starts.map((node) => [node, undefined]));
  for (const from of reach.keys()) for (const to of onward.get(from) ?? []) if (!reach.has(to)) reach.set(to, from);
  return reach;
}

const WORDS = { field: "", step: "step ", tools: "the tools of ", choice: "the choice of " };

/** Such as `"age" → step "score" → "risk"`. */
export function describeChain(reach: Reach, end: Influence): string {
  const links: string[] = [];
  for (let node: Influence | undefined = end; node; node = reach.get(node)) {
    const link = `${WORDS[node.kind]}"${node.name}"`;
    if (links.at(-1) !== link) links.push(link);
  }
  return links.reverse().join(" → ");
}

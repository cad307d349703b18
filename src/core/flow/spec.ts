// A workflow as plain data. Checks, lifetimes and the graph are three walks over it, and each run stores a copy.
import { STEP_KINDS, type StepKind } from "../kinds.js";
import type { Field } from "../state/field.js";
import { type FieldRef, fieldNames } from "../state/field-refs.js";
import { findWays, listEnds } from "./states.js";

export interface FieldSpec {
  layer: Field["layer"];
  merge?: string;
  /** Declared so, or an item or a collection of a field that is. */
  sensitive: boolean;
  /** For a sensitive field with a record in it: the keys that its schema names. Its other keys are secrets. */
  keyNames?: readonly string[] | undefined;
  hasDefault: boolean;
  transforms: boolean;
  /** A `"union"` field that may be `[]`, as it is after a `forEach` over no items. */
  mayBeEmpty?: boolean;
  /** Changes when the schema does. */
  schema: string;
}

interface Named {
  name: string;
  /** The graph's node. It differs from the name when that is a field's too, or stands in several cases. */
  node: string;
}

export interface StepSpec extends Named {
  type: "step";
  kind: StepKind;
  /** References included. */
  reads: FieldRef[];
  /** All optional under `onError: "continue"`. */
  writes: FieldRef[];
  version: string;
  /** An event that is taken by its subject. */
  hasSubject?: boolean;
  undo?: true;
  /** The workflows among an agent's tools. */
  subAgents?: SubAgentSpec[];
}

export interface SubAgentSpec {
  tool: string;
  workflow: WorkflowSpec;
}

export interface ParallelSpec extends Named {
  type: "parallel";
  /** No branch is empty. `node` runs the branch; the parallel's own node is the join. */
  branches: { node: string; flow: FlowSpec }[];
}

export interface BranchSpec extends Named {
  type: "branch";
  reads: FieldRef[];
  cases: Record<string, FlowSpec>;
}

/** A branch whose choice is the first of several waits. Each case begins with one. */
export interface FirstOfSpec extends Named {
  type: "firstOf";
  /** The field that receives the case's name. */
  as?: string;
  cases: Record<string, FlowSpec>;
}

/** Its node is the gate after each round. */
export interface RepeatSpec extends Named {
  type: "repeat";
  reads: FieldRef[];
  max: number;
  /** The fields that each round starts without, and the node that clears them before the first. */
  clear?: { node: string; fields: string[] };
  flow: FlowSpec;
}

export interface StateSpec {
  /** The gate after each of its visits. */
  node: string;
  flow: FlowSpec;
  /** What the next state is chosen from. */
  reads: FieldRef[];
  /** Empty at an end. */
  to: string[];
  /** The fields that each of its visits starts without. */
  clear: string[];
}

/** A loop in which each round, or visit, runs one state. Its node enters the first. */
export interface MachineSpec extends Named {
  type: "machine";
  start: string;
  /** The field that holds the state's name. */
  as?: string;
  max: number;
  states: Record<string, StateSpec>;
}

export interface ForEachSpec extends Named {
  type: "forEach";
  over: FieldRef;
  as: string;
  collect: Record<string, FieldRef>;
  flow: FlowSpec;
}

/** To the flow around it, a call reads and writes as a step does. Its workflow has fields and names of its own. */
export interface CallSpec extends Named {
  type: "call";
  reads: FieldRef[];
  writes: FieldRef[];
  /** In both, the key is the field that receives. */
  input: Record<string, FieldRef>;
  result: Record<string, FieldRef>;
  workflow: WorkflowSpec;
}

export type NodeSpec =
  StepSpec | ParallelSpec | BranchSpec | FirstOfSpec | RepeatSpec | MachineSpec | ForEachSpec | CallSpec;
export type FlowSpec = NodeSpec[];

/** The checks take any node with `cases` for a choice of one, and any with `writes` for a single piece of work. */
export type ChoiceSpec = Extract<NodeSpec, { cases: unknown }>;

export interface WorkflowSpec {
  name: string;
  fields: Record<string, FieldSpec>;
  input: FieldRef[];
  result: FieldRef[];
  flow: FlowSpec;
}

/** A case, a branch or a loop's body. */
export interface Part {
  /** The name of a case or a state. */
  name?: string;
  flow: FlowSpec;
}

export interface NodeTraits<Node = NodeSpec> {
  /**
   * How its parts run: it has none, one of them runs, all run side by side, each leads to another, or one runs in
   * rounds, for each item, or once.
   */
  runs: "alone" | "oneOf" | "allOf" | "byEdges" | "inRounds" | "perItem" | "once";
  /** A call's part is the flow of another workflow. */
  parts(node: Node): Part[];
  /** What it reads and writes itself, apart from its parts. */
  reads(node: Node): FieldRef[];
  writes(node: Node): string[];
  /** Under its name in a picture. */
  label(node: Node): string;
  /** After its name in a diagram that shows no run. */
  detail?(node: Node): string | undefined;
}

const none = (): never[] => [];
const ownReads = ({ reads }: { reads: FieldRef[] }): FieldRef[] => reads;
const ownWrites = ({ writes }: { writes: FieldRef[] }): string[] => fieldNames(writes);
const ownCases = ({ cases }: ChoiceSpec): Part[] => Object.entries(cases).map(([name, flow]) => ({ name, flow }));
const ownName = ({ as }: { as?: string }): string[] => (as === undefined ? [] : [as]);
const body = ({ flow }: Part): Part[] => [{ flow }];

const NODE_TYPES: { [Node in NodeSpec as Node["type"]]: NodeTraits<Node> } = {
  step: {
    runs: "alone",
    parts: none,
    reads: ownReads,
    writes: ownWrites,
    label: ({ kind }) => STEP_KINDS[kind].label,
    detail: ({ undo }) => undo && "with undo",
  },
  parallel: { runs: "allOf", parts: ({ branches }) => branches, reads: none, writes: none, label: () => "merge" },
  branch: {
    runs: "oneOf",
    parts: ownCases,
    reads: ownReads,
    writes: none,
    label: () => "branch",
  },
  firstOf: {
    runs: "oneOf",
    parts: ownCases,
    reads: none,
    writes: ownName,
    label: () => "first of",
    detail: () => "first of",
  },
  repeat: { runs: "inRounds", parts: body, reads: ownReads, writes: none, label: () => "repeat" },
  machine: {
    runs: "byEdges",
    parts: ({ states }) => Object.entries(states).map(([name, { flow }]) => ({ name, flow })),
    reads: ({ states }) => Object.values(states).flatMap(ownReads),
    writes: ownName,
    label: () => "machine",
    detail: ({ max }) => `up to ${max} visits`,
  },
  forEach: {
    runs: "perItem",
    parts: body,
    reads: ({ over, collect }) => [over, ...Object.values(collect)],
    writes: ({ collect }) => Object.keys(collect),
    label: () => "for each",
    detail: ({ as, over }) => `for each ${as} in ${over.name}`,
  },
  call: {
    runs: "once",
    parts: ({ workflow }) => [{ flow: workflow.flow }],
    reads: ownReads,
    writes: ownWrites,
    label: ({ workflow }) => `calls ${workflow.name}`,
    detail: ({ workflow }) => `calls ${workflow.name}`,
  },
};

export const traitsOf = ({ type }: NodeSpec): NodeTraits => NODE_TYPES[type];
export const listParts = (node: NodeSpec): Part[] => traitsOf(node).parts(node);
export const listReads = (node: NodeSpec): FieldRef[] => traitsOf(node).reads(node);
export const listWrites = (node: NodeSpec): string[] => traitsOf(node).writes(node);

/** The waits that race in a `firstOf`, each after the name of its case. Any other node has none. */
export function listRivals(node: NodeSpec | undefined): [choice: string, step: StepSpec][] {
  const cases = node?.type === "firstOf" ? Object.entries(node.cases) : [];
  return cases.flatMap(([choice, [first]]) => (first?.type === "step" ? [[choice, first]] : []));
}

/** What a choice is made from. A `firstOf` reads nothing itself, but any of its waits may decide it. */
export function listDeciding(node: NodeSpec): FieldRef[] {
  return [...listReads(node), ...listRivals(node).flatMap(([, { reads }]) => reads)];
}

/** Whether it runs its parts in rounds or visits. */
export function isLoop(node: NodeSpec | undefined): node is RepeatSpec | MachineSpec {
  return !!node && ["inRounds", "byEdges"].includes(traitsOf(node).runs);
}

/** The fields that a loop takes away at the start of a round or a visit. */
export function listCleared(node: NodeSpec): string[] {
  if (node.type === "machine") return Object.values(node.states).flatMap(({ clear }) => clear);
  return (node.type === "repeat" && node.clear?.fields) || [];
}

/** Whether its parts run side by side, each on its own view of the state, and meet at a join. */
export function isFanOut(node: NodeSpec): node is ParallelSpec | ForEachSpec {
  return ["allOf", "perItem"].includes(traitsOf(node).runs);
}

/** The parts that share the node's fields and names. */
export function childFlows(node: NodeSpec): FlowSpec[] {
  return node.type === "call" ? [] : listParts(node).map(({ flow }) => flow);
}

/** Every node at any depth, in declared order, but none inside a called workflow. */
export function listNodes(flow: FlowSpec): NodeSpec[] {
  return flow.flatMap((node) => [node, ...childFlows(node).flatMap(listNodes)]);
}

export const listSubAgents = (node: NodeSpec): SubAgentSpec[] => (node.type === "step" && node.subAgents) || [];

/** The path of one call of a sub-agent. Where no run is meant, the first stands for all. */
export const nameSubAgent = (agent: string, tool: string, index = 0): string => `${agent}/${tool}[${index}]`;

/** The workflows that a node calls, each after its name among the `children` of the caller. */
export function listCalled(node: NodeSpec): [child: string, spec: WorkflowSpec][] {
  if (node.type === "call") return [[node.name, node.workflow]];
  return listSubAgents(node).map(({ tool, workflow }) => [nameSubAgent(node.name, tool), workflow]);
}

/** The same with the nodes of called workflows, each under its qualified name, such as `kyc/checkId` or `lead/search`. */
export function listQualifiedNodes(flow: FlowSpec, prefix = ""): [name: string, node: NodeSpec][] {
  return listNodes(flow).flatMap((node): [string, NodeSpec][] => [
    [prefix + node.name, node],
    ...listCalled(node).flatMap(([, { flow }]) => listQualifiedNodes(flow, `${prefix}${node.name}/`)),
  ]);
}

export function listQualifiedSteps(flow: FlowSpec, prefix = ""): [name: string, step: StepSpec][] {
  return listQualifiedNodes(flow, prefix).filter((named): named is [string, StepSpec] => named[1].type === "step");
}

/**
 * A workflow and all that it calls, each with the prefix of its names: `""`, `"kyc/"` and so on.
 * An agent's sub-agents share one, and differ in their `path`.
 */
export function listWorkflows(root: WorkflowSpec): [prefix: string, spec: WorkflowSpec, path: string][] {
  const list = (prefix: string, spec: WorkflowSpec, path: string): ReturnType<typeof listWorkflows> => [
    [prefix, spec, path],
    ...listNodes(spec.flow).flatMap((node) =>
      listCalled(node).flatMap(([child, inner]) => list(`${prefix}${node.name}/`, inner, `${path}${child}/`)),
    ),
  ];
  return list("", root, "");
}

/** `"perVendor[3]/extract"` gives `"extract"`. */
export function nameInPath(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** The fields that a flow may leave written, each with its last writer. */
export function findWriters(spec: WorkflowSpec, flow: FlowSpec): Map<string, string> {
  return new Map(
    flow.flatMap((node): [string, string][] => {
      const inner = childFlows(node).flatMap((part) => [...findWriters(spec, part)]);
      const leaving = inner.filter(([field]) => traitsOf(node).runs !== "perItem" || spec.fields[field]?.merge);
      return [...leaving, ...listWrites(node).map((field): [string, string] => [field, node.name])];
    }),
  );
}

function writtenByStates(node: MachineSpec, toEnd: boolean): string[] {
  const written = new Map(Object.entries(node.states).map(([name, { flow }]) => [name, alwaysWritten(flow, toEnd)]));
  if (!toEnd) return written.get(node.start) ?? [];
  return [...new Set([...written.values()].flat())].filter((field) => {
    const lacks = (name: string): boolean => !written.get(name)?.includes(field);
    const ways = findWays(node, [node.start], lacks);
    return !listEnds(node).some((end) => ways.has(end) && lacks(end));
  });
}

/** The fields that a flow writes on every path. `toEnd` leaves out the paths that leave a machine at its `max`. */
export function alwaysWritten(flow: FlowSpec, toEnd = false): string[] {
  return flow.flatMap((node) => {
    if ("writes" in node) return fieldNames(node.writes.filter(({ optional }) => !optional));
    if (node.type === "machine") return [...listWrites(node), ...writtenByStates(node, toEnd)];
    const { runs } = traitsOf(node);
    const parts = runs === "perItem" ? [] : childFlows(node).map((part) => alwaysWritten(part, toEnd));
    const inner = parts.flat().filter((field) => runs !== "oneOf" || parts.every((part) => part.includes(field)));
    return [...listWrites(node), ...inner];
  });
}

/** The fields whose parallel writes are merged at this node. */
export function mergedFields(spec: WorkflowSpec, node: ParallelSpec | ForEachSpec): string[] {
  const written = childFlows(node).flatMap((flow) => [...findWriters(spec, flow).keys()]);
  const contested = node.type === "forEach" ? written : written.filter((field, at) => written.indexOf(field) < at);
  return [...new Set(contested)].filter((field) => spec.fields[field]?.merge);
}

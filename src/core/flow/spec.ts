// A workflow as plain data. Checks, lifetimes and the graph are three walks over it, and each run stores a copy.
import type { Field } from "../state/field.js";
import { type Slot, slotNames } from "../state/field-refs.js";
import type { StepDefinition } from "../steps/contract.js";

export interface FieldShape {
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

export interface StepShape extends Named {
  type: "step";
  kind: StepDefinition["kind"];
  /** References included. */
  reads: Slot[];
  /** All optional under `onError: "continue"`. */
  writes: Slot[];
  version: string;
  /** An event that is taken by its subject. */
  hasSubject?: boolean;
  undo?: true;
}

export interface ParallelShape extends Named {
  type: "parallel";
  /** No branch is empty. `node` runs the branch; the parallel's own node is the join. */
  branches: { node: string; flow: FlowShape }[];
}

export interface BranchShape extends Named {
  type: "branch";
  reads: Slot[];
  cases: Record<string, FlowShape>;
}

/** Its node is the gate after each round. */
export interface RepeatShape extends Named {
  type: "repeat";
  reads: Slot[];
  max: number;
  /** The fields that each round starts without, and the node that clears them before the first. */
  clear?: { node: string; fields: string[] };
  flow: FlowShape;
}

export interface ForEachShape extends Named {
  type: "forEach";
  over: Slot;
  as: string;
  collect: Record<string, Slot>;
  flow: FlowShape;
}

/** To the flow around it, a call reads and writes as a step does. Its workflow has fields and names of its own. */
export interface CallShape extends Named {
  type: "call";
  reads: Slot[];
  writes: Slot[];
  /** In both, the key is the field that receives. */
  input: Record<string, Slot>;
  result: Record<string, Slot>;
  workflow: Shape;
}

export type NodeShape = StepShape | ParallelShape | BranchShape | RepeatShape | ForEachShape | CallShape;
export type FlowShape = NodeShape[];

export interface Shape {
  name: string;
  fields: Record<string, FieldShape>;
  input: Slot[];
  result: Slot[];
  flow: FlowShape;
}

export function childFlows(node: NodeShape): FlowShape[] {
  if ("writes" in node) return [];
  if (node.type === "parallel") return node.branches.map(({ flow }) => flow);
  return node.type === "branch" ? Object.values(node.cases) : [node.flow];
}

/** Every node at any depth, in declared order, but none inside a called workflow. */
export function listNodes(flow: FlowShape): NodeShape[] {
  return flow.flatMap((node) => [node, ...childFlows(node).flatMap(listNodes)]);
}

/** The same with the nodes of called workflows, each under its qualified name, such as `kyc/checkId`. */
export function listQualifiedNodes(flow: FlowShape, prefix = ""): [name: string, node: NodeShape][] {
  return listNodes(flow).flatMap((node): [string, NodeShape][] => [
    [prefix + node.name, node],
    ...(node.type === "call" ? listQualifiedNodes(node.workflow.flow, `${prefix}${node.name}/`) : []),
  ]);
}

export function listQualifiedSteps(flow: FlowShape, prefix = ""): [name: string, step: StepShape][] {
  return listQualifiedNodes(flow, prefix).filter((named): named is [string, StepShape] => named[1].type === "step");
}

/** A workflow and all that it calls, each with the prefix of its names: `""`, `"kyc/"` and so on. */
export function listWorkflows(shape: Shape): [prefix: string, shape: Shape][] {
  const called = listQualifiedNodes(shape.flow).flatMap(([name, node]): [string, Shape][] =>
    node.type === "call" ? [[`${name}/`, node.workflow]] : [],
  );
  return [["", shape], ...called];
}

/** `"perVendor[3]/extract"` gives `"extract"`. */
export function nameInPath(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** The fields that a flow may leave written, each with its last writer. */
export function findWriters(shape: Shape, flow: FlowShape): Map<string, string> {
  return new Map(
    flow.flatMap((node): [string, string][] => {
      if ("writes" in node) return slotNames(node.writes).map((field) => [field, node.name]);
      const inner = childFlows(node).flatMap((part) => [...findWriters(shape, part)]);
      if (node.type !== "forEach") return inner;
      const collected = Object.keys(node.collect).map((field): [string, string] => [field, node.name]);
      return [...inner.filter(([field]) => shape.fields[field]?.merge), ...collected];
    }),
  );
}

/** The fields that a flow writes on every path. */
export function alwaysWritten(flow: FlowShape): string[] {
  return flow.flatMap((node) => {
    if ("writes" in node) return slotNames(node.writes.filter(({ optional }) => !optional));
    if (node.type === "forEach") return Object.keys(node.collect);
    const parts = childFlows(node).map(alwaysWritten);
    return parts.flat().filter((field) => node.type !== "branch" || parts.every((part) => part.includes(field)));
  });
}

/** The fields whose parallel writes are merged at this node. */
export function mergedFields(shape: Shape, node: ParallelShape | ForEachShape): string[] {
  const written = childFlows(node).flatMap((flow) => [...findWriters(shape, flow).keys()]);
  const contested = node.type === "forEach" ? written : written.filter((field, at) => written.indexOf(field) < at);
  return [...new Set(contested)].filter((field) => shape.fields[field]?.merge);
}

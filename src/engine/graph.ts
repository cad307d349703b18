// A workflow as nodes, edges and channels. It is built once, and both a StateGraph and a durable run are made of it.

import type { Callbacks } from "@langchain/core/callbacks/manager";
import type { WorkflowDefinition } from "../core/flow/definition.js";
import type { FieldRef } from "../core/state/field-refs.js";
import type { Task } from "../core/steps/task.js";
import type { Values } from "../core/values/copy.js";
import type { Channel } from "./channels.js";
import type { Scope } from "./scope.js";

export interface Graph {
  name: string;
  definition: WorkflowDefinition;
  /** The fields among its channels. */
  fields: string[];
  channels: Record<string, Channel>;
  nodes: Map<string, GraphNode>;
  first: string[];
}

/** The nodes to run next for each choice. */
export type Routes = Record<string, string[]>;

export interface GraphNode {
  /** The name that ends its path. A `parallel`'s branches and its join share one. */
  owner: string;
  /** The `repeat`s around it, in its own graph. */
  loops: string[];
  run: NodeBody;
  /** Empty at the end of the graph, and for a node that routes. */
  next: string[];
  routes?: Routes;
  /** Absent if it may read any field. */
  reads?: FieldRef[];
  subgraph?: Graph;
  /** An agent's sub-agents, by their tools' names. */
  subAgents?: Map<string, Graph>;
  /** For a branch of a `parallel`: the names with which the paths in it begin. */
  names?: Set<string>;
  /** It is a `forEach`. */
  hasItems?: true;
}

/** What a node is given. */
export interface NodeCall {
  /** What can be read at its place in the flow. */
  scope: Scope;
  task: Task;
  /** Its own graph's values. */
  values: Values;
  callbacks?: Callbacks | undefined;
  /**
   * Runs the node's subgraph from where it last stood, and gives its values. It throws `Paused` if that waits.
   * Each `number` has checkpoints of its own. An agent names the `tool`.
   */
  runSubgraph(scope: Scope, number?: number, tool?: string): Promise<Values>;
}

export interface NodeResult {
  /** A write for each of some channels. */
  update: Values;
  /** The route that it chose. */
  next?: string[];
}

export type NodeBody = (call: NodeCall) => Promise<NodeResult>;

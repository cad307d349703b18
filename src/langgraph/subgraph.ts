// Runs a branch, an item or a called workflow on the engine.

import { setMaxListeners } from "node:events";
import { isGraphInterrupt } from "@langchain/langgraph";
import { firstFailure } from "../core/branches.js";
import { throwIfAborted } from "../core/steps/runtime.js";
import type { Values } from "../core/values/copy.js";
import { Paused } from "../core/waits/wait.js";
import { innerScope, type Scope } from "../engine/scope.js";
import { type NodeConfig, subgraphConfig } from "./internals.js";
import type { GraphWaits } from "./waits.js";

interface Subgraph {
  invoke(input: Values, config: NodeConfig): Promise<Values | undefined>;
}

/** The engine wraps several failures in one error. */
export function unwrapFailure(error: unknown): unknown {
  return error instanceof AggregateError && error.errors.length > 0 ? firstFailure(error.errors) : error;
}

export async function invokeSubgraph(
  graph: Subgraph,
  scope: Scope,
  config: NodeConfig,
  waits: GraphWaits,
  number: number,
): Promise<Values> {
  throwIfAborted(scope.runtime);
  const interrupts = waits.enterSubgraph();
  try {
    return (await graph.invoke({}, subgraphConfig(config, number, scopeConfig(scope)))) ?? {};
  } catch (error) {
    if (!isGraphInterrupt(error)) throw unwrapFailure(error);
    for (const each of error.interrupts) interrupts.push(each);
    throw new Paused();
  }
}

// Carries a scope to a graph's nodes in the engine's config.

const KEY = "__baton";
// A config is shown in debug streams, so it carries an empty token, and never the context or the model.
const scopes = new WeakMap<object, Scope>();

export function scopeConfig(scope: Scope): Values {
  const token = {};
  scopes.set(token, scope);
  return { [KEY]: token };
}

export function readScope(values: Values, config: NodeConfig, loops: readonly string[]): Scope {
  const outer = scopes.get(config.configurable?.[KEY]);
  if (!outer) throw new Error("A workflow's nodes run only in the graph that its compile() gives.");
  const { runtime } = outer;
  if (runtime.signal || !config.signal) return innerScope(outer, values, loops);
  // The caller's signal reaches the root's nodes alone. They pass it down, to any number of steps.
  setMaxListeners(0, config.signal);
  return innerScope({ ...outer, runtime: { ...runtime, signal: config.signal } }, values, loops);
}

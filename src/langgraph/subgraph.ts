// Runs a branch, an item or a called workflow on the engine.

import { isGraphInterrupt } from "@langchain/langgraph";
import { throwIfAborted } from "../core/steps/runtime.js";
import type { Values } from "../core/values/copy.js";
import { Paused } from "../core/waits/wait.js";
import { firstFailure } from "../engine/graph.js";
import type { Scope } from "../engine/scope.js";
import { type NodeConfig, subgraphConfig } from "./internals.js";
import { scopeConfig } from "./scope-config.js";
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

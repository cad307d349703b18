import type { RunnableConfig } from "@langchain/core/runnables";
import type { StepDefinition } from "./definition.js";
import type { Handoff } from "./handoff.js";
import type { InvokeOptions } from "./invoke.js";

/** Holds a flow item's definition. It is registered, so two copies of the package still recognise each other's. */
export const DEFINITION: unique symbol = Symbol.for("baton.definition");
declare const BODY: unique symbol;

/** A node of a hand-written graph. `config` is the one that LangGraph passes. */
export type HandNode = (state: object, config: RunnableConfig) => Promise<Record<never, never>>;

export interface Step<Name extends string = string, Inputs = never, Output = unknown, Context = never, Body = unknown> {
  readonly name: Name;
  /** The step as a node of a hand-written `StateGraph`. */
  readonly node: HandNode;
  /** Runs the step alone, under the checks that a workflow applies. */
  invoke(inputs: Inputs, options?: InvokeOptions<Context>): Promise<Handoff<Output>>;
  readonly [DEFINITION]: StepDefinition;
  /** The type of a body that `replace` accepts; it is never set. */
  readonly [BODY]?: Body;
}

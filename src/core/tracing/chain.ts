import type { CallbackManager, CallbackManagerForChainRun } from "@langchain/core/callbacks/manager";
import type { Values } from "../values/copy.js";

/** Tells the listeners that a run or a step begins. To LangChain, both are chains. */
export function startChain(
  callbacks: CallbackManager,
  name: string,
  inputs: Values,
): Promise<CallbackManagerForChainRun> {
  const serialized = { lc: 1, type: "not_implemented" as const, id: ["baton", name] };
  return callbacks.handleChainStart(serialized, inputs, undefined, undefined, undefined, undefined, name);
}

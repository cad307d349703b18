// The place in a trace at which code is running. With nobody listening there is none.
import { AsyncLocalStorage } from "node:async_hooks";
import type { CallbackManager, CallbackManagerForChainRun } from "@langchain/core/callbacks/manager";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { type Context, context } from "@opentelemetry/api";
import { z } from "zod";
import type { RunSecrets } from "../redaction/run-secrets.js";
import type { Values } from "../values/copy.js";

/** What a durable run's steps need to join its trace. */
export interface RunTrace {
  /** Not yet masked. */
  callbacks: CallbackManager;
  secrets: RunSecrets;
  hasSensitiveFields: boolean;
}

export interface TraceScope {
  /** For the models, tools and chains that are called here. */
  callbacks?: CallbackManager | undefined;
  /** The parent of the spans that start here. */
  context?: Context | undefined;
  run?: RunTrace | undefined;
}

const scopes = new AsyncLocalStorage<TraceScope | undefined>();

export function getTraceScope(): TraceScope | undefined {
  return scopes.getStore();
}

export function inTraceScope<T>(scope: TraceScope | undefined, work: () => T): T {
  if (scope === scopes.getStore()) return work();
  return scopes.run(scope, () => (scope?.context ? context.with(scope.context, work) : work()));
}

/** Runs `work` where LangChain finds no config. */
export function withoutConfig<T>(work: () => T): T {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}

/** Runs a user's code where LangChain finds the trace's listeners, and nothing else of the graph's config. */
export function withListenersOnly<T>(work: () => T): T {
  const callbacks = getTraceScope()?.callbacks;
  return withoutConfig(() =>
    callbacks ? AsyncLocalStorageProviderSingleton.runWithConfig({ callbacks }, work) : work(),
  );
}

/** Tells the listeners that a run or a step begins. To LangChain, both are chains. */
export function startChain(
  callbacks: CallbackManager,
  name: string,
  inputs: Values,
): Promise<CallbackManagerForChainRun> {
  const serialized = { lc: 1, type: "not_implemented" as const, id: ["baton", name] };
  return callbacks.handleChainStart(serialized, inputs, undefined, undefined, undefined, undefined, name);
}

const isObject = (value: unknown): value is object => typeof value === "object" && value !== null;

export const CALLBACKS = z
  .custom((value) => (Array.isArray(value) ? value.every(isObject) : isObject(value) && "handlers" in value))
  .describe("a list of LangChain callback handlers, or a CallbackManager");

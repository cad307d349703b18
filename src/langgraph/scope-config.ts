// Carries a scope to a graph's nodes in the engine's config.

import { setMaxListeners } from "node:events";
import type { Values } from "../core/values/copy.js";
import { innerScope, type Scope } from "../engine/scope.js";
import type { NodeConfig } from "./internals.js";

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

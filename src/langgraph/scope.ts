// What a node can see. A branch or an item holds only its own writes; its reads fall through to the graph around it.
import { setMaxListeners } from "node:events";
import type { Values } from "../serialization/copy.js";
import type { Stamp } from "../state/merge.js";
import { type IssueChange, stillOpen } from "../state/notes.js";
import type { Runtime } from "../steps/runtime.js";
import type { NodeConfig } from "./internals.js";

/** Channels that are Baton's own, and are left out of streams and of `getState`. */
export const HIDDEN = {
  /** Differs between runs. */
  seed: "__seed",
  /** The current round of each `repeat`. */
  rounds: "__rounds",
  /** Who wrote the fields that merge or that a round may clear. */
  stamps: "__stamps",
  /** What finished branches hold for their join. */
  reports: "__reports",
} as const;

/** `null` marks a field that was cleared, so that a read does not fall through. */
export type Stamps = Record<string, Stamp | null>;

export interface Scope {
  runtime: Runtime;
  seed: string;
  /** Goes before a step's name in its path. */
  prefix: string;
  /** The prefix as far as the innermost `repeat`. */
  round?: string | undefined;
  read(name: string): unknown;
  stamp(name: string): Stamp | null | undefined;
}

const KEY = "__baton";
// A config is shown in debug streams, so it carries an empty token, and never the context or the model.
const scopes = new WeakMap<object, Scope>();

export function scopeConfig(scope: Scope): Values {
  const token = {};
  scopes.set(token, scope);
  return { [KEY]: token };
}

export function rootScope(runtime: Runtime): Scope {
  return {
    runtime,
    seed: "",
    prefix: "",
    read: (name) => (name === "tenant" ? runtime.tenant : undefined),
    stamp: () => undefined,
  };
}

/** The scope that a graph's `values` add to `outer`. `loops` are the `repeat`s, in that graph, around the node. */
export function innerScope(outer: Scope, values: Values, loops: readonly string[] = []): Scope {
  const rounds = values[HIDDEN.rounds] as Record<string, number> | undefined;
  const stamps = (values[HIDDEN.stamps] ?? {}) as Stamps;
  const prefix = outer.prefix + loops.map((name) => `${name}[${readRound(rounds, name)}]/`).join("");
  const list = (name: string): unknown[] => [outer.read(name) ?? [], values[name] ?? []].flat();
  return {
    runtime: outer.runtime,
    seed: (values[HIDDEN.seed] as string | undefined) ?? outer.seed,
    prefix,
    round: loops.length > 0 ? prefix : outer.round,
    read: (name) => {
      if (name === "openIssues") return stillOpen(list(name) as IssueChange[]);
      if (name === "decisions" || name === "previousOutputs") return list(name);
      return values[name] !== undefined || stamps[name] === null ? values[name] : outer.read(name);
    },
    stamp: (name) => (stamps[name] === undefined ? outer.stamp(name) : stamps[name]),
  };
}

export function readRound(rounds: unknown, name: string): number {
  const round = (rounds as Values | undefined)?.[name];
  return typeof round === "number" ? round : 0;
}

export function readScope(values: Values, config: NodeConfig, loops: readonly string[]): Scope {
  const outer = scopes.get(config.configurable?.[KEY]);
  if (!outer) throw new Error("A workflow's nodes run only in the graph that its compile() gives.");
  const { runtime } = outer;
  if (runtime.signal || !config.signal) return innerScope(outer, values, loops);
  // Under a plain invoke the caller's signal reaches the root's nodes alone. They pass it down, to any number of steps.
  setMaxListeners(0, config.signal);
  return innerScope({ ...outer, runtime: { ...runtime, signal: config.signal } }, values, loops);
}

// What a node can see. A branch or an item holds only its own writes; its reads fall through to the graph around it.
import type { Values } from "../serialization/copy.js";
import type { Stamp } from "../state/merge.js";
import { type IssueChange, stillOpen } from "../state/notes.js";
import type { Runtime } from "../steps/runtime.js";
import { HIDDEN } from "./channels.js";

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

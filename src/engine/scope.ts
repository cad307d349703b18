// What a node can see. A branch or an item holds only its own writes; its reads fall through to the graph around it.

import type { WriteInfo } from "../core/state/merge.js";
import { type IssueChange, stillOpen } from "../core/state/notes.js";
import type { Runtime } from "../core/steps/runtime.js";
import type { Values } from "../core/values/copy.js";
import { HIDDEN } from "./channels.js";

/** `null` marks a field that was cleared, so that a read does not fall through. */
export type Writers = Record<string, WriteInfo | null>;

export interface Scope {
  runtime: Runtime;
  seed: string;
  /** Goes before a step's name in its path. */
  prefix: string;
  /** The prefix as far as the innermost `repeat`. */
  round?: string | undefined;
  read(name: string): unknown;
  writer(name: string): WriteInfo | null | undefined;
}

/** A graph adds to these, where it would replace a field. */
const NOTES = ["decisions", "openIssues", "previousOutputs"];

export function rootScope(runtime: Runtime): Scope {
  return {
    runtime,
    seed: "",
    prefix: "",
    read: (name) => (name === "tenant" ? runtime.tenant : undefined),
    writer: () => undefined,
  };
}

/** The scope that a graph's `values` add to `outer`. `loops` are the `repeat`s, in that graph, around the node. */
export function innerScope(outer: Scope, values: Values, loops: readonly string[] = []): Scope {
  const rounds = values[HIDDEN.rounds] as Record<string, number> | undefined;
  const writers = (values[HIDDEN.writers] ?? {}) as Writers;
  const prefix = outer.prefix + loops.map((name) => `${name}[${readRound(rounds, name)}]/`).join("");
  return {
    runtime: outer.runtime,
    seed: (values[HIDDEN.seed] as string | undefined) ?? outer.seed,
    prefix,
    round: loops.length > 0 ? prefix : outer.round,
    read(name) {
      if (!NOTES.includes(name))
        return values[name] !== undefined || writers[name] === null ? values[name] : outer.read(name);
      const list = [outer.read(name) ?? [], values[name] ?? []].flat();
      return name === "openIssues" ? stillOpen(list as IssueChange[]) : list;
    },
    writer(name) {
      return writers[name] === undefined ? outer.writer(name) : writers[name];
    },
  };
}

export function readRound(rounds: unknown, name: string): number {
  const round = (rounds as Values | undefined)?.[name];
  return typeof round === "number" ? round : 0;
}

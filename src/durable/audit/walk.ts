// The one walk that lays a history over a flow. Progress, the deploy check and the trace all read what it gives.

import { findCallPrefix, formatPrefix, listLoops } from "../../core/flow/paths.js";
import {
  type FlowSpec,
  type ForEachSpec,
  listQualifiedSteps,
  type NodeSpec,
  type RepeatSpec,
} from "../../core/flow/spec.js";
import type { AuditEntry } from "./entries.js";

/** How far the run has got at one path. */
export interface Position {
  /** A draft is a step's output that is saved and awaits review. */
  status?: "draft" | "completed";
  /** The last choice of a branch or a loop, and how many it has made. */
  choice?: string;
  choices?: number;
}

/** One way through a node. A `repeat` has one for each round. */
export interface Pass {
  node: NodeSpec;
  path: string;
  /** The flows that the run has entered within it. */
  parts: Part[];
  /** Whether the run has come to the node's own work: the step, the choice, the gate or the join. */
  arrived: boolean;
  ended: boolean;
  entries: AuditEntry[];
  choice?: string;
  /** The steps that may still run. */
  remaining: string[];
}

export interface Stretch {
  flow: FlowSpec;
  /** Up to the first that has not ended. */
  passes: Pass[];
  ended: boolean;
  remaining: string[];
}

/**
 * A case or a round works on the state around it. A branch or an item works on a state of its own, until the join.
 * A called workflow has other fields altogether.
 */
export type Part = Stretch & {
  /** The fields that it starts without. */
  cleared?: string[];
} & ({ kind: "case" | "branch" | "call"; key: string } | { kind: "round" | "item"; key: number });

export class Walk {
  /** The paths whose positions the walk has looked up. */
  readonly paths = new Set<string>();
  readonly #positions: ReadonlyMap<string, Position>;
  readonly #isWhole: boolean;
  readonly #active: Set<string>;
  readonly #entries = new Map<string, AuditEntry[]>();
  /** The rounds or items of each loop that have begun. */
  readonly #begun = new Map<string, Set<number>>();

  /**
   * Without `audit` it leaves out past rounds and all items, and so costs no more than the flow is long.
   * `active` names where the run is running, waiting or has failed, which may have no entry yet.
   */
  constructor(positions: ReadonlyMap<string, Position>, audit?: AuditEntry[], active: string[] = []) {
    this.#positions = positions;
    this.#isWhole = !!audit;
    this.#active = new Set(active);
    for (const path of active) this.#entries.set(path, []);
    for (const entry of audit ?? []) {
      if (entry.step !== undefined && !this.#entries.get(entry.step)?.push(entry))
        this.#entries.set(entry.step, [entry]);
    }
    for (const [loop, index] of [...this.#entries.keys()].flatMap(listLoops))
      this.#begun.set(loop, (this.#begun.get(loop) ?? new Set()).add(index));
  }

  follow(flow: FlowSpec, prefix = ""): Stretch {
    const all = flow.flatMap((node) => this.#pass(node, prefix));
    const stop = all.findIndex(({ ended }) => !ended);
    const passes = stop < 0 ? all : all.slice(0, stop + 1);
    return { flow, passes, ended: stop < 0, remaining: listRemaining(all) };
  }

  followItem(node: ForEachSpec, path: string, key: number): Part {
    return { kind: "item", key, ...this.follow(node.flow, formatPrefix(path, key)) };
  }

  #pass(node: NodeSpec, prefix: string): Pass | Pass[] {
    const path = prefix + node.name;
    this.paths.add(path);
    const { status, choice, choices = 0 } = this.#positions.get(path) ?? {};
    const entries = this.#entries.get(path);
    const pass = { node, path, choice, parts: [], arrived: !!entries, entries: entries ?? [] };
    switch (node.type) {
      case "step":
        return { ...pass, ended: status === "completed", remaining: status === "completed" ? [] : [path] };
      case "branch": {
        const open = Object.entries(node.cases)
          .filter(([key]) => (choice ?? key) === key)
          .map(([key, flow]): Part => ({ kind: "case", key, ...this.follow(flow, prefix) }));
        const parts = choice === undefined ? [] : open;
        return { ...pass, parts, ended: !!parts[0]?.ended, remaining: listRemaining(open) };
      }
      case "parallel": {
        const parts = node.branches.map(
          ({ node: key, flow }): Part => ({ kind: "branch", key, ...this.follow(flow, prefix) }),
        );
        const arrived = parts.every(({ ended }) => ended);
        return { ...pass, parts, arrived, ended: arrived && !this.#active.has(path), remaining: listRemaining(parts) };
      }
      case "repeat":
        return this.#rounds(node, pass, choices);
      case "forEach": {
        const begun = [...(this.#begun.get(path) ?? [])].sort((a, b) => a - b);
        const parts = begun.map((index) => this.followItem(node, path, index));
        // The steps of unfinished items go by their names alone.
        const steps = choice ? [] : listQualifiedSteps(node.flow, findCallPrefix(path));
        return { ...pass, parts, ended: !!choice, remaining: steps.map(([name]) => name) };
      }
      case "call": {
        const part: Part = { kind: "call", key: node.name, ...this.follow(node.workflow.flow, `${path}/`) };
        const [begun, ended] = [choice !== undefined, choice === "done"];
        const arrived = begun ? part.ended : pass.arrived;
        const parts = begun ? [part] : [];
        return { ...pass, parts, arrived, ended, choice: ended ? choice : undefined, remaining: part.remaining };
      }
    }
  }

  #rounds(node: RepeatSpec, pass: Omit<Pass, "ended" | "remaining">, choices: number): Pass[] {
    const gates: AuditEntry[][] = [[]];
    for (const entry of pass.entries) {
      gates.at(-1)?.push(entry);
      if (entry.kind === "route") gates.push([]);
    }
    const last = pass.choice === "done" ? choices - 1 : choices;
    const rounds: Pass[] = [];
    for (let key = this.#isWhole ? 0 : last; key <= last; key += 1) {
      const round: Part = {
        kind: "round",
        key,
        cleared: node.clear?.fields,
        ...this.follow(node.flow, formatPrefix(pass.path, key)),
      };
      const ended = key < choices;
      rounds.push({
        ...pass,
        parts: [round],
        arrived: pass.arrived && round.ended,
        ended,
        entries: gates[key] ?? [],
        choice: key < last ? "again" : ended ? "done" : undefined,
        remaining: ended ? [] : round.remaining,
      });
    }
    return rounds;
  }
}

const listRemaining = (some: { remaining: string[] }[]): string[] => some.flatMap(({ remaining }) => remaining);

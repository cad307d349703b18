// Works backwards over a flow to find which values are still needed at each point.

import type { FieldRef } from "../state/field-refs.js";
import {
  alwaysWritten,
  childFlows,
  type FlowSpec,
  type ForEachSpec,
  findWriters,
  listReads,
  listWrites,
  type MachineSpec,
  mergedFields,
  type NodeSpec,
  type ParallelSpec,
  type WorkflowSpec,
} from "./spec.js";
import { listStates } from "./states.js";

/**
 * Names of fields that something may yet read. Inside a branch or an item there are two marks besides: `out:x`, when
 * its own write of `x` goes on to the join, and `rank:x`, when that write is ranked there by confidence.
 * Anywhere, `need:x` says that the read cannot do without a value.
 */
export type Live = ReadonlySet<string>;

export interface Lifetime {
  before: Live;
  after: Live;
  /** At a `repeat`'s gate. */
  gate?: Live;
  /** At the gate after each of a machine's states. */
  gates?: Map<string, Live>;
}

export interface Lifetimes {
  start: Live;
  of(node: NodeSpec): Lifetime;
  /** What is live on entering `flow`; `after` serves when it is empty. */
  entering(flow: FlowSpec, after: Live): Live;
}

export const PREVIOUS_OUTPUTS = "previousOutputs";

export function isKept(live: Live, field: string): boolean {
  return live.has(field) || live.has(`out:${field}`);
}

export function isRanked(live: Live, field: string): boolean {
  return live.has(`rank:${field}`);
}

/** What is live as a node makes its choice. `state` is the one that a machine has just visited. */
export function findGate({ before, gate, gates }: Lifetime, state?: string): Live {
  return (state === undefined ? gate : gates?.get(state)) ?? before;
}

export const asNeeded = (field: string): string => `need:${field}`;
export const isNeed = (name: string): boolean => name.startsWith("need:");
export const listNeeded = (live: Live): string[] => [...live].filter(isNeed).map(unmarked);

export const unmarked = (name: string): string => name.slice(name.indexOf(":") + 1);

export function isDroppable(spec: WorkflowSpec, field: string): boolean {
  return field === PREVIOUS_OUTPUTS || spec.fields[field]?.layer === "output";
}

/** The outputs among `held` that leave the state, since nothing from here on needs them. */
export function droppedFields(spec: WorkflowSpec, held: Iterable<string>, live: Live): string[] {
  return [...new Set(Array.from(held, unmarked))].filter((field) => isDroppable(spec, field) && !isKept(live, field));
}

function without(live: Live, overwritten: string[]): string[] {
  return [...live].filter((name) => !overwritten.includes(unmarked(name)));
}

/** `rankedResults` are the results that a caller goes on to rank by confidence. */
export function computeLifetimes(spec: WorkflowSpec, rankedResults: string[] = []): Lifetimes {
  const table = new Map<NodeSpec, Lifetime>();

  const toLive = (reads: FieldRef[]): string[] =>
    reads.flatMap(({ name, optional }) => {
      const field = Object.hasOwn(spec.fields, name) ? spec.fields[name] : undefined;
      const isNeeded = !optional && field && !field.hasDefault && !field.mayBeEmpty && field.layer !== "conversation";
      return isNeeded ? [name, asNeeded(name)] : [name];
    });

  /** What a branch or an item reads from the state around it. */
  function inner(node: ParallelSpec | ForEachSpec, flow: FlowSpec, after: Live, collected: string[] = []): string[] {
    const merged = mergedFields(spec, node);
    const leaving = node.type === "forEach" ? merged : [...findWriters(spec, flow).keys()];
    const ranked = (field: string): boolean =>
      isRanked(after, field) || (merged.includes(field) && spec.fields[field]?.merge === "highestConfidence");
    const end = [
      ...collected,
      ...(node.type === "parallel" ? alwaysWritten(flow, true) : []).map(asNeeded).filter((name) => after.has(name)),
      ...[...leaving, PREVIOUS_OUTPUTS]
        .filter((field) => merged.includes(field) || isKept(after, field))
        .map((field) => `out:${field}`),
      ...leaving.filter(ranked).map((field) => `rank:${field}`),
    ];
    return [...walk(flow, new Set(end))].filter((name) => name === unmarked(name) || isNeed(name));
  }

  /** A fixed point: the sets only grow, and the last walk of each state changes none. */
  function followStates(node: MachineSpec, after: Live): Omit<Lifetime, "after"> {
    const [gates, entries] = [new Map<string, Live>(), new Map<string, string[]>()];
    // It may be left at its `max` from any state that has what is needed. Its state's name stays for all to see.
    const anywhere = [...[...after].filter((name) => !isNeed(name)), ...listWrites(node)];
    const states = listStates(node).reverse();
    for (let isSettled = false; !isSettled; ) {
      isSettled = true;
      for (const [name, { flow, reads, to, clear }] of states) {
        const onward = to.length > 0 ? to.flatMap((next) => entries.get(next) ?? []) : after;
        const gate = new Set([...anywhere, ...toLive(reads), ...onward]);
        if (gate.size === gates.get(name)?.size) continue;
        isSettled = false;
        gates.set(name, gate);
        entries.set(name, without(walk(flow, gate), [...clear, ...listWrites(node)]));
      }
    }
    return { before: new Set(entries.get(node.start)), gates };
  }

  function lifetimeOf(node: NodeSpec, after: Live): Omit<Lifetime, "after"> {
    const through = (): string[] => {
      const met = alwaysWritten([node], true).map(asNeeded);
      return without(after, alwaysWritten([node])).filter((name) => !met.includes(name));
    };
    const reads = toLive(listReads(node));
    if ("writes" in node) return { before: new Set([...through(), ...reads]) };
    if ("cases" in node) {
      const inCases = childFlows(node).flatMap((flow) => without(walk(flow, after), listWrites(node)));
      return { before: new Set([...reads, ...inCases]) };
    }
    switch (node.type) {
      case "parallel":
        return { before: new Set([...through(), ...node.branches.flatMap(({ flow }) => inner(node, flow, after))]) };
      case "forEach": {
        const inItem = inner(node, node.flow, after, toLive(Object.values(node.collect)));
        return { before: new Set([...through(), ...toLive([node.over]), ...without(new Set(inItem), [node.as])]) };
      }
      case "machine":
        return followStates(node, after);
      case "repeat": {
        // One more round can only need what a round's start needs, so the second walk is final.
        const exit = new Set([...after, ...reads]);
        const round = (end: Live): string[] => without(walk(node.flow, end), node.clear?.fields ?? []);
        const gate = new Set([...exit, ...round(exit)]);
        return { before: new Set(round(gate)), gate };
      }
    }
  }

  function walk(flow: FlowSpec, end: Live): Live {
    return flow.reduceRight((after, node) => {
      const lifetime = { ...lifetimeOf(node, after), after };
      table.set(node, lifetime);
      return lifetime.before;
    }, end);
  }

  const start = walk(spec.flow, new Set([...toLive(spec.result), ...rankedResults.map((field) => `rank:${field}`)]));
  const of = (node: NodeSpec): Lifetime => table.get(node) as Lifetime;
  return { start, of, entering: (flow, after) => (flow[0] ? of(flow[0]).before : after) };
}

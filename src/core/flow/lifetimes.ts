// Works backwards over a flow to find which values are still needed at each point.
import { slotNames } from "../state/field-refs.js";
import {
  alwaysWritten,
  type FlowShape,
  type ForEachShape,
  findWriters,
  mergedFields,
  type NodeShape,
  type ParallelShape,
  type Shape,
} from "./spec.js";

/**
 * Names of fields that something may yet read. Inside a branch or an item there are two marks besides: `out:x`, when
 * its own write of `x` goes on to the join, and `rank:x`, when that write is ranked there by confidence.
 */
export type Live = ReadonlySet<string>;

export interface Lifetime {
  before: Live;
  after: Live;
  /** At a `repeat`'s gate. */
  gate?: Live;
}

export interface Lifetimes {
  start: Live;
  of(node: NodeShape): Lifetime;
  /** What is live on entering `flow`; `after` serves when it is empty. */
  entering(flow: FlowShape, after: Live): Live;
}

export const PREVIOUS_OUTPUTS = "previousOutputs";

export function isKept(live: Live, field: string): boolean {
  return live.has(field) || live.has(`out:${field}`);
}

export function isRanked(live: Live, field: string): boolean {
  return live.has(`rank:${field}`);
}

export const unmarked = (name: string): string => name.slice(name.indexOf(":") + 1);

export function isDroppable(shape: Shape, field: string): boolean {
  return field === PREVIOUS_OUTPUTS || shape.fields[field]?.layer === "output";
}

/** The outputs among `held` that leave the state, since nothing from here on needs them. */
export function droppedFields(shape: Shape, held: Iterable<string>, live: Live): string[] {
  return [...new Set(Array.from(held, unmarked))].filter((field) => isDroppable(shape, field) && !isKept(live, field));
}

function without(live: Live, overwritten: string[]): string[] {
  return [...live].filter((name) => !overwritten.includes(unmarked(name)));
}

/** `rankedResults` are the results that a caller goes on to rank by confidence. */
export function computeLifetimes(shape: Shape, rankedResults: string[] = []): Lifetimes {
  const table = new Map<NodeShape, Lifetime>();

  /** What a branch or an item reads from the state around it. */
  function inner(node: ParallelShape | ForEachShape, flow: FlowShape, after: Live, collected: string[] = []): string[] {
    const merged = mergedFields(shape, node);
    const leaving = node.type === "forEach" ? merged : [...findWriters(shape, flow).keys()];
    const ranked = (field: string): boolean =>
      isRanked(after, field) || (merged.includes(field) && shape.fields[field]?.merge === "highestConfidence");
    const end = [
      ...collected,
      ...[...leaving, PREVIOUS_OUTPUTS]
        .filter((field) => merged.includes(field) || isKept(after, field))
        .map((field) => `out:${field}`),
      ...leaving.filter(ranked).map((field) => `rank:${field}`),
    ];
    return [...walk(flow, new Set(end))].filter((name) => !name.includes(":"));
  }

  function lifetimeOf(node: NodeShape, after: Live): Omit<Lifetime, "after"> {
    const through = (): string[] => without(after, alwaysWritten([node]));
    switch (node.type) {
      case "step":
      case "call":
        return { before: new Set([...through(), ...slotNames(node.reads)]) };
      case "branch":
        return {
          before: new Set([
            ...slotNames(node.reads),
            ...Object.values(node.cases).flatMap((flow) => [...walk(flow, after)]),
          ]),
        };
      case "parallel":
        return { before: new Set([...through(), ...node.branches.flatMap(({ flow }) => inner(node, flow, after))]) };
      case "forEach": {
        const reads = inner(node, node.flow, after, slotNames(Object.values(node.collect)));
        return { before: new Set([...through(), node.over.name, ...reads.filter((field) => field !== node.as)]) };
      }
      case "repeat": {
        // One more round can only need what a round's start needs, so the second walk is final.
        const exit = new Set([...after, ...slotNames(node.reads)]);
        const round = (end: Live): string[] => without(walk(node.flow, end), node.clear?.fields ?? []);
        const gate = new Set([...exit, ...round(exit)]);
        return { before: new Set(round(gate)), gate };
      }
    }
  }

  function walk(flow: FlowShape, end: Live): Live {
    return flow.reduceRight((after, node) => {
      const lifetime = { ...lifetimeOf(node, after), after };
      table.set(node, lifetime);
      return lifetime.before;
    }, end);
  }

  const start = walk(
    shape.flow,
    new Set([...slotNames(shape.result), ...rankedResults.map((field) => `rank:${field}`)]),
  );
  const of = (node: NodeShape): Lifetime => table.get(node) as Lifetime;
  return { start, of, entering: (flow, after) => (flow[0] ? of(flow[0]).before : after) };
}

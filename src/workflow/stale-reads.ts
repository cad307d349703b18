// Finds optional reads that may get an earlier round's value, because the last round skipped the field's writer.

import { type Slot, slotNames } from "../state/slots.js";
import type { FlowShape, NodeShape, Shape } from "./shape.js";

export interface StaleRead {
  /** Absent for the workflow's result. */
  step?: string;
  field: string;
  loop: string;
  branch: string;
}

interface Round {
  /** The innermost `repeat` that can run more than once. */
  loop?: string;
  /** Fields that this round has written or cleared on every path. */
  fresh: Set<string>;
  /** Fields that a branch writes in only some of its cases. */
  stale: Map<string, Pick<StaleRead, "loop" | "branch">>;
}

const fork = ({ loop, fresh, stale }: Round): Round => ({ loop, fresh: new Set(fresh), stale: new Map(stale) });

function refresh(round: Round, fields: Iterable<string>): Round {
  for (const field of fields) {
    round.fresh.add(field);
    round.stale.delete(field);
  }
  return round;
}

/** A read that comes before its writer in the round asks for the round before's value, and is not reported. */
export function findStaleReads(shape: Shape): StaleRead[] {
  const found = new Map<string, StaleRead>();

  function read(step: string | undefined, slots: Slot[], { stale }: Round): void {
    for (const { name: field, optional } of slots) {
      const cause = optional && stale.get(field);
      if (cause) found.set(`${step}:${field}`, { step, field, ...cause });
    }
  }

  const follow = (flow: FlowShape, start: Round): Round => flow.reduce(pass, fork(start));

  function pass(round: Round, node: NodeShape): Round {
    const { loop } = round;
    switch (node.type) {
      case "step":
      case "call": {
        read(node.name, node.reads, round);
        // Within a round, an optional write that is left out clears the field.
        const writes = node.writes.filter(({ optional }) => loop || !optional);
        return refresh(round, slotNames(writes));
      }
      case "branch": {
        read(node.name, node.reads, round);
        const ends = Object.values(node.cases).map((flow) => follow(flow, round));
        round.stale = new Map(ends.flatMap(({ stale }) => [...stale]));
        for (const field of ends.flatMap(({ fresh }) => [...fresh])) {
          if (ends.every(({ fresh }) => fresh.has(field))) round.fresh.add(field);
          else if (loop) round.stale.set(field, { loop, branch: node.name });
        }
        return round;
      }
      case "parallel": {
        const ends = node.branches.map(({ flow }) => follow(flow, round));
        const written = ends.flatMap(({ fresh }) => [...fresh]).filter((field) => !round.fresh.has(field));
        return refresh({ ...round, stale: new Map(ends.flatMap(({ stale }) => [...stale])) }, written);
      }
      case "repeat": {
        const start = node.max > 1 ? { loop: node.name, fresh: new Set<string>(), stale: round.stale } : round;
        const end = follow(node.flow, refresh(start, node.clear?.fields ?? []));
        read(node.name, node.reads, end);
        return { loop, fresh: new Set([...round.fresh, ...end.fresh]), stale: end.stale };
      }
      case "forEach":
        read(node.name, [node.over], round);
        // What an item writes is its own, and so never an earlier round's.
        read(node.name, Object.values(node.collect), follow(node.flow, { ...round, loop: undefined }));
        return refresh(round, Object.keys(node.collect));
    }
  }

  read(undefined, shape.result, follow(shape.flow, { fresh: new Set(), stale: new Map() }));
  return [...found.values()];
}

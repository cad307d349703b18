// Refuses optional reads that may get an earlier round's value, because the last round skipped the field's writer.

import type { Problem } from "../errors.js";
import { type FieldRef, fieldNames } from "../state/field-refs.js";
import { invalidOption } from "../steps/problems.js";
import type { BuiltSpec, MachineElement, RepeatElement } from "./elements.js";
import {
  alwaysWritten,
  childFlows,
  type FlowSpec,
  findWriters,
  isLoop,
  listNodes,
  listReads,
  listWrites,
  type MachineSpec,
  mergedFields,
  type NodeSpec,
  type RepeatSpec,
  type WorkflowSpec,
} from "./spec.js";
import { listEnds, listSources, listStates, mayRecur } from "./states.js";

interface StaleRead {
  /** Absent for the workflow's result. */
  step?: string;
  field: string;
  optional: boolean;
  loop: { node: RepeatSpec | MachineSpec; state?: string };
  /** The branch, the machine, or the `forEach` with no items, that skips the writer. */
  skipper: NodeSpec;
}

interface Round {
  /** The innermost `repeat`, or state of a machine, that can run more than once. */
  loop?: StaleRead["loop"];
  /** Fields that this round has written or cleared on every path. */
  fresh: Set<string>;
  /** Fields that a branch writes in only some of its cases, or that only the items of a `forEach` write. */
  stale: Map<string, Pick<StaleRead, "loop" | "skipper">>;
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
function findStaleReads(spec: WorkflowSpec): StaleRead[] {
  const found = new Map<string, StaleRead>();

  function read(step: string | undefined, fieldRefs: FieldRef[], { stale }: Round): void {
    for (const { name: field, optional } of fieldRefs) {
      const { layer, mayBeEmpty } = spec.fields[field] ?? {};
      const cause = layer === "output" && stale.get(field);
      // A union over no items counts as written, so it is read without a question mark.
      if (cause && (optional || (mayBeEmpty && cause.skipper.type === "forEach")))
        found.set(`${step}:${field}`, { step, field, optional, ...cause });
    }
  }

  const follow = (flow: FlowSpec, start: Round): Round => flow.reduce(pass, fork(start));

  /** An edge that leads back begins a round. A state that is not visited leaves its values standing, as it is meant to. */
  function followStates(round: Round, node: MachineSpec): Round {
    const ends = new Map<string, Round>();
    const meet = (ways: (Round | undefined)[]): Round => ({
      fresh: new Set([...(ways[0]?.fresh ?? [])].filter((field) => ways.every((way) => way?.fresh.has(field)))),
      stale: new Map(ways.flatMap((way) => [...(way?.stale ?? [])])),
    });
    for (const [state, { flow, reads, clear }] of listStates(node)) {
      const ways = [
        ...(state === node.start ? [round] : []),
        ...listSources(node, state).map((from) => ends.get(from)),
      ];
      const loop = mayRecur(node, state) ? { node, state } : round.loop;
      const end = follow(flow, refresh({ ...meet(ways), loop }, [...clear, ...listWrites(node)]));
      read(node.name, reads, end);
      ends.set(state, end);
    }
    const { loop } = round;
    const after = { ...meet(listEnds(node).map((state) => ends.get(state))), loop };
    after.fresh = new Set([...round.fresh, ...after.fresh, ...alwaysWritten([node], true)]);
    for (const field of findWriters(spec, [node]).keys())
      if (loop && !after.fresh.has(field)) after.stale.set(field, { loop, skipper: node });
    return after;
  }

  function pass(round: Round, node: NodeSpec): Round {
    const { loop } = round;
    if ("writes" in node) {
      read(node.name, node.reads, round);
      // Within a round, an optional write that is left out clears the field.
      return refresh(round, fieldNames(node.writes.filter(({ optional }) => loop || !optional)));
    }
    if ("cases" in node) {
      read(node.name, listReads(node), round);
      refresh(round, listWrites(node));
      const ends = childFlows(node).map((flow) => follow(flow, round));
      round.stale = new Map(ends.flatMap(({ stale }) => [...stale]));
      for (const field of ends.flatMap(({ fresh }) => [...fresh])) {
        if (ends.every(({ fresh }) => fresh.has(field))) round.fresh.add(field);
        else if (loop) round.stale.set(field, { loop, skipper: node });
      }
      return round;
    }
    switch (node.type) {
      case "parallel": {
        const ends = node.branches.map(({ flow }) => follow(flow, round));
        const written = ends.flatMap(({ fresh }) => [...fresh]).filter((field) => !round.fresh.has(field));
        return refresh({ ...round, stale: new Map(ends.flatMap(({ stale }) => [...stale])) }, written);
      }
      case "repeat": {
        const start = node.max > 1 ? { loop: { node }, fresh: new Set<string>(), stale: round.stale } : round;
        const end = follow(node.flow, refresh(start, node.clear?.fields ?? []));
        read(node.name, node.reads, end);
        return { loop, fresh: new Set([...round.fresh, ...end.fresh]), stale: end.stale };
      }
      case "machine":
        return followStates(round, node);
      case "forEach":
        read(node.name, [node.over], round);
        // What an item writes is its own, and so never an earlier round's.
        read(node.name, Object.values(node.collect), follow(node.flow, { ...round, loop: undefined }));
        for (const field of mergedFields(spec, node))
          if (loop && !round.fresh.has(field)) round.stale.set(field, { loop, skipper: node });
        return refresh(round, Object.keys(node.collect));
    }
  }

  read(undefined, spec.result, follow(spec.flow, { fresh: new Set(), stale: new Map() }));
  return [...found.values()];
}

function describeStaleRead({ step, field, optional, loop, skipper }: StaleRead): Problem {
  const skips = skipper.type === "forEach" ? "has no items" : "skips its writer";
  const reader = step === undefined ? "The result has" : `Step "${step}" reads`;
  const { node, state } = loop;
  const [round, owner, keeper] =
    state === undefined ? ["round", `"${node.name}"`, ""] : ["visit", `the state "${state}"`, `give "${node.name}" `];
  return {
    code: "stale_read",
    ...(step !== undefined && { step }),
    field,
    message: `${reader} "${field}${optional ? "?" : ""}", which keeps an earlier ${round}'s value when "${skipper.name}" ${skips}.`,
    fix: `Give ${owner} clear: ["${field}"] to start each ${round} without it, or ${keeper}keep: ["${field}"] if that value is meant.`,
  };
}

/** `keep` changes nothing that a run does, so it is no part of the spec, and no stored run can tell it was added. */
export function staleReadProblems({ spec, elements }: BuiltSpec): Problem[] {
  const kept = listNodes(spec.flow).flatMap((loop) =>
    isLoop(loop)
      ? ((elements.get(loop.name) as RepeatElement | MachineElement).options.keep ?? []).map((field) => ({
          loop,
          field,
        }))
      : [],
  );
  const isKept = (read: StaleRead): boolean =>
    kept.some(({ loop, field }) => field === read.field && listNodes([loop]).includes(read.loop.node));
  return [
    ...kept
      .filter(({ loop, field }) => loop.type === "repeat" && loop.clear?.fields.includes(field))
      .map(({ loop, field }) =>
        invalidOption(loop.name, `both clears and keeps "${field}"`, "List it in one of them."),
      ),
    ...findStaleReads(spec)
      .filter((read) => !isKept(read))
      .map(describeStaleRead),
  ];
}

// Walks every path of a flow, and finds the reads that could miss and the writes that could collide.

import type { Problem } from "../errors.js";
import type { FieldRef } from "../state/field-refs.js";
import { quoted } from "../text/wording.js";
import { duplicateName } from "./build-spec.js";
import {
  childFlows,
  type FlowSpec,
  type ForEachSpec,
  findWriters,
  listCleared,
  listReads,
  listWrites,
  type MachineSpec,
  mergedFields,
  type NodeSpec,
  type ParallelSpec,
  type RepeatSpec,
  type StateSpec,
  type WorkflowSpec,
} from "./spec.js";
import { findWays, listEnds, listSources, listStates, mayRecur } from "./states.js";

/** What holds at one point of the flow, over all the paths that lead there. */
interface Known {
  /** Fields written on every path, with the earliest moment of the walk at which that may have been. */
  sure: Map<string, number>;
  /** Fields written on some path, with a writer. */
  maybe: Map<string, string>;
  /** Why a field that some path writes is not sure. */
  gaps: Map<string, string>;
  names: Set<string>;
}

interface Surroundings {
  /** What the other branches of each enclosing `parallel` write. */
  siblings: ReadonlyMap<string, string>;
  /** `isOnce` is a state to which no way leads back. */
  loop?: { name: string; since: number; isOnce?: boolean };
  /** Later rounds are still to be walked, and may supply an optional read. */
  firstRound?: boolean;
}

function fork({ sure, maybe, gaps, names }: Known): Known {
  return { sure: new Map(sure), maybe: new Map(maybe), gaps: new Map(gaps), names: new Set(names) };
}

/** What holds after one of several alternatives; each says how it would leave a field unwritten. */
function mergePaths(paths: [Known, gap: string][]): Known {
  const known: Known = {
    sure: new Map(),
    maybe: new Map(paths.flatMap(([{ maybe }]) => [...maybe])),
    gaps: new Map(paths.flatMap(([{ gaps }]) => [...gaps])),
    names: new Set(paths.flatMap(([{ names }]) => [...names])),
  };
  for (const field of known.maybe.keys()) {
    const lacking = paths.find(([{ sure }]) => !sure.has(field));
    if (lacking) known.gaps.set(field, lacking[0].gaps.get(field) ?? lacking[1]);
    else known.sure.set(field, Math.min(...paths.map(([{ sure }]) => sure.get(field) as number)));
  }
  return known;
}

class Checker {
  readonly problems = new Map<string, Problem>();
  readonly #spec: WorkflowSpec;
  #moment = 0;
  /** Above 0 while what holds in a machine is still being worked out. */
  #trials = 0;

  constructor(spec: WorkflowSpec) {
    this.#spec = spec;
  }

  #report(about: string, problem: Problem): void {
    const key = JSON.stringify([about, problem.step, problem.field]);
    if (this.#trials === 0 && !this.problems.has(key)) this.problems.set(key, problem);
  }

  /** With no step, the reader is the workflow's result. */
  read(
    step: string | undefined,
    { name: field, optional }: FieldRef,
    known: Known,
    around: Surroundings,
    verb = "reads",
  ): void {
    const declared = Object.hasOwn(this.#spec.fields, field) ? this.#spec.fields[field] : undefined;
    if (!declared || known.sure.has(field) || declared.layer === "conversation") return;
    const needed = !optional && !declared.hasDefault;
    const reader = step === undefined ? `The result has "${field}"` : `Step "${step}" ${verb} "${field}"`;
    const place = { ...(step !== undefined && { step }), field };
    const sibling = known.maybe.has(field) ? undefined : around.siblings.get(field);
    if (sibling && (needed || !around.firstRound)) {
      const message = `${reader}, which only "${sibling}" writes, in a parallel branch.`;
      const fix = `Branches cannot see each other's writes: put "${step}" after "${sibling}" in one branch, or after the parallel.`;
      this.#report("read", { code: "read_write_race", ...place, message, fix });
    } else if (needed) {
      const gap = known.gaps.get(field);
      const fix = `${gap ? "Write it on that path" : "Write it in an earlier step, list it in input"}, or ${step ? "read" : "list"} it as "${field}?".`;
      this.#report("read", {
        code: "missing_producer",
        ...place,
        message: `${reader}, which ${gap ?? "no earlier step writes"}.`,
        fix,
      });
    }
  }

  write(step: string, { name: field, optional }: FieldRef, known: Known, { loop }: Pick<Surroundings, "loop">): void {
    const earlier = known.maybe.get(field);
    const recurs = loop && !loop.isOnce;
    if (this.#spec.fields[field]?.layer === "fact" && (recurs || earlier)) {
      const clash = recurs
        ? `in every round of "${loop.name}"`
        : `after ${earlier === INPUT ? INPUT : `"${earlier}"`} has written it`;
      const fix = "A fact is written once: declare it as output(…), or write another field.";
      this.#report("write", {
        code: "fact_rewritten",
        step,
        field,
        message: `Step "${step}" writes the fact "${field}" ${clash}.`,
        fix,
      });
    }
    known.maybe.set(field, step);
    if (!optional) {
      known.sure.set(field, ++this.#moment);
      known.gaps.delete(field);
      return;
    }
    if (loop && (known.sure.get(field) ?? 0) <= loop.since) known.sure.delete(field);
    if (!known.sure.has(field))
      known.gaps.set(field, `is not written when "${step}" leaves it out or is allowed to fail`);
  }

  flow(flow: FlowSpec, known: Known, around: Surroundings): Known {
    return flow.reduce((before, node) => this.#node(node, before, around), known);
  }

  #node(node: NodeSpec, known: Known, around: Surroundings): Known {
    if (node.type === "parallel") return this.#parallel(node, known, around);
    if (known.names.has(node.name)) this.#report("name", duplicateName(node.name));
    known.names.add(node.name);
    if (node.type === "repeat") return this.#repeat(node, known, around);
    if (node.type === "machine") return this.#machine(node, known, around);
    if (node.type === "forEach") return this.#forEach(node, known, around);
    for (const fieldRef of listReads(node)) this.read(node.name, fieldRef, known, around);
    if ("writes" in node) {
      for (const fieldRef of node.writes) this.write(node.name, fieldRef, known, around);
      return known;
    }
    for (const name of listWrites(node)) this.write(node.name, { name, optional: false }, known, around);
    const paths = Object.entries(node.cases).map(([name, flow]): [Known, string] => [
      this.flow(flow, fork(known), around),
      `is not written when "${node.name}" takes "${name}"`,
    ]);
    return paths.length > 0 ? mergePaths(paths) : known;
  }

  #parallel(node: ParallelSpec, known: Known, around: Surroundings): Known {
    const since = this.#moment;
    const writers = node.branches.map(({ flow }) => findWriters(this.#spec, flow));
    const ends = node.branches.map(({ flow }, at) => {
      const siblings = new Map(
        [around.siblings, ...writers.filter((_, other) => other !== at)].flatMap((some) => [...some]),
      );
      const end = this.flow(flow, fork(known), { ...around, siblings });
      for (const name of end.names) known.names.add(name);
      return end;
    });
    for (const field of new Set(writers.flatMap((some) => [...some.keys()]))) {
      const steps = writers.flatMap((some) => some.get(field) ?? []);
      const declared = this.#spec.fields[field];
      if (steps.length < 2 || !declared || declared.merge) continue;
      const message = `Steps ${quoted(steps)} ${steps.length > 2 ? "all" : "both"} write "${field}" in parallel.`;
      const fix = `Give the field a merge, such as ${declared.layer}(schema, { merge: "escalate" }), or write separate fields.`;
      this.#report("overlap", { code: "undeclared_overlap", step: steps[0] as string, field, message, fix });
    }
    const after = mergePaths(ends.map((end) => [end, "is not written on every path"]));
    for (const { sure, gaps } of ends) {
      for (const [field, gap] of gaps) after.gaps.set(field, gap);
      for (const [field, moment] of sure) if (moment > since) after.sure.set(field, moment);
    }
    return after;
  }

  #checkCleared(node: RepeatSpec | MachineSpec): void {
    const writers = findWriters(this.#spec, childFlows(node).flat());
    for (const field of listCleared(node)) {
      if (writers.has(field) || !Object.hasOwn(this.#spec.fields, field)) continue;
      const message = `Step "${node.name}" clears "${field}", which none of its rounds writes.`;
      const fix = "List only outputs that a step in its flow writes.";
      this.#report("clear", { code: "invalid_option", step: node.name, field, message, fix });
    }
  }

  #visit(node: MachineSpec, [name, state]: [string, StateSpec], known: Known, around: Surroundings): Known {
    for (const field of listWrites(node)) this.write(node.name, { name: field, optional: false }, known, around);
    for (const field of state.clear) {
      known.sure.delete(field);
      known.gaps.set(field, `is cleared at the start of each visit of "${name}"`);
    }
    const isOnce = (!around.loop || around.loop.isOnce) && !mayRecur(node, name);
    const inside = { ...around, loop: { name: node.name, since: this.#moment, isOnce } };
    const end = this.flow(state.flow, known, inside);
    for (const fieldRef of state.reads) this.read(node.name, fieldRef, end, inside);
    return end;
  }

  /** What holds on entering a state is what holds after all that lead to it: a fixed point, which only loses writes. */
  #machine(node: MachineSpec, known: Known, around: Surroundings): Known {
    this.#checkCleared(node);
    const [states, began] = [listStates(node), this.#moment];
    const [starts, ends] = [new Map<string, Known>(), new Map<string, Known>()];
    const meet = (paths: (Known | undefined)[]): Known => ({
      ...mergePaths(paths.flatMap((each): [Known, string][] => (each ? [[each, ""]] : []))),
      gaps: new Map(known.gaps),
      names: new Set(known.names),
    });
    const summarise = ({ sure, maybe }: Known): string =>
      `${maybe.size} ${[...sure].map(([field, moment]) => `${field} ${Math.min(moment, began + 1)}`).sort()}`;
    this.#trials += 1;
    for (let isSettled = false; !isSettled; ) {
      isSettled = true;
      for (const [name, state] of states) {
        const sources = listSources(node, name).map((from) => ends.get(from));
        const [start, earlier] = [meet([name === node.start ? known : undefined, ...sources]), starts.get(name)];
        if (earlier && summarise(earlier) === summarise(start)) continue;
        isSettled = false;
        starts.set(name, start);
        ends.set(name, this.#visit(node, [name, state], fork(start), around));
      }
    }
    this.#trials -= 1;

    const writers = new Map(states.map(([name, { flow }]) => [name, findWriters(this.#spec, flow)]));
    const written = [...meet([known, ...ends.values()]).maybe.keys()];
    const lacks = (where: Map<string, Known>, name: string, field: string): boolean =>
      !where.get(name)?.sure.has(field);
    /** Gives each field that is not sure the shortest way by which one of these states is reached without it. */
    const explain = (point: Known, names: string[], where: Map<string, Known>): Known => {
      for (const field of written.filter((each) => !point.sure.has(each))) {
        const findGoal = (origins: string[]): [string | undefined, Map<string, string | undefined>] => {
          const ways = findWays(node, origins, (name) => lacks(ends, name, field));
          return [[...ways.keys()].find((name) => names.includes(name) && lacks(where, name, field)), ways];
        };
        // It was never written, or else a state cleared it or left it out.
        const fromStart = findGoal(known.sure.has(field) ? [] : [node.start]);
        const losing = states.filter(
          ([name, { clear }]) => lacks(ends, name, field) && (clear.includes(field) || writers.get(name)?.has(field)),
        );
        const [goal, ways] = fromStart[0] === undefined ? findGoal(losing.map(([name]) => name)) : fromStart;
        const way: string[] = [];
        for (let at = goal; at !== undefined; at = ways.get(at)) way.unshift(`"${at}"`);
        const gap = way.length > 0 ? `on the way ${way.join(" → ")}` : "on every way";
        point.gaps.set(field, `is not written ${gap} through "${node.name}"`);
      }
      return point;
    };
    for (const [name, state] of this.#trials === 0 ? states : [])
      this.#visit(node, [name, state], explain(fork(starts.get(name) as Known), [name], starts), around);
    const exits = listEnds(node).filter((name) => ends.has(name));
    // A machine with no end has been refused, and what follows it need not be too.
    const after = meet(exits.length > 0 ? exits.map((name) => ends.get(name)) : [known, ...ends.values()]);
    if (exits.length === 0) for (const field of written) after.sure.set(field, began);
    for (const { names } of ends.values()) for (const name of names) after.names.add(name);
    return explain(after, exits, ends);
  }

  #repeat(node: RepeatSpec, known: Known, around: Surroundings): Known {
    this.#checkCleared(node);
    const round = (start: Known, firstRound: boolean | undefined): Known => {
      const inside = { ...around, firstRound, loop: { name: node.name, since: this.#moment } };
      const cleared = fork(start);
      for (const field of node.clear?.fields ?? []) {
        cleared.sure.delete(field);
        cleared.gaps.set(field, `is cleared at the start of each round of "${node.name}"`);
      }
      const end = this.flow(node.flow, cleared, inside);
      for (const fieldRef of node.reads) this.read(node.name, fieldRef, end, inside);
      return end;
    };
    if (!(node.max > 1)) return round(known, around.firstRound);
    const later = mergePaths([
      [known, `is not yet written in the first round of "${node.name}"`],
      [round(known, true), `is not written in every round of "${node.name}"`],
    ]);
    return round({ ...later, names: known.names }, around.firstRound);
  }

  #forEach(node: ForEachSpec, known: Known, around: Surroundings): Known {
    this.read(node.name, node.over, known, around, "goes over");
    const start = fork(known);
    this.write(node.name, { name: node.as, optional: false }, start, {});
    const end = this.flow(node.flow, start, around);
    for (const fieldRef of Object.values(node.collect)) this.read(node.name, fieldRef, end, around, "collects");

    const merged = mergedFields(this.#spec, node);
    for (const field of end.maybe.keys()) {
      if (!known.maybe.has(field))
        known.gaps.set(field, `stays inside each item of "${node.name}" unless it is collected or has a merge`);
    }
    for (const field of merged) {
      known.gaps.set(field, end.gaps.get(field) ?? `is not written when "${node.name}" has no items`);
      if (!end.sure.has(field)) known.sure.delete(field);
      else if (!known.sure.has(field) && this.#spec.fields[field]?.mayBeEmpty)
        known.sure.set(field, known.maybe.has(field) ? 0 : ++this.#moment);
      known.maybe.set(field, end.maybe.get(field) as string);
    }
    for (const field of Object.keys(node.collect))
      this.write(node.name, { name: field, optional: false }, known, around);
    return { ...known, names: end.names };
  }
}

const INPUT = "the input";

export function checkFlow(spec: WorkflowSpec): Problem[] {
  const checker = new Checker(spec);
  const around: Surroundings = { siblings: new Map() };
  const known: Known = { sure: new Map(), maybe: new Map(), gaps: new Map(), names: new Set() };
  for (const { name, optional } of spec.input) {
    known.maybe.set(name, INPUT);
    if (optional) known.gaps.set(name, "is an optional input");
    else known.sure.set(name, 0);
  }
  const end = checker.flow(spec.flow, known, around);
  for (const fieldRef of spec.result) checker.read(undefined, fieldRef, end, around);
  return [...checker.problems.values()];
}

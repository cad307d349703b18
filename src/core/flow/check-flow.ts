// Walks every path of a flow, and finds the reads that could miss and the writes that could collide.

import type { Problem } from "../errors.js";
import type { FieldRef } from "../state/field-refs.js";
import { quoted } from "../text/wording.js";
import { duplicateName } from "./build-spec.js";
import {
  type FlowSpec,
  type ForEachSpec,
  findWriters,
  listReads,
  listWrites,
  mergedFields,
  type NodeSpec,
  type ParallelSpec,
  type RepeatSpec,
  type WorkflowSpec,
} from "./spec.js";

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
  loop?: { name: string; since: number };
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

  constructor(spec: WorkflowSpec) {
    this.#spec = spec;
  }

  #report(about: string, problem: Problem): void {
    const key = JSON.stringify([about, problem.step, problem.field]);
    if (!this.problems.has(key)) this.problems.set(key, problem);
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
    if (this.#spec.fields[field]?.layer === "fact" && (loop || earlier)) {
      const clash = loop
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

  #repeat(node: RepeatSpec, known: Known, around: Surroundings): Known {
    const writers = findWriters(this.#spec, node.flow);
    for (const field of node.clear?.fields ?? []) {
      if (writers.has(field) || !Object.hasOwn(this.#spec.fields, field)) continue;
      const message = `Step "${node.name}" clears "${field}", which none of its rounds writes.`;
      const fix = "List only outputs that a step in its flow writes.";
      this.#report("clear", { code: "invalid_option", step: node.name, field, message, fix });
    }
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

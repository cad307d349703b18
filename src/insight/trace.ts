// Lays an audit over its workflow's flow. The audit is in the order of time; a trace knows what came before what.

import { type AuditEntry, listShapes } from "../audit/entries.js";
import type { Values } from "../serialization/copy.js";
import {
  type BranchShape,
  type FlowShape,
  type ForEachShape,
  loopsInPath,
  type NodeShape,
  type ParallelShape,
  type RepeatShape,
  type Shape,
} from "../workflow/shape.js";
import { Holdings } from "./holdings.js";

export type EntryOf<Kind extends AuditEntry["kind"]> = Extract<AuditEntry, { kind: Kind }>;

/** One pass through a node: a step, a branch's choice, the gate after a round, or a join. */
export interface Visit {
  index: number;
  path: string;
  node: NodeShape;
  holdings: Holdings;
  /** The nearest steps that led to it, latest first. */
  earlier: Visit[];
  entries: AuditEntry[];
  /** A step's result. A failed or unfinished step has none. */
  result?: EntryOf<"step">;
  choice?: string;
  input: Values;
  /** With a reviewer's edits. */
  output: Values;
}

export interface Trace {
  shape: Shape;
  input: Values;
  /** In the order of the flow. */
  visits: Visit[];
}

const REMEMBERED = 8;
const NO_SHAPE: Shape = { name: "", fields: {}, input: [], result: [], flow: [] };

export function ofKind<Kind extends AuditEntry["kind"]>(entries: AuditEntry[], kind: Kind): EntryOf<Kind>[] {
  return entries.filter((entry): entry is EntryOf<Kind> => entry.kind === kind);
}

interface Place {
  prefix: string;
  holdings: Holdings;
  earlier: Visit[];
}

class Tracer {
  readonly visits: Visit[] = [];
  readonly #entries = new Map<string, AuditEntry[]>();
  /** The rounds or items of each loop that left a mark. */
  readonly #begun = new Map<string, Set<number>>();

  constructor(entries: AuditEntry[], active: string[]) {
    for (const path of active) this.#entries.set(path, []);
    for (const entry of entries) {
      if (entry.step === undefined) continue;
      if (!this.#entries.get(entry.step)?.push(entry)) this.#entries.set(entry.step, [entry]);
    }
    for (const path of this.#entries.keys()) {
      for (const [loop, index] of loopsInPath(path))
        this.#begun.set(loop, (this.#begun.get(loop) ?? new Set()).add(index));
    }
  }

  #entriesOf(node: NodeShape, { prefix }: Place): AuditEntry[] {
    return this.#entries.get(prefix + node.name) ?? [];
  }

  #visit(node: NodeShape, place: Place, entries: AuditEntry[]): Visit {
    const result = ofKind(entries, "step").at(-1);
    const route = ofKind(entries, "route").at(-1);
    const input = (result ?? route ?? ofKind(entries, "error").at(-1))?.input ?? {};
    const written = entries.filter(({ kind }) => ["step", "answer", "merge", "route"].includes(kind));
    const output = Object.fromEntries(written.flatMap((entry) => Object.entries(entry.output ?? {})));
    const { prefix, holdings, earlier } = place;
    const [index, path] = [this.visits.length, prefix + node.name];
    const visit = { index, path, node, holdings, earlier, entries, result, choice: route?.choice, input, output };
    this.visits.push(visit);
    for (const [field, value] of Object.entries(output)) holdings.set(field, { value, writer: path, since: index + 1 });
    return visit;
  }

  /** Whether the run got to the end of `flow`. */
  walk(flow: FlowShape, place: Place): boolean {
    return flow.every((node) => {
      if (node.type === "parallel") return this.#parallel(node, place);
      if (node.type === "repeat") return this.#repeat(node, place);
      if (node.type === "forEach") return this.#forEach(node, place);
      if (!this.#entries.has(place.prefix + node.name)) return false;
      const visit = this.#visit(node, place, this.#entriesOf(node, place));
      if (node.type === "branch") return this.#branch(node, place, visit.choice);
      place.earlier = [visit, ...place.earlier].slice(0, REMEMBERED);
      return visit.result !== undefined;
    });
  }

  #branch({ cases }: BranchShape, place: Place, choice: string | undefined): boolean {
    return choice !== undefined && Object.hasOwn(cases, choice) && this.walk(cases[choice] as FlowShape, place);
  }

  #parallel(node: ParallelShape, place: Place): boolean {
    const start = this.visits.length;
    const places = node.branches.map(() => ({ ...place, holdings: new Holdings(place.holdings, node) }));
    const ended = node.branches.map(({ flow }, at) => this.walk(flow, places[at] as Place));
    if (ended.includes(false)) return false;
    for (const [field, held] of places.flatMap(({ holdings }) => holdings.latest()))
      place.holdings.set(field, { ...held, since: this.visits.length });
    const last = places.flatMap(({ earlier }) => earlier.filter(({ index }) => index >= start).slice(0, 1));
    place.earlier = [...last.slice(0, REMEMBERED / 2), ...place.earlier].slice(0, REMEMBERED);
    this.#visit(node, place, this.#entriesOf(node, place));
    return true;
  }

  #repeat(node: RepeatShape, place: Place): boolean {
    const gates: AuditEntry[][] = [[]];
    for (const entry of this.#entriesOf(node, place)) {
      gates.at(-1)?.push(entry);
      if (entry.kind === "route") gates.push([]);
    }
    for (const [round, entries] of gates.entries()) {
      const inside = { ...place, prefix: `${place.prefix}${node.name}[${round}]/` };
      if (!this.walk(node.flow, inside)) return false;
      place.earlier = inside.earlier;
      if (!this.#entries.has(place.prefix + node.name)) return false;
      const { choice } = this.#visit(node, place, entries);
      if (choice !== "again") return choice === "done";
    }
    return false;
  }

  #forEach(node: ForEachShape, place: Place): boolean {
    const path = place.prefix + node.name;
    const list = place.holdings.get(node.over.name, this.visits.length);
    const items = Array.isArray(list?.value) || list?.value instanceof Set ? [...list.value] : [];
    for (const index of [...(this.#begun.get(path) ?? [])].sort((a, b) => a - b)) {
      const holdings = new Holdings(place.holdings, node);
      holdings.set(node.as, { value: items[index], writer: path, since: this.visits.length });
      this.walk(node.flow, { prefix: `${path}[${index}]/`, holdings, earlier: place.earlier });
    }
    return this.#entries.has(path) && this.#visit(node, place, this.#entriesOf(node, place)).choice === "done";
  }
}

/** `active` names the steps that are running or waiting, which may have no entry yet. */
export function traceOf(entries: AuditEntry[], active: string[] = []): Trace {
  // A run goes on under new code only if the path that it has taken is unchanged, so the last shape covers it all.
  const shape = listShapes(entries).at(-1) ?? NO_SHAPE;
  const input = ofKind(entries, "start")[0]?.input ?? {};
  const holdings = new Holdings();
  for (const [field, value] of Object.entries(input)) holdings.set(field, { value, since: 0 });
  const tracer = new Tracer(entries, active);
  tracer.walk(shape.flow, { prefix: "", holdings, earlier: [] });
  return { shape, input, visits: tracer.visits };
}

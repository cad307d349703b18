// Follows a run's path through the flow that it had and through a changed one, side by side.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { computeLifetimes, type Lifetimes, type Live, PREVIOUS_OUTPUTS, unmarked } from "../../core/flow/lifetimes.js";
import {
  alwaysWritten,
  type CallSpec,
  childFlows,
  type FlowSpec,
  type ForEachSpec,
  listNodes,
  mergedFields,
  type NodeSpec,
  nameInPath,
  type ParallelSpec,
  type RepeatSpec,
  type WorkflowSpec,
} from "../../core/flow/spec.js";
import type { Field } from "../../core/state/field.js";
import { fieldNames } from "../../core/state/field-refs.js";
import { fingerprint } from "../../core/values/codec.js";
import { mayBeOmitted } from "../../core/values/schema.js";
import { type AuditEntry, filterEntries } from "../audit/entries.js";
import { listWriting } from "../audit/trace.js";
import type { Part, Pass, Stretch, Walk } from "../audit/walk.js";
import { Changed, Trail, type Written } from "./trail.js";

function describeNode(node: NodeSpec): string {
  return node.type === "parallel"
    ? `the parallel of ${node.branches.map(({ node }) => `"${node}"`).join(", ")}`
    : `"${node.name}"`;
}

/** What must be the same in a node that the run has reached. */
function identifyNode(spec: WorkflowSpec, node: NodeSpec): string {
  const own =
    node.type === "parallel" ? [new Set(node.branches.map(({ node }) => node)), new Set(mergedFields(spec, node))] : [];
  const items = node.type === "forEach" ? [node.over.name, node.as] : [];
  return fingerprint([node.type, node.name, node.type === "step" && node.kind === "human", own, items]);
}

/** The flow that the new code has for a part which the run has entered. */
function findNewFlow(now: NodeSpec, { key }: Part): FlowSpec {
  if (now.type === "parallel") return now.branches.find(({ node }) => node === key)?.flow ?? [];
  if (now.type !== "branch") return childFlows(now)[0] ?? [];
  if (Object.hasOwn(now.cases, key)) return now.cases[key] as FlowSpec;
  throw new Changed(`the run took the case "${key}" of "${now.name}", which is gone`);
}

/** The spec that a run had from one entry on. */
interface Era {
  seq: number;
  spec: WorkflowSpec;
}

/** Stored values that the rest of the flow reads, each with its field and the workflow that declares it. */
type Needed = Map<Written, [owner: WorkflowDefinition, field: string]>;

/** Throws `Changed` if the paths part, or the state lacks something. `spec` is the one under which the run last went on. */
export function replayRun(
  audit: AuditEntry[],
  walk: Walk,
  definition: WorkflowDefinition,
  started: boolean,
): { needed: Needed; spec: WorkflowSpec } {
  const replay = new Replay(
    filterEntries(audit, "start", "deploy").map(({ seq, shape }) => ({ seq, spec: shape })),
    walk,
    definition,
    new Map(),
  );
  replay.follow(filterEntries(audit, "start"), started ? walk.follow(replay.spec.flow) : undefined);
  return replay;
}

/** One workflow's part of a run: the run's own, or one that it calls. */
class Replay {
  readonly needed: Needed;
  readonly spec: WorkflowSpec;
  readonly #walk: Walk;
  readonly #eras: (Era & { nodes: Map<string, NodeSpec> })[];
  readonly #was: Lifetimes;
  readonly #now: WorkflowDefinition;

  constructor(eras: Era[], walk: Walk, definition: WorkflowDefinition, needed: Needed) {
    this.needed = needed;
    this.#eras = eras.map(({ seq, spec }) => ({
      seq,
      spec,
      nodes: new Map(listNodes(spec.flow).map((node) => [node.name, node])),
    }));
    this.spec = this.#eras.at(-1)?.spec as WorkflowSpec;
    this.#walk = walk;
    this.#was = computeLifetimes(this.spec);
    this.#now = definition;
  }

  /** `start` holds the workflow's input. Gives its trail if the run has come to its end. */
  follow(start: AuditEntry[], stretch: Stretch | undefined): Trail | undefined {
    const definition = this.#now;
    const trail = new Trail(definition.spec);
    const required = definition.spec.input.filter(
      ({ name, optional }) => !optional && !mayBeOmitted((definition.fields[name] as Field).schema),
    );
    const input = this.#wrote(trail, start, fieldNames(required));
    if (stretch) return this.#flow(stretch, definition.spec.flow, trail) ? trail : undefined;
    // It will start from its whole input, on whatever flow there is by then.
    this.#stop(trail, new Set(input), definition.lifetimes.start);
    return undefined;
  }

  /** The run stands here: all that the new code needs from here on must be stored. */
  #stop(trail: Trail, was: Live, now: Iterable<string>): false {
    for (const name of now) {
      const field = unmarked(name);
      const written = trail.find(field, field !== name, was);
      if (written && field !== PREVIOUS_OUTPUTS) this.needed.set(written, [this.#now, field]);
    }
    return false;
  }

  /** Marks what the entries wrote, over what the new code expects of them, and names it. */
  #wrote(trail: Trail, entries: AuditEntry[], expected: string[] = []): string[] {
    for (const field of expected) trail.write(field, undefined);
    return entries.flatMap((entry) => {
      const eras = this.#eras.slice(this.#eras.findLastIndex(({ seq }) => seq <= entry.seq));
      const since = eras.map(({ spec }) => spec);
      const isInput = entry.kind === "start" || entry.kind === "call";
      const isResult = entry.kind === "step" || entry.kind === "route";
      const node = isResult ? eras[0]?.nodes.get(nameInPath(entry.step)) : undefined;
      const writes = node && "writes" in node ? node.writes : undefined;
      const fieldRefs = (isInput ? since[0]?.input : writes) ?? [];
      const values = {
        // A required field that is absent was written too: its schema allowed `undefined`.
        ...Object.fromEntries(fieldRefs.flatMap(({ name, optional }) => (optional ? [] : [[name, undefined]]))),
        ...(isInput ? entry.input : entry.output),
        ...((writes || (entry.kind === "route" && entry.items)) && { [PREVIOUS_OUTPUTS]: [] }),
      };
      for (const [field, value] of Object.entries(values)) trail.write(field, { value, since });
      return Object.keys(values);
    });
  }

  /** Whether the run has finished this flow. */
  #flow({ flow, passes }: Stretch, next: FlowSpec, trail: Trail): boolean {
    let at = 0;
    for (const pass of passes) {
      if (flow[at] !== pass.node) at += 1;
      const [was, now] = [pass.node, next[at]];
      if (!now) throw new Changed(`${describeNode(was)}, which the run has reached, is gone`);
      if (identifyNode(this.spec, was) !== identifyNode(this.#now.spec, now)) {
        const [before, after] = [describeNode(was), describeNode(now)];
        const change = before === after ? "it has changed" : `the new code has ${after} there`;
        throw new Changed(`the run has reached ${before}, and ${change}`);
      }
      if (this.#pass(pass, now, trail)) continue;
      if (was.node !== now.node)
        throw new Changed(`the run stands at the node "${was.node}", which is now "${now.node}"`);
      return false;
    }
    const added = next[flow.length];
    if (added) throw new Changed(`${describeNode(added)} was added at a point that the run has passed`);
    return true;
  }

  #pass(pass: Pass, now: NodeSpec, trail: Trail): boolean {
    if (now.type === "parallel") return !!this.#fanOut(pass, now, trail);
    if (now.type === "forEach") return this.#forEach(pass, now, trail);
    if (now.type === "call") return this.#call(pass, now, trail);
    if (now.type === "repeat") this.#clear(pass, now, trail);
    if (!pass.parts.every((part) => this.#flow(part, findNewFlow(now, part), trail))) return false;
    const [was, is] = [this.#was.of(pass.node), this.#now.lifetimes.of(now)];
    if (!pass.ended) return this.#stop(trail, was.gate ?? was.before, is.gate ?? is.before);
    if (pass.parts.length === 0) this.#wrote(trail, listWriting(pass.entries), alwaysWritten([now]));
    return true;
  }

  #call({ node, parts: [part], entries, ended }: Pass, now: CallSpec, trail: Trail): boolean {
    const was = node as CallSpec;
    const eras = this.#eras.flatMap(({ seq, nodes }) => {
      const then = nodes.get(now.name);
      return then?.type === "call" ? [{ seq, spec: then.workflow }] : [];
    });
    const child =
      part && new Replay(eras, this.#walk, this.#now.children.get(now.name) as WorkflowDefinition, this.needed);
    const end = child?.follow(filterEntries(entries, "call"), part);
    if (!ended) {
      const taken = fieldNames(Object.values(now.result));
      if (child && end) child.#stop(end, new Set(fieldNames(was.workflow.result)), taken);
      return this.#stop(trail, this.#was.of(node).before, this.#now.lifetimes.of(now).before);
    }
    this.#wrote(trail, listWriting(entries), alwaysWritten([now]));
    for (const [to, from] of Object.entries(now.result)) {
      const then = listNodes(trail.get(to)?.since[0]?.flow ?? []).find(({ name }) => name === now.name);
      const same = then?.type === "call" && then.result[to]?.name === from.name;
      if (!same && to in (entries.at(-1)?.output ?? {})) trail.write(to, undefined);
    }
    return true;
  }

  #clear({ node, path, ended, parts: [round] }: Pass, now: RepeatSpec, trail: Trail): void {
    // Until the first round has ended, the engine may stand at the node that clears.
    if (!ended && round?.key === 0 && "clear" in node && node.clear?.node !== now.clear?.node)
      throw new Changed(`"${path}" has lost its clear while its first round was under way`);
    for (const field of round?.cleared ?? []) trail.clear(field, !!now.clear?.fields.includes(field));
  }

  /** Replays branches or items, and gives their trails if the run is past their join. */
  #fanOut(pass: Pass, now: ParallelSpec | ForEachSpec, trail: Trail, items: Written[] = []): Trail[] | false {
    const [before, after] = [this.#was.of(pass.node).before, this.#now.lifetimes.of(now).after];
    const ends = pass.parts.map((part, at) => {
      const [next, item] = [findNewFlow(now, part), items[at]];
      const inner = trail.enter(before, item && "as" in now ? [[now.as, item]] : []);
      return { last: part.flow.at(-1), nextLast: next.at(-1), inner, done: this.#flow(part, next, inner) };
    });
    if (pass.ended && ends.every(({ done }) => done)) {
      if (now.type === "parallel") for (const { inner } of ends) trail.join(inner);
      this.#wrote(trail, listWriting(pass.entries));
      // A merged value is not what the new code means by it if one of the claims was never made.
      for (const field of mergedFields(this.#now.spec, now))
        if (ends.some(({ inner }) => inner.lacks(field))) trail.write(field, undefined);
      return ends.map(({ inner }) => inner);
    }
    for (const { last, nextLast, inner, done } of ends) {
      if (done && last && nextLast) this.#stop(inner, this.#was.of(last).after, this.#now.lifetimes.of(nextLast).after);
    }
    const overwritten = alwaysWritten([now]);
    const through = [...after].filter((name) => !overwritten.includes(unmarked(name)));
    return this.#stop(trail, before, now.type === "forEach" ? [...through, now.over.name] : through);
  }

  #forEach(pass: Pass, now: ForEachSpec, trail: Trail): boolean {
    const list = trail.get(now.over.name);
    const items = list ? Array.from((list.value ?? []) as Iterable<unknown>, (value) => ({ ...list, value })) : [];
    // A list that is a field's default was never written, so the audit has to say how long it is.
    const length = Math.max(items.length, Number(pass.parts.at(-1)?.key ?? -1) + 1, list || pass.ended ? 0 : 1);
    const parts = Array.from({ length }, (_, at) => this.#walk.followItem(pass.node as ForEachSpec, pass.path, at));
    const ends = this.#fanOut({ ...pass, parts }, now, trail, items);
    if (ends) {
      for (const [to, from] of Object.entries(now.collect)) {
        const then = listNodes(trail.get(to)?.since[0]?.flow ?? []).find(({ name }) => name === now.name);
        const same = then?.type === "forEach" && then.collect[to]?.name === from.name;
        if (!same || ends.some((end) => end.lacks(from.name))) trail.write(to, undefined);
      }
      return true;
    }
    // A write keeps its step and confidence only if its field merges at the time.
    const { fields } = this.spec;
    const untracked = mergedFields(this.#now.spec, now).find((field) => fields[field] && !fields[field].merge);
    if (untracked) throw new Changed(`"${untracked}" gained a merge while the items of "${pass.path}" were under way`);
    return false;
  }
}

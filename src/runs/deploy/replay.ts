// Follows a run's path through the flow that it had and through a changed one, side by side.

import { fingerprint } from "../../serialization/codec.js";
import { mayBeOmitted } from "../../serialization/schema.js";
import type { Field } from "../../state/field.js";
import { slotNames } from "../../state/slots.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import { computeLifetimes, type Lifetimes, type Live, PREVIOUS_OUTPUTS, unmarked } from "../../workflow/lifetimes.js";
import {
  alwaysWritten,
  type FlowShape,
  type ForEachShape,
  listNodes,
  mergedFields,
  type NodeShape,
  type ParallelShape,
  type Shape,
} from "../../workflow/shape.js";
import type { Past } from "./past.js";
import { Changed, Trail, type Written } from "./trail.js";

interface Part {
  old: FlowShape;
  next: FlowShape;
  prefix: string;
  item?: [string, Written];
}

function label(node: NodeShape): string {
  return node.type === "parallel"
    ? `the parallel of ${node.branches.map(({ node }) => `"${node}"`).join(", ")}`
    : `"${node.name}"`;
}

/** What must be the same in a node that the run has reached. */
function identityOf(shape: Shape, node: NodeShape): string {
  const own =
    node.type === "parallel"
      ? [new Set(node.branches.map(({ node }) => node)), new Set(mergedFields(shape, node))]
      : [];
  const items = node.type === "forEach" ? [node.over.name, node.as] : [];
  return fingerprint([node.type, node.name, node.type === "step" && node.kind === "human", own, items]);
}

export class Replay {
  /** Stored values that the rest of the flow reads. */
  readonly needed = new Map<Written, string>();
  readonly #past: Past;
  readonly #was: Lifetimes;
  readonly #now: WorkflowDefinition;

  /** Throws `Changed` if the paths part, or the state lacks something. */
  constructor(past: Past, definition: WorkflowDefinition, started: boolean) {
    this.#past = past;
    this.#was = computeLifetimes(past.shape);
    this.#now = definition;
    const trail = new Trail(definition.shape);
    const required = definition.shape.input.filter(
      ({ name, optional }) => !optional && !mayBeOmitted((definition.fields[name] as Field).schema),
    );
    this.#wrote(trail, "", slotNames(required));
    if (started) this.#flow(past.shape.flow, definition.shape.flow, "", trail);
    // It will start from its whole input, on whatever flow there is by then.
    else this.#stop(trail, new Set(past.writtenAt("").keys()), definition.lifetimes.start);
  }

  /** The run stands here: all that the new code needs from here on must be stored. */
  #stop(trail: Trail, was: Live, now: Iterable<string>): false {
    for (const name of now) {
      const field = unmarked(name);
      const written = trail.find(field, field !== name, was);
      if (written && field !== PREVIOUS_OUTPUTS) this.needed.set(written, field);
    }
    return false;
  }

  #wrote(trail: Trail, path: string, expected: string[]): void {
    for (const field of expected) trail.write(field, undefined);
    for (const [field, written] of this.#past.writtenAt(path)) trail.write(field, written);
  }

  /** Whether the run has finished this flow. */
  #flow(old: FlowShape, next: FlowShape, prefix: string, trail: Trail): boolean {
    for (let at = 0; at < Math.max(old.length, next.length); at += 1) {
      const [was, now] = [old[at], next[at]];
      if (!was) throw new Changed(`${label(now as NodeShape)} was added at a point that the run has passed`);
      if (!now) throw new Changed(`${label(was)}, which the run has reached, is gone`);
      if (identityOf(this.#past.shape, was) !== identityOf(this.#now.shape, now)) {
        const change = label(was) === label(now) ? "it has changed" : `the new code has ${label(now)} there`;
        throw new Changed(`the run has reached ${label(was)}, and ${change}`);
      }
      if (this.#node(was, now, prefix, trail)) continue;
      if (was.node !== now.node)
        throw new Changed(`the run stands at the node "${was.node}", which is now "${now.node}"`);
      return false;
    }
    return true;
  }

  /** Replays branches or items, and gives their trails if the run is past their join. */
  #fanOut(was: NodeShape, now: NodeShape, trail: Trail, parts: Part[], joined: boolean): Trail[] | false {
    const [before, after] = [this.#was.of(was).before, this.#now.lifetimes.of(now).after];
    const ends = parts.map(({ old, next, prefix, item }) => {
      const inner = trail.enter(before, item ? [item] : []);
      return { last: old.at(-1), nextLast: next.at(-1), inner, done: this.#flow(old, next, prefix, inner) };
    });
    if (joined && ends.every(({ done }) => done)) return ends.map(({ inner }) => inner);
    for (const { last, nextLast, inner, done } of ends) {
      if (done && last && nextLast) this.#stop(inner, this.#was.of(last).after, this.#now.lifetimes.of(nextLast).after);
    }
    const overwritten = alwaysWritten([now]);
    const through = [...after].filter((name) => !overwritten.includes(unmarked(name)));
    return this.#stop(trail, before, now.type === "forEach" ? [...through, now.over.name] : through);
  }

  /** A merged value is not what the new code means by it if one of the claims was never made. */
  #joined(now: ParallelShape | ForEachShape, path: string, trail: Trail, ends: Trail[]): void {
    this.#wrote(trail, path, []);
    for (const field of mergedFields(this.#now.shape, now))
      if (ends.some((end) => end.lacks(field))) trail.write(field, undefined);
  }

  #forEach(was: ForEachShape, now: ForEachShape, path: string, trail: Trail): boolean {
    const done = this.#past.tally.routes.has(path);
    const list = trail.get(was.over.name);
    const items = Array.from((list?.value ?? []) as Iterable<unknown>);
    // A list that is a field's default was never written, so the audit has to say how long it is.
    const length = Math.max(items.length, this.#past.itemsSeenAt(path), list || done ? 0 : 1);
    const parts = Array.from({ length }, (_, index): Part => {
      const item: Part["item"] = list && [was.as, { ...list, value: items[index] }];
      return { old: was.flow, next: now.flow, prefix: `${path}[${index}]/`, item };
    });
    const ends = this.#fanOut(was, now, trail, parts, done);
    if (ends) {
      this.#joined(now, path, trail, ends);
      for (const [to, from] of Object.entries(now.collect)) {
        const then = listNodes(trail.get(to)?.since[0]?.flow ?? []).find(({ name }) => name === now.name);
        const same = then?.type === "forEach" && then.collect[to]?.name === from.name;
        if (!same || ends.some((end) => end.lacks(from.name))) trail.write(to, undefined);
      }
      return true;
    }
    // A write is stamped with its step and confidence only if its field merges at the time.
    const { fields } = this.#past.shape;
    const unstamped = mergedFields(this.#now.shape, now).find((field) => fields[field] && !fields[field].merge);
    if (unstamped) throw new Changed(`"${unstamped}" gained a merge while the items of "${path}" were under way`);
    return false;
  }

  #node(was: NodeShape, now: NodeShape, prefix: string, trail: Trail): boolean {
    const path = prefix + was.name;
    const [wasLive, nowLive] = [this.#was.of(was), this.#now.lifetimes.of(now)];
    const choices = this.#past.tally.routes.get(path) ?? [];
    if (was.type === "step") {
      if (!this.#past.tally.completed.has(path)) return this.#stop(trail, wasLive.before, nowLive.before);
      this.#wrote(trail, path, alwaysWritten([now]));
    } else if (was.type === "branch" && now.type === "branch") {
      const [choice] = choices;
      if (choice === undefined) return this.#stop(trail, wasLive.before, nowLive.before);
      if (!Object.hasOwn(now.cases, choice))
        throw new Changed(`the run took the case "${choice}" of "${was.name}", which is gone`);
      return this.#flow(was.cases[choice] ?? [], now.cases[choice] ?? [], prefix, trail);
    } else if (was.type === "repeat" && now.type === "repeat") {
      for (let round = 0; choices[round - 1] !== "done"; round += 1) {
        if (!this.#flow(was.flow, now.flow, `${path}[${round}]/`, trail)) return false;
        if (choices[round] === undefined) return this.#stop(trail, wasLive.gate as Live, nowLive.gate as Live);
      }
    } else if (was.type === "parallel" && now.type === "parallel") {
      const parts = was.branches.map(({ node, flow }) => ({
        old: flow,
        next: now.branches.find((branch) => branch.node === node)?.flow ?? [],
        prefix,
      }));
      const ends = this.#fanOut(was, now, trail, parts, !this.#past.stuckAt.has(path));
      if (!ends) return false;
      for (const end of ends) trail.join(end);
      this.#joined(now, path, trail, ends);
    } else if (was.type === "forEach" && now.type === "forEach") {
      return this.#forEach(was, now, path, trail);
    }
    return true;
  }
}

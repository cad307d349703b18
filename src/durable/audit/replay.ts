// The one replay of an audit: what a run did, in the order of its flow, and what each field held at each point.

import { reviseTurns } from "../../core/conversation/field.js";
import type { Message } from "../../core/conversation/messages.js";
import { findNode, findSpec } from "../../core/flow/paths.js";
import { isFanOut, mergedFields, type NodeSpec, type WorkflowSpec } from "../../core/flow/spec.js";
import { STEP_KINDS } from "../../core/kinds.js";
import type { FieldRef } from "../../core/state/field-refs.js";
import type { Values } from "../../core/values/copy.js";
import { type AuditEntry, type EntryOf, filterEntries } from "./entries.js";
import { History } from "./history.js";
import { Scope, type Version, type Visit } from "./scope.js";
import { type Part, type Pass, Walk } from "./walk.js";

/** What a node, or the start of a part, did to one field. A field is `kept` by a write that was left out. */
export interface Change {
  field: string;
  how: "written" | "cleared" | "kept";
  /** For a step's write to a conversation, only the turns that it added. */
  value?: unknown;
  /** Whether clearing it took a value away. */
  hadValue?: boolean;
}

export interface ReplayedPass extends Pass {
  /** The node as the code declared it when it ran, which may be before a deploy. */
  declared: NodeSpec;
  parts: ReplayedPart[];
  /** Its own work, if the run has come to that. */
  visit?: Visit;
  /** None until it has ended. */
  changes: Change[];
}

export interface ReplayedPart extends Part {
  spec: WorkflowSpec;
  scope: Scope;
  /** What it starts with, or without. */
  changes: Change[];
  passes: ReplayedPass[];
}

type Work = Pick<ReplayedPass, "visit" | "changes">;

interface Place {
  spec: WorkflowSpec;
  scope: Scope;
  earlier: Visit[];
  /** The prefix as far as the innermost round. */
  round: string | undefined;
  /** Within an item that has not begun. */
  isPending: boolean;
}

interface Era {
  seq: number;
  spec: WorkflowSpec;
}

const REMEMBERED = 8;
const NO_SPEC: WorkflowSpec = { name: "", fields: {}, input: [], result: [], flow: [] };

/** The fields of its parts that a node gives to the flow around it, each under the field that receives it. */
export const findTaken = (node: NodeSpec): Record<string, FieldRef> =>
  "collect" in node ? node.collect : "result" in node ? node.result : {};

export const listMerged = (spec: WorkflowSpec, { node }: Pass): string[] =>
  isFanOut(node) ? mergedFields(spec, node) : [];

/** The entries whose `output` went into the state. Of the results of an item that was started again, the last counts. */
function listWriting(entries: AuditEntry[]): AuditEntry[] {
  const result = entries.findLastIndex(({ kind }) => kind === "step");
  return filterEntries(entries.slice(Math.max(result, 0)), "step", "answer", "merge", "route").filter(
    // A person's answer reaches the state through their step's entry, and an approval never does.
    (entry) => entry.kind !== "answer" || !["human", "tool"].includes(entry.questionKind),
  );
}

export class Replay {
  /** The spec under which the run last went on. It covers the whole path, but for the rounds that have ended. */
  readonly spec: WorkflowSpec;
  readonly input: Values;
  /** In the order of the flow, where the audit is in the order of time. */
  readonly visits: Visit[] = [];
  /** The same as a tree, which also has what the run has entered and not finished. */
  readonly root: Pick<ReplayedPart, "scope" | "changes" | "passes" | "ended">;
  /** The prefixes of the rounds and visits that have ended. */
  readonly pastRounds = new Set<string>();
  readonly history: History;
  /** It can lay the run over another flow. */
  readonly walk: Walk;
  /** The spec that the run had from one entry on. */
  readonly #eras: Era[];

  /** `active` names the steps that are running or waiting, which may have no entry yet. */
  constructor(audit: AuditEntry[], active: string[] = []) {
    this.#eras = filterEntries(audit, "start", "deploy").map(({ seq, shape: spec }) => ({
      seq,
      spec,
    }));
    this.spec = this.#eras.at(-1)?.spec ?? NO_SPEC;
    this.history = new History(audit);
    this.walk = new Walk(this.history.positions, audit, active, (path, seq) => {
      const era = this.#findPastEra(seq);
      return era && { node: findNode(era.spec, path), spec: findSpec(era.spec, path) };
    });
    const [start] = filterEntries(audit, "start");
    this.input = start?.input ?? {};
    const place = { spec: this.spec, scope: new Scope(this.spec), earlier: [], round: undefined, isPending: false };
    const changes = this.#giveInput(place.scope, start, "");
    const { passes, ended } = this.walk.follow(this.spec.flow);
    this.root = { scope: place.scope, changes, ended, passes: passes.map((pass) => this.#pass(pass, place)) };
  }

  /** The specs that the workflow at a path has had since an entry, beginning with the one that it had then. */
  listSpecsSince(seq: number, path: string): WorkflowSpec[] {
    const first = this.#eras.findLastIndex((era) => era.seq <= seq);
    return this.#eras.slice(first).flatMap(({ spec }) => findSpec(spec, path) ?? []);
  }

  /** The era of an entry, unless that is the last. */
  #findPastEra(seq: number): Era | undefined {
    const era = this.#eras.findLast((each) => each.seq < seq);
    return era === this.#eras.at(-1) ? undefined : era;
  }

  #findDeclared({ node, path, entries }: Pass): NodeSpec {
    const ran = entries.findLast(({ kind }) => kind === "step" || kind === "route");
    const era = ran && this.#findPastEra(ran.seq);
    const declared = era && findNode(era.spec, path);
    return declared?.type === node.type ? declared : node;
  }

  #write(scope: Scope, field: string, { value, writer, seq, itemOf }: Omit<Version, "since">): Change {
    scope.set(field, { value, writer, seq, itemOf, since: this.visits.length });
    return { field, how: "written", value };
  }

  #clear(scope: Scope, field: string, writer: string): Change {
    const hadValue = !!scope.get(field);
    this.#write(scope, field, { value: undefined, writer });
    return { field, how: "cleared", hadValue };
  }

  /** A required field that is absent was given too: its schema allowed `undefined`. */
  #giveInput(scope: Scope, entry: EntryOf<"start" | "call"> | undefined, prefix: string): Change[] {
    if (!entry) return [];
    const { input, seq, step: writer } = entry;
    return (this.listSpecsSince(seq, prefix)[0] ?? scope.spec).input.map(({ name: field, optional }) =>
      optional && !Object.hasOwn(input, field)
        ? { field, how: "kept" }
        : this.#write(scope, field, { value: input[field], writer, seq }),
    );
  }

  #pass(pass: Pass, place: Place): ReplayedPass {
    const declared = this.#findDeclared(pass);
    const finish = (parts: ReplayedPart[]): Work =>
      pass.arrived ? this.#visit(pass, declared, parts, place) : { changes: [] };
    const start = this.visits.length;
    const chosen = pass.work === "choice" ? finish([]) : undefined;
    const ends = pass.items
      ? this.#enterItems(pass, pass.items, place)
      : pass.parts.map((part) => this.#enter(part, pass, place));
    const parts = ends.map(([part]) => part);
    if (pass.arrived && parts[0]?.kind === "branch") {
      const last = ends.flatMap(([, { earlier }]) => earlier.filter(({ index }) => index >= start).slice(0, 1));
      place.earlier = [...last.slice(0, REMEMBERED / 2), ...place.earlier].slice(0, REMEMBERED);
    }
    return Object.assign(pass, { declared, parts }, chosen ?? finish(parts));
  }

  #enterItems(pass: Pass, items: NonNullable<Pass["items"]>, place: Place): [ReplayedPart, Place][] {
    const { value: list, seq } = place.scope.get(items.over) ?? {};
    const values: unknown[] = Array.isArray(list) || list instanceof Set ? [...list] : [];
    // A list that is masked, or is a field's default, does not show its length. Until that is known, one item stands for all.
    const listed = place.isPending || (list === undefined && !pass.ended) ? 1 : values.length;
    const length = Math.max(listed, items.begun, filterEntries(pass.entries, "route").at(-1)?.items ?? 0);
    return Array.from({ length }, (_, index) => {
      // A sensitive list is masked whole, and so is each of its items.
      const value = typeof list === "string" ? list : values[index];
      const item = { value, writer: pass.path, seq: index < values.length ? seq : undefined, itemOf: items.over };
      return this.#enter(items.follow(index), pass, place, [[items.as, item]]);
    });
  }

  /** Gives the part, and the place at its end. */
  #enter(
    part: Part,
    { node, path, entries, ended }: Pass,
    place: Place,
    given: [string, Omit<Version, "since">][] = [],
  ): [ReplayedPart, Place] {
    const { kind, prefix, call, clear } = part;
    const isApart = kind === "branch" || kind === "item";
    const spec = call?.workflow ?? part.spec ?? place.spec;
    const inside = { ...place, spec, isPending: place.isPending || !!part.isPending };
    if (kind === "round") inside.round = prefix;
    if ((kind === "round" && ended) || part.isClosed) this.pastRounds.add(prefix);
    if (isApart) inside.scope = new Scope(spec, node, place.scope);
    if (call) [inside.scope, inside.round] = [new Scope(call.workflow, node), undefined];
    const { scope } = inside;
    const changes = [
      ...(call ? this.#giveInput(scope, part.entry ?? filterEntries(entries, "call").at(-1), prefix) : []),
      ...given.map(([field, version]) => this.#write(scope, field, version)),
      ...(clear?.fields ?? []).map((field) => this.#clear(scope, field, path)),
    ];
    const passes = part.passes.map((pass) => this.#pass(pass, inside));
    if (!isApart) place.earlier = inside.earlier;
    return [Object.assign(part, { spec, scope, changes, passes }), inside];
  }

  #visit(pass: Pass, declared: NodeSpec, parts: ReplayedPart[], place: Place): Work {
    const { node, path, work, entries, choice, state, to } = pass;
    const { spec, scope, earlier } = place;
    const result = filterEntries(entries, "step").at(-1);
    const given = result ?? filterEntries(entries, "route").at(-1) ?? filterEntries(entries, "error", "undo").at(-1);
    const writing = listWriting(entries);
    const output: Values = Object.fromEntries(writing.flatMap((entry) => Object.entries(entry.output ?? {})));
    for (const [field, turns] of Object.entries(output)) {
      const draft = result?.output[field];
      if (node.type === "step" && spec.fields[field]?.layer === "conversation" && turns !== draft)
        output[field] = reviseTurns(
          (draft ?? []) as Message[],
          turns as Message[],
          path,
          STEP_KINDS[node.kind].speaksAs === "assistant",
        );
    }
    const inner = parts.map((part) => part.scope).filter((each) => each !== scope);
    const joined = pass.ended && work === "join" ? this.#join(pass, inner, place) : [];
    const [index, input] = [this.visits.length, given?.input ?? {}];
    const visit: Visit = {
      index,
      path,
      node,
      work,
      entries,
      choice,
      state,
      to,
      result,
      input,
      output,
      spec,
      scope,
      inner,
      earlier,
    };
    this.visits.push(visit);
    if (work === "step") place.earlier = [visit, ...earlier].slice(0, REMEMBERED);
    if (pass.ended) scope.ended.push(visit);
    // A choice has been made even while the case that it chose is under way.
    const isDone = pass.ended || choice !== undefined;
    return { visit, changes: isDone ? [...joined, ...this.#apply(visit, writing, declared, place)] : [] };
  }

  /** All that a branch wrote or cleared leaves it, and of an item's only the fields that merge. */
  #join(pass: Pass, inner: Scope[], { spec, scope }: Place): Change[] {
    const fields = pass.items ? listMerged(spec, pass) : inner.flatMap((each) => each.listFields());
    return [...new Set(fields)].flatMap((field) => {
      const versions = inner.flatMap((each) => each.findOwn(field) ?? []);
      const own = versions.filter(({ writer }) => writer !== pass.path);
      const last = own.findLast(({ value }) => value !== undefined) ?? own.at(-1);
      if (!last) return [];
      const change = this.#write(scope, field, last);
      return last.seq === undefined ? { field, how: "cleared" } : change;
    });
  }

  #apply(
    { path, work, output }: Visit,
    writing: AuditEntry[],
    declared: NodeSpec,
    { spec, scope, round }: Place,
  ): Change[] {
    const isConversation = (field: string): boolean => spec.fields[field]?.layer === "conversation";
    const write = (field: string): Change => {
      const seq = (writing.findLast((entry) => Object.hasOwn(entry.output ?? {}, field)) ?? writing[0])?.seq;
      const written = Object.hasOwn(output, field) ? output[field] : undefined;
      // A step's entry holds only the messages that it added. A merge's or a call's holds them all.
      const isAdded = work === "step" && isConversation(field);
      const value = isAdded ? ([] as unknown[]).concat(scope.get(field)?.value ?? [], written ?? []) : written;
      this.#write(scope, field, { value, writer: path, seq });
      return { field, how: "written", value: written };
    };
    // A write that is left out keeps the earlier value, unless that is from before the round.
    const omit = ({ name: field, optional }: FieldRef): Change => {
      if (!optional) return write(field);
      const isStale = round !== undefined && !scope.find(field)?.writer?.startsWith(round);
      return isStale && !isConversation(field) ? this.#clear(scope, field, path) : { field, how: "kept" };
    };
    const omitted = "writes" in declared ? declared.writes.filter(({ name }) => !Object.hasOwn(output, name)) : [];
    return [...Object.keys(output).map(write), ...omitted.map(omit)];
  }
}

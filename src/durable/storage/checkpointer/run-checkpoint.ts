// Where one graph of a durable run stands: its values, and the nodes that run next.
// The rows keep LangGraph's layout and ids, as formats 1 to 9 wrote them, so one reader serves every format.

import { randomUUID } from "node:crypto";
import { uuid5 } from "@langchain/langgraph-checkpoint";
import { decode, encode } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import type { Driver, Work } from "../driver.js";
import { loadParts, type Parts } from "../parts.js";
import { type CheckpointRow, loadCheckpoint, loadWrites, SHORTEST_CHAIN, type WritesRow } from "./rows.js";

/** A node runs next if the channel of this name, followed by its own, has a value. */
const TRIGGER = "branch:to:";
const DRAFT = "__baton_parked";

type Write = [channel: string, text: string];

/** What a task ended with. */
export interface TaskResult {
  update: Values;
  next: string[];
}

/** Formats 1 to 9 also stored a task's errors, pauses and answers as writes. */
function listFinished(rows: WritesRow[]): [task: string, writes: Write[]][] {
  return rows.flatMap(({ task, body }) => {
    const writes = (JSON.parse(body) as Write[]).filter(([channel]) => channel !== "__resume__");
    const hasStopped = writes.some(([channel]) => channel === "__error__" || channel === "__interrupt__");
    return hasStopped || writes.length === 0 ? [] : [[task, writes]];
  });
}

function decodeWrites(writes: Iterable<Write>, parts: Parts): TaskResult {
  const result: TaskResult = { update: Object.create(null), next: [] };
  // Formats 1 to 9 sealed the values that JSON would change.
  const extend = (_: string, sealed: unknown): unknown => (sealed as unknown[])[0];
  for (const [channel, text] of writes) {
    if (channel.startsWith(TRIGGER)) result.next.push(channel.slice(TRIGGER.length));
    else result.update[channel] = decode(text, { parts, extend });
  }
  return result;
}

export class RunCheckpoint {
  id: string = randomUUID();
  /** Only the channels that have a value. */
  values: Values = Object.create(null);
  next: string[];
  /** An earlier owner stored it, so its nodes may have begun. */
  isResumed = false;
  /** The output of the step at `next`, if that awaits review. */
  draft: unknown;
  readonly #ns: string;
  /** The last row: its id, its place in a chain of deltas, and each channel's text as of then. */
  #stored: { id: string; depth: number; texts: Map<string, string> } | undefined;
  readonly #changed = new Set<string>();
  /** Formats 1 to 9 numbered supersteps, and could store a task's result before the checkpoint that holds it. */
  #step = 1;
  #results: Map<string, TaskResult> | undefined;

  /** The root graph's namespace is the empty text. */
  constructor(ns: string, first: string[]) {
    this.#ns = ns;
    this.next = first;
  }

  /** Gives nothing if the graph has not begun. `known` receives the hashes of the parts that it reads. */
  static *load(driver: Driver, thread: number, ns: string, known: Set<string>): Work<RunCheckpoint | undefined> {
    const [row, snapshot] = (yield* loadCheckpoint(thread, ns, undefined)) ?? [];
    // One that only holds LangGraph's input is from before any node ran.
    if (!row || !snapshot || snapshot.values.has("__start__")) return undefined;
    const hasEnded = ![...snapshot.values.keys()].some((channel) => channel.startsWith(TRIGGER));
    const tasks = listFinished(hasEnded ? [] : yield* loadWrites(thread, ns, row.id));
    const written = tasks.flatMap(([, writes]) => writes.map(([, text]) => text));
    const parts = yield* loadParts(driver, thread, [row.metadata, ...snapshot.values.values(), ...written]);
    for (const hash of parts.keys()) known.add(hash);

    const { update, next } = decodeWrites(snapshot.values, parts);
    const checkpoint = Object.assign(new RunCheckpoint(ns, next), { id: row.id, values: update, isResumed: true });
    checkpoint.#stored = { id: row.id, depth: row.depth, texts: snapshot.values };
    checkpoint.#step += (decode(row.metadata, { parts }) as { step?: number }).step ?? 0;
    checkpoint.#results = new Map(tasks.map(([task, writes]) => [task, decodeWrites(writes, parts)]));
    checkpoint.draft = [...checkpoint.#results.values()].find(({ update }) => DRAFT in update)?.update[DRAFT];
    return checkpoint;
  }

  #qualify(node: string): string {
    return this.#ns === "" ? node : `${this.#ns}|${node}`;
  }

  /** The same for as long as the graph stands here, and different after. */
  taskId(node: string): string {
    const place = [this.#qualify(node), String(this.#step), node, "__pregel_pull", [TRIGGER + node]];
    return uuid5(JSON.stringify(place), this.id);
  }

  /** The namespace of a task's `number`th subgraph. */
  nameSubgraph(node: string, taskId: string, number: number): string {
    return `${this.#qualify(node)}:${taskId}${number > 0 ? `|${number}` : ""}`;
  }

  /** What one of the next nodes ended with, if it has ended. */
  findResult(node: string): TaskResult | undefined {
    return this.#results?.size ? this.#results.get(this.taskId(node)) : undefined;
  }

  /** `undefined` empties the channel. */
  set(channel: string, value: unknown): void {
    if (value !== undefined) this.values[channel] = value;
    else if (!(channel in this.values)) return;
    else delete this.values[channel];
    this.#changed.add(channel);
  }

  /** Ends a superstep, once its writes are set. */
  advance(next: string[]): void {
    if (this.#stored) for (const node of this.next) this.#changed.add(TRIGGER + node);
    this.id = randomUUID();
    this.next = next;
    this.isResumed = false;
    this.draft = undefined;
    this.#step = 1;
    this.#results = undefined;
  }

  /** The row that holds what has changed since the last one was taken, however many supersteps ago that was. */
  takeRow(parts: Parts): CheckpointRow {
    const parent = this.#stored;
    const edits = new Map<string, string | null>();
    for (const channel of this.#changed)
      edits.set(channel, channel in this.values ? encode(this.values[channel], { parts }) : null);
    for (const node of this.next) edits.set(TRIGGER + node, "null");
    this.#changed.clear();
    const texts = parent?.texts ?? new Map<string, string>();
    for (const [channel, text] of edits) {
      if (text === null) texts.delete(channel);
      else texts.set(channel, text);
    }
    const depth = parent && parent.depth < Math.max(SHORTEST_CHAIN, texts.size) ? parent.depth + 1 : 0;
    this.#stored = { id: this.id, depth, texts };
    const body = JSON.stringify({ values: [...(depth > 0 ? edits : texts)] });
    return { ns: this.#ns, id: this.id, parent: parent?.id ?? null, depth, body, metadata: "{}" };
  }

  buildDraftRow(draft: unknown, parts: Parts): WritesRow {
    const body = JSON.stringify([[DRAFT, encode(draft, { parts })]]);
    return { ns: this.#ns, checkpoint: this.id, task: "draft", path: "", body };
  }
}

// Puts what steps report into the writer, and tells the caller as they start and end.

import { type Entry, type EntryOf, filterEntries, loadAudit } from "../../audit/entries.js";
import { errorMessage } from "../../errors.js";
import { outsideGraph } from "../../langgraph/internals.js";
import { fingerprint } from "../../serialization/codec.js";
import type { Values } from "../../serialization/copy.js";
import type { StepInputs } from "../../steps/attempts/attempts.js";
import type { Progress, ProgressStore } from "../../steps/progress.js";
import type { Recorder, StagedEntry } from "../../steps/recorder.js";
import { recordError } from "../../steps/runtime.js";
import type { UndoEntry } from "../../steps/undo.js";
import { loadProgress } from "../../storage/runs/progress-rows.js";
import type { Waits } from "../../waits/wait.js";
import { formatPrefix, qualifyName } from "../../workflow/paths.js";
import { describeRepeat, RepeatRefused } from "../rerun/effects.js";
import { type Reuse, STEM_LENGTH } from "../rerun/reuse.js";
import type { StepStart } from "../rollback/undoables.js";
import type { RunEvent } from "../run.js";
import type { RunHistory } from "./run-history.js";
import type { RunWaits } from "./run-waits.js";
import type { RunWriter } from "./run-writer.js";

export type Listener = (event: RunEvent) => unknown;

export class RunRecorder implements Recorder {
  /** The prefixes of the items that will start again. */
  readonly restarted: string[] = [];
  #ownResults: Promise<Map<string, EntryOf<"step">>> | undefined;
  readonly #withFailure: (() => void)[] = [];
  readonly #waits: RunWaits;
  readonly #keys = new Map<string, string>();
  readonly #writer: RunWriter;
  readonly #history: RunHistory;
  readonly #reuse: Reuse | undefined;
  readonly #listener: Listener | undefined;
  #ticks: number;

  constructor(
    writer: RunWriter,
    history: RunHistory,
    waits: RunWaits,
    reuse: Reuse | undefined,
    listener: Listener | undefined,
  ) {
    this.#writer = writer;
    this.#history = history;
    this.#waits = waits;
    this.#reuse = reuse;
    this.#listener = listener;
    this.#ticks = writer.record.epoch * 2 ** 28;
  }

  /** A listener is a bystander: its failure is not the run's. */
  #emit(event: RunEvent): void {
    if (!this.#listener) return;
    if (this.#writer.record.state.rollback) event.undo = true;
    outsideGraph(async () => this.#listener?.(event)).catch((error) =>
      process.emitWarning(`onEvent threw: ${errorMessage(error)}`),
    );
  }

  started(step: string): void {
    this.#writer.running.add(step);
    this.#emit({ type: "step_start", runId: this.#writer.record.id, step });
  }

  stopped(step: string, status: "failed" | "waiting" | "interrupted"): void {
    this.#writer.running.delete(step);
    const emit = (): void => this.#emit({ type: "step_end", runId: this.#writer.record.id, step, status });
    // Whoever hears of a question can then find it.
    if (status === "waiting" && this.#listener) this.#writer.flush().then(emit, emit);
    else emit();
  }

  note(entry: Entry): void {
    // A later rerun finds here the keys of failed attempts, and of results that were reused.
    const idempotencyKey = (entry.kind === "step" || entry.kind === "error") && this.#keys.get(entry.step);
    this.#writer.addEntry(idempotencyKey ? ({ ...entry, idempotencyKey } as Entry) : entry);
    this.#history.add(entry);
    if (entry.kind === "error")
      for (const index of entry.restarted ?? []) this.restarted.push(formatPrefix(entry.step, index));
  }

  withFailure(record: () => void): void {
    this.#withFailure.push(record);
  }

  /** Call it in the turn in which the run's failure is written. */
  failed(): void {
    for (const record of this.#withFailure.splice(0)) record();
  }

  /** Adds the entries of tasks that have ended, and resolves once they are on disk. With none, there is no need to wait. */
  store(entries: StagedEntry[]): Promise<void> | undefined {
    if (entries.length === 0) return undefined;
    const steps = entries.filter((entry) => entry.kind === "step");
    for (const entry of entries) this.note(entry);
    for (const { step } of steps) this.#writer.running.delete(step);
    const runId = this.#writer.record.id;
    const stored = this.#writer.flush().then(() => {
      for (const { step, status, durationMs, reused } of steps)
        this.#emit({ type: "step_end", runId, step, status, durationMs, ...(reused && { reused }) });
    });
    // The writer keeps a failure, and the next write meets it.
    stored.catch(() => {});
    return stored;
  }

  async saveStart(path: string, given: StepInputs, progress: Progress): Promise<void> {
    const key = this.keyFor(path, given);
    const earlier = (await progress.load()) as StepStart[];
    if (earlier.some((start) => start.key === key)) return;
    progress.add({ type: "undoable", key, given, seq: this.#writer.seq } satisfies StepStart);
    await progress.flush();
  }

  /** Resolves once the undo is on disk. */
  async undone(entry: UndoEntry): Promise<void> {
    const { step, durationMs } = entry;
    this.note(entry);
    this.#writer.running.delete(step);
    await this.#writer.flush();
    this.#emit({ type: "step_end", runId: this.#writer.record.id, step, status: "completed", durationMs });
  }

  waitsAt(path: string): Waits {
    return this.#waits.at(path);
  }

  findAnsweredItems(path: string): Promise<number[] | undefined> {
    return this.#waits.findAnsweredItems(path);
  }

  progressAt(path: string): ProgressStore {
    const writer = this.#writer;
    const { thread, epoch } = writer.record;
    return {
      // The first owner has nothing to load.
      load: async () => (epoch > 1 ? loadProgress(writer.store.driver, thread, path) : []),
      add: (record) => writer.addProgress(path, record),
      flush: () => writer.flush(),
    };
  }

  reusable(path: string, version: string, inputs: Values): ReturnType<Recorder["reusable"]> {
    const result = this.#reuse?.take(qualifyName(path), path, version, inputs);
    if (result?.idempotencyKey) this.#keys.set(path, result.idempotencyKey);
    return result;
  }

  async findOwnResult(path: string, inputs: Values): ReturnType<Recorder["findOwnResult"]> {
    this.#ownResults ??= loadAudit(this.#writer.store.driver, this.#writer.record.thread, true).then(
      (entries) => new Map(filterEntries(entries, "step").map((entry) => [entry.step, entry])),
    );
    const own = (await this.#ownResults).get(path);
    if (!own || own.status === "failed" || fingerprint({ ...own.input, ...own.refs }) !== fingerprint(inputs))
      return undefined;
    if (own.idempotencyKey) this.#keys.set(path, own.idempotencyKey);
    return own;
  }

  findDefaults(path: string, supplied: Values, defaulted: Values): Values | undefined {
    return this.#reuse?.takeDefaults(path, supplied, defaulted);
  }

  async inherit(path: string, given: object, progress: Progress): Promise<void> {
    if (!this.#reuse?.concerns(qualifyName(path)) || (await progress.load()).length > 0) return;
    const key = this.keyFor(path, given);
    const records = this.#reuse.findProgress(key);
    for (const record of records ?? []) progress.add(record);
    const repeated = !records && this.#reuse.findRepeat(path, key);
    if (repeated)
      throw recordError({ recorder: this }, new RepeatRefused("step_failed", path, describeRepeat(repeated)));
  }

  keyFor(path: string, given: object): string {
    const name = qualifyName(path);
    const { state, thread } = this.#writer.record;
    const saltOf = (step: string): string | undefined => state.salts.find(([salted]) => salted === step)?.[1];
    const stem = fingerprint([state.seed, name, saltOf(name), given]).slice(0, STEM_LENGTH);
    const keyAt = (...place: unknown[]): string => stem + fingerprint([stem, ...place]).slice(STEM_LENGTH);
    const usual = keyAt(path, saltOf(path));
    // If other work has had the usual key, such as a like item that has moved, this is new work.
    const key = this.#reuse?.earlierKey(stem, path) ?? (this.#reuse?.isSpent(usual) ? keyAt(path, thread) : usual);
    this.#keys.set(path, key);
    return key;
  }

  tick(): number {
    return ++this.#ticks;
  }
}

// Puts what steps report into the writer, and tells the caller as they start and end.

import { errorMessage } from "../../core/errors.js";
import { formatPrefix } from "../../core/flow/paths.js";
import type { Recorder, StagedEntry, UndoEntry } from "../../core/steps/recorder.js";
import type { Values } from "../../core/values/copy.js";
import { outsideGraph } from "../../langgraph/internals.js";
import type { Entry } from "../audit/entries.js";
import type { RunEffects } from "../effects/run-effects.js";
import type { RunEvent } from "../runs/run.js";
import type { RunHistory } from "./run-history.js";
import type { RunWriter } from "./run-writer.js";

export type Listener = (event: RunEvent) => unknown;

export class RunRecorder implements Recorder {
  /** The prefixes of the items that will start again. */
  readonly restarted: string[] = [];
  readonly #writer: RunWriter;
  readonly #history: RunHistory;
  readonly #effects: RunEffects;
  readonly #listener: Listener | undefined;
  #ticks: number;

  constructor(writer: RunWriter, history: RunHistory, effects: RunEffects, listener: Listener | undefined) {
    this.#writer = writer;
    this.#history = history;
    this.#effects = effects;
    this.#listener = listener;
    this.#ticks = writer.record.epoch * 2 ** 28;
  }

  /** A listener is a bystander: its failure is not the run's. */
  #emit(event: RunEvent, isUndo?: boolean): void {
    if (!this.#listener) return;
    if (isUndo) event.undo = true;
    outsideGraph(async () => this.#listener?.(event)).catch((error) =>
      process.emitWarning(`onEvent threw: ${errorMessage(error)}`),
    );
  }

  started(step: string, isUndo?: boolean): void {
    this.#writer.running.add(step);
    this.#emit({ type: "step_start", runId: this.#writer.record.id, step }, isUndo);
  }

  stopped(step: string, status: "failed" | "waiting" | "interrupted", isUndo?: boolean): void {
    this.#writer.running.delete(step);
    const emit = (): void => this.#emit({ type: "step_end", runId: this.#writer.record.id, step, status }, isUndo);
    // Whoever hears of a question can then find it.
    if (status === "waiting" && this.#listener) this.#writer.flush().then(emit, emit);
    else emit();
  }

  note(entry: Entry): void {
    this.#writer.addEntry(this.#effects.sign(entry));
    this.#history.add(entry);
    if (entry.kind === "step" && this.#writer.record.state.isHeard) this.#writer.partials.end(entry.step);
    if (entry.kind === "error")
      for (const index of entry.restarted ?? []) this.restarted.push(formatPrefix(entry.step, index));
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

  /** Resolves once the undo is on disk. */
  async undone(entry: UndoEntry): Promise<void> {
    const { step, durationMs } = entry;
    this.note(entry);
    this.#writer.running.delete(step);
    await this.#writer.flush();
    this.#emit({ type: "step_end", runId: this.#writer.record.id, step, status: "completed", durationMs }, true);
  }

  findDefaults(path: string, supplied: Values, defaulted: Values): Values | undefined {
    return this.#effects.reuse?.takeDefaults(path, supplied, defaulted);
  }

  tick(): number {
    return ++this.#ticks;
  }
}

// Puts what steps report into the writer, and tells the caller as they start and end.

import type { Entry } from "../audit/entries.js";
import type { History } from "../audit/history.js";
import { errorMessage } from "../errors.js";
import { outsideGraph } from "../langgraph/internals.js";
import { fingerprint } from "../serialization/codec.js";
import type { Values } from "../serialization/copy.js";
import type { MergeEntry, Recorder, RouteEntry, Standing, StepEntry } from "../steps/recorder.js";
import type { Asked } from "../waits/questions.js";
import { type Reuse, STEM_LENGTH } from "./reuse.js";
import type { RunEvent, StoredQuestion } from "./run.js";
import type { RunWriter } from "./run-writer.js";

export type Listener = (event: RunEvent) => unknown;

export class RunRecorder implements Recorder {
  /** Every open question: on each turn a paused node asks again, or its question is kept as it was stored. */
  readonly questions = new Map<string, Asked | StoredQuestion>();
  readonly #staged = new Map<string, Entry[]>();
  readonly #keys = new Map<string, string>();
  readonly #writer: RunWriter;
  readonly #history: History;
  readonly #reuse: Reuse | undefined;
  readonly #listener: Listener | undefined;
  #ticks: number;

  constructor(writer: RunWriter, history: History, reuse: Reuse | undefined, listener: Listener | undefined) {
    this.#writer = writer;
    this.#history = history;
    this.#reuse = reuse;
    this.#listener = listener;
    this.#ticks = writer.record.epoch * 2 ** 28;
  }

  /** A listener is a bystander: its failure is not the run's. */
  #emit(event: RunEvent): void {
    if (!this.#listener) return;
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
    this.#emit({ type: "step_end", runId: this.#writer.record.id, step, status });
  }

  note(entry: Entry): void {
    // A later rerun finds here the keys of failed attempts, and of results that were reused.
    const idempotencyKey = (entry.kind === "step" || entry.kind === "error") && this.#keys.get(entry.step);
    this.#writer.addEntry(idempotencyKey ? ({ ...entry, idempotencyKey } as Entry) : entry);
    this.#history.add(entry);
  }

  stage(taskId: string, entry: StepEntry | MergeEntry | RouteEntry): void {
    this.#staged.set(taskId, [...(this.#staged.get(taskId) ?? []), entry]);
  }

  /** The task's writes have just gone into the writer, so its entries will be in the same transaction. */
  async taskEnded(taskId: string, finished: boolean): Promise<void> {
    const entries = this.#staged.get(taskId);
    this.#staged.delete(taskId);
    if (!entries || !finished) return;
    const steps = entries.filter((entry) => entry.kind === "step");
    for (const entry of entries) this.note(entry);
    for (const { step } of steps) this.#writer.running.delete(step);
    await this.#writer.flush();
    for (const { step, status, durationMs, reused } of steps) {
      this.#emit({
        type: "step_end",
        runId: this.#writer.record.id,
        step,
        status,
        durationMs,
        ...(reused && { reused }),
      });
    }
  }

  asked(id: string, question: Asked): void {
    this.questions.set(id, question);
  }

  keepWaiting(path: string): Standing | undefined {
    // Questions are stored only once all has come to rest, and an answer is kept until that is so again.
    const { questions, answers } = this.#writer.record.state;
    const itemOf = (step: string): number[] =>
      step.startsWith(`${path}[`) ? [Number.parseInt(step.slice(path.length + 1), 10)] : [];
    const answered = new Set(answers.flatMap(({ about }) => itemOf(about)));
    const kept = questions.filter(({ step }) => itemOf(step).some((item) => !answered.has(item)));
    for (const question of kept) this.questions.set(question.id, question);
    return kept[0] && { answered: [...answered], open: kept[0] };
  }

  reusable(name: string, path: string, version: string, inputs: Values): ReturnType<Recorder["reusable"]> {
    const result = this.#reuse?.take(name, path, version, inputs);
    if (result?.idempotencyKey) this.#keys.set(path, result.idempotencyKey);
    return result;
  }

  keyFor(name: string, path: string, given: object): string {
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

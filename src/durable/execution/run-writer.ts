// An owner's writes. Rows gather here and go to the database together, so a step costs one transaction.

import { setMaxListeners } from "node:events";
import { encode } from "../../core/values/codec.js";
import type { Outcome, Wait } from "../../core/waits/wait.js";
import type { Entry } from "../audit/entries.js";
import type { RunRecord, RunState } from "../runs/run.js";
import { emptyRows } from "../storage/checkpointer/rows.js";
import type { RunCheckpoint } from "../storage/checkpointer/run-checkpoint.js";
import type { Work } from "../storage/driver.js";
import type { Parts } from "../storage/parts.js";
import { newEntry } from "../storage/runs/audit-rows.js";
import type { StoredLabels } from "../storage/runs/label-rows.js";
import type { Commit, Release, RunStore } from "../storage/runs/run-store.js";
import { encodeWait } from "../storage/waits/wait-rows.js";
import { PartialLog } from "./partial-log.js";

/** The run was taken over, cancelled or erased. */
export class LeaseLost extends Error {}

type Batch = Omit<Commit<RunState>, "running">;

const emptyBatch = (): Batch => ({
  ...emptyRows(),
  entries: [],
  waits: new Map(),
  progress: [],
  cleared: [],
  works: [],
});

export class RunWriter {
  /** The steps now running. */
  readonly running = new Set<string>();
  record: RunRecord;
  /** Why nothing more can be written. */
  failure: unknown;
  /** To be called when one of the run's waits may have an outcome. Absent while its steps cannot act on one. */
  onOutcome: (() => unknown) | undefined;
  readonly store: RunStore<RunState>;
  readonly partials: PartialLog = new PartialLog(this);
  readonly #controller = new AbortController();
  /** The hashes of parts that need not be written again. */
  readonly stored = new Set<string>();
  readonly #checkpoints = new Set<RunCheckpoint>();
  #batch: Batch = emptyBatch();
  #next: Promise<void> | undefined;
  #last: Promise<void> = Promise.resolve();
  #closed = false;
  #seq: number;
  #labels: StoredLabels;

  constructor(store: RunStore<RunState>, record: RunRecord) {
    this.store = store;
    this.record = record;
    this.#seq = record.seq;
    this.#labels = record.labels;
    setMaxListeners(0, this.#controller.signal);
  }

  /** Fires when the steps must stop. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** The last entry's `seq`, stored or not. */
  get seq(): number {
    return this.#seq;
  }

  /** Whether there are entries, text in flight or running steps that other processes cannot see yet. */
  get hasNews(): boolean {
    const { entries, works, labels } = this.#batch;
    return entries.length + works.length > 0 || !!labels || String([...this.running]) !== String(this.record.running);
  }

  /** Whatever is put here is stored by the next commit. */
  get parts(): Parts {
    return this.#batch.parts;
  }

  announce(): void {
    this.store.news.emit(String(this.record.thread));
  }

  get labels(): StoredLabels {
    return this.#labels;
  }

  set labels(labels: StoredLabels) {
    if (labels !== this.#labels) this.#batch.labels = labels;
    this.#labels = labels;
  }

  halt(): void {
    this.#controller.abort();
    this.announce();
  }

  /** It is stored as it stands by the next commit, so supersteps that share one share a row. */
  addCheckpoint(checkpoint: RunCheckpoint): void {
    this.#checkpoints.add(checkpoint);
  }

  addDraft(checkpoint: RunCheckpoint, draft: unknown): void {
    checkpoint.draft = draft;
    this.#batch.writes.push(checkpoint.buildDraftRow(draft, this.#batch.parts));
  }

  addEntry(entry: Entry): void {
    this.#batch.entries.push(newEntry(entry, this.#batch.parts, this.store.now()));
    this.#seq += 1;
  }

  addWait(wait: Wait, outcome?: Outcome): void {
    this.#batch.waits.set(wait.id, encodeWait(wait, this.#seq, this.#batch.parts, outcome));
  }

  addProgress(step: string, record: unknown): void {
    this.#batch.progress.push({ step, body: encode(record, { parts: this.#batch.parts }) });
  }

  /** Any other write, which is stored with the next commit or not at all. */
  addWork(work: () => Work<void>): void {
    this.#batch.works.push(work);
  }

  /** Removes the progress and open waits of a step that has ended. */
  clearStep(path: string): void {
    const batch = this.#batch;
    batch.cleared.push(path);
    batch.progress = batch.progress.filter(({ step }) => step !== path);
    for (const [id, { step }] of batch.waits) if (step === path) batch.waits.delete(id);
  }

  /** Resolves once all that was added is on disk. It waits a turn, so that the steps which end in this one share a commit. */
  flush(): Promise<void> {
    if (!this.#next) {
      this.#next = this.#last.then(() => new Promise(setImmediate)).then(() => this.#commit());
      this.#last = this.#next.catch(() => {});
    }
    return this.#next;
  }

  /** A flush that never rejects. A failure is kept, and halts the steps. */
  flushSoon(): Promise<void> {
    if (!this.#closed) this.flush();
    return this.#last;
  }

  /** Writes what is left, and gives up the run; unless it would wait or fail, and a wait has an outcome by now. */
  async release(release: Release<RunState>): Promise<void> {
    this.#closed = true;
    this.running.clear();
    this.#batch.release = release;
    await this.flush();
  }

  async close(): Promise<void> {
    this.onOutcome = undefined;
    this.#closed = true;
    await this.#last;
  }

  async #commit(): Promise<void> {
    const batch = this.#batch;
    this.#batch = emptyBatch();
    this.#next = undefined;
    // Rows build on the rows before them, so none may follow a batch that was lost.
    if (this.failure) throw this.failure;
    try {
      for (const checkpoint of this.#checkpoints) batch.checkpoints.push(checkpoint.takeRow(batch.parts));
      this.#checkpoints.clear();
      for (const hash of batch.parts.keys()) {
        if (this.stored.has(hash)) batch.parts.delete(hash);
        else this.stored.add(hash);
      }
      const record = await this.store.commit(this.record, { ...batch, running: [...this.running] });
      if (!record) throw new LeaseLost();
      this.record = record;
      if (batch.release) this.announce();
    } catch (error) {
      this.failure = error;
      this.halt();
      throw error;
    }
  }
}

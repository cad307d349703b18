// An owner's writes. Rows gather here and go to the database together, so a step costs one transaction.

import { setMaxListeners } from "node:events";
import type { Entry } from "../../audit/entries.js";
import { encode } from "../../serialization/codec.js";
import { emptyRows, type Rows } from "../../storage/checkpointer/rows.js";
import { newEntry } from "../../storage/runs/audit-rows.js";
import type { Commit, Release, RunStore } from "../../storage/runs/run-store.js";
import { encodeWait } from "../../storage/waits/wait-rows.js";
import type { Outcome, Wait } from "../../waits/wait.js";
import type { RunRecord, RunState } from "../run.js";

/** The run was taken over, cancelled or erased. */
export class LeaseLost extends Error {}

type Batch = Omit<Commit<RunState>, "running">;

const emptyBatch = (): Batch => ({ ...emptyRows(), entries: [], waits: new Map(), progress: [], cleared: [] });

export class RunWriter {
  /** The steps now running. */
  readonly running = new Set<string>();
  record: RunRecord;
  /** Why nothing more can be written. */
  failure: unknown;
  readonly store: RunStore<RunState>;
  readonly #controller = new AbortController();
  readonly stored = new Set<string>();
  #batch: Batch = emptyBatch();
  #next: Promise<void> | undefined;
  #last: Promise<void> = Promise.resolve();
  #closed = false;
  #seq: number;

  constructor(store: RunStore<RunState>, record: RunRecord) {
    this.store = store;
    this.record = record;
    this.#seq = record.seq;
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

  /** Whether there are entries or running steps that other processes cannot see yet. */
  get hasNews(): boolean {
    return this.#batch.entries.length > 0 || String([...this.running]) !== String(this.record.running);
  }

  halt(): void {
    this.#controller.abort();
  }

  addRows({ parts, checkpoints, writes }: Rows): void {
    for (const [hash, text] of parts) this.#batch.parts.set(hash, text);
    this.#batch.checkpoints.push(...checkpoints);
    // A checkpoint holds what its parent's tasks wrote, so writes that would be stored together with it are not needed.
    for (const { ns, parent } of checkpoints) {
      this.#batch.writes = this.#batch.writes.filter((row) => row.checkpoint !== parent || row.ns !== ns);
    }
    this.#batch.writes.push(...writes);
  }

  addEntry(entry: Entry): void {
    this.#batch.entries.push(newEntry(entry, this.#batch.parts));
    this.#seq += 1;
  }

  addWait(wait: Wait, outcome?: Outcome): void {
    this.#batch.waits.set(wait.id, encodeWait(wait, this.#seq, this.#batch.parts, outcome));
  }

  addProgress(step: string, record: unknown): void {
    this.#batch.progress.push({ step, body: encode(record, { parts: this.#batch.parts }) });
  }

  /** Removes the progress and open waits of a step that has ended. */
  clearStep(path: string): void {
    const batch = this.#batch;
    batch.cleared.push(path);
    batch.progress = batch.progress.filter(({ step }) => step !== path);
    for (const [id, { step }] of batch.waits) if (step === path) batch.waits.delete(id);
  }

  /** Resolves once all that was added is on disk. It waits a turn, for the checkpoint that follows a step's writes. */
  flush(): Promise<void> {
    if (!this.#next) {
      this.#next = this.#last.then(() => new Promise(setImmediate)).then(() => this.#commit());
      this.#last = this.#next.catch(() => {});
    }
    return this.#next;
  }

  /** A flush that nobody waits for. A failure is kept, and halts the steps. */
  flushSoon(): void {
    if (!this.#closed) this.flush().catch(() => {});
  }

  /** Writes what is left, and gives up the run; unless it would wait, and one of its waits has an outcome by now. */
  async release(release: Release<RunState>): Promise<void> {
    this.#closed = true;
    this.running.clear();
    this.#batch.release = release;
    await this.flush();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#last;
  }

  async #commit(): Promise<void> {
    const batch = this.#batch;
    this.#batch = emptyBatch();
    this.#next = undefined;
    // Rows build on the rows before them, so none may follow a batch that was lost.
    if (this.failure) throw this.failure;
    for (const hash of batch.parts.keys()) {
      if (this.stored.has(hash)) batch.parts.delete(hash);
      else this.stored.add(hash);
    }
    try {
      const record = await this.store.commit(this.record, { ...batch, running: [...this.running] });
      if (!record) throw new LeaseLost();
      this.record = record;
    } catch (error) {
      this.failure = error;
      this.halt();
      throw error;
    }
  }
}

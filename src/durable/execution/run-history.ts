// A run's history while one owner runs it. A long one is loaded only now and then, or each answer would cost its length.

import type { WorkflowSpec } from "../../core/flow/spec.js";
import type { Entry } from "../audit/entries.js";
import type { Fold, History } from "../audit/history.js";
import { loadHistory, type StoredHistory, storeFold } from "../audit/stored-history.js";
import type { RunRecord } from "../runs/run.js";
import type { RunWriter } from "./run-writer.js";

export class RunHistory {
  readonly #writer: RunWriter;
  /** The run as the owner took it. */
  readonly #taken: RunRecord;
  /** The owner's entries, until the history is loaded. */
  readonly #pending: Entry[] = [];
  #loading: Promise<History> | undefined;
  #history: History | undefined;

  private constructor(writer: RunWriter) {
    this.#writer = writer;
    this.#taken = writer.record;
  }

  static async open(writer: RunWriter): Promise<RunHistory> {
    const history = new RunHistory(writer);
    if (history.#isStale()) await history.load();
    return history;
  }

  #isStale(): boolean {
    return this.#writer.seq >= (this.#taken.state.longHistory?.staleAt ?? 0);
  }

  load(): Promise<History> {
    this.#loading ??= loadHistory(this.#writer.store.driver, this.#taken).then((history) => {
      for (const entry of this.#pending.splice(0)) history.add(entry);
      this.#history = history;
      return history;
    });
    return this.#loading;
  }

  add(entry: Entry): void {
    if (this.#history) this.#history.add(entry);
    else this.#pending.push(entry);
    // Whoever needs the history meets the failure.
    if (!this.#loading && this.#isStale()) this.load().catch(() => {});
  }

  /** What the run's state is to hold. `notes` replace what the entries gave. */
  store(spec: WorkflowSpec, notes?: Partial<Fold>): StoredHistory {
    if (!this.#history) return { longHistory: this.#taken.state.longHistory };
    return storeFold({ ...this.#history.toFold(spec), ...notes }, this.#writer.parts);
  }
}

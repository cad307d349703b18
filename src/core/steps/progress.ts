// What a step has finished so far, inside itself. It outlives an attempt, a pause and a crash, until the step ends.

/** Where records are kept: a run's database, or a graph's checkpointer. */
export interface ProgressStore {
  load(): Promise<unknown[]>;
  add(record: unknown, index: number): void;
  /** Resolves once all that was added is stored. */
  flush(): Promise<void>;
}

/** A list of records that only grows. */
export class Progress {
  readonly #store: ProgressStore | undefined;
  #loading: Promise<unknown[]> | undefined;
  #records: unknown[] = [];

  /** With no store, it lasts only as long as this object. */
  constructor(store?: ProgressStore) {
    this.#store = store;
  }

  get isEmpty(): boolean {
    return this.#records.length === 0;
  }

  /** Call it before the first `add`. */
  load(): Promise<readonly unknown[]> {
    this.#loading ??= (async () => {
      this.#records = (await this.#store?.load()) ?? [];
      return this.#records;
    })();
    return this.#loading;
  }

  add(record: unknown): void {
    this.#store?.add(record, this.#records.length);
    this.#records.push(record);
  }

  /** Forgets the records, and gives them. The caller removes them from the store. */
  clear(): unknown[] {
    return this.#records.splice(0);
  }

  async flush(): Promise<void> {
    await this.#store?.flush();
  }
}

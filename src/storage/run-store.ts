// The run table. Every change of owner raises a run's epoch, and every write by an owner checks it.
import { randomUUID } from "node:crypto";
import { decode, encode } from "../serialization/codec.js";
import { extend, type NewEntry, newEntry, saveAudit, type Verdict, verifyAudit } from "./audit-rows.js";
import { type Rows, saveRows } from "./checkpointer/rows.js";
import { type Driver, escapeName, query, type RunAddress, type Work } from "./driver.js";
import { loadParts, type Parts, saveParts } from "./parts.js";
import {
  announce,
  findRun,
  lockRun,
  matchingRuns,
  type Raw,
  type RunFilter,
  type RunRow,
  rowOf,
  type Status,
  touched,
} from "./run-rows.js";
import { createThread, deleteThread } from "./threads.js";

export type StoredRun<State> = RunRow & { state: State };

export interface Transition<State> {
  status: Status;
  owner: string | null;
  state: State;
  entries: object[];
}

/** What an owner writes in one transaction. */
export interface Commit<State> extends Rows {
  entries: NewEntry[];
  running: string[];
  /** Ends the ownership. */
  release?: { status: Status; state: State };
}

export class RunStore<State> {
  readonly driver: Driver;

  constructor(driver: Driver) {
    this.driver = driver;
  }

  *#withState(raw: Raw): Work<StoredRun<State>> {
    const parts = yield* loadParts(this.driver, raw.thread, [raw.state]);
    return { ...rowOf(raw), state: decode(raw.state, { parts }) as State };
  }

  #read<T>(work: (this: RunStore<State>) => Work<T>): Promise<T> {
    return this.driver.read(work.bind(this));
  }

  #write<T>(work: (this: RunStore<State>) => Work<T>): Promise<T> {
    return this.driver.write(work.bind(this));
  }

  get(tenant: string, id: string): Promise<StoredRun<State> | undefined> {
    return this.#read(function* () {
      const raw = yield* findRun(this.driver, tenant, id);
      return raw && (yield* this.#withState(raw));
    });
  }

  /** Newest first. */
  list(filter: RunFilter): Promise<StoredRun<State>[]> {
    return this.#read(function* () {
      const runs: StoredRun<State>[] = [];
      for (const raw of yield* matchingRuns(this.driver, filter)) runs.push(yield* this.#withState(raw));
      return runs;
    });
  }

  /** The same, without loading what the runs hold. */
  async rows(filter: RunFilter): Promise<RunRow[]> {
    return (await this.driver.read(() => matchingRuns(this.driver, filter))).map(rowOf);
  }

  /** Gives nothing if the id is taken. */
  create(address: RunAddress, transition: Transition<State>): Promise<StoredRun<State> | undefined> {
    const [commit, now] = [randomUUID(), new Date().toISOString()];
    const { tenant, id, workflow } = address;
    return this.#write(function* () {
      const thread = yield* createThread({ tenant, kind: "run", name: id });
      if (thread === undefined) {
        const raw = yield* findRun(this.driver, tenant, id);
        return raw?.lastCommit === commit ? { ...rowOf(raw), state: transition.state } : undefined;
      }
      yield* query(
        `INSERT INTO baton_runs (thread, tenant, id, workflow, status, epoch, beat, last_commit, created_at, updated_at, seq, head, running, state)
         VALUES (?, ?, ?, ?, ?, 0, 0, '', ?, ?, 0, '', '[]', '')`,
        thread,
        ...[tenant, id, workflow].map(escapeName),
        transition.status,
        now,
        now,
      );
      const { status, owner } = transition;
      const row = {
        ...address,
        thread,
        status,
        owner,
        epoch: 0,
        silentMs: 0,
        createdAt: now,
        updatedAt: now,
        seq: 0,
        head: "",
        running: [],
      };
      return yield* this.#apply(row, transition, commit);
    });
  }

  /** Changes a run's status or owner, and ends any earlier ownership. Gives nothing if either has changed since `seen`. */
  transition(seen: RunRow, transition: Transition<State>): Promise<StoredRun<State> | undefined> {
    const commit = randomUUID();
    return this.#write(function* () {
      const raw = yield* lockRun(this.driver, seen.thread);
      // A connection can break after its commit has landed, and the work is then run again.
      if (raw?.lastCommit === commit) return { ...rowOf(raw), state: transition.state };
      if (raw?.epoch !== seen.epoch || raw.status !== seen.status) return undefined;
      // An owner that has gone on since was not stalled after all. Only a cancel acts regardless.
      if (raw.seq !== seen.seq && transition.status !== "cancelled") return undefined;
      return yield* this.#apply(rowOf(raw), transition, commit);
    });
  }

  *#apply(row: RunRow, { status, owner, state, entries }: Transition<State>, commit: string): Work<StoredRun<State>> {
    const parts: Parts = new Map();
    const [audit, { seq, head }] = extend(
      row,
      entries.map((entry) => newEntry(entry, parts)),
    );
    const next = {
      ...row,
      status,
      owner,
      epoch: row.epoch + 1,
      silentMs: 0,
      updatedAt: touched(row),
      seq,
      head,
      running: [],
      state,
    };
    yield* query(
      `UPDATE baton_runs SET status = ?, owner = ?, epoch = ?, beat = ${this.driver.dialect.now}, last_commit = ?, updated_at = ?,
         seq = ?, head = ?, running = '[]', state = ? WHERE thread = ?`,
      status,
      owner,
      next.epoch,
      commit,
      next.updatedAt,
      seq,
      head,
      encode(state, { parts }),
      row.thread,
    );
    yield* saveParts(row.thread, parts);
    yield* saveAudit(row.thread, audit);
    yield* announce(row, status);
    return next;
  }

  /** An owner's write. Gives nothing, and writes nothing, once the run has been taken over, cancelled or erased. */
  commit(
    held: StoredRun<State>,
    { entries, running, release, ...rows }: Commit<State>,
  ): Promise<StoredRun<State> | undefined> {
    const commit = randomUUID();
    const [audit, { seq, head }] = extend(held, entries);
    const next = { ...held, seq, head, running, updatedAt: touched(held), ...(release && { ...release, owner: null }) };
    const state = release && encode(release.state, { parts: rows.parts });
    return this.#write(function* () {
      const owned = yield* query(
        `UPDATE baton_runs SET beat = ${this.driver.dialect.now}, last_commit = ?, updated_at = ?, seq = ?, head = ?, running = ?
         WHERE thread = ? AND epoch = ? AND last_commit <> ? RETURNING thread`,
        commit,
        next.updatedAt,
        seq,
        head,
        JSON.stringify(running),
        held.thread,
        held.epoch,
        commit,
      );
      if (owned.length === 0)
        return (yield* lockRun(this.driver, held.thread))?.lastCommit === commit ? next : undefined;
      yield* saveRows(held.thread, rows);
      yield* saveAudit(held.thread, audit);
      if (state === undefined) return next;
      yield* query(
        "UPDATE baton_runs SET status = ?, owner = NULL, state = ? WHERE thread = ?",
        next.status,
        state,
        held.thread,
      );
      yield* announce(held, next.status);
      return next;
    });
  }

  verify(
    tenant: string,
    id: string,
    kept: string | undefined,
  ): Promise<{ workflow: string; verdict: Verdict } | undefined> {
    return this.#read(function* () {
      const raw = yield* findRun(this.driver, tenant, id);
      const row = raw && rowOf(raw);
      return row && { workflow: row.workflow, verdict: yield* verifyAudit(this.driver, row, kept) };
    });
  }

  /** Deletes the runs that have not changed since they were seen, and counts them. */
  remove(seen: RunRow[]): Promise<number> {
    const deleted = new Set<number>();
    return this.#write(function* () {
      let removed = 0;
      for (const run of seen) {
        const raw = yield* lockRun(this.driver, run.thread);
        // An earlier try at this transaction may have landed.
        if (!raw && deleted.has(run.thread)) removed += 1;
        if (raw?.epoch !== run.epoch || raw.status !== run.status) continue;
        yield* deleteThread(this.driver, run.thread);
        yield { unqueued: run };
        deleted.add(run.thread);
        removed += 1;
      }
      return removed;
    });
  }
}

// The run table. Every change of owner raises a run's epoch, and every write by an owner checks it.

import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { errorCode } from "../../../core/errors.js";
import type { Budget } from "../../../core/steps/runtime.js";
import { decode, encode } from "../../../core/values/codec.js";
import { type Rows, saveRows } from "../checkpointer/rows.js";
import { type Driver, execute, query, type RunAddress, type Work } from "../driver.js";
import { CLEAR, loadCipher, MARK } from "../encryption/cipher.js";
import { UNREAD } from "../migrations/021-labels.js";
import { loadParts, type Parts, saveParts } from "../parts.js";
import { createThread, deleteThread } from "../threads.js";
import { settleWaits } from "../waits/settle.js";
import type { NewWait } from "../waits/wait-rows.js";
import {
  closeWaits,
  dropExpiredWaits,
  dropItemWaits,
  dropTakenWaits,
  moveWaits,
  saveWaits,
} from "../waits/wait-rows.js";
import { extend, type NewEntry, newEntry, saveAudit, type Verdict, verifyAudit } from "./audit-rows.js";
import { toFamily } from "./family-rows.js";
import { type StoredLabels, saveLabels } from "./label-rows.js";
import type { ProgressRow } from "./progress-rows.js";
import { deleteProgress, saveProgress } from "./progress-rows.js";
import {
  ERROR_COLUMNS,
  type Failures,
  findRun,
  lockRun,
  matchingRuns,
  nextUpdatedAt,
  parseRunRow,
  type RawRunRow,
  type RunRow,
  type Status,
  saveBudget,
  saveRun,
  selectRuns,
  toErrorCells,
  updateQueue,
} from "./run-rows.js";
import type { RunSearch } from "./run-search.js";

export type StoredRun<State> = RunRow & { state: State };

export interface Transition<State> {
  status: Status;
  owner: string | null;
  state: State;
  entries: object[];
  /** Replaces the run's budget. */
  budget?: Budget | undefined;
  /** Runs under the run's lock, and gives entries that come before the others. */
  tidy?: () => Work<object[]>;
  /** Stores an answer, an event or a schedule's tick first. If it gives `false`, nothing changes. */
  delivery?: (() => Work<boolean>) | undefined;
  /** The run will never wait again, though it has not ended. */
  dropWaits?: boolean;
  /** A run at rest is taken even if no wait has an outcome. */
  wakes?: boolean;
}

export interface Creation<State> extends Transition<State> {
  labels?: StoredLabels;
  /** What becomes of the run whose place it takes. */
  replaces?: { seen: StoredRun<State>; transition: Transition<State> } | undefined;
  fill?: ((thread: number) => Work<void>) | undefined;
}

const isAsSeen = (raw: RawRunRow | undefined, { epoch, status, seq }: RunRow): boolean =>
  raw?.epoch === epoch && raw.status === status && raw.seq === seq;

/** What an owner writes in one transaction. */
export interface Commit<State> extends Rows {
  entries: NewEntry[];
  running: string[];
  waits: Map<string, NewWait>;
  progress: ProgressRow[];
  /** The steps whose progress and open waits go, before any of these are added. */
  cleared: string[];
  works: (() => Work<void>)[];
  /** Replaces the run's. */
  labels?: StoredLabels;
  /** Ends the ownership. */
  release?: Release<State>;
}

export interface Release<State> extends Pick<Transition<State>, "dropWaits"> {
  /** With `"running"`, the owner keeps the run. */
  status: Status;
  state: State;
  suspendWaits?: boolean;
  /** The steps whose deadlines failed the run. */
  expired?: string[];
  /** The prefixes of the items that will start again. */
  restarted?: string[];
}

export class RunStore<State extends Failures> {
  readonly driver: Driver;
  /** The clock of sleeps, deadlines and the times on a run, in milliseconds. */
  readonly now: () => number;
  /** Under a run's thread, its owner in this process tells of each piece of a reply, and when it stops. */
  readonly news = new EventEmitter().setMaxListeners(0);

  constructor(driver: Driver, now: () => number = () => Date.now()) {
    this.driver = driver;
    this.now = now;
  }

  *#withState(raw: RawRunRow): Work<StoredRun<State>> {
    const { state } = (yield* loadCipher(raw.thread)).decrypt("baton_runs", { state: raw.state });
    const parts = yield* loadParts(this.driver, raw.thread, [state]);
    return { ...parseRunRow(raw), state: decode(state, { parts }) as State };
  }

  #read<T>(work: (this: RunStore<State>) => Work<T>): Promise<T> {
    return this.driver.read(work.bind(this));
  }

  /** Work that touches only this `run` can share a commit. Its key sorts as timers take their locks, by thread. */
  #write<T>(run: RunAddress | RunRow | undefined, work: (this: RunStore<State>) => Work<T>): Promise<T> {
    const key = run && ("thread" in run ? String(run.thread).padStart(16) : JSON.stringify([run.tenant, run.id]));
    return this.driver.write(work.bind(this), key);
  }

  get(tenant: string, id: string): Promise<StoredRun<State> | undefined> {
    return this.#read(function* () {
      const raw = yield* findRun(this.driver, tenant, id);
      return raw && (yield* this.#withState(raw));
    });
  }

  /** Newest first. */
  list(filter: RunSearch): Promise<StoredRun<State>[]> {
    return this.#read(function* () {
      const runs: StoredRun<State>[] = [];
      for (const raw of yield* matchingRuns(this.driver, filter)) runs.push(yield* this.#withState(raw));
      return runs;
    });
  }

  /** The same, without loading what the runs hold. */
  async rows(filter: RunSearch): Promise<RunRow[]> {
    return (await this.driver.read(() => matchingRuns(this.driver, filter))).map(parseRunRow);
  }

  /** Indexes the errors of the tenant's runs that were stored before errors had an index. */
  async indexErrors(tenant: string): Promise<void> {
    const sql = `UPDATE baton_runs SET (${ERROR_COLUMNS}) = (?, ?, ?) WHERE thread = ? AND error_code = '${UNREAD}'`;
    for (let before: number | undefined; ; ) {
      const unread = await this.rows({ tenant, code: UNREAD, before, limit: 100 });
      if (unread.length === 0) return;
      const indexing = unread.map(async ({ id }) => {
        // A damaged run must not keep the others from being found.
        const run = await this.get(tenant, id).catch((error: unknown) => {
          if (errorCode(error) === "storage_failed") throw error;
        });
        if (run) await this.#write(run, () => execute(sql, ...toErrorCells(run.status, run.state), run.thread));
      });
      await Promise.all(indexing);
      before = unread.at(-1)?.thread;
    }
  }

  /** A run and its reruns, unless it has none. */
  listFamily(seed: string): Promise<StoredRun<State>[]> {
    return this.#read(function* () {
      const sql = "thread IN (SELECT thread FROM baton_undone WHERE family = ? AND key = '') ORDER BY thread";
      const runs: StoredRun<State>[] = [];
      for (const raw of yield* selectRuns(this.driver, sql, toFamily(seed))) runs.push(yield* this.#withState(raw));
      return runs;
    });
  }

  /** Gives nothing if the id is taken, the delivery is refused, or the run to replace has changed since it was seen. */
  create(
    address: RunAddress,
    { replaces, fill, labels = {}, ...transition }: Creation<State>,
  ): Promise<StoredRun<State> | undefined> {
    const [commit, now] = [randomUUID(), new Date(this.now()).toISOString()];
    const { tenant, id, workflow } = address;
    return this.#write(replaces ? undefined : { tenant, id, workflow }, function* () {
      const replaced = replaces && (yield* lockRun(this.driver, replaces.seen.thread));
      if (replaces && replaced?.lastCommit !== commit && !isAsSeen(replaced, replaces.seen)) return undefined;
      if (transition.delivery && !(yield* transition.delivery())) return undefined;
      const thread = yield* createThread({ tenant, kind: "run", name: id });
      if (thread === undefined) {
        const raw = yield* findRun(this.driver, tenant, id);
        return raw?.lastCommit === commit ? { ...parseRunRow(raw), state: transition.state } : undefined;
      }
      yield* saveBudget(thread, transition.budget);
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
        labels,
      };
      const created = yield* this.#apply(row, transition, commit);
      if (Object.keys(labels).length > 0) yield* saveLabels(row, labels);
      if (replaces) yield* this.#transition(replaces.seen, replaces.transition, commit);
      if (fill) yield* fill(thread);
      return created;
    });
  }

  /** Changes a run's status or owner, and ends any earlier ownership. Gives nothing if either has changed since `seen`. */
  transition(seen: StoredRun<State>, transition: Transition<State>): Promise<StoredRun<State> | undefined> {
    const commit = randomUUID();
    return this.#write(seen, () => this.#transition(seen, transition, commit));
  }

  *#transition(
    seen: StoredRun<State>,
    transition: Transition<State>,
    commit: string,
  ): Work<StoredRun<State> | undefined> {
    const raw = yield* lockRun(this.driver, seen.thread);
    // A connection can break after its commit has landed, and the work is then run again.
    if (raw?.lastCommit === commit) return yield* this.#withState(raw);
    if (raw?.epoch !== seen.epoch || raw.status !== seen.status) return undefined;
    // An owner that has gone on since was not stalled after all. Only a cancel acts regardless.
    if (raw.seq !== seen.seq && transition.status !== "cancelled") return undefined;
    if (transition.delivery && !(yield* transition.delivery())) return undefined;
    yield* saveBudget(seen.thread, transition.budget);
    const { status, dropWaits } = transition;
    // Only its owner can tell which of a run's branches have failed.
    if (status === "failed" && seen.status !== "failed") yield* moveWaits(seen.thread, "open", "suspended");
    if (status !== "failed" && seen.status === "failed" && !transition.delivery)
      yield* moveWaits(seen.thread, "suspended", "open");
    const settled = yield* settleWaits(this.driver, seen.thread, dropWaits ? "rolled_back" : status, this.now());
    // Such as an event that came early: it is kept, and there is nothing to run.
    const isAtRest = seen.status === "waiting" || (seen.status === "failed" && transition.delivery);
    const idle =
      isAtRest &&
      !dropWaits &&
      !transition.wakes &&
      settled.waits.length === 0 &&
      (status === "running" || status === "queued");
    const next = idle ? { status: seen.status, owner: null, state: seen.state, entries: [] } : transition;
    const entries =
      status === "cancelled" || dropWaits
        ? [...settled.entries, ...next.entries]
        : [...next.entries, ...settled.entries];
    const first = transition.tidy ? yield* transition.tidy() : [];
    return yield* this.#apply(parseRunRow(raw), { ...next, entries: [...first, ...entries] }, commit);
  }

  /** Stores an answer or an event for the run's owner to find. Gives nothing if that owner has given the run up. */
  deliverToOwner(
    seen: StoredRun<State>,
    delivery: () => Work<boolean>,
    budget: Budget | undefined,
  ): Promise<StoredRun<State> | undefined> {
    return this.#write(seen, function* () {
      const raw = yield* lockRun(this.driver, seen.thread);
      if (raw?.status !== "running" || !(yield* delivery())) return undefined;
      yield* saveBudget(seen.thread, budget);
      return yield* this.#withState(raw);
    });
  }

  *#apply(row: RunRow, { status, owner, state, entries }: Transition<State>, commit: string): Work<StoredRun<State>> {
    const parts: Parts = new Map();
    const [audit, { seq, head }] = extend(
      row,
      entries.map((entry) => newEntry(entry, parts, this.now())),
    );
    const next = {
      ...row,
      status,
      owner,
      epoch: row.epoch + 1,
      silentMs: 0,
      updatedAt: nextUpdatedAt(row, this.now()),
      seq,
      head,
      running: [],
      state,
    };
    const stored = (yield* loadCipher(row.thread)).encrypt("baton_runs", { head, state: encode(state, { parts }) });
    yield* saveRun(this.driver, { ...next, ...stored }, commit, toErrorCells(status, state));
    yield* saveParts(row.thread, parts);
    yield* saveAudit(row.thread, audit);
    yield* updateQueue(row, status);
    return next;
  }

  /** An owner's write. Gives nothing, and writes nothing, once the run has been taken over, cancelled or erased. */
  commit(
    owned: StoredRun<State>,
    { entries, running, release, labels, ...rows }: Commit<State>,
  ): Promise<StoredRun<State> | undefined> {
    const held = labels ? { ...owned, labels } : owned;
    const commit = randomUUID();
    const [audit, { seq, head }] = extend(held, entries);
    const next = { ...held, seq, head, running, updatedAt: nextUpdatedAt(held, this.now()) };
    return this.#write(held, function* () {
      const cipher = yield* loadCipher(held.thread);
      // An owner without keys must not write to a run that `rekey` has encrypted meanwhile.
      const stillClear = cipher === CLEAR ? `AND head NOT LIKE '${MARK}%'` : "";
      const updated = yield* query(
        `UPDATE baton_runs SET beat = ${this.driver.dialect.now}, last_commit = ?, updated_at = ?, seq = ?, head = ?, running = ?
         WHERE thread = ? AND epoch = ? AND last_commit <> ? ${stillClear} RETURNING thread`,
        commit,
        next.updatedAt,
        seq,
        cipher.encrypt("baton_runs", { head }).head,
        JSON.stringify(running),
        held.thread,
        held.epoch,
        commit,
      );
      if (updated.length === 0) {
        const raw = yield* lockRun(this.driver, held.thread);
        return raw?.lastCommit === commit ? yield* this.#withState(raw) : undefined;
      }
      yield* saveRows(held.thread, rows);
      if (labels) yield* saveLabels(held, labels);
      if (rows.cleared.length > 0) {
        yield* deleteProgress(this.driver, held.thread, rows.cleared);
        yield* closeWaits(this.driver, held.thread, rows.cleared);
      }
      yield* saveWaits(held, [...rows.waits.values()]);
      yield* saveProgress(held.thread, rows.progress);
      for (const work of rows.works) yield* work();
      if (release) return yield* this.#release(held, entries, release, commit);
      yield* saveAudit(held.thread, audit);
      return next;
    });
  }

  *#release(
    held: StoredRun<State>,
    entries: NewEntry[],
    { status, state, expired, dropWaits, suspendWaits, restarted = [] }: Release<State>,
    commit: string,
  ): Work<StoredRun<State>> {
    if (status === "waiting") yield* dropTakenWaits(held.thread);
    if (suspendWaits) yield* moveWaits(held.thread, "open", "suspended");
    if (expired?.length) yield* dropExpiredWaits(this.driver, held.thread, expired);
    const settled = yield* settleWaits(this.driver, held.thread, dropWaits ? "rolled_back" : status, this.now());
    for (const prefix of restarted) yield* dropItemWaits(held.thread, prefix);
    const parts: Parts = new Map();
    const late = settled.entries.map((entry) => newEntry(entry, parts, this.now()));
    yield* saveParts(held.thread, parts);
    // A run's end stays its last entry.
    const ends = status === "completed" || status === "rolled_back";
    const [audit, chain] = extend(held, entries.toSpliced(ends ? -1 : entries.length, 0, ...late));
    yield* saveAudit(held.thread, audit);
    const next =
      status === "running" ||
      ((status === "waiting" || (status === "failed" && !suspendWaits)) && settled.waits.length > 0)
        ? { status: held.status, owner: held.owner }
        : { status, owner: null };
    return yield* this.#apply({ ...held, ...chain }, { ...next, state, entries: [] }, commit);
  }

  verify(
    tenant: string,
    id: string,
    kept: string | undefined,
  ): Promise<{ workflow: string; verdict: Verdict } | undefined> {
    return this.#read(function* () {
      const raw = yield* findRun(this.driver, tenant, id);
      const row = raw && parseRunRow(raw);
      return row && { workflow: row.workflow, verdict: yield* verifyAudit(this.driver, row, kept) };
    });
  }

  /** Deletes the runs that have not changed since they were seen, and counts them. */
  remove(seen: RunRow[]): Promise<number> {
    const deleted = new Set<number>();
    return this.#write(undefined, function* () {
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

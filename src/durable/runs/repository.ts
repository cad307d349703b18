// Reading, cancelling and removing runs. None of it needs the workflow's code.

import { listCutShort } from "../../agents/tools/tool-entry.js";
import { type LoopRecord, Transcript } from "../../agents/transcript.js";
import { BatonError, errorCode } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import type { ToolEntry } from "../../core/steps/recorder.js";
import { describeType, didYouMean } from "../../core/text/wording.js";
import { type AuditEntry, loadAudit } from "../audit/entries.js";
import { summariseFold } from "../audit/history.js";
import { loadFold } from "../audit/stored-history.js";
import { listSharedEffects } from "../effects/stored-ledger.js";
import { hasLiveOwner } from "../execution/lease.js";
import type { LeaseKeeper } from "../execution/lease-keeper.js";
import type { Driver, Work } from "../storage/driver.js";
import type { Verdict } from "../storage/runs/audit-rows.js";
import { addProgress, selectProgress } from "../storage/runs/progress-rows.js";
import type { RunSearch } from "../storage/runs/run-search.js";
import type { RunStore, Transition } from "../storage/runs/run-store.js";
import { loadWaits } from "../storage/waits/wait-rows.js";
import { parseFilter, type RunFilter } from "./filter.js";
import { ENDED, hasEnded, type Run, type RunRecord, type RunState, type RunStatus, toRun } from "./run.js";

const LONGEST_NAME = 200;
const PRUNED_AT_ONCE = 500;

/** Holds a tenant's repository, for the server. It is registered, so two copies of the package recognise each other's. */
export const REPOSITORY: unique symbol = Symbol.for("baton.repository");

/** What all of one open database's tenants share. */
export interface Connection {
  store: RunStore<RunState>;
  leases: LeaseKeeper;
  closing: boolean;
  /** Under a test clock, a retry does not wait. */
  skipsWaits?: boolean;
  /** The calls that `close` must wait for. */
  calls?: Set<Promise<unknown>>;
}

export interface ListOptions extends RunFilter {
  /** 50 by default. */
  limit?: number;
  cursor?: string | undefined;
}

export interface RunList<Result> {
  runs: Run<Result>[];
  /** Absent on the last page. */
  cursor?: string;
}

export interface PruneOptions {
  olderThanMs: number;
  /** Failed runs can still be resumed, so they stay unless this is set. */
  failed?: boolean;
}

export function checkName(what: string, name: unknown): string {
  if (typeof name === "string" && name !== "" && name.length <= LONGEST_NAME) return name;
  const fault = typeof name === "string" ? `has ${name.length} characters` : `is ${describeType(name)}`;
  throw new BatonError("invalid_input", `The ${what} ${fault}. Give text of 1 to ${LONGEST_NAME} characters.`);
}

export function busy(id: string, fix = "Try again when it has stopped."): BatonError {
  return new BatonError("busy", `The run "${id}" is being run by another call. ${fix}`);
}

const toCursor = ({ thread }: { thread: number }): string => `c${thread.toString(36)}`;

function parseCursor(cursor: string | undefined): number | undefined {
  if (!cursor) return undefined;
  if (/^c[\da-z]{1,10}$/.test(cursor)) return Number.parseInt(cursor.slice(1), 36);
  throw new BatonError("invalid_input", "The cursor is not one that list() gave.");
}

/** One tenant's runs: all of them, or one workflow's. */
export class RunRepository {
  readonly connection: Connection;
  readonly tenant: string;
  readonly #workflow: string | undefined;

  constructor(connection: Connection, tenant: string, workflow?: string) {
    this.connection = connection;
    this.tenant = tenant;
    this.#workflow = workflow;
  }

  /** Only a call that reads may `suggest` a like id. One that acts would invite the same act on another run. */
  async load(id: string, suggest = false): Promise<RunRecord> {
    const record = typeof id === "string" ? await this.connection.store.get(this.tenant, id) : undefined;
    if (record && (this.#workflow ?? record.workflow) === record.workflow) return record;
    if (record)
      throw new BatonError(
        "not_found",
        `The run "${id}" belongs to the workflow "${record.workflow}", not to "${this.#workflow}".`,
      );
    throw await this.#notFound(id, suggest);
  }

  async #notFound(id: string, suggest = false): Promise<BatonError> {
    const filter = { tenant: this.tenant, workflow: this.#workflow, limit: 200 };
    const recent = suggest ? await this.connection.store.rows(filter) : [];
    const hint = didYouMean(
      String(id).slice(0, LONGEST_NAME),
      recent.map((run) => run.id),
    );
    return new BatonError("not_found", `The tenant "${this.tenant}" has no run "${id}".${hint}`);
  }

  async view(record: RunRecord): Promise<Run> {
    const fold = await loadFold(this.connection.store.driver, record);
    if (!fold) throw await this.#notFound(record.id);
    const summary = summariseFold(fold);
    const here = this.connection.leases.active.get(record.thread)?.writer.running;
    const waits = hasEnded(record.status) ? [] : await loadWaits(this.connection.store.driver, record.thread, "open");
    return toRun(record, summary, hasLiveOwner(record) ? [...(here ?? record.running)] : [], waits);
  }

  async get(id: string): Promise<Run> {
    return this.view(await this.load(id, true));
  }

  /** Checks a filter. Gives nothing if no run here can match it. */
  async prepareSearch(filter: RunFilter): Promise<Omit<RunSearch, "limit"> | undefined> {
    const { workflow = this.#workflow, ...search } = parseFilter(filter);
    if ((search.step ?? search.code) !== undefined) await this.connection.store.indexErrors(this.tenant);
    return (this.#workflow ?? workflow) === workflow ? { ...search, workflow, tenant: this.tenant } : undefined;
  }

  /** The cursor of the page before this one. The first page has none. */
  async findNewer({ limit = 50, cursor, ...filter }: ListOptions): Promise<string | undefined> {
    const [from, search] = [parseCursor(cursor), await this.prepareSearch(filter)];
    const newer = from && search ? await this.connection.store.rows({ ...search, from, limit: limit + 1 }) : [];
    return newer[limit] && toCursor(newer[limit]);
  }

  async list({ limit = 50, cursor, ...filter }: ListOptions = {}): Promise<RunList<Record<string, unknown>>> {
    const [before, search] = [parseCursor(cursor), await this.prepareSearch(filter)];
    const records = search ? await this.connection.store.list({ ...search, before, limit: limit + 1 }) : [];
    const runs: Run[] = [];
    for (const record of records.slice(0, limit)) runs.push(await this.view(record));
    return records.length > limit ? { runs, cursor: toCursor(records[limit - 1] as RunRecord) } : { runs };
  }

  async audit(id: string): Promise<AuditEntry[]> {
    return loadAudit(this.connection.store.driver, (await this.load(id, true)).thread, true);
  }

  async verify(id: string, { head }: { head?: string } = {}): Promise<Verdict> {
    const found = typeof id === "string" ? await this.connection.store.verify(this.tenant, id, head) : undefined;
    if (!found || (this.#workflow ?? found.workflow) !== found.workflow) throw await this.#notFound(id, true);
    return found.verdict;
  }

  /** Each with the ids of the other runs that share it. `versions` is today's code, where it is at hand. */
  async effects(id: string, versions: WorkflowDefinition[] = []): ReturnType<typeof listSharedEffects> {
    return listSharedEffects(await this.load(id, true), { store: this.connection.store, versions });
  }

  toCancelled({ thread, state }: RunRecord): Transition<RunState> {
    const tidy = (): Work<object[]> => closeStartedCalls(this.connection.store.driver, thread);
    return { status: "cancelled", owner: null, state, entries: [{ kind: "end", status: "cancelled" }], tidy };
  }

  /** Cancels a run, and gives its record. */
  async stop(id: string): Promise<RunRecord> {
    for (;;) {
      const record = await this.load(id);
      if (hasEnded(record.status)) return record;
      const cancelled = await this.connection.store.transition(record, this.toCancelled(record));
      if (!cancelled) continue;
      // An owner in another process finds out at its next poll.
      this.connection.leases.active.get(record.thread)?.writer.halt();
      return cancelled;
    }
  }

  async cancel(id: string): Promise<Run> {
    return this.view(await this.stop(id));
  }

  async erase(id: string): Promise<void> {
    const { store } = this.connection;
    const record = await this.load(id).catch(async (error: unknown) => {
      // An earlier try may have been cut short, with the run's bytes still in the file.
      if (errorCode(error) === "not_found") await store.driver.cleanUp?.("erase");
      throw error;
    });
    if (hasLiveOwner(record) || (await store.remove([record])) === 0) throw busy(id, "Cancel it first.");
    await store.driver.cleanUp?.("erase");
  }

  async prune({ olderThanMs, failed = false }: PruneOptions): Promise<{ pruned: number }> {
    if (!(olderThanMs >= 0 && Number.isFinite(olderThanMs)))
      throw new BatonError("invalid_input", "olderThanMs must be a number of milliseconds, at least 0.");
    const { store } = this.connection;
    const updatedBefore = new Date(Math.max(0, store.now() - olderThanMs)).toISOString();
    let pruned = 0;
    for (const status of [...ENDED, ...(failed ? ["failed"] : [])] as RunStatus[]) {
      for (let before: number | undefined, more = true; more; ) {
        const old = await store.rows({
          tenant: this.tenant,
          workflow: this.#workflow,
          status,
          updatedBefore,
          before,
          limit: PRUNED_AT_ONCE,
        });
        if (old.length > 0) pruned += await store.remove(old);
        [before, more] = [old.at(-1)?.thread, old.length === PRUNED_AT_ONCE];
      }
    }
    // Even with nothing pruned: an earlier erase may have been cut short.
    await store.driver.cleanUp?.("prune");
    return { pruned };
  }
}

// Closes the tool loops of a run that will not go on.

/** Gives an audit entry for each call that was started and will now never get one from its step. */
export function* closeStartedCalls(driver: Driver, thread: number): Work<ToolEntry[]> {
  const entries: ToolEntry[] = [];
  for (const [step, records] of yield* selectProgress(driver, thread)) {
    const transcript = new Transcript(records);
    entries.push(...listCutShort(transcript, step));
    for (const { key } of transcript.listRunning())
      yield* addProgress(thread, step, { type: "interrupted", key } satisfies LoopRecord);
  }
  return entries;
}

// The calls that make a run go on. Each checks its arguments, takes the run in one transaction, and then runs it.

import { randomBytes, randomUUID } from "node:crypto";
import { BatonError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { listQualifiedNodes } from "../../core/flow/spec.js";
import { fingerprint } from "../../core/values/codec.js";
import { storedSpec } from "../audit/entries.js";
import { chooseDefinition, findIncompatibility, listVersions } from "../deploy/compatibility.js";
import { hasLiveOwner } from "../execution/lease.js";
import type { CallOptions, Claim, OwnerSetup, RunSettings, Take, WorkerCall } from "../execution/own-run.js";
import { ownRun } from "../execution/own-run.js";
import { loadBudget } from "../storage/runs/run-rows.js";
import type { Creation } from "../storage/runs/run-store.js";
import { isDue } from "../storage/waits/settle.js";
import type { Delivery, SendOptions } from "./delivery.js";
import { findQuestion, holdFailures, prepareAnswer, prepareEvent } from "./delivery.js";
import { type NewRun, prepareRun } from "./new-run.js";
import { busy, checkName, closeStartedCalls, type RunRepository } from "./repository.js";
import { prepareRerun, type RerunOptions } from "./rerun/prepare.js";
import { beginRollback, planRollback } from "./rollback.js";
import type { RunRecord, RunState } from "./run.js";

/** What a call does to a run that exists. */
interface Change {
  state?: RunState;
  /** With one, the call is never refused as busy: a run that has an owner is left to that owner. */
  delivery?: Delivery;
  /** The run stays as it is, though the delivery is stored. */
  keepStatus?: boolean;
  /** A run at rest goes on even if no wait has an outcome. */
  wakes?: boolean;
}

/** Another call has come first: it has changed the run that was to be replaced, or taken the id. */
class Outdated extends Error {}

function refuseReplaced({ id, state: { replacedBy } }: RunRecord): void {
  if (replacedBy)
    throw new BatonError("not_waiting", `The run "${id}" was replaced by its rerun "${replacedBy}". Use that one.`);
}

function refuseRerun(record: RunRecord): void {
  const { id, status, state } = record;
  refuseReplaced(record);
  if (hasLiveOwner(record)) throw busy(id, "Wait for it, or cancel it, before you rerun it.");
  if (state.rollback && status !== "rolled_back")
    throw new BatonError("busy", `The run "${id}" is being rolled back. Finish that with rollback, and then rerun it.`);
}

export function createRunId(workflow: string, end = randomBytes(8).toString("hex")): string {
  return `${workflow.replace(/\W+/g, "-").replace(/^-/, "").slice(0, 40)}-${end}`;
}

/** Holds the runner of a workflow's runs, for the server. It is registered, as `REPOSITORY` is. */
export const RUNNER: unique symbol = Symbol.for("baton.runner");

/** A caller who does not wait can hear only what is stored. */
function markHeard(state: RunState, { wait, onToken }: CallOptions): RunState {
  return wait === false && onToken ? { ...state, isHeard: true } : state;
}

export class Runner {
  readonly #setup: OwnerSetup;
  readonly #records: RunRepository;
  readonly #definition: WorkflowDefinition;

  constructor(records: RunRepository, definition: WorkflowDefinition, settings: RunSettings, newest = definition) {
    const versions = [...new Set([definition, ...listVersions(newest)])];
    this.#setup = { ...settings, records, definition, versions };
    this.#records = records;
    this.#definition = definition;
  }

  get records(): RunRepository {
    return this.#records;
  }

  get definition(): WorkflowDefinition {
    return this.#definition;
  }

  /** The runner to go on with this run: this one, or else one for the newest `previous` workflow that fits. */
  async forRun(id: string): Promise<Runner> {
    if (this.#definition.previous.length === 0) return this;
    const { store } = this.#records.connection;
    const definition = await chooseDefinition(store, await this.#records.load(id), this.#definition);
    return new Runner(this.#records, definition, this.#setup, this.#definition);
  }

  async start(input: unknown, options: CallOptions & { id?: string } = {}): Promise<RunRecord> {
    return this.#create(await prepareRun(this.#definition, input), options);
  }

  /** Gives nothing if the id is taken, even by the same input, or the run to replace has changed. */
  async startNew(run: NewRun, options: WorkerCall & { id: string }): Promise<RunRecord | undefined> {
    try {
      return await this.#create(run, options, false);
    } catch (error) {
      if (!(error instanceof Outdated)) throw error;
    }
  }

  async rerun(id: string, options: CallOptions & RerunOptions = {}): Promise<RunRecord> {
    const { connection, tenant } = this.#records;
    const { store } = connection;
    for (;;) {
      const earlier = await this.#records.load(id);
      // The same call again gives that rerun, whatever has become of the earlier run.
      const isMade = typeof options.id === "string" && (await store.get(tenant, options.id))?.state.rerun?.id === id;
      if (!isMade) refuseRerun(earlier);
      const budget = options.budget ?? (await loadBudget(store.driver, earlier.thread));
      const run = await prepareRerun(store, this.#definition, earlier, options);
      if (!isMade) await run.check();
      try {
        return await this.#create(run, { ...options, ...(budget && { budget }) });
      } catch (error) {
        if (!(error instanceof Outdated)) throw error;
      }
    }
  }

  #replace(seen: RunRecord, replacedBy: string): Creation<RunState>["replaces"] {
    // A run that has been resumed still holds the error that it had.
    const { error, ...kept } = seen.state;
    const state = { ...kept, replacedBy, ...((seen.status === "failed" || kept.held) && { error }) };
    return { seen, transition: this.#records.toCancelled({ ...seen, state }) };
  }

  #create(
    { input, state, labels, entry, fill, replaces: earlier }: NewRun,
    options: CallOptions & { id?: string },
    mayExist = true,
  ): Promise<RunRecord> {
    const { tenant, connection } = this.#records;
    const workflow = this.#definition.spec.name;
    const id = options.id === undefined ? createRunId(workflow) : checkName("run id", options.id);
    if (id === "." || id === "..")
      throw new BatonError("invalid_input", `The run id "${id}" cannot be part of a web address. Give another.`);
    const creation = {
      state: markHeard(state, options),
      labels,
      entries: [entry],
      fill,
      replaces: earlier && this.#replace(earlier, id),
    };
    const take: Take = async (claim) => {
      for (;;) {
        const created = await connection.store.create({ tenant, id, workflow }, { ...claim, ...creation });
        if (!created && !mayExist) throw new Outdated();
        const record = created ?? (await connection.store.get(tenant, id));
        if (!record && earlier) throw new Outdated();
        if (!record) continue;
        const same =
          record.state.input.some((hash, at) => hash === state.input[at]) &&
          fingerprint(record.state.rerun) === fingerprint(state.rerun);
        if (same && record.workflow === workflow) return record;
        const holder = record.workflow === workflow ? "with another input" : `of the workflow "${record.workflow}"`;
        throw new BatonError(
          "id_taken",
          `The id "${id}" belongs to a run ${holder}. Choose another id, or use rerun to change the input.`,
        );
      }
    };
    return ownRun(this.#setup, options, take, input);
  }

  /** A worker's `resume`. `admit` gives the state with which to take the run, or nothing to leave it alone. */
  resumeIf(
    id: string,
    admit: (record: RunRecord) => Promise<RunState | undefined>,
    options: WorkerCall,
  ): Promise<RunRecord> {
    return this.#continue(id, options, async (record) => {
      const state = await admit(record);
      if (state) await this.#checkFree(record);
      return state && { state };
    });
  }

  resume(id: string, options: CallOptions = {}): Promise<RunRecord> {
    const { store } = this.#records.connection;
    return this.#continue(id, options, async (record) => {
      if (!record.state.rollback) refuseReplaced(record);
      if (record.status === "cancelled" || record.status === "rolled_back")
        throw new BatonError(
          "not_waiting",
          `The run "${id}" was ${record.status.replace("_", " ")}. Use rerun to do its work again.`,
        );
      if (record.status === "completed") return undefined;
      await this.#checkFree(record);
      if (record.status === "failed" || record.state.held) {
        const { held, restedAt, ...state } = record.state;
        return { state };
      }
      if (record.status !== "waiting" || (await isDue(store.driver, record.thread, store.now()))) return {};
      return options.budget && { keepStatus: true };
    });
  }

  rollback(id: string, options: CallOptions = {}): Promise<RunRecord> {
    return this.#continue(id, options, async (record) => {
      if (record.status === "rolled_back") return undefined;
      if (hasLiveOwner(record)) throw busy(id, "Wait for it, or cancel it, before you roll it back.");
      await this.#checkRollback(record);
      return { state: beginRollback(record) };
    });
  }

  answer(
    id: string,
    questionId: string,
    value: unknown,
    options: CallOptions & { by?: string } = {},
  ): Promise<RunRecord> {
    const { store } = this.#records.connection;
    return this.#continue(id, options, async (record) => {
      refuseReplaced(record);
      const wait = await findQuestion(store, record, questionId);
      await this.#checkCompatible(record);
      const delivery = await prepareAnswer(store, this.#definition, wait, value, options.by);
      return { delivery, state: await holdFailures(store, record) };
    });
  }

  send(id: string, name: string, value: unknown, options: CallOptions & SendOptions = {}): Promise<RunRecord> {
    const { store } = this.#records.connection;
    const token = randomUUID();
    return this.#continue(id, options, async (record) => {
      refuseReplaced(record);
      const delivery = await prepareEvent(store, this.#definition, record, { ...options, name, value, token });
      if (!delivery) return undefined;
      // A failed run may be waiting for the very deploy that mends it, and keeps the event meanwhile.
      if (record.status === "failed" && (await this.#findObstacle(record))) return { delivery, keepStatus: true };
      await this.#checkCompatible(record);
      return { delivery, state: await holdFailures(store, record) };
    });
  }

  /** Stores a chat's message, unless `prepare` gives none. A failed run keeps it until it is resumed. */
  deliver(
    id: string,
    prepare: (record: RunRecord) => Promise<Delivery | undefined>,
    options: WorkerCall,
  ): Promise<RunRecord> {
    return this.#continue(id, options, async (record) => {
      const delivery = await prepare(record);
      if (!delivery || record.status === "failed") return delivery && { delivery, keepStatus: true };
      await this.#checkCompatible(record);
      return { delivery, wakes: !!record.state.stopped };
    });
  }

  async #checkFree(record: RunRecord): Promise<void> {
    if (hasLiveOwner(record)) throw busy(record.id);
    await this.#checkCompatible(record);
  }

  async #checkRollback(record: RunRecord): Promise<void> {
    const { obstacle, hasUndos } = await planRollback(this.#records.connection.store, record, this.#setup.versions);
    if (record.status === "completed" && !hasUndos) {
      const fix = "Give its steps or its agents' tools an undo, and roll back again.";
      throw new BatonError(
        "invalid_input",
        `The run "${record.id}" has completed, and nothing in it can be undone. ${fix}`,
      );
    }
    if (!obstacle) return;
    const fault = "cannot be rolled back under the changed workflow";
    throw new BatonError("workflow_changed", `The run "${record.id}" ${fault}. ${obstacle}`);
  }

  #findObstacle(record: RunRecord): Promise<string | undefined> {
    return findIncompatibility(this.#records.connection.store, record, this.#definition, this.#setup.versions);
  }

  async #checkCompatible(record: RunRecord): Promise<void> {
    if (record.state.rollback) return this.#checkRollback(record);
    const obstacle = await this.#findObstacle(record);
    if (!obstacle) return;
    const fix = 'List the code that it started with under "previous", or use rerun to move it to the new code.';
    throw new BatonError(
      "workflow_changed",
      `The run "${record.id}" cannot go on under the changed workflow: ${obstacle}. ${fix}`,
    );
  }

  /** Gives nothing if another call has changed the run first. */
  async #apply(
    record: RunRecord,
    { state = record.state, delivery, keepStatus, wakes: isWoken }: Change,
    claim: Claim,
  ): Promise<RunRecord | undefined> {
    const { store, leases } = this.#records.connection;
    if (delivery && hasLiveOwner(record)) {
      const delivered = await store.deliverToOwner(record, delivery, claim.budget);
      // An owner in another process finds out at its next poll.
      if (delivered) leases.active.get(record.thread)?.writer.onOutcome?.();
      return delivered;
    }
    if (keepStatus)
      return store.transition(record, {
        status: record.status,
        owner: null,
        state,
        entries: [],
        delivery,
        budget: claim.budget,
      });
    if (state.rollback) {
      // The run keeps the spec that it ran under.
      const entries = record.state.rollback ? [] : [{ kind: "rollback" }];
      return store.transition(record, {
        ...claim,
        state,
        entries,
        dropWaits: true,
        tidy: () => closeStartedCalls(store.driver, record.thread),
      });
    }
    const { text, hash } = storedSpec(this.#definition.spec);
    const entries = state.shape === hash ? [] : [{ kind: "deploy", shape: text }];
    // A `firstOf` may have gained a case, whose wait opens only when its node runs, in every item.
    const wakes =
      entries.length > 0 && listQualifiedNodes(this.#definition.spec.flow).some(([, { type }]) => type === "firstOf");
    const next = { ...state, shape: hash, ...(wakes && { restedAt: undefined }) };
    return store.transition(record, { ...claim, state: next, entries, delivery, wakes: wakes || isWoken });
  }

  /** Takes an existing run. If another call changes it first, `decide` is asked again. */
  #continue(
    id: string,
    options: WorkerCall,
    decide: (record: RunRecord) => Promise<Change | undefined>,
  ): Promise<RunRecord> {
    return ownRun(this.#setup, options, async (claim) => {
      for (;;) {
        const record = await this.#records.load(id);
        const change = await decide(record);
        const state = markHeard(change?.state ?? record.state, options);
        const taken = change ? await this.#apply(record, { ...change, state }, claim) : record;
        if (taken) return taken;
      }
    });
  }
}

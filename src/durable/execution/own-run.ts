// Takes a run's lease, and runs it until it stops.

import type { Callbacks } from "@langchain/core/callbacks/manager";
import { refuseUnpriced } from "../../agents/models/prices.js";
import type { TokenListener } from "../../core/conversation/token-stream.js";
import { BatonError } from "../../core/errors.js";
import { hasSensitiveFields, parseContexts, type WorkflowDefinition } from "../../core/flow/definition.js";
import type { Model } from "../../core/model.js";
import type { SecretRecords } from "../../core/redaction/run-secrets.js";
import type { Prices } from "../../core/steps/recorder.js";
import type { Budget } from "../../core/steps/runtime.js";
import { type TracedRun, traceRun } from "../../core/tracing/trace-run.js";
import type { Values } from "../../core/values/copy.js";
import { hearTokens } from "../runs/follow.js";
import type { RunRepository } from "../runs/repository.js";
import type { RunRecord, RunState } from "../runs/run.js";
import type { Transition } from "../storage/runs/run-store.js";
import { type ExecuteOptions, executeRun, loadSecretRecords } from "./execute-run.js";
import type { Listener } from "./recorder.js";
import { LeaseLost, RunWriter } from "./run-writer.js";

export interface CallOptions {
  /** Stops the steps. The call then gives a `queued` run, which `resume` or a worker finishes. */
  signal?: AbortSignal;
  onEvent?: Listener;
  /** Hears what a conversation's agent says to the user, as it is written. With `wait: false`, from any worker. */
  onToken?: TokenListener;
  /** With `false`, the call gives a `queued` run at once, and a worker takes it. */
  wait?: boolean;
  /** No request starts once the run's usage has reached it. It holds until a call replaces it. */
  budget?: Budget;
}

/**
 * A worker also has `drain`, to hand a run back once its current steps end, and a graph's stream `onSuperstep`.
 * A server that answers while the run goes on has `onTaken`, which is called once what the call gave is stored.
 */
export type WorkerCall = CallOptions & { drain?: AbortSignal; onTaken?(record: RunRecord): unknown } & Pick<
    ExecuteOptions,
    "onSuperstep"
  >;

export interface RunSettings<Context = unknown> {
  model?: Model;
  /** By a model's name, in US dollars for a million tokens. They win over the built-in table. */
  prices?: Prices;
  context?: Context;
  /** LangChain handlers, which are told of each run, step, model call and tool call. */
  callbacks?: Callbacks;
}

export type Claim = Pick<Transition<RunState>, "status" | "owner" | "budget">;
/** Takes the run, or gives one that there is no need to take. */
export type Take = (claim: Claim) => Promise<RunRecord>;

export interface RunSetup extends RunSettings {
  records: RunRepository;
  definition: WorkflowDefinition;
}

export interface OwnerSetup extends RunSetup {
  /** The code that a rollback may take an undo from: `definition`, and then the workflow's others, newest first. */
  versions: WorkflowDefinition[];
}

function describeForTrace(setup: OwnerSetup, { id, tenant, thread, state }: RunRecord): TracedRun {
  const { records, definition, callbacks } = setup;
  const { driver } = records.connection.store;
  const running = state.rollback ? setup.versions : [definition];
  const loadRecords = (): Promise<SecretRecords[]> => loadSecretRecords(driver, thread, running);
  const workflow = definition.spec.name;
  return { workflow, id, tenant, callbacks, hasSensitiveFields: running.some(hasSensitiveFields), loadRecords };
}

async function executeOwned(
  setup: OwnerSetup,
  record: RunRecord,
  options: ExecuteOptions,
  signal: AbortSignal | undefined,
): Promise<RunRecord> {
  const { records, definition } = setup;
  const { store, leases, closing } = records.connection;
  const writer = new RunWriter(store, record);
  const halt = (): void => writer.halt();
  if (signal?.aborted || closing) halt();
  signal?.addEventListener("abort", halt);
  const ended = traceRun(describeForTrace(setup, record), async () => {
    await executeRun(store.driver, definition, writer, options);
    return writer.record;
  });
  const active = { writer, ended };
  leases.active.set(record.thread, active);
  try {
    return await ended;
  } catch (error) {
    if (!(error instanceof LeaseLost)) throw error;
    const now = await records.load(record.id);
    // A cancelled run can be rolled back before its owner has heard of the cancel.
    if (now.status === "cancelled" || (now.state.rollback && !record.state.rollback)) return now;
    // Its user has stopped the reply. Their next message may have taken the run on already.
    if (now.state.stopped && now.state.stopped.seq >= record.seq) return now;
    throw new BatonError(
      "busy",
      `The run "${record.id}" was taken over while this call was stalled, and the call has written nothing since. Use get to follow it.`,
    );
  } finally {
    signal?.removeEventListener("abort", halt);
    if (leases.active.get(record.thread) === active) leases.active.delete(record.thread);
    await writer.close();
  }
}

/** `fresh` is the parsed input, if `take` creates the run. */
export async function ownRun(setup: OwnerSetup, call: WorkerCall, take: Take, fresh?: Values): Promise<RunRecord> {
  const { signal, onEvent, onToken, onSuperstep, wait = true, drain, budget } = call;
  if (!wait) {
    const queued = await take({ status: "queued", owner: null, budget });
    if (onToken) hearTokens(setup, queued, onToken, signal);
    return queued;
  }
  const { definition, versions, model, prices, context: givenContext } = setup;
  if (budget?.cost) await refuseUnpriced(model, prices);
  const contexts = await parseContexts(definition, givenContext);
  const { store, skipsWaits } = setup.records.connection;
  const options = {
    clock: { now: store.now, skipsWaits },
    probe: store.driver.probe,
    model,
    prices,
    ...contexts,
    givenContext,
    versions,
    drain,
    onEvent,
    onToken,
    onSuperstep,
  };
  return setup.records.connection.leases.hold(async (owner) => {
    let record = await take({ status: "running", owner, budget });
    call.onTaken?.(record);
    // The owner keeps a run that would have paused, if an answer, an event or a time has come meanwhile.
    for (let first = true; record.owner === owner; first = false)
      record = await executeOwned(setup, record, { ...options, ...(first && { fresh }) }, signal);
    return record;
  });
}

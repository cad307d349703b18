// The root of a trace: one call's work on a run, until it ends, waits or fails.
import { CallbackManager, type Callbacks } from "@langchain/core/callbacks/manager";
import type { Values } from "../serialization/copy.js";
import type { SensitiveFields } from "../state/sensitive.js";
import { RunSecrets } from "../steps/run-secrets.js";
import { startChain } from "./chain.js";
import { maskCallbacks, muteCallbacks } from "./masked-handlers.js";
import { getTraceScope, inTraceScope, type TraceScope, withoutConfig } from "./scope.js";

export interface TracedRun {
  workflow: string;
  id: string;
  tenant: string;
  callbacks?: Callbacks | undefined;
  sensitive: SensitiveFields;
  /** The records of fields that the run has stored so far. */
  loadRecords(): Promise<Values[]>;
}

interface Outcome {
  status: string;
  state: { error?: { code: string; step: string } | undefined };
}

/** A failure's words stay with its step, which knows whether they may be shown. */
function toFailure({ code, step }: { code: string; step: string }): Error {
  return Object.assign(new Error(`The run failed at "${step}" with ${code}.`), { code });
}

export async function traceRun<T extends Outcome>(run: TracedRun, work: () => Promise<T>): Promise<T> {
  const { workflow, id, tenant, sensitive } = run;
  // This adds the listeners that the environment asks for, such as LangSmith's.
  const listeners = withoutConfig(() => CallbackManager.configure(run.callbacks));
  if (!listeners?.handlers.length) return inTraceScope(undefined, work);

  const secrets = new RunSecrets();
  const hasSensitiveFields = sensitive.size > 0;
  if (hasSensitiveFields) secrets.learn(sensitive, await run.loadRecords());
  listeners.addMetadata({ thread_id: id, tenant });
  const chain = await startChain(listeners, workflow, { id });
  const callbacks = chain.getChild();
  const scope: TraceScope = {
    // Code outside a step, such as a `choose`, may have read any field.
    callbacks: hasSensitiveFields ? withoutConfig(() => maskCallbacks(callbacks, secrets.all, true)) : callbacks,
    run: { callbacks, secrets, hasSensitiveFields },
  };
  const outcome = await inTraceScope(scope, work).catch(async (error: unknown) => {
    await chain.handleChainError(new Error("The call broke off, and left the run unfinished."));
    throw error;
  });
  const { status, state } = outcome;
  if (status === "failed" && state.error) await chain.handleChainError(toFailure(state.error));
  else await chain.handleChainEnd({ status });
  return outcome;
}

/** The callbacks for a durable run's engine, which would tell a listener from the environment the whole state. */
export function muteEngine(): { callbacks?: Callbacks } {
  const listeners = getTraceScope()?.run && withoutConfig(() => CallbackManager.configure());
  return listeners ? { callbacks: muteCallbacks(listeners) } : {};
}

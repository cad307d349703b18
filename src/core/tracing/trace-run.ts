// The root of a trace: one call's work on a run, until it ends, waits or fails.
import { CallbackManager, type CallbackManagerForChainRun, type Callbacks } from "@langchain/core/callbacks/manager";
import type { Context } from "@opentelemetry/api";
import { maskCallbacks } from "../redaction/callbacks.js";
import { RunSecrets, type SecretRecords } from "../redaction/run-secrets.js";
import { getTraceScope, inTraceScope, startChain, type TraceScope, withoutConfig } from "./scope.js";
import { classifyError, endSpan, startSpan } from "./spans.js";

export interface TracedRun {
  workflow: string;
  id: string;
  tenant: string;
  callbacks?: Callbacks | undefined;
  /** Those of the workflows that it calls count too. */
  hasSensitiveFields: boolean;
  /** The records of fields that the run has stored so far. */
  loadRecords(): Promise<SecretRecords[]>;
}

interface Outcome {
  status: string;
  state: { error?: { code: string; step: string } | undefined };
}

/** A failure's words stay with its step, which knows whether they may be shown. */
function toFailure({ code, step }: { code: string; step: string }): Error {
  return Object.assign(new Error(`The run failed at "${step}" with ${code}.`), { code });
}

/** Tells the listeners that the run begins, and gives the scope in which its steps join it. */
export async function openRunTrace(
  { workflow, id, tenant, hasSensitiveFields }: Omit<TracedRun, "loadRecords">,
  listeners: CallbackManager,
  secrets: RunSecrets,
): Promise<{ chain: CallbackManagerForChainRun; scope: TraceScope }> {
  listeners.addMetadata({ thread_id: id, tenant });
  const chain = await startChain(listeners, workflow, { id });
  const callbacks = chain.getChild();
  const scope: TraceScope = {
    // Code outside a step, such as a `choose`, may have read any field.
    callbacks: hasSensitiveFields ? withoutConfig(() => maskCallbacks(callbacks, secrets.all, true)) : callbacks,
    run: { callbacks, secrets, hasSensitiveFields },
  };
  return { chain, scope };
}

async function reportRun<T extends Outcome>(
  run: TracedRun,
  context: Context | undefined,
  work: () => Promise<T>,
): Promise<T> {
  // This adds the listeners that the environment asks for, such as LangSmith's.
  const listeners = withoutConfig(() => CallbackManager.configure(run.callbacks));
  if (!listeners?.handlers.length) return inTraceScope(context && { context }, work);

  const secrets = new RunSecrets(run.loadRecords);
  if (run.hasSensitiveFields) await secrets.recall();
  const { chain, scope } = await openRunTrace(run, listeners, secrets);
  const outcome = await inTraceScope({ ...scope, context }, work).catch(async (error: unknown) => {
    await chain.handleChainError(new Error("The call broke off, and left the run unfinished."));
    throw error;
  });
  const { status, state } = outcome;
  if (status === "failed" && state.error) await chain.handleChainError(toFailure(state.error));
  else await chain.handleChainEnd({ status });
  return outcome;
}

export async function traceRun<T extends Outcome>(run: TracedRun, work: () => Promise<T>): Promise<T> {
  const attributes = { "baton.run.id": run.id, "baton.tenant": run.tenant };
  const open = startSpan("invoke_workflow", run.workflow, attributes, getTraceScope()?.context);
  try {
    const outcome = await reportRun(run, open?.context, work);
    const { status, state } = outcome;
    endSpan(open, { "baton.status": status }, status === "failed" ? state.error?.code : undefined);
    return outcome;
  } catch (error) {
    endSpan(open, {}, classifyError(error));
    throw error;
  }
}

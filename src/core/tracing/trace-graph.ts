// The root of a trace of one call of a compiled graph.
import type { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { CallbackManager, type Callbacks } from "@langchain/core/callbacks/manager";
import type { RunSecrets } from "../redaction/run-secrets.js";
import { getTraceScope, inTraceScope, withoutConfig } from "./scope.js";
import { classifyError, endSpan, startSpan } from "./spans.js";
import { openRunTrace } from "./trace-run.js";
import { isCallersStream } from "./trace-step.js";

export interface TracedGraph {
  workflow: string;
  id: string | undefined;
  tenant: string;
  /** With these, the engine is kept from the listeners, which hear of the call and its steps as of a durable run's. */
  masked?: { listeners: CallbackManager; secrets: RunSecrets } | undefined;
}

/** LangChain adds LangSmith's tracer wherever no handler has its name, and keeps a config on the run that this gives. */
const NO_TRACER = {
  name: "langchain_tracer",
  updateFromRunTree() {},
  getRunTreeWithTracingConfig: () => ({ extra: {} }),
};

/** Parts the listeners, which must get no sensitive value, from the streams by which the caller reads its own results. */
export function splitCallbacks(given: Callbacks | undefined): { listeners?: CallbackManager; streams?: Callbacks } {
  const all = withoutConfig(() => CallbackManager.configure(given));
  if (!all || all.handlers.every(isCallersStream)) return {};
  const [listeners, streams] = [all.copy(), all.copy()];
  const handlers = [...new Set(all.handlers)];
  listeners.setHandlers(handlers.filter((handler) => !isCallersStream(handler)));
  const decoy = Object.assign(CallbackManager.fromHandlers({}).handlers[0] as BaseCallbackHandler, NO_TRACER);
  streams.setHandlers([...handlers.filter(isCallersStream), decoy]);
  return { listeners, streams };
}

export async function* traceGraph<T>(
  { workflow, id, tenant, masked }: TracedGraph,
  chunks: AsyncGenerator<T>,
  isPause: (thrown: unknown) => boolean,
): AsyncGenerator<T> {
  const attributes = { "baton.run.id": id, "baton.tenant": tenant };
  const open = startSpan("invoke_workflow", workflow, attributes, getTraceScope()?.context);
  if (!open && !masked) return yield* chunks;
  await masked?.secrets.recall();
  const run = { workflow, id: id ?? "", tenant, hasSensitiveFields: true };
  const root = masked && (await openRunTrace(run, masked.listeners, masked.secrets));
  const scope = { ...(root?.scope ?? getTraceScope()), context: open?.context };
  const read = (): Promise<IteratorResult<T>> => (masked ? withoutConfig(() => chunks.next()) : chunks.next());
  let errorType: string | undefined;
  try {
    for (let chunk = await inTraceScope(scope, read); !chunk.done; chunk = await inTraceScope(scope, read))
      yield chunk.value;
  } catch (error) {
    if (!isPause(error)) errorType = classifyError(error);
    throw error;
  } finally {
    endSpan(open, {}, errorType);
    await chunks.return(undefined);
    await (errorType
      ? root?.chain.handleChainError(new Error(`The call failed with ${errorType}.`))
      : root?.chain.handleChainEnd({}));
  }
}

// A step's place in a trace, under which its models and tools appear.

import { CallbackManager, type Callbacks } from "@langchain/core/callbacks/manager";
import { errorMessage } from "../errors.js";
import { STEP_KINDS } from "../kinds.js";
import { maskCallbacks, maskContent } from "../redaction/callbacks.js";
import { MASK } from "../redaction/secrets.js";
import { type FieldRef, fieldNames } from "../state/field-refs.js";
import type { StepDefinition } from "../steps/definition.js";
import { type Execution, RunAborted } from "../steps/runtime.js";
import { mapValues, type Values } from "../values/copy.js";
import { Paused } from "../waits/wait.js";
import { getTraceScope, inTraceScope, type RunTrace, startChain, type TraceScope, withoutConfig } from "./scope.js";
import { SpanHandler } from "./span-handler.js";
import { classifyError, endSpan, type OpenSpan, startSpan } from "./spans.js";

interface Result {
  output: Values;
}

/** A step, or its undo. */
interface Traced {
  operation: "invoke_agent" | "step" | "undo";
  step: StepDefinition;
  execution: Execution;
}

/** The handlers behind `streamMode: "messages"`, which shows what an agent says to the user and no raw reply. */
export const MESSAGE_STREAMS = ["StreamMessagesHandler", "StreamProtocolMessagesHandler"];

/** Whether it is behind a stream that the caller reads, such as `streamEvents`, rather than a listener. */
export function isCallersStream({ name }: { name: string }): boolean {
  return [...MESSAGE_STREAMS, "StreamToolsHandler", "event_stream_tracer", "log_stream_tracer"].includes(name);
}

/** A step that waits, or whose run was stopped, has not failed. */
function describeStop(thrown: unknown): string | undefined {
  if (thrown instanceof Paused) return "waiting";
  return thrown instanceof RunAborted ? "interrupted" : undefined;
}

async function workInSpan<T>(open: OpenSpan, scope: TraceScope, work: () => Promise<T>): Promise<T> {
  const handler = new SpanHandler(open.context);
  const callbacks = (scope.callbacks ?? new CallbackManager()).copy([handler]);
  try {
    const result = await inTraceScope({ ...scope, callbacks, context: open.context }, work);
    endSpan(open, { "baton.status": "completed" });
    return result;
  } catch (error) {
    const status = describeStop(error);
    endSpan(open, { "baton.status": status ?? "failed" }, status ? undefined : classifyError(error));
    throw error;
  } finally {
    handler.close();
  }
}

/** No engine tells the listeners of a durable run, so its step is reported from here. */
async function reportStep<T extends Result>(
  { operation, step, execution }: Traced,
  run: RunTrace,
  enter: (callbacks: CallbackManager) => Promise<T>,
): Promise<T> {
  const { sensitive, path, read } = execution;
  const { secrets, hasSensitiveFields: isMasked } = run;
  const touches = (fieldRefs: FieldRef[]): boolean => fieldNames(fieldRefs).some((name) => sensitive.has(name));
  // A value that is yet to be written cannot be looked for, and one that is read can be reworded.
  const writesSecret = touches(step.writes);
  const holdsSecret = writesSecret || touches([...step.reads, ...step.refs]);
  const mask = <T>(value: T, withhold: boolean): T => (isMasked ? maskContent(value, secrets.all, withhold) : value);
  const showFields = (values: Values, withhold: boolean): Values => {
    secrets.learn(sensitive, [values]);
    return mapValues(values, (value, name) => (sensitive.has(name) ? MASK : mask(value, withhold)));
  };

  const inputs = Object.fromEntries(fieldNames(step.reads).map((name) => [name, read(name)]));
  const parent = run.callbacks.copy();
  parent.addMetadata({ step: path });
  const name = operation === "undo" ? `undo ${step.name}` : step.name;
  const chain = await startChain(parent, name, showFields(inputs, writesSecret));
  const child = chain.getChild();
  const callbacks = isMasked ? withoutConfig(() => maskCallbacks(child, secrets.all, holdsSecret)) : child;
  const result = await enter(callbacks).catch(async (error: unknown) => {
    const status = describeStop(error);
    if (status) await chain.handleChainEnd({ status });
    else await chain.handleChainError(mask(new Error(errorMessage(error)), holdsSecret));
    throw error;
  });
  await chain.handleChainEnd(showFields(result.output, false));
  return result;
}

/** The engine has reported the node. `given` are its config's callbacks. */
export function joinNode(given: Callbacks | undefined): CallbackManager | undefined {
  const callbacks = given && withoutConfig(() => CallbackManager.configure(given));
  if (!callbacks) return undefined;
  for (const handler of callbacks.handlers)
    if (handler instanceof SpanHandler || MESSAGE_STREAMS.includes(handler.name)) callbacks.removeHandler(handler);
  // The LangGraph server also makes messages from the events of models that lack this tag.
  callbacks.addTags(["nostream"]);
  return callbacks.handlers.length > 0 ? callbacks : undefined;
}

function addStreams(callbacks: CallbackManager, node: CallbackManager | undefined): CallbackManager {
  const joined = callbacks.copy(node?.handlers.filter(isCallersStream));
  joined.addTags(node?.inheritableTags ?? []);
  joined.addMetadata(node?.inheritableMetadata ?? {});
  return joined;
}

function traceWork<T extends Result>(traced: Traced, work: () => Promise<T>, given?: Callbacks): Promise<T> {
  const outer = getTraceScope();
  const { path, runtime } = traced.execution;
  const attributes = { "baton.step.path": path, "baton.run.id": runtime.runId };
  const open = startSpan(traced.operation, traced.step.name, attributes, outer?.context);
  if (!outer && !open && !given) return work();

  const enter = (callbacks: CallbackManager | undefined): Promise<T> =>
    open ? workInSpan(open, { ...outer, callbacks }, work) : inTraceScope({ ...outer, callbacks }, work);
  if (runtime.thread?.isMasked && outer?.run)
    return reportStep(traced, outer.run, (callbacks) => enter(addStreams(callbacks, joinNode(given))));
  if (runtime.thread || !runtime.recorder) return enter(joinNode(given));
  return outer?.run ? reportStep(traced, outer.run, enter) : enter(undefined);
}

export function traceStep<T extends Result>(
  step: StepDefinition,
  execution: Execution,
  { callbacks }: { callbacks?: Callbacks | undefined },
  work: () => Promise<T>,
): Promise<T> {
  const operation = STEP_KINDS[step.kind].work === "model" ? "invoke_agent" : "step";
  return traceWork({ operation, step, execution }, work, callbacks);
}

/** An undo is masked as its step is, since it is given what the step read and wrote. */
export function traceUndo<T extends Result>(
  step: StepDefinition,
  execution: Execution,
  inputs: Values,
  work: () => Promise<T>,
): Promise<T> {
  return traceWork({ operation: "undo", step, execution: { ...execution, read: (name) => inputs[name] } }, work);
}

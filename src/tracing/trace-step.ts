// A step's place in a trace, under which its models and tools appear.
import { errorMessage } from "../errors.js";
import { MASK } from "../redaction/secrets.js";
import { mapValues, type Values } from "../serialization/copy.js";
import { type Slot, slotNames } from "../state/slots.js";
import type { StepDefinition } from "../steps/contract.js";
import type { StepResult } from "../steps/run-step.js";
import { type Execution, RunAborted } from "../steps/runtime.js";
import { Paused } from "../waits/wait.js";
import { startChain } from "./chain.js";
import { maskContent } from "./mask.js";
import { maskCallbacks } from "./masked-handlers.js";
import { getTraceScope, inTraceScope, type RunTrace, withoutConfig } from "./scope.js";

type Work = () => Promise<StepResult>;

/** In a durable run the engine tells the listeners nothing, so the step is reported from here. */
async function reportStep(step: StepDefinition, execution: Execution, run: RunTrace, work: Work): Promise<StepResult> {
  const { sensitive, path, read } = execution;
  const { secrets } = run;
  const isMasked = run.hasSensitiveFields || sensitive.size > 0;
  const touches = (slots: Slot[]): boolean => slotNames(slots).some((name) => sensitive.has(name));
  // A value that is yet to be written cannot be looked for, and one that is read can be reworded.
  const writesSecret = touches(step.writes);
  const holdsSecret = writesSecret || touches([...step.reads, ...step.refs]);
  const mask = <T>(value: T, withhold: boolean): T => (isMasked ? maskContent(value, secrets.all, withhold) : value);
  const showFields = (values: Values, withhold: boolean): Values => {
    secrets.learn(sensitive, [values]);
    return mapValues(values, (value, name) => (sensitive.has(name) ? MASK : mask(value, withhold)));
  };

  const inputs = Object.fromEntries(slotNames(step.reads).map((name) => [name, read(name)]));
  const parent = run.callbacks.copy();
  parent.addMetadata({ step: path });
  const chain = await startChain(parent, step.name, showFields(inputs, writesSecret));
  const child = chain.getChild();
  const callbacks = isMasked ? withoutConfig(() => maskCallbacks(child, secrets.all, holdsSecret)) : child;
  const result = await inTraceScope({ callbacks, run }, work).catch(async (error: unknown) => {
    if (error instanceof Paused) await chain.handleChainEnd({ status: "waiting" });
    else if (error instanceof RunAborted) await chain.handleChainEnd({ status: "interrupted" });
    else await chain.handleChainError(mask(new Error(errorMessage(error)), holdsSecret));
    throw error;
  });
  await chain.handleChainEnd(showFields(result.output, false));
  return result;
}

export function traceStep(step: StepDefinition, execution: Execution, work: Work): Promise<StepResult> {
  const run = execution.runtime.recorder && getTraceScope()?.run;
  return run ? reportStep(step, execution, run, work) : work();
}

// What a person's step, an event or a sleep does in place of a body.
import { StepError } from "../errors.js";
import type { Values } from "../serialization/copy.js";
import { invalidValueError, parseSlots, type Slot } from "../state/slots.js";
import { DUE, type Outcome, type WaitKind, type WaitRequest, waitFor } from "../waits/wait.js";
import { type AttemptsResult, describeInputs, type StepInputs } from "./attempts.js";
import type { StepDefinition, StepWait } from "./contract.js";
import { addTurns, describeSupplied } from "./conversation.js";
import { bareHandoff, checkHandoff, type Handoff } from "./handoff.js";
import { copyInputs } from "./inputs.js";
import { maskFields } from "./review.js";
import { type Execution, type NodeExecution, recordError } from "./runtime.js";
import { callUserFunction } from "./user-function.js";

/** The writes that an answer or an event supplies. */
export function listAnsweredWrites(step: StepDefinition): Slot[] {
  return describeSupplied(step).writes.filter(({ name }) => name !== step.by);
}

export async function describeWait(
  step: StepDefinition,
  execution: Execution,
  given: StepInputs,
): Promise<WaitRequest> {
  const { question, ...rest } = await callUserFunction(
    execution,
    given.values,
    step.kind === "human" ? "question" : "wait",
    async () => {
      const described = (step.wait as StepWait).describe(copyInputs(given.values, given.refs).inputs);
      return { ...described, question: await described.question };
    },
  );
  return {
    kind: step.kind as WaitKind,
    step: execution.path,
    part: "",
    question: String(question),
    shown: maskFields(describeInputs(given), execution.sensitive, step.options.allowSensitive),
    writes: listAnsweredWrites(step),
    role: step.options.role,
    ...rest,
  };
}

/** An outcome as the step's handoff, with the name of who gave it where the step asked for that. */
export async function signOutcome({ by, state, name }: StepDefinition, outcome: Outcome): Promise<Handoff> {
  if (!by) return bareHandoff(outcome.output);
  const { value, faults } = await parseSlots(
    state.fields,
    [{ name: by, optional: false }],
    { [by]: outcome.by },
    "caller",
  );
  if (faults) throw invalidValueError("invalid_answer", `The name given with the answer to "${name}"`, faults);
  return bareHandoff({ ...outcome.output, ...value });
}

async function passDeadline(step: StepDefinition, execution: Execution, given: StepInputs): Promise<Handoff> {
  const { path, runtime } = execution;
  const fail = (code: StepError["code"], fault: string): StepError =>
    recordError(runtime, new StepError(code, path, `Step "${path}" failed: ${fault}`));
  const otherwise = step.wait?.otherwise;
  if (!otherwise) {
    const what = step.kind === "event" ? "no event came" : "nobody answered";
    throw fail(
      "timeout",
      `${what} before its deadline. Resume the run to wait again, or give the deadline an "otherwise".`,
    );
  }
  const returned = await callUserFunction(execution, given.values, "otherwise", () =>
    otherwise(copyInputs(given.values, given.refs).inputs),
  );
  const { value, faults } = await checkHandoff(
    { ...step, writes: step.writes.filter(({ name }) => name !== step.by) },
    returned,
  );
  if (faults) throw fail("contract_violation", `what "otherwise" gave does not fit its contract. ${faults.join(" ")}`);
  if (value.status !== "completed") throw fail("timeout", value.reason ?? "its deadline passed.");
  const output: Values = step.by ? { ...value.output, [step.by]: "deadline" } : value.output;
  return { ...value, output };
}

export async function runWaitingStep(
  step: StepDefinition,
  execution: NodeExecution,
  given: StepInputs,
): Promise<AttemptsResult> {
  const outcome = await waitFor(execution.task.waits, await describeWait(step, execution, given));
  const handoff = outcome === DUE ? await passDeadline(step, execution, given) : await signOutcome(step, outcome);
  const executor = outcome === DUE ? "timer" : (step.kind as "human" | "event");
  return {
    handoff: {
      ...(execution.contested.length > 0 && { confidence: 1 }),
      ...(await addTurns(step, execution, handoff)),
    },
    metadata: { executor, attempts: 1 },
  };
}

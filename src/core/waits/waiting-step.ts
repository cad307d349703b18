// What a person's step, an event or a sleep does in place of a body.

import { addTurns, describeSupplied } from "../conversation/turns.js";
import { errorMessage, StepError } from "../errors.js";
import { describeSilence, isQuestion, type WaitKind } from "../kinds.js";
import { maskFields } from "../redaction/sensitive.js";
import { type FieldRef, invalidValueError, parseFields } from "../state/field-refs.js";
import type { AttemptsResult } from "../steps/attempts.js";
import type { StepDefinition, StepWait } from "../steps/definition.js";
import { bareHandoff, checkHandoff, type Handoff } from "../steps/handoff.js";
import { callUserFunction, copyInputs, describeInputs } from "../steps/inputs.js";
import { type Execution, type NodeExecution, recordError, type StepInputs } from "../steps/runtime.js";
import type { Values } from "../values/copy.js";
import { BY_DEADLINE } from "./deadline.js";
import { listNames } from "./signers.js";
import { DUE, type Outcome, type WaitRequest, waitFor } from "./wait.js";

/** The writes that an answer or an event supplies. */
export function listAnsweredWrites(step: StepDefinition): FieldRef[] {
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
  const all = { ...given.values, ...given.refs };
  const omitUnshown = (values: Values): Values =>
    Object.fromEntries(Object.entries(values).filter(([name]) => !step.notBy?.unshown.includes(name)));
  return {
    kind: step.kind as WaitKind,
    step: execution.path,
    part: "",
    question: String(question),
    shown: maskFields(omitUnshown(describeInputs(given)), execution.sensitive, step.options.allowSensitive),
    writes: listAnsweredWrites(step),
    given: omitUnshown(all),
    ...(step.notBy && { notBy: listNames(step.notBy.fields.map((name) => all[name])) }),
    role: step.options.role,
    ...rest,
  };
}

/** An outcome as the step's handoff, with the name of who gave it where the step asked for that. */
export async function signOutcome({ by, state, name }: StepDefinition, outcome: Outcome): Promise<Handoff> {
  if (!by) return bareHandoff(outcome.output);
  const { value, faults } = await parseFields(
    state.fields,
    [{ name: by, optional: false }],
    { [by]: outcome.by },
    "caller",
  );
  if (faults) throw invalidValueError("invalid_answer", `The name given with the answer to "${name}"`, faults);
  return bareHandoff({ ...outcome.output, ...value });
}

async function passDeadline(step: StepDefinition, execution: NodeExecution, given: StepInputs): Promise<Handoff> {
  const { path, runtime } = execution;
  const fail = (code: StepError["code"], fault: string): StepError =>
    recordError(runtime, new StepError(code, path, `Step "${path}" failed: ${fault}`));
  const otherwise = step.wait?.otherwise;
  if (!otherwise) {
    const what = describeSilence(step.kind as WaitKind);
    if (step.options.onError === "continue") {
      const reason = `${what} before its deadline.`;
      return { ...bareHandoff({}), status: "failed", reason, openIssues: [fail("timeout", reason).message] };
    }
    await execution.task.waits.restart?.();
    throw fail(
      "timeout",
      `${what} before its deadline. Resume the run to wait again, or give the deadline an "otherwise".`,
    );
  }
  const returned = await callUserFunction(execution, given.values, "otherwise", () =>
    otherwise(copyInputs(given.values, given.refs).inputs),
  );
  const { value, faults } = await checkHandoff(
    { ...describeSupplied(step), writes: listAnsweredWrites(step) },
    returned,
  );
  if (faults) throw fail("contract_violation", `what "otherwise" gave does not fit its contract. ${faults.join(" ")}`);
  if (value.status !== "completed") throw fail("timeout", value.reason ?? "its deadline passed.");
  const { output } = await signOutcome(step, { by: BY_DEADLINE, output: value.output }).catch((error) => {
    throw fail("contract_violation", errorMessage(error));
  });
  return { ...value, output };
}

export async function runWaitingStep(
  step: StepDefinition,
  execution: NodeExecution,
  given: StepInputs,
): Promise<AttemptsResult> {
  const outcome = await waitFor(execution.task.waits, await describeWait(step, execution, given));
  const handoff = outcome === DUE ? await passDeadline(step, execution, given) : await signOutcome(step, outcome);
  const executor = outcome === DUE ? "timer" : isQuestion({ kind: step.kind as WaitKind }) ? "human" : "event";
  const { by, reused, reusedFrom }: Partial<Outcome> = outcome === DUE ? {} : outcome;
  return {
    handoff: {
      ...(execution.contested.length > 0 && { confidence: 1 }),
      ...(await addTurns(step, execution, handoff)),
    },
    metadata: { executor, attempts: 1, ...(executor === "event" && { by }), ...(reused && { reused, reusedFrom }) },
  };
}

// Runs one step alone, as a unit test does.

import { randomUUID } from "node:crypto";
import { z } from "zod";
import { addTurns, describeSupplied } from "../conversation/turns.js";
import { MODEL, type Model } from "../model.js";
import { ANY, checkOptions, type Rules, SIGNAL, TEXT } from "../options.js";
import { findSensitiveFields } from "../redaction/sensitive.js";
import { BUILT_IN_READS, type Fields, findField } from "../state/field.js";
import { type FieldRef, parseSupplied } from "../state/field-refs.js";
import type { Values } from "../values/copy.js";
import { hasTransform } from "../values/schema.js";
import { parseAnswer } from "../waits/answers.js";
import { describeWait, signOutcome } from "../waits/waiting-step.js";
import { runAttempts } from "./attempts.js";
import type { StepDefinition } from "./definition.js";
import { refuseInsideTool } from "./delegation.js";
import type { Handoff } from "./handoff.js";
import { assertValidStep } from "./problems.js";
import { readInputs } from "./run-step.js";
import { type Execution, parseContext } from "./runtime.js";
import type { Engine } from "./task.js";

export interface InvokeOptions<Context = unknown> {
  model?: Model;
  context?: Context;
  signal?: AbortSignal;
  /** For a person's step: the answer, and who gave it. */
  answer?: unknown;
  by?: string;
}

const OPTIONS: Rules<InvokeOptions> = { model: MODEL, context: ANY, signal: SIGNAL, answer: ANY, by: TEXT };

/** Inputs are what a step would read, so a schema that transforms has already run on them. */
function asRead(fields: Fields, fieldRefs: FieldRef[]): Fields {
  const entries = fieldRefs.map(({ name }) => {
    const field = findField(fields, name) ?? {
      layer: "fact",
      schema: z.unknown(),
      merge: undefined,
      sensitive: false,
    };
    return [
      name,
      hasTransform(field.schema) && field.layer !== "conversation" ? { ...field, schema: z.unknown() } : field,
    ];
  });
  return Object.fromEntries(entries);
}

export async function invokeStep(
  engine: Engine,
  step: StepDefinition,
  inputs: unknown,
  options: InvokeOptions = {},
): Promise<Handoff> {
  refuseInsideTool(step.name);
  assertValidStep(step);
  checkOptions("invoke", options, OPTIONS);
  const { name, state } = step;
  const fieldRefs = [...step.reads, ...step.refs].map((fieldRef) =>
    BUILT_IN_READS.includes(fieldRef.name) ? { ...fieldRef, optional: true } : fieldRef,
  );
  const given = await parseSupplied(
    asRead(state.fields, fieldRefs),
    fieldRefs,
    inputs ?? {},
    "invalid_input",
    `The input to "${name}"`,
  );
  const values: Values = { tenant: "default", decisions: [], openIssues: [], previousOutputs: [], ...given };
  const context = await parseContext(state.context, options.context);
  const execution: Execution = {
    path: name,
    runtime: { engine, tenant: values.tenant as string, model: options.model, context, signal: options.signal },
    read: (field) => values[field],
    sensitive: findSensitiveFields(state.fields),
    contested: [],
    seed: randomUUID(),
  };
  const gathered = await readInputs(step, execution);
  if (!step.body) {
    const wait = await describeWait(step, execution, gathered);
    const answer = step.kind === "sleep" ? {} : options.answer;
    const outcome = await parseAnswer(describeSupplied(step), wait, answer, options.by);
    return addTurns(step, execution, await signOutcome(step, outcome));
  }
  const { handoff, error, declined } = await runAttempts(step, step.body, execution, gathered);
  if (error && !declined) throw error;
  return handoff;
}

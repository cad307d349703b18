// Runs today's step on one past case. It has no recorder and no task, so it can neither store nor ask.

import { randomUUID } from "node:crypto";
import { StepError } from "../../../core/errors.js";
import type { Model } from "../../../core/model.js";
import { parseField } from "../../../core/redaction/sensitive.js";
import { findField } from "../../../core/state/field.js";
import type { FieldRef } from "../../../core/state/field-refs.js";
import { runAttempts } from "../../../core/steps/attempts.js";
import type { Body, StepDefinition } from "../../../core/steps/definition.js";
import type { TokenUse } from "../../../core/steps/recorder.js";
import { readInputs } from "../../../core/steps/run-step.js";
import type { Execution, Runtime } from "../../../core/steps/runtime.js";
import type { Values } from "../../../core/values/copy.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import type { Case } from "./cases.js";
import { RecordedCalls } from "./recorded-calls.js";
import type { Subject } from "./subject.js";

export type CaseResult = { tokens?: TokenUse | undefined } & (
  | { output: Values; failure?: undefined }
  | { failure: { code: string; message: string } }
);

/** Whether today's schema has yet to see a held value. What a transform has made cannot be parsed again. */
function needsParsing({ definition }: Subject, { visit, result }: Case, name: string): boolean {
  const [then, now] = [visit.spec.fields[name], definition.spec.fields[name]];
  const list = visit.scope.get(name, visit.index)?.itemOf;
  if (list && !Object.hasOwn(result.input, name)) return !(now?.transforms && visit.spec.fields[list]?.transforms);
  return !then?.transforms && then?.schema !== now?.schema;
}

async function readHeld(subject: Subject, past: Case): Promise<Values> {
  const { definition, without } = subject;
  const { path } = past.visit;
  const values: Values = {};
  for (const [name, value] of Object.entries(past.held)) {
    if (without.includes(name) || value === undefined) continue;
    values[name] = value;
    const field = findField(definition.fields, name);
    if (!field || !needsParsing(subject, past, name)) continue;
    const parsed = await parseField(name, { ...field, sensitive: definition.sensitive.has(name) }, value);
    const message = `Step "${path}" reads "${name}", and what the run held does not fit its schema today.`;
    if (parsed.faults) throw new StepError("contract_violation", path, `${message} ${parsed.faults.join(" ")}`);
    values[name] = parsed.value;
  }
  return values;
}

/** A withheld read is absent, default and all; a withheld conversation is empty. No failure is tolerated. */
function adaptStep({ step, without }: Subject): StepDefinition {
  const isGiven = ({ name }: FieldRef): boolean => !without.includes(name) || name === step.conversation?.field;
  const { onError: _, ...options } = step.options;
  return { ...step, reads: step.reads.filter(isGiven), refs: step.refs.filter(isGiven), options };
}

/** Whether the run went on past the same failure, under `onError: "continue"`. */
function failedAlike({ result, visit }: Case, { step }: Subject, { code }: StepError): boolean {
  const wasTolerated = result.status === "failed" && step.options.onError === "continue";
  return wasTolerated && filterEntries(visit.entries, "error").at(-1)?.code === code;
}

/** `model` wins over the step's own, which wins over the runtime's. */
export async function runCase(subject: Subject, past: Case, shared: Runtime, model?: Model): Promise<CaseResult> {
  const step = adaptStep(subject);
  const replay = new RecordedCalls(past.loadEntries, model);
  try {
    const values = await readHeld(subject, past);
    const execution: Execution = {
      path: past.visit.path,
      runtime: { ...shared, model: model ?? shared.model, runId: past.runId, secrets: past.secrets, replay },
      read: (name) => (Object.hasOwn(values, name) ? values[name] : undefined),
      sensitive: subject.definition.sensitive,
      contested: subject.contested,
      origins: subject.origins,
      // Under the run's own key, a service would give back what it did then.
      seed: randomUUID(),
    };
    const given = await readInputs(step, execution);
    const { handoff, metadata, error } = await runAttempts(step, step.body as Body, execution, given);
    const { tokens } = metadata;
    if (!error) return { tokens, output: handoff.output };
    if (!replay.hasDiverged && failedAlike(past, subject, error)) return { tokens, output: past.result.output };
    return { tokens, failure: { code: replay.hasDiverged ? "diverged" : error.code, message: error.message } };
  } catch (error) {
    if (!(error instanceof StepError)) throw error;
    return { failure: { code: error.code, message: error.message } };
  }
}

// Faults that a step has on its own, wherever it stands in a flow.

import { conversationProblems } from "../conversation/turns.js";
import { DefinitionError, type Problem } from "../errors.js";
import { STEP_KINDS } from "../kinds.js";
import { optionFaults, type Rules } from "../options.js";
import type { SensitiveFields } from "../redaction/sensitive.js";
import { findSensitiveFields } from "../redaction/sensitive.js";
import { BUILT_IN_READS, type Fields, findField } from "../state/field.js";
import { fieldNames } from "../state/field-refs.js";
import { describeType, didYouMean } from "../text/wording.js";
import type { StepDefinition } from "./definition.js";

export function invalidOption(step: string, fault: string, fix: string): Problem {
  return { code: "invalid_option", step, message: `Step "${step}" ${fault}.`, fix };
}

export function nameProblems(name: string): Problem[] {
  if (typeof name === "string" && /^(?!__)[^/[\]|:\p{Cc}]+$/u.test(name)) return [];
  return [
    invalidOption(
      String(name),
      "has a name that cannot be used in a path",
      'Choose one with none of / [ ] | : and no leading "__".',
    ),
  ];
}

export function optionProblems(step: string, options: unknown, rules: Rules): Problem[] {
  const word = (option: string, value: unknown): string =>
    typeof value === "number" ? `has ${option} set to ${value}` : `has ${describeType(value)} as its ${option}`;
  return optionFaults(options, rules, word).map(([fault, fix]) => invalidOption(step, fault, fix));
}

/** `verb` completes `Step "x" … "field"`; with no step, the workflow is the subject. Only a read may name a built-in. */
export function unknownFields(
  fields: Fields,
  step: string | undefined,
  verb: string,
  names: readonly string[],
): Problem[] {
  const known = [...Object.keys(fields), ...(verb === "reads" ? BUILT_IN_READS : [])];
  return names
    .filter((name) => !(findField(fields, name) || known.includes(name)))
    .map((field) => ({
      code: "unknown_field",
      ...(step !== undefined && { step }),
      field,
      message: `${step === undefined ? "The workflow" : `Step "${step}"`} ${verb} "${field}", which is not a field of the state.`,
      fix: `Declare it in defineState, or correct the name.${didYouMean(field, known)}`,
    }));
}

function ownProblems(step: StepDefinition): Problem[] {
  const problems = conversationProblems(step);
  return problems.length > 0 ? problems : (step.problems?.() ?? []);
}

export function stepProblems(step: StepDefinition, fields: Fields, sensitive: SensitiveFields): Problem[] {
  const { name, kind, reads, refs, writes, options } = step;
  const allowed = options.allowSensitive ?? [];
  const unknown = [...new Set([fields, step.state.fields])].flatMap((known) => [
    ...unknownFields(known, name, "reads", fieldNames(reads)),
    ...unknownFields(known, name, "refers to", fieldNames(refs)),
    ...unknownFields(known, name, "writes", fieldNames(writes)),
    ...unknownFields(known, name, "allows", allowed),
  ]);
  const { shownTo } = STEP_KINDS[kind];
  const exposed = fieldNames([...reads, ...refs]).filter(
    (field) => shownTo && sensitive.has(field) && !allowed.includes(field) && !step.notBy?.unshown.includes(field),
  );
  return [
    ...optionProblems(name, options, step.rules),
    ...unknown,
    ...exposed.map(
      (field): Problem => ({
        code: "sensitive_read",
        step: name,
        field,
        message: `Step "${name}" would show the sensitive field "${field}" to ${shownTo}.`,
        fix: `Remove it from the step, or add allowSensitive: ["${field}"].`,
      }),
    ),
    ...(unknown.length === 0 ? ownProblems(step) : []),
  ];
}

/** Outside a workflow, only a field's own mark is known. */
export function findUntrustedRead({ state, reads, refs }: StepDefinition): string | undefined {
  const marked = [...reads, ...refs].find(({ name }) => findField(state.fields, name)?.untrusted);
  return marked && `"${marked.name}"`;
}

/** For a step that is used outside `workflow()`. */
export function assertValidStep(step: StepDefinition): void {
  const { fields } = step.state;
  const problems = [...nameProblems(step.name), ...stepProblems(step, fields, findSensitiveFields(fields))];
  if (problems.length === 0) problems.push(...(step.guard?.problems(step.name, findUntrustedRead(step)) ?? []));
  if (problems.length > 0) throw new DefinitionError(`Step "${step.name}"`, problems);
}

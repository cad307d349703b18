// Whether what a run waits for, and what it has been sent, still mean the same under changed code.

import { findDefinition, findStep, getAnswerRules, type WorkflowDefinition } from "../../core/flow/definition.js";
import { findNode, findSpec } from "../../core/flow/paths.js";
import { listNodes, listRivals, nameInPath, type WorkflowSpec } from "../../core/flow/spec.js";
import type { WaitKind } from "../../core/kinds.js";
import { STEP_KINDS, WAIT_KINDS } from "../../core/kinds.js";
import type { Field } from "../../core/state/field.js";
import { type FieldRef, fieldNames } from "../../core/state/field-refs.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import { fingerprint } from "../../core/values/codec.js";
import type { Values } from "../../core/values/copy.js";
import type { JsonSchema } from "../../core/values/json.js";
import { hasUnlistedRules } from "../../core/values/schema.js";
import { buildAnswerSchema } from "../../core/waits/answers.js";
import { hasSubject } from "../../core/waits/define-steps.js";
import type { SentEvent } from "../../core/waits/wait.js";
import { listAnsweredWrites } from "../../core/waits/waiting-step.js";
import type { StoredWait } from "../storage/waits/wait-rows.js";
import { Changed } from "./changed-flow.js";
import { findMisfit, findValueFault } from "./stored-values.js";
import { isAsWide } from "./widening.js";

/** `old` is the spec under which the run last went on. */
export interface Deploy {
  definition: WorkflowDefinition;
  old: WorkflowSpec;
}

/** A deploy as it is at one path, which may be inside a call. */
interface Place extends Deploy {
  path: string;
  step: StepDefinition | undefined;
}

function findPlace({ definition, old }: Deploy, path: string): Place {
  const step = findStep(definition, path);
  const { fields } = getAnswerRules(definition, path);
  return {
    path,
    step,
    definition: { ...(findDefinition(definition, path) ?? definition), fields },
    old: findSpec(old, path) ?? old,
  };
}

/** The fields that an open wait's outcome may set. A deploy may have added some since it began. */
export function listWritesNow(step: StepDefinition | undefined, kind: WaitKind, stored: FieldRef[] = []): FieldRef[] {
  if (!step || kind === "tool" || kind === "conflict") return stored;
  return kind === "review" ? step.writes : listAnsweredWrites(step);
}

/** The fields that a person is shown at this path, and those that the step there writes, each with its schema. */
function describeContract(
  { flow, fields }: WorkflowSpec,
  path: string,
): Record<"reads" | "writes", Map<string, string>> {
  const node = listNodes(flow).find(({ name }) => name === nameInPath(path));
  const writes = node?.type === "step" ? node.writes : [];
  const shown =
    node?.type === "repeat" || (node?.type === "step" && STEP_KINDS[node.kind].shownTo === "a person")
      ? node.reads
      : [];
  return {
    // Whether what was shown still fits is checked with the other stored values.
    reads: new Map(fieldNames(shown).map((name) => [name, ""])),
    writes: new Map(writes.map(({ name, optional }) => [name, `${optional} ${fields[name]?.schema}`])),
  };
}

function listChanges({ old, definition, path }: Place, side: "reads" | "writes"): string[] {
  const [was, is] = [describeContract(old, path)[side], describeContract(definition.spec, path)[side]];
  return [...was.keys(), ...is.keys()].filter((name) => was.get(name) !== is.get(name));
}

/** What an answer's schema asks of one field. */
function findProperty(kind: WaitKind, root: JsonSchema, field: string): { part?: JsonSchema; required: boolean } {
  type Form = { properties?: Record<string, Form>; required?: string[] };
  const edit = ((root.oneOf ?? root.anyOf ?? []) as Form[]).find(({ properties }) => properties?.output);
  const form = kind === "review" ? edit?.properties?.output : (root as Form);
  const key = kind === "conflict" ? "value" : field;
  return { part: form?.properties?.[key], required: !!form?.required?.includes(key) };
}

/** Whether the new code takes every value of this field that the stored question asked for. */
function isWidened({ definition: { fields, spec }, old, step }: Place, wait: StoredWait, field: string): boolean {
  const root = buildAnswerSchema(fields, { ...wait, writes: listWritesNow(step, wait.kind, wait.writes) });
  const [was, is] = [findProperty(wait.kind, wait.schema, field), findProperty(wait.kind, root, field)];
  if (is.required && !was.required) return false;
  if (!was.part || !is.part) return !was.part;
  // The schema has changed, and its JSON has not: a refinement may have been added.
  const isUnseen =
    old.fields[field]?.schema !== spec.fields[field]?.schema &&
    fingerprint([was.part, wait.schema.$defs]) === fingerprint([is.part, root.$defs]);
  if (isUnseen && hasUnlistedRules((fields[field] as Field).schema)) return false;
  return isAsWide({ part: is.part, root }, { part: was.part, root: wait.schema });
}

function describeChange({ path }: Place, kind: WaitKind, change: string): Changed {
  return new Changed(`the open ${WAIT_KINDS[kind].noun} at "${path}" ${change}`);
}

async function checkConflict(place: Place, wait: StoredWait): Promise<void> {
  const { definition, old } = place;
  const { part: field, outcome } = wait;
  const [was, is] = [old.fields[field], definition.spec.fields[field]];
  if (was?.merge === is?.merge) {
    if (was?.schema === is?.schema) return;
    if (
      outcome ? !(await findValueFault(definition, field, outcome.output[field], old)) : isWidened(place, wait, field)
    )
      return;
  }
  throw describeChange(place, "conflict", `has changed in how it merges "${field}"`);
}

/** The engine would run the body that the step now has, or wait for something that can never come. */
function checkKind(place: Place, { kind, event }: StoredWait): void {
  const { step } = place;
  if (step?.kind !== kind || step.replaced)
    throw describeChange(
      place,
      kind,
      kind === "human" ? "is no longer put to a person" : "is now another kind of step",
    );
  if (event && hasSubject(step) !== (event.subject !== undefined))
    throw describeChange(place, kind, `has ${hasSubject(step) ? "gained" : "lost"} its subject`);
}

/** For a wait whose outcome the run has not yet acted on. */
export async function checkWait(deploy: Deploy, wait: StoredWait): Promise<void> {
  const { kind, step: path, open, outcome } = wait;
  const place = findPlace(deploy, path);
  if (kind === "conflict") return checkConflict(place, wait);
  const rivals = wait.race && listRivals(findNode(deploy.definition.spec, wait.race.step));
  if (rivals?.every(([, { name }]) => name !== nameInPath(path)))
    throw describeChange(place, kind, `begins no case of "${wait.race?.step}" in the new code`);
  if (kind !== "review") checkKind(place, wait);
  const [read] = listChanges(place, "reads");
  if (read) throw describeChange(place, kind, `has changed in how it reads "${read}"`);
  const narrowed = open && listChanges(place, "writes").find((field) => !isWidened(place, wait, field));
  if (narrowed) throw describeChange(place, kind, `has changed in how it writes "${narrowed}"`);
  if (outcome) await checkOutput(deploy, path, kind, outcome.output, kind === "review");
}

/** For an answer, an event or a draft that the step at this path has yet to write. A reviewer's edit is `partial`. */
export async function checkOutput(
  deploy: Deploy,
  path: string,
  kind: WaitKind,
  output: Values,
  partial = false,
): Promise<void> {
  const place = findPlace(deploy, path);
  if (listChanges(place, "writes").length === 0) return;
  const writes = listWritesNow(place.step, kind).map((fieldRef) => ({
    ...fieldRef,
    optional: fieldRef.optional || partial,
  }));
  const misfit = await findMisfit(place.definition, writes, output, place.old);
  if (!misfit) return;
  if (kind !== "event") throw describeChange(place, kind, `has changed in how it writes "${misfit}"`);
  throw new Changed(`an event that was sent to "${path}" does not fit how it now writes "${misfit}"`);
}

/** For an event that came early. */
export async function checkKeptEvent(deploy: Deploy, { name, subject, output }: SentEvent): Promise<void> {
  const { step } = findPlace(deploy, name);
  if (step?.kind !== "event") return;
  if (hasSubject(step) !== (subject !== undefined))
    throw new Changed(`"${name}" has gained or lost its subject, and would never take an event that it was sent`);
  await checkOutput(deploy, name, "event", output);
}

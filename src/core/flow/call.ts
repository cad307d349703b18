// A call to another workflow: its spec, and the checks on what crosses between the two states.
import { isConversation } from "../conversation/field.js";
import type { Problem } from "../errors.js";
import { type Field, type Fields, findField } from "../state/field.js";
import { type FieldRef, fieldNames, parseFieldRef } from "../state/field-refs.js";
import type { ReadValues } from "../steps/contract.js";
import { parseFieldRefs } from "../steps/definition.js";
import { invalidOption, optionProblems, unknownFields } from "../steps/problems.js";
import { areDisjoint } from "../steps/shared-step.js";
import { describeType, didYouMean, quoted } from "../text/wording.js";
import { isPlainObject, mapValues } from "../values/copy.js";
import { toJsonSchema } from "../values/json.js";
import { anywhere, hasDefault, mayBeOmitted, zodDefinition } from "../values/schema.js";
import { findCalled, type WorkflowDefinition } from "./definition.js";
import { CALL_OPTIONS, type CallElement } from "./elements.js";
import type { CallSpec, WorkflowSpec } from "./spec.js";

type Side = Pick<WorkflowDefinition, "fields" | "sensitive">;

const NO_WORKFLOW: WorkflowSpec = { name: "", fields: {}, input: [], result: [], flow: [] };

function parseWiring(map: unknown): Record<string, FieldRef> {
  return isPlainObject(map) ? mapValues(map, (from) => parseFieldRef(String(from))) : {};
}

export function buildCallSpec(element: CallElement, node: string, fields: Fields): CallSpec {
  const { name, options } = element;
  const workflow = findCalled(element)?.spec ?? NO_WORKFLOW;
  const [input, result] = [parseWiring(options.input), parseWiring(options.result)];
  const mayLack = ({ name }: FieldRef): boolean =>
    workflow.result.some((fieldRef) => fieldRef.name === name && fieldRef.optional) &&
    !workflow.fields[name]?.hasDefault;
  const writes = Object.entries(result).map(([to, from]) => ({ name: to, optional: from.optional || mayLack(from) }));
  // A write adds to a conversation, and so depends on what it held.
  const extended = fieldNames(writes).filter((field) => isConversation(fields, field));
  const sources = Object.values(input).map(({ name, optional }) => (optional ? `${name}?` : name));
  const reads = parseFieldRefs([...sources, ...extended]);
  return { type: "call", name, node, reads, writes, input, result, workflow };
}

/** Such a schema takes more than its JSON Schema says. */
const isLenient = anywhere((schema) => {
  const def = zodDefinition(schema);
  const preprocesses = def.type === "pipe" && zodDefinition(def.in).type === "transform";
  return preprocesses || def.type === "catch" || ("coerce" in def && def.coerce === true);
});

function cannotFit(from: Field, to: Field): boolean {
  if (from.schema === to.schema || isLenient(to.schema)) return false;
  return areDisjoint(toJsonSchema(from.schema, "output"), toJsonSchema(to.schema, "input"));
}

/** `crossing` says what the step does, as in `Step "kyc" gives "id" to the input "personId" of "kyc"`. */
function boundaryProblems(
  step: string,
  transfer: string,
  [giver, from]: [Side, string],
  [taker, to]: [Side, string],
): Problem[] {
  const [source, target] = [findField(giver.fields, from), findField(taker.fields, to)];
  if (!source || !target) return [];
  const problems: Problem[] = [];
  if (cannotFit(source, target)) {
    const fix = "Map a field of the same type, or convert the value in a step.";
    problems.push({
      code: "field_mismatch",
      step,
      field: to,
      message: `${transfer}, and their schemas disagree.`,
      fix,
    });
  }
  if (giver.sensitive.has(from) && !taker.sensitive.has(to)) {
    const message = `${transfer}, which would put a sensitive value in a field that is not sensitive.`;
    const fix = `Declare the receiving field "${to}" with { sensitive: true }.`;
    problems.push({ code: "sensitive_read", step, field: from, message, fix });
  }
  return problems;
}

function unlistedProblems(step: string, child: WorkflowSpec, side: "input" | "result", names: string[]): Problem[] {
  const known = fieldNames(child[side]);
  const listed = known.length > 0 ? `Its ${side} has ${quoted(known)}.` : `Its ${side} is empty.`;
  return names
    .filter((field) => !known.includes(field))
    .map((field) => ({
      code: "unknown_field",
      step,
      field,
      message: `Step "${step}" maps "${field}", which is not in the ${side} of the workflow "${child.name}".`,
      fix: `${listed} In both maps the key is the field that receives.${didYouMean(field, known)}`,
    }));
}

function missingInputProblems({ name: step, input }: CallSpec, fields: Fields, child: WorkflowDefinition): Problem[] {
  return child.spec.input.flatMap(({ name: field, optional }): Problem[] => {
    if (optional || mayBeOmitted((child.fields[field] as Field).schema)) return [];
    const from = Object.hasOwn(input, field) ? input[field] : undefined;
    const source = from && findField(fields, from.name);
    if (from && (!from.optional || !source || hasDefault(source.schema))) return [];
    const needs = `the input "${field}", which the workflow "${child.spec.name}" needs`;
    const [fault, fix] = from
      ? [`gives "${from.name}?", which may have no value, to ${needs}`, 'Remove the "?", or make that input optional.']
      : [`does not give ${needs}`, `Add it to the call's input, as { ${field}: "field" }.`];
    return [{ code: "missing_producer", step, field, message: `Step "${step}" ${fault}.`, fix }];
  });
}

export function callProblems(element: CallElement, parent: Side): Problem[] {
  const { name, options } = element;
  const child = findCalled(element);
  const node = buildCallSpec(element, name, parent.fields);
  const own = [
    ...optionProblems(name, options, CALL_OPTIONS),
    ...unknownFields(parent.fields, name, "reads", fieldNames(node.reads)),
    ...unknownFields(parent.fields, name, "writes", fieldNames(node.writes)),
  ];
  if (!child) {
    const fix = "Pass what workflow() gave, before compile(). An undefined one is often a circular import.";
    return [...own, invalidOption(name, `has ${describeType(options.workflow)} as its workflow`, fix)];
  }
  const ofChild = `of the workflow "${child.spec.name}"`;
  return [
    ...own,
    ...unlistedProblems(name, child.spec, "input", Object.keys(node.input)),
    ...unlistedProblems(name, child.spec, "result", fieldNames(Object.values(node.result))),
    ...missingInputProblems(node, parent.fields, child),
    ...Object.entries(node.input).flatMap(([to, { name: from }]) =>
      boundaryProblems(
        name,
        `Step "${name}" gives "${from}" to the input "${to}" ${ofChild}`,
        [parent, from],
        [child, to],
      ),
    ),
    ...Object.entries(node.result).flatMap(([to, { name: from }]) =>
      boundaryProblems(
        name,
        `Step "${name}" writes the result "${from}" ${ofChild} to "${to}"`,
        [child, from],
        [parent, to],
      ),
    ),
  ];
}

// The same checks, as the compiler makes them.

type Wiring = Record<string, string>;
type Bare<Spec> = Spec extends `${infer Name}?` ? Name : Spec;
type RequiredKeys<T> = { [K in keyof T]-?: Record<never, never> extends Pick<T, K> ? never : K }[keyof T];
type SchemaOf<F extends Fields, K> = K extends keyof F ? F[K]["schema"] : never;

/** A field that both states declare with one schema crosses as it is, whatever that schema transforms. */
type Fits<Value, Wanted, From, To> = [Value] extends [Wanted] ? true : [From, To] extends [To, From] ? true : false;

type InputFault<
  F extends Fields,
  Child extends Fields,
  Input,
  K extends string,
  From extends string,
> = K extends keyof Input
  ? Bare<From> extends infer Name extends keyof ReadValues<F, Bare<From>>
    ? Fits<ReadValues<F, Bare<From>>[Name], Input[K], SchemaOf<F, Name>, SchemaOf<Child, K>> extends true
      ? never
      : `"${Bare<From>}" does not fit the type of the workflow's input "${K}"`
    : `"${Bare<From>}" is not a field of the state`
  : `"${K}" is not an input of the workflow`;

type InputFaults<F extends Fields, Child extends Fields, Input, I extends Wiring> =
  | { [K in keyof I & string]: InputFault<F, Child, Input, K, I[K]> }[keyof I & string]
  | `the workflow needs the input "${Exclude<RequiredKeys<Input>, keyof I> & string}"`;

type ResultFault<
  F extends Fields,
  Child extends Fields,
  Result,
  K extends string,
  From extends string,
> = K extends keyof F
  ? From extends keyof Result
    ? Fits<Required<Result>[From], F[K]["schema"]["_zod"]["input"], SchemaOf<Child, From>, SchemaOf<F, K>> extends true
      ? never
      : `the workflow's result "${From}" does not fit the type of "${K}"`
    : `"${From}" is not a result of the workflow`
  : `"${K}" is not a field of the state`;

type ResultFaults<F extends Fields, Child extends Fields, Result, R extends Wiring> = {
  [K in keyof R & string]: ResultFault<F, Child, Result, K, Bare<R[K]>>;
}[keyof R & string];

/** No map is also a sentence, so the compiler's error quotes it. A map whose keys are unknown is left to `workflow()`. */
type Checked<Map, Faults> = Map & (string extends keyof Map ? unknown : [Faults] extends [never] ? unknown : Faults);

export interface CallMaps<F extends Fields, Child extends Fields, Input, Result, I extends Wiring, R extends Wiring> {
  /** `{ theirInput: "ourField" }`. `"ourField?"` gives nothing when the field has no value. */
  input: Checked<I, NoInfer<InputFaults<F, Child, Input, I>>>;
  /** `{ ourField: "theirResult" }`. */
  result: Checked<R, NoInfer<ResultFaults<F, Child, Result, R>>>;
}

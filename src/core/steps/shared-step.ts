// A step in the flow of another state than the one that defined it. A value must then fit both states' schemas.

import { z } from "zod";
import { type Problem, StepError } from "../errors.js";
import { type Field, type Fields, findField, readDefault } from "../state/field.js";
import { type FieldRef, fieldNames } from "../state/field-refs.js";
import type { Values } from "../values/copy.js";
import { type JsonSchema, schemaFingerprint, toJsonSchema } from "../values/json.js";
import { parseValue } from "../values/parse.js";
import { hasTransform } from "../values/schema.js";
import type { StepDefinition } from "./definition.js";
import { readFields } from "./inputs.js";
import { type Execution, recordError } from "./runtime.js";

const SHARE_THE_FIELD = "Declare the field once and use it in both states, or define the step on the workflow's state.";

/** The fields among these that the two states declare with different schemas. */
function listDiffering(fieldRefs: FieldRef[], own: Fields, host: Fields): [name: string, own: Field, host: Field][] {
  return fieldNames(fieldRefs).flatMap((name): [string, Field, Field][] => {
    const [mine, theirs] = [findField(own, name), findField(host, name)];
    return mine && theirs && mine.schema !== theirs.schema ? [[name, mine, theirs]] : [];
  });
}

/** Whether no value can fit both. What JSON Schema cannot tell is left to the run. */
export function areDisjoint(one: JsonSchema, other: JsonSchema): boolean {
  for (const [union, rest] of [[one, other] as const, [other, one] as const]) {
    const members = (union.anyOf ?? union.oneOf) as JsonSchema[] | undefined;
    if (members) return members.every((member) => areDisjoint(member, rest));
  }
  const exclude = (list: (json: JsonSchema) => unknown[]): boolean => {
    const [some, others] = [list(one), new Set(list(other))];
    return some.length > 0 && others.size > 0 && !some.some((item) => others.has(item));
  };
  if (exclude(({ type = [] }) => [type].flat().map((name) => (name === "integer" ? "number" : name)))) return true;
  if (exclude((json) => ("const" in json ? [json.const] : ((json.enum ?? []) as unknown[])))) return true;
  if (one.items && other.items) return areDisjoint(one.items as JsonSchema, other.items as JsonSchema);
  const [mine = {}, theirs = {}] = [one.properties, other.properties] as Record<string, JsonSchema>[];
  const required = [one.required ?? [], other.required ?? []].flat() as string[];
  return required.some((key) => mine[key] && theirs[key] && areDisjoint(mine[key], theirs[key]));
}

/** The disagreements that show before the run. */
export function sharedStepProblems(step: StepDefinition, host: Fields): Problem[] {
  const own = step.shared?.own ?? step.state.fields;
  const uses = { reads: [...step.reads, ...step.refs], writes: step.writes };
  return Object.entries(uses).flatMap(([verb, fieldRefs]) =>
    listDiffering(fieldRefs, own, host).flatMap(([field, { schema: mine }, { schema: theirs }]): Problem[] => {
      if (schemaFingerprint(mine) === schemaFingerprint(theirs)) return [];
      const given = toJsonSchema(mine, "output");
      const taken = toJsonSchema(theirs, verb === "reads" ? "output" : "input");
      // What a transform has made cannot be parsed again, so nothing could check it during the run.
      const isOpaque = hasTransform(mine) && (verb === "reads" || hasTransform(theirs));
      if (!isOpaque && !areDisjoint(given, taken)) return [];
      const message = `Step "${step.name}" comes from another state and ${verb} "${field}", whose schema there disagrees with this state's.`;
      return [{ code: "field_mismatch", step: step.name, field, message, fix: SHARE_THE_FIELD }];
    }),
  );
}

/** The step as it runs in `host`: each write passes its own schema, and then the host's. */
export function adoptStep(step: StepDefinition, host: Fields): StepDefinition {
  const own = step.state.fields;
  if (own === host || step.shared) return step;
  const checked = listDiffering(step.writes, own, host).map(([name, mine, theirs]): [string, Field] => {
    // Two states that declare the same transform still run it once.
    const isTwice = hasTransform(mine.schema) && hasTransform(theirs.schema);
    const schema = isTwice ? theirs.schema : z.pipe(mine.schema, theirs.schema);
    return [name, { ...theirs, schema, sensitive: mine.sensitive || theirs.sensitive }];
  });
  return {
    ...step,
    shared: { own, host },
    state: { ...step.state, fields: { ...own, ...Object.fromEntries(checked) } },
  };
}

/** Reads a step's fields. A shared step gets only values that its own state would have allowed. */
export async function readStepFields(
  step: StepDefinition,
  fieldRefs: FieldRef[],
  execution: Execution,
): Promise<Values> {
  if (!step.shared) return readFields(step.state.fields, fieldRefs, execution);
  const { own, host } = step.shared;
  const values = await readFields(host, fieldRefs, execution);
  for (const [name, field] of listDiffering(fieldRefs, own, host)) {
    if (values[name] === undefined) {
      const fallback = await readDefault(field);
      if (fallback !== undefined) values[name] = fallback;
    } else if (!hasTransform(field.schema) && (await parseValue(name, field.schema, values[name])).faults) {
      const message = `Step "${execution.path}" comes from another state, and the value of "${name}" does not fit its schema there. ${SHARE_THE_FIELD}`;
      throw recordError(execution.runtime, new StepError("contract_violation", execution.path, message));
    }
  }
  return values;
}

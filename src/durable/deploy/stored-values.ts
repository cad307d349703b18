// Whether values that were stored under one schema still fit another.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import type { WorkflowSpec } from "../../core/flow/spec.js";
import type { Field } from "../../core/state/field.js";
import { type FieldRef, fieldNames } from "../../core/state/field-refs.js";
import { fingerprint } from "../../core/values/codec.js";
import { isPlainObject, type Values } from "../../core/values/copy.js";
import { parseValue } from "../../core/values/parse.js";
import { hasDefault, mayBeOmitted } from "../../core/values/schema.js";

/** Whether parsing changed nothing that a step would miss. Keys that the schema has lost do no harm. */
function covers(stored: unknown, parsed: unknown): boolean {
  const lists = Array.isArray(stored) && Array.isArray(parsed) && stored.length === parsed.length;
  if (!lists && !(isPlainObject(stored) && isPlainObject(parsed))) return fingerprint(stored) === fingerprint(parsed);
  return Object.entries(parsed as object).every(([key, part]) =>
    covers((stored as Record<string, unknown>)[key], part),
  );
}

/**
 * A stored value is never parsed again for use, so it fits a new schema only if that would leave it as it is.
 * `old` is the spec under which it was written.
 */
export async function findValueFault(
  { spec, fields }: WorkflowDefinition,
  field: string,
  value: unknown,
  old: WorkflowSpec | undefined,
): Promise<string | undefined> {
  const [schema, now] = [fields[field]?.schema, spec.fields[field]];
  if (!schema || old?.fields[field]?.schema === now?.schema) return undefined;
  const parsed = await parseValue(field, schema, value);
  if (!parsed.faults && (value === undefined || covers(value, parsed.value))) return undefined;
  const fault = parsed.faults?.join(" ").replace(/\.$/, "") ?? "a default or a transform would change it";
  return `the stored value of "${field}" does not fit its new schema${now?.sensitive ? "" : ` (${fault})`}`;
}

/** The first field that keeps a stored answer, event or draft from being these writes. */
export async function findMisfit(
  definition: WorkflowDefinition,
  writes: FieldRef[],
  output: Values,
  old: WorkflowSpec | undefined,
): Promise<string | undefined> {
  for (const { name, optional } of writes) {
    const { schema } = definition.fields[name] as Field;
    const fits = Object.hasOwn(output, name)
      ? !(await findValueFault(definition, name, output[name], old))
      : optional || (mayBeOmitted(schema) && !hasDefault(schema));
    if (!fits) return name;
  }
  return Object.keys(output).find((name) => !fieldNames(writes).includes(name));
}

import { inspect } from "node:util";
import { errorMessage, StepError } from "../errors.js";
import { redactError } from "../redaction/run-secrets.js";
import { type Fields, findField, readDefault } from "../state/field.js";
import type { FieldRef } from "../state/field-refs.js";
import { copy, copyWithSize, isPlainObject, mapValues, type Values } from "../values/copy.js";
import { toText } from "../values/json.js";
import { parseValue } from "../values/parse.js";
import { hasTransform } from "../values/schema.js";
import type { Ref } from "./contract.js";
import { type Execution, recordError, type StepInputs } from "./runtime.js";

/** The declared fields and no others. The values are still the run's own. */
export async function readFields(
  fields: Fields,
  fieldRefs: readonly FieldRef[],
  execution: Pick<Execution, "path" | "read">,
): Promise<Values> {
  const values: Values = {};
  for (const { name, optional } of fieldRefs) {
    const field = findField(fields, name);
    let value = execution.read(name);
    if (value === undefined) value = await readDefault(field);
    if (value !== undefined) values[name] = value;
    else if (
      !optional &&
      field &&
      !hasTransform(field.schema) &&
      (await parseValue(name, field.schema, value)).faults
    ) {
      const fix = `Write it in an earlier step or give it as input, or read it as "${name}?".`;
      throw new StepError(
        "contract_violation",
        execution.path,
        `Step "${execution.path}" reads "${name}", which has no value. ${fix}`,
      );
    }
  }
  return values;
}

function measureBytes(value: unknown): number {
  let binary = 0;
  const text = toText(value, ({ length }) => {
    binary += length;
    return "";
  });
  return Buffer.byteLength(text) + binary;
}

const referenced = new WeakMap<object, unknown>();

/** A reference's value for Baton's own checks, which do not count as loading it. */
export function peekRef(ref: Ref): unknown {
  return referenced.get(ref);
}

/** How references appear in a prompt and in the audit. */
export function describeRefs(refs: Values): Record<string, Omit<Ref, "load">> {
  return mapValues(refs, (value, key) => ({ key, bytes: measureBytes(value) }));
}

/** Inputs at least this large are watched, so that `baton signals` can tell when they go unused. */
const WATCHED_BYTES = 1024;

export interface InputCopy {
  inputs: Values;
  unused: Set<string>;
  loaded: Set<string>;
}

/** One attempt's own copy of its inputs. */
export function copyInputs(values: Values, refs: Values): InputCopy {
  const { inputs, unused, loaded }: InputCopy = { inputs: {}, unused: new Set(), loaded: new Set() };
  for (const name of Object.keys(values)) {
    const { value, bytes } = copyWithSize(values[name]);
    inputs[name] = value;
    if (bytes < WATCHED_BYTES) continue;
    let current = value;
    unused.add(name);
    Object.defineProperty(inputs, name, {
      get: () => {
        unused.delete(name);
        return current;
      },
      set: (next: unknown) => {
        current = next;
      },
    });
  }
  if (unused.size > 0) Object.defineProperty(inputs, inspect.custom, { value: () => ({ ...inputs }) });
  for (const [name, ref] of Object.entries(describeRefs(refs))) {
    const load = async (): Promise<unknown> => {
      loaded.add(name);
      return copy(refs[name]);
    };
    inputs[name] = { ...ref, load };
    referenced.set(inputs[name] as Ref, refs[name]);
  }
  return { inputs, unused, loaded };
}

/** Calls one of the user's small functions, such as a question or a `choose`, and makes a throw a step's failure. */
export async function callUserFunction<T>(
  execution: Execution,
  values: Values,
  what: string,
  call: (inputs: Values) => T,
): Promise<Awaited<T>> {
  try {
    return await execution.runtime.engine.isolate(() => call(copy(values)));
  } catch (thrown) {
    const reason = await redactError(execution, errorMessage(thrown), values);
    throw recordError(
      execution.runtime,
      new StepError("step_failed", execution.path, `Step "${execution.path}" failed in its ${what}: ${reason}`),
    );
  }
}

export function describeInputs({ values, refs }: StepInputs): Values {
  return { ...values, ...describeRefs(refs) };
}

/** Whether a field's value in the audit is what `describeRefs` put in its place. */
export function isRef(name: string, value: unknown): boolean {
  return (
    isPlainObject(value) && value.key === name && typeof value.bytes === "number" && Object.keys(value).length === 2
  );
}

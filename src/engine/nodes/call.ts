// A call runs its workflow as a subgraph with a state of its own, whose reads never fall through to the caller's.

import { dropKnown, isConversation, withholdCalls } from "../../core/conversation/field.js";
import type { Message } from "../../core/conversation/messages.js";
import { StepError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { computeLifetimes, isRanked } from "../../core/flow/lifetimes.js";
import type { CallSpec } from "../../core/flow/spec.js";
import { parseField } from "../../core/redaction/sensitive.js";
import { type Field, type Fields, findField } from "../../core/state/field.js";
import { fieldNames, optionalFields } from "../../core/state/field-refs.js";
import { joinNotes, stillOpen } from "../../core/state/notes.js";
import { readFields } from "../../core/steps/inputs.js";
import { type Execution, recordError, tick } from "../../core/steps/runtime.js";
import { mapValues, type Values } from "../../core/values/copy.js";
import { hasDefault, hasTransform } from "../../core/values/schema.js";
import { HIDDEN } from "../channels.js";
import type { NodeBody } from "../graph.js";
import { rootScope, type Scope, type Writers } from "../scope.js";
import { clearOmitted, createExecution, createUpdater } from "./update.js";

/** The first node of a called workflow, and the name under which it finds what the caller read. No step or field can have it. */
export const CALL_INPUT = "__input";

/** The called workflow as this call runs it. Where a result goes on to a merge, its writer and confidence go with it. */
export function adaptChild(parent: WorkflowDefinition, node: CallSpec): WorkflowDefinition {
  const child = parent.children.get(node.name) as WorkflowDefinition;
  const { after } = parent.lifetimes.of(node);
  const ranked = Object.entries(node.result).flatMap(([to, from]) => (isRanked(after, to) ? [from.name] : []));
  return {
    ...child,
    lifetimes: computeLifetimes(child.spec, ranked),
    tracked: new Set([...child.tracked, ...fieldNames(Object.values(node.result))]),
  };
}

/** Parses a value for the field that receives it. One schema in both states transforms it only once. */
async function receive(
  { path, runtime }: Pick<Execution, "path" | "runtime">,
  value: unknown,
  source: Field | undefined,
  { fields, sensitive, spec }: WorkflowDefinition,
  to: string,
): Promise<unknown> {
  const { schema } = fields[to] as Field;
  if (value !== undefined && source?.schema === schema && hasTransform(schema)) return value;
  const parsed = await parseField(to, { schema, sensitive: sensitive.has(to) }, value);
  if (!parsed.faults) return parsed.value;
  const message = `The call "${path}" has a value that does not fit "${to}" of the workflow "${spec.name}". ${parsed.faults.join(" ")}`;
  throw recordError(runtime, new StepError("contract_violation", path, message));
}

/** The input is parsed in a node and stored, so that a computed default stays the same after a pause and in a rerun. */
export function callInputNode(fields: Fields, wiring: CallSpec["input"], child: WorkflowDefinition): NodeBody {
  const update = createUpdater(child, fieldNames(child.spec.input), child.lifetimes.start);
  return async ({ scope, task }) => {
    const { runtime } = scope;
    const [path, given] = [scope.prefix.slice(0, -1), scope.read(CALL_INPUT) as Values];
    const [supplied, defaults]: [Values, Values] = [{}, {}];
    for (const { name, optional } of child.spec.input) {
      const from = wiring[name]?.name ?? "";
      if (given[from] === undefined && optional && !hasDefault((child.fields[name] as Field).schema)) continue;
      const value = await receive({ path, runtime }, given[from], findField(fields, from), child, name);
      if (value !== undefined) (given[from] === undefined ? defaults : supplied)[name] = value;
    }
    const defaulted = mapValues(defaults, (_, name) => child.spec.fields[name]?.schema);
    const input = { ...supplied, ...(runtime.recorder?.findDefaults(path, supplied, defaulted) ?? defaults) };
    runtime.secrets?.learn(child.sensitive, [input]);
    const stepKey = path.endsWith("]") && runtime.agents?.at(-1);
    task.stage({ kind: "call", step: path, workflow: child.spec.name, input, defaulted, ...(stepKey && { stepKey }) });
    return { update: update({ values: input }) };
  };
}

/** A workflow that was given the conversation gives it back whole. */
function extendConversation({ input }: CallSpec, field: string, held: unknown, written: unknown): Message[] {
  const [known, turns] = [held, written] as [Message[], Message[]];
  return [...known, ...(fieldNames(Object.values(input)).includes(field) ? dropKnown(known, turns) : turns)];
}

export function childScope({ runtime, seed }: Scope, path: string, child: WorkflowDefinition, given: Values): Scope {
  const root = rootScope({ ...runtime, context: runtime.contexts?.get(child.contextSchema) });
  return { ...root, seed, prefix: `${path}/`, read: (name) => (name === CALL_INPUT ? given : root.read(name)) };
}

export function callNode(definition: WorkflowDefinition, node: CallSpec, child: WorkflowDefinition): NodeBody {
  const { before, after } = definition.lifetimes.of(node);
  const update = createUpdater(definition, [...before, ...fieldNames(node.writes)], after);
  const taken = optionalFields(fieldNames(Object.values(node.result)));
  return async (call) => {
    const { scope, task } = call;
    const execution = createExecution(definition, node.name, call);
    const { path, runtime } = execution;
    const input = await readFields(definition.fields, node.reads, execution);
    const end = await call.runSubgraph(childScope(scope, path, child, input));
    const result = await readFields(child.fields, taken, { path, read: (name) => end[name] });

    const output: Values = {};
    const writers: Writers = clearOmitted(scope, node.writes);
    for (const [to, { name: from }] of Object.entries(node.result)) {
      if (result[from] === undefined) continue;
      output[to] = await receive(execution, result[from], child.fields[from], definition, to);
      if (isConversation(definition.fields, to)) output[to] = extendConversation(node, to, input[to], output[to]);
      const { showable: _, ...writer } = (end[HIDDEN.writers] as Writers | undefined)?.[from] ?? { step: path };
      writers[to] = { ...writer, finished: tick(runtime) };
    }
    runtime.secrets?.learn(definition.sensitive, [output]);
    task.stage({ kind: "route", step: path, choice: "done", input, output });
    const { decisions, openIssues } = joinNotes([end]);
    const shareable = Object.fromEntries(Object.entries(output).filter(([name]) => !definition.sensitive.has(name)));
    for (const name of Object.keys(shareable))
      if (isConversation(definition.fields, name)) shareable[name] = withholdCalls(shareable[name] as Message[]);
    const previousOutputs = [{ step: path, output: shareable }];
    return {
      update: update({ values: output, writers, decisions, openIssues: stillOpen(openIssues), previousOutputs }),
    };
  };
}

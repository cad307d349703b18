// Opens the waits with which a `firstOf`'s cases begin, and takes the case of the first to be settled. That case's step
// then runs as any other, and finds its wait over.

import { StepError } from "../../core/errors.js";
import { getAnswerRules, type WorkflowDefinition } from "../../core/flow/definition.js";
import { type FirstOfSpec, listRivals, listWrites } from "../../core/flow/spec.js";
import { parseField } from "../../core/redaction/sensitive.js";
import type { Field } from "../../core/state/field.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import { readInputs } from "../../core/steps/run-step.js";
import { type NodeExecution, recordError, throwIfAborted, tick } from "../../core/steps/runtime.js";
import { fingerprint } from "../../core/values/codec.js";
import { mapValues } from "../../core/values/copy.js";
import { Paused, type Rival } from "../../core/waits/wait.js";
import { describeWait } from "../../core/waits/waiting-step.js";
import type { NodeBody, NodeCall, Routes } from "../graph.js";
import { leaveOtherCases } from "./routing.js";
import { type Change, createExecution, createUpdater } from "./update.js";

async function pickCase(
  definition: WorkflowDefinition,
  node: FirstOfSpec,
  call: NodeCall,
  item?: string,
): Promise<string> {
  const { runtime } = call.scope;
  const rivals: Rival[] = [];
  const passed: [choice: string, seq: number][] = [];
  for (const [choice, { name }] of listRivals(node)) {
    const step = definition.elements.get(name) as StepDefinition;
    // A wait whose body was swapped has nothing to wait for.
    if (step.body) return choice;
    const execution = createExecution(definition, name, call);
    const request = await describeWait(step, execution, await readInputs(step, execution));
    rivals.push({ choice, request, rules: getAnswerRules(definition, name) });
    const own = runtime.item?.isRestarted && (await runtime.effects?.findOwnResult(request.step, request.given ?? {}));
    if (own) passed.push([choice, own.seq]);
  }
  // An item that starts again keeps the case whose wait it has passed. A later wait in that case may be a rival too.
  const winner = passed.sort(([, a], [, b]) => a - b)[0]?.[0] ?? (await call.task.waits.race(rivals, item));
  if (winner !== undefined) return winner;
  for (const { request } of rivals) {
    runtime.recorder?.started(request.step);
    runtime.recorder?.stopped(request.step, "waiting");
  }
  throw new Paused();
}

/** Writes the name of a case, or of a machine's state, to `as`. */
export async function nameCase(
  { fields }: WorkflowDefinition,
  { path, runtime }: NodeExecution,
  as: string | undefined,
  choice: string,
): Promise<Required<Pick<Change, "values" | "writers">>> {
  if (as === undefined) return { values: {}, writers: {} };
  const { value, faults } = await parseField(as, fields[as] as Field, choice);
  if (!faults)
    return { values: { [as]: value }, writers: { [as]: { step: path, finished: tick(runtime), confidence: 1 } } };
  const message = `"${path}" took the case "${choice}", whose name does not fit "${as}". ${faults.join(" ")}`;
  throw recordError(runtime, new StepError("contract_violation", path, message));
}

export function firstOfNode(definition: WorkflowDefinition, node: FirstOfSpec, routes: Routes): NodeBody {
  const { before, after } = definition.lifetimes.of(node);
  const updates = mapValues(node.cases, (flow) =>
    createUpdater(definition, [...before, ...listWrites(node)], definition.lifetimes.entering(flow, after)),
  );
  return async (call) => {
    const { scope, task } = call;
    const { runtime } = scope;
    throwIfAborted(runtime);
    const execution = createExecution(definition, node.name, call);
    const item = runtime.recorder && runtime.items && fingerprint(runtime.items);
    const choice = await pickCase(definition, node, call, item);
    const named = await nameCase(definition, execution, node.as, choice);
    if (runtime.item?.isRestarted) await leaveOtherCases(scope, node, node.cases[choice]);
    task.stage({ kind: "route", step: execution.path, choice, output: named.values, ...(item && { item }) });
    return { next: routes[choice], update: updates[choice]?.(named) ?? {} };
  };
}

// The nodes that choose a way: a branch's router and a repeat's gate.

import { StepError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import type { BranchElement, RepeatElement } from "../../core/flow/elements.js";
import type { Live } from "../../core/flow/lifetimes.js";
import { qualifyName } from "../../core/flow/paths.js";
import type { BranchSpec, NodeSpec, RepeatSpec } from "../../core/flow/spec.js";
import { type FlowSpec, listQualifiedSteps } from "../../core/flow/spec.js";
import { redactError } from "../../core/redaction/run-secrets.js";
import { maskFields } from "../../core/redaction/sensitive.js";
import { callUserFunction, readFields } from "../../core/steps/inputs.js";
import { type NodeExecution, recordError, throwIfAborted } from "../../core/steps/runtime.js";
import { describeType, quoted } from "../../core/text/wording.js";
import { mapValues, type Values } from "../../core/values/copy.js";
import { askForReview } from "../../core/waits/review.js";
import { HIDDEN } from "../channels.js";
import type { NodeBody, Routes } from "../graph.js";
import type { Scope } from "../scope.js";
import { readRound } from "../scope.js";
import { type Change, createExecution, createUpdater } from "./update.js";

/** An item that has started again may choose otherwise. What its first choice did is undone before the second acts. */
export async function leaveOtherCases({ runtime, prefix }: Scope, node: NodeSpec, taken: FlowSpec = []): Promise<void> {
  const listNames = (flow: FlowSpec): string[] => listQualifiedSteps(flow).map(([name]) => name);
  const [all, chosen] = [listNames([node]), listNames(taken)];
  await runtime.effects?.leaveBehind(runtime, prefix, (path) => {
    const name = qualifyName(path.slice(prefix.length));
    return all.includes(name) && !chosen.includes(name);
  });
}

/** Calls a user's `choose`, and fails the run unless it gives one of `allowed`. */
export async function makeChoice(
  execution: NodeExecution,
  input: Values,
  choose: (inputs: Values) => unknown,
  allowed: readonly string[],
  noun: string,
  ways: string,
): Promise<string> {
  const choice = await callUserFunction(execution, input, "choose", choose);
  if (typeof choice === "string" && allowed.includes(choice)) return choice;
  const chosen = typeof choice === "string" ? `"${await redactError(execution, choice, input)}"` : describeType(choice);
  const message = `${noun} "${execution.path}" chose ${chosen}, which is not one of its ${ways}. Return ${quoted([...allowed], "or")}.`;
  throw recordError(execution.runtime, new StepError("contract_violation", execution.path, message));
}

export function branchNode(definition: WorkflowDefinition, node: BranchSpec, routes: Routes): NodeBody {
  const { choose } = (definition.elements.get(node.name) as BranchElement).options;
  const { before, after } = definition.lifetimes.of(node);
  const updates = mapValues(node.cases, (flow) =>
    createUpdater(definition, before, definition.lifetimes.entering(flow, after)),
  );
  return async (call) => {
    const { scope, task } = call;
    throwIfAborted(scope.runtime);
    const execution = createExecution(definition, node.name, call);
    const input = await readFields(definition.fields, node.reads, execution);
    const choice = await makeChoice(execution, input, choose, Object.keys(routes), "Branch", "cases");
    if (scope.runtime.item?.isRestarted) await leaveOtherCases(scope, node, node.cases[choice]);
    task.stage({ kind: "route", step: execution.path, choice, input });
    return { next: routes[choice], update: updates[choice]?.() ?? {} };
  };
}

function clearFields({ clear }: RepeatSpec): Change {
  return { writers: Object.fromEntries((clear?.fields ?? []).map((field) => [field, null])) };
}

/** Clears a `repeat`'s fields before its first round. The gate does so before each of the others. */
export function clearNode(definition: WorkflowDefinition, node: RepeatSpec): NodeBody {
  const update = createUpdater(definition, [], definition.lifetimes.of(node).before);
  return async () => ({ update: update(clearFields(node)) });
}

export function repeatNode(definition: WorkflowDefinition, node: RepeatSpec, routes: Routes): NodeBody {
  const { until, role } = (definition.elements.get(node.name) as RepeatElement).options;
  const { before, after, gate } = definition.lifetimes.of(node);
  const updates = {
    again: createUpdater(definition, gate as Live, before),
    done: createUpdater(definition, gate as Live, after),
  };
  return async (call) => {
    const { scope, values, task } = call;
    throwIfAborted(scope.runtime);
    const execution = createExecution(definition, node.name, call);
    const rounds = readRound(values[HIDDEN.rounds], node.name) + 1;
    const input = await readFields(definition.fields, node.reads, execution);
    const met = await callUserFunction(execution, input, "until", until);
    // An answer is acted on even if changed code would no longer ask.
    const asks = (!met && rounds >= node.max) || task.waits.isAnswered();
    if (asks) {
      const question = `"${execution.path}" has run ${rounds === 1 ? "its one round" : `all ${rounds} of its rounds`} without meeting its condition. Go on with the last round's values?`;
      await askForReview(execution, { question, shown: maskFields(input, definition.sensitive), writes: [], role });
    }
    const choice = met || asks ? "done" : "again";
    task.stage({ kind: "route", step: execution.path, choice, input });
    const counter = { [HIDDEN.rounds]: { [node.name]: choice === "done" ? 0 : rounds } };
    const update = choice === "again" ? updates.again(clearFields(node)) : updates.done();
    return { next: routes[choice], update: { ...update, ...counter } };
  };
}

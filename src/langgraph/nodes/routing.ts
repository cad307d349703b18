// The nodes that choose a way: a branch's router and a repeat's gate.

import { Command } from "@langchain/langgraph";
import { StepError } from "../../errors.js";
import { mapValues } from "../../serialization/copy.js";
import { masked, recordError, review } from "../../steps/ask.js";
import { readFields, scrubberFor } from "../../steps/inputs.js";
import { callUserFunction } from "../../steps/run-step.js";
import { throwIfAborted } from "../../steps/runtime.js";
import { describeType, quoted } from "../../text/wording.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import type { BranchElement, RepeatElement } from "../../workflow/elements.js";
import type { Live } from "../../workflow/lifetimes.js";
import type { BranchShape, RepeatShape } from "../../workflow/shape.js";
import { isAnswered, taskIdOf } from "../internals.js";
import { HIDDEN, readRound } from "../scope.js";
import { createExecution, createUpdater, type NodeBody } from "./update.js";

/** The nodes to run next for each choice. */
export type Routes = Record<string, string[]>;

export function branchNode(definition: WorkflowDefinition, node: BranchShape, ways: Routes): NodeBody {
  const { choose } = (definition.elements.get(node.name) as BranchElement).options;
  const { before, after } = definition.lifetimes.of(node);
  const updates = mapValues(node.cases, (flow) =>
    createUpdater(definition, before, definition.lifetimes.entering(flow, after)),
  );
  return async (scope, config) => {
    throwIfAborted(scope.runtime);
    const execution = createExecution(definition, scope, node.name, config);
    const input = await readFields(definition.fields, node.reads, execution);
    const choice = await callUserFunction(execution, input, "choose", choose);
    if (typeof choice !== "string" || !Object.hasOwn(ways, choice)) {
      const chosen = typeof choice === "string" ? `"${scrubberFor(execution, input)(choice)}"` : describeType(choice);
      const message = `Branch "${execution.path}" chose ${chosen}, which is not one of its cases. Return ${quoted(Object.keys(ways), "or")}.`;
      throw recordError(scope.runtime, new StepError("contract_violation", execution.path, message));
    }
    scope.runtime.recorder?.stage(taskIdOf(config), { kind: "route", step: execution.path, choice, input });
    return new Command({ goto: ways[choice], update: updates[choice]?.() });
  };
}

export function repeatNode(definition: WorkflowDefinition, node: RepeatShape, ways: Routes): NodeBody {
  const { until } = (definition.elements.get(node.name) as RepeatElement).options;
  const { before, after, gate } = definition.lifetimes.of(node);
  const updates = {
    again: createUpdater(definition, gate as Live, before),
    done: createUpdater(definition, gate as Live, after),
  };
  return async (scope, config, values) => {
    throwIfAborted(scope.runtime);
    const execution = createExecution(definition, scope, node.name, config);
    const rounds = readRound(values[HIDDEN.rounds], node.name) + 1;
    const input = await readFields(definition.fields, node.reads, execution);
    const met = await callUserFunction(execution, input, "until", until);
    // An answer is acted on even if changed code would no longer ask.
    const asks = (!met && rounds >= node.max) || isAnswered(config);
    if (asks) {
      const question = `"${execution.path}" has run ${rounds === 1 ? "its one round" : `all ${rounds} of its rounds`} without meeting its condition. Go on with the last round's values?`;
      await review(
        definition.fields,
        { step: execution.path, question, shown: masked(input, definition.sensitive), writes: [] },
        execution,
      );
    }
    const choice = met || asks ? "done" : "again";
    scope.runtime.recorder?.stage(taskIdOf(config), { kind: "route", step: execution.path, choice, input });
    const counter = { [HIDDEN.rounds]: { [node.name]: choice === "done" ? 0 : rounds } };
    return new Command({ goto: ways[choice], update: { ...updates[choice](), ...counter } });
  };
}

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { isRanked } from "../../core/flow/lifetimes.js";
import type { StepShape } from "../../core/flow/spec.js";
import { slotNames } from "../../core/state/field-refs.js";
import type { StepDefinition } from "../../core/steps/contract.js";
import { runStep, stampOn } from "../../core/steps/run-step.js";
import { traceStep } from "../../core/tracing/trace-step.js";
import type { NodeBody } from "../graph.js";
import { createExecution, createUpdater, stampOmitted } from "./update.js";

export function stepNode(definition: WorkflowDefinition, node: StepShape): NodeBody {
  const step = definition.elements.get(node.name) as StepDefinition;
  const { before, after } = definition.lifetimes.of(node);
  const writes = slotNames(node.writes);
  const update = createUpdater(definition, [...before, ...writes], after);
  const contested = writes.filter((name) => isRanked(after, name));
  const untrusted = definition.marks.agents.get(node.name);
  const origins = definition.marks.origins.get(node.name);
  return async (call) => {
    const { scope } = call;
    const execution = { ...createExecution(definition, node.name, call), contested, untrusted, origins };
    const performed = await traceStep(step, execution, call, () => runStep(step, execution));
    const stamps = stampOmitted(scope, node.writes);
    for (const name of writes) if (name in performed.output) stamps[name] = stampOn(name, step, performed);
    return { update: update({ ...performed, values: performed.output, stamps }) };
  };
}

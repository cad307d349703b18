import { slotNames } from "../../state/slots.js";
import type { StepDefinition } from "../../steps/contract.js";
import { runStep, stampOn } from "../../steps/run-step.js";
import { traceStep } from "../../tracing/trace-step.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import { isRanked } from "../../workflow/lifetimes.js";
import type { StepShape } from "../../workflow/shape.js";
import type { Stamps } from "../scope.js";
import { createExecution, createUpdater, type NodeBody } from "./update.js";

export function stepNode(definition: WorkflowDefinition, node: StepShape): NodeBody {
  const step = definition.elements.get(node.name) as StepDefinition;
  const { before, after } = definition.lifetimes.of(node);
  const writes = slotNames(node.writes);
  const update = createUpdater(definition, [...before, ...writes], after);
  const contested = writes.filter((name) => isRanked(after, name));
  return async (call) => {
    const { scope } = call;
    const execution = { ...createExecution(definition, node.name, call), contested };
    const performed = await traceStep(step, execution, () => runStep(step, execution));
    const stamps: Stamps = {};
    for (const { name, optional } of node.writes) {
      const stale = scope.round !== undefined && !scope.stamp(name)?.step.startsWith(scope.round);
      if (name in performed.output) stamps[name] = stampOn(name, step, performed);
      else if (stale || !optional) stamps[name] = null;
    }
    return update({ ...performed, values: performed.output, stamps });
  };
}

// Whether today's code can undo what a run did. Only the steps to undo matter: the flow never runs again.

import { findDefinition, findStep, type WorkflowDefinition } from "../../workflow/definition.js";
import { findShape } from "../../workflow/paths.js";
import { findValueFault } from "../deploy/stored-values.js";
import { findStepShape, type Undoable } from "./undoables.js";

async function findChange(
  { path, given, shape }: Undoable,
  definition: WorkflowDefinition,
): Promise<string | undefined> {
  const [step, now] = [findStep(definition, path), findStepShape(definition.shape, path)];
  const was = findStepShape(shape, path);
  if (!step || !now) return "it is no longer in the flow";
  if (!step.undo) return "it no longer has an undo";
  if (now.version !== was?.version) return "its version or its writes have changed since it ran";
  const owner = findDefinition(definition, path) as WorkflowDefinition;
  for (const [slots, values, verb] of [
    [step.reads, given.values, "reads"],
    [step.refs, given.refs, "refers to"],
  ] as const) {
    for (const { name, optional } of slots) {
      const wasRead = was.reads.some((slot) => slot.name === name && (optional || !slot.optional));
      const wasGiven = Object.hasOwn(given.values, name) || Object.hasOwn(given.refs, name);
      if (Object.hasOwn(values, name)) {
        const fault = await findValueFault(owner, name, values[name], findShape(shape, path));
        if (fault) return fault;
      } else if (wasGiven || !(optional || wasRead)) return `it now ${verb} "${name}", which it did not when it ran`;
    }
  }
  return undefined;
}

/** The first step that cannot be undone, and why. */
export async function findUndoObstacle(
  undoables: Undoable[],
  definition: WorkflowDefinition,
): Promise<{ step: string; message: string } | undefined> {
  for (const undoable of undoables) {
    const change = await findChange(undoable, definition);
    if (!change) continue;
    const fix = 'List the code that the step ran with under "previous", and roll back again.';
    return { step: undoable.path, message: `"${undoable.path}" must be undone, but ${change}. ${fix}` };
  }
  return undefined;
}

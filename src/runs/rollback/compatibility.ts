// Which code can undo what a run did. Only the steps to undo matter: the flow never runs again.

import { StepError } from "../../errors.js";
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

/** The first of a workflow's versions that can undo this step. A run that has crossed a deploy may need several. */
export async function chooseUndoCode(
  undoable: Undoable,
  versions: WorkflowDefinition[],
): Promise<WorkflowDefinition | StepError> {
  let firstChange: string | undefined;
  for (const definition of versions) {
    const change = await findChange(undoable, definition);
    if (!change) return definition;
    firstChange ??= change;
  }
  const { path } = undoable;
  const fix = 'List the code that the step ran with under "previous", and roll back again.';
  return new StepError("undo_failed", path, `Step "${path}" must be undone, but ${firstChange}. ${fix}`);
}

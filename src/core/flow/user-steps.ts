// The steps at which a chat's user speaks.

import type { StepDefinition } from "../steps/definition.js";
import { OWNER } from "../waits/wait.js";
import { findStep, type WorkflowDefinition } from "./definition.js";
import { listQualifiedSteps } from "./spec.js";

export const isForAnyone = ({ options: { role = OWNER } }: StepDefinition): boolean => role === OWNER || role === "*";

/** By qualified name. A step with a role is the staff's, unless every person's step in a conversation has that role. */
export function listUserSteps(definition: WorkflowDefinition): [string, StepDefinition][] {
  const steps = listQualifiedSteps(definition.spec.flow).flatMap(([name]): [string, StepDefinition][] => {
    const step = findStep(definition, name);
    return step?.kind === "human" && step.conversation ? [[name, step]] : [];
  });
  const roles = new Set(steps.map(([, { options }]) => options.role));
  return roles.size === 1 ? steps : steps.filter(([, step]) => isForAnyone(step));
}

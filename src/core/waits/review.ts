// A person's review of a step's draft, or of a loop that has reached its last round.

import { reviseOutput, withholdTraffic } from "../conversation/turns.js";
import { StepError } from "../errors.js";
import { maskFields } from "../redaction/sensitive.js";
import type { StepDefinition } from "../steps/definition.js";
import type { Handoff } from "../steps/handoff.js";
import { type NodeExecution, recordError } from "../steps/runtime.js";
import type { Values } from "../values/copy.js";
import type { Outcome, WaitDescription } from "./wait.js";
import { ask } from "./wait.js";

/** Asks a person for a review, and fails the run if it is a rejection. */
export async function askForReview(
  { path, runtime, task }: NodeExecution,
  request: Pick<WaitDescription, "question" | "shown" | "writes" | "role"> & { part?: string },
): Promise<Outcome> {
  const answer = await ask(task.waits, { kind: "review", step: path, part: "", ...request });
  if (answer.action !== "reject") return answer;
  throw recordError(
    runtime,
    new StepError("rejected", path, `"${path}" was rejected by ${answer.by}: ${answer.reason}`),
  );
}

export async function reviewDraft(step: StepDefinition, execution: NodeExecution, draft: Handoff): Promise<Values> {
  const why = draft.reason ?? draft.openIssues.join(" ");
  const question = `Review the output of "${execution.path}".${why ? ` ${why}` : ""}`;
  const shown = maskFields(withholdTraffic(step, draft.output), execution.sensitive, step.options.allowSensitive);
  const answer = await askForReview(execution, { question, shown, writes: step.writes, role: step.options.role });
  return reviseOutput(step, execution.path, draft.output, answer.output);
}

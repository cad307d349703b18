import { StepError } from "../errors.js";
import { MASK } from "../redaction/secrets.js";
import type { SensitiveFields } from "../redaction/sensitive.js";
import { type NodeExecution, recordError } from "../steps/runtime.js";
import { mapValues, type Values } from "../values/copy.js";
import type { Outcome, WaitDescription } from "./wait.js";
import { ask } from "./wait.js";

/** Asks a person for a review, and fails the run if it is a rejection. */
export async function askForReview(
  { path, runtime, task }: NodeExecution,
  request: Pick<WaitDescription, "question" | "shown" | "writes" | "role">,
): Promise<Outcome> {
  const answer = await ask(task.waits, { kind: "review", step: path, part: "", ...request });
  if (answer.action !== "reject") return answer;
  throw recordError(
    runtime,
    new StepError("rejected", path, `"${path}" was rejected by ${answer.by}: ${answer.reason}`),
  );
}

export function maskFields(values: Values, sensitive: SensitiveFields, allowed: readonly string[] = []): Values {
  return mapValues(values, (value, name) => (sensitive.has(name) && !allowed.includes(name) ? MASK : value));
}

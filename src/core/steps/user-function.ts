import { errorMessage, StepError } from "../errors.js";
import { redactError } from "../redaction/run-secrets.js";
import type { Values } from "../values/copy.js";
import { copy } from "../values/copy.js";
import type { Execution } from "./runtime.js";
import { recordError } from "./runtime.js";
/** Calls one of the user's small functions, such as a question or a `choose`, and makes a throw a step's failure. */
export async function callUserFunction<T>(
  execution: Execution,
  values: Values,
  what: string,
  call: (inputs: Values) => T,
): Promise<Awaited<T>> {
  try {
    return await execution.runtime.engine.isolate(() => call(copy(values)));
  } catch (thrown) {
    const reason = await redactError(execution, errorMessage(thrown), values);
    throw recordError(
      execution.runtime,
      new StepError("step_failed", execution.path, `Step "${execution.path}" failed in its ${what}: ${reason}`),
    );
  }
}

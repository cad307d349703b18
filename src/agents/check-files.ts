import { AttemptError } from "../core/steps/attempt-error.js";
import type { Values } from "../core/values/copy.js";
import { findFileFault, listFiles } from "./models/attachments.js";

/** Fails the step, before any request, if a model could not be sent one of the files in these fields. */
export function checkFiles(fields: Values): void {
  for (const [name, value] of Object.entries(fields)) {
    const fault = listFiles(value).map(findFileFault).find(Boolean);
    const fix = "Convert it in a state.step, or rerun with another file.";
    if (fault) throw new AttemptError("step_failed", `a file in "${name}" ${fault}. ${fix}`);
  }
}

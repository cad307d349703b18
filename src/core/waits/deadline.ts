import { z } from "zod";
import { DURATION, type Duration, FUNCTION, parseDuration } from "../options.js";
import type { WaitRequest } from "./wait.js";

export interface Deadline<In, Output> {
  after: Duration;
  /** Gives the step's writes once the time has passed. Without it, the step then fails with `timeout`. */
  otherwise?: (inputs: In) => Output | Promise<Output>;
}

/** What a step's `by` field gets when its deadline passes. */
export const BY_DEADLINE = "deadline";

export const DEADLINE = z.strictObject({ after: DURATION.nonoptional(), otherwise: FUNCTION.optional() });

export function dueAfter(duration: Duration | undefined): Pick<WaitRequest, "due"> {
  return duration === undefined ? {} : { due: (askedAt) => askedAt + parseDuration(duration) };
}

import { errorMessage, type StepErrorCode } from "../errors.js";
import type { Engine } from "./task.js";

export interface AttemptErrorOptions extends ErrorOptions {
  /** Another attempt could succeed. */
  retry?: boolean;
  /** The wait that the other side asked for. */
  afterMs?: number;
  /** `onError: "continue"` does not cover it. */
  failsRun?: boolean;
}

/** Why one attempt failed. The message follows `Step "name" failed: `. */
export class AttemptError extends Error {
  readonly code: StepErrorCode;
  readonly retry: boolean;
  readonly afterMs: number | undefined;
  readonly failsRun: boolean;

  constructor(
    code: StepErrorCode,
    message: string,
    { retry = false, afterMs, failsRun = false, ...options }: AttemptErrorOptions = {},
  ) {
    super(message, options);
    this.code = code;
    this.retry = retry;
    this.afterMs = afterMs;
    this.failsRun = failsRun;
  }
}

function isProgrammingError(thrown: unknown): boolean {
  // Node's fetch reports a lost connection as a TypeError.
  if (thrown instanceof TypeError) return !["fetch failed", "terminated"].includes(thrown.message);
  return thrown instanceof ReferenceError || thrown instanceof RangeError || thrown instanceof SyntaxError;
}

export function toAttemptError(thrown: unknown, engine: Engine): AttemptError {
  if (thrown instanceof AttemptError) return thrown;
  const message = errorMessage(thrown);
  if (engine.isInterrupt(thrown)) {
    const fix = 'To wait for a person, use state.human(…), or return handoff({ status: "needs_review" }).';
    return new AttemptError("step_failed", `interrupt() does not work inside a step. ${fix}`);
  }
  const bug = isProgrammingError(thrown);
  return new AttemptError("step_failed", bug ? `${(thrown as Error).name}: ${message}` : message, {
    retry: !bug,
    cause: thrown,
  });
}

import { shorten } from "./text/wording.js";

/** A refusal quotes what it was given, which can be of any size. */
const LONGEST_REFUSAL = 8000;

export type BatonErrorCode =
  | "invalid_input"
  | "invalid_answer"
  | "not_found"
  | "not_waiting"
  | "id_taken"
  | "busy"
  | "workflow_changed"
  | "invalid_database"
  | "storage_failed";

/** A call that was refused. Unless the code is `storage_failed`, nothing changed. */
export class BatonError extends Error {
  override readonly name = "BatonError";
  readonly code: BatonErrorCode;

  constructor(code: BatonErrorCode, message: string, options?: ErrorOptions) {
    super(shorten(message, LONGEST_REFUSAL), options);
    this.code = code;
  }
}

export function invalidInput(message: string): BatonError {
  return new BatonError("invalid_input", message);
}

export type StepErrorCode =
  | "step_failed"
  | "contract_violation"
  | "merge_conflict"
  | "timeout"
  | "rejected"
  | "over_budget"
  | "model_refused"
  | "model_failed"
  | "unguarded_tool"
  | "undo_failed";

/** A step's final failure. A compiled graph throws it; a durable run reports it as `run.error`. */
export class StepError extends Error {
  override readonly name = "StepError";
  readonly code: StepErrorCode;
  /** The step's path, such as `perVendor[3]/extract`. */
  readonly step: string;

  constructor(code: StepErrorCode, step: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.step = step;
  }
}

export interface Problem {
  code:
    | "missing_producer"
    | "undeclared_overlap"
    | "read_write_race"
    | "fact_rewritten"
    | "stale_read"
    | "sensitive_read"
    | "forbidden_influence"
    | "unguarded_tool"
    | "unknown_field"
    | "field_mismatch"
    | "duplicate_name"
    | "unsupported_schema"
    | "invalid_option";
  step?: string;
  field?: string;
  message: string;
  fix: string;
}

/** Everything that is wrong with a workflow, found before anything runs. */
export class DefinitionError extends Error {
  override readonly name = "DefinitionError";
  readonly problems: Problem[];

  constructor(subject: string, problems: Problem[]) {
    const lines = problems.map(({ message, fix }) => `\n  ${message}\n    ${fix}`);
    super(`${subject} has ${problems.length} ${problems.length === 1 ? "problem" : "problems"}:${lines.join("")}`);
    this.problems = problems;
  }
}

/** The words of anything thrown, with those of its cause: "fetch failed" alone tells nobody anything. */
export function errorMessage(thrown: unknown): string {
  if (typeof thrown !== "object" || thrown === null) return String(thrown);
  const { message, name, cause } = thrown as Partial<Error>;
  const own =
    typeof message === "string" && message !== "" ? message : (name ?? "an object with no message was thrown");
  return cause instanceof Error && !own.includes(cause.message) ? `${own} (${cause.message})` : own;
}

export function errorCode(thrown: unknown): string {
  return String((thrown as { code?: unknown } | undefined)?.code ?? "");
}

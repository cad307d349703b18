import { shorten } from "./text/wording.js";

/** A refusal quotes what it was given, which can be of any size. */
const LONGEST_REFUSAL = 8000;

export type BatonErrorCode =
  | "invalid_input"
  | "invalid_answer"
  | "forbidden"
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

/** Each code, in plain words. */
export const STEP_ERRORS = {
  step_failed: "step failed",
  contract_violation: "output did not fit",
  merge_conflict: "branches disagreed",
  timeout: "timed out",
  rejected: "rejected",
  over_budget: "over budget",
  model_refused: "model refused",
  model_failed: "model failed",
  unguarded_tool: "tool not guarded",
  undo_failed: "undo failed",
};

export type StepErrorCode = keyof typeof STEP_ERRORS;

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

/** The keys under which an object that is no `Error` may hold the cause. Others may hold a request, with its headers. */
const DETAIL_KEYS = /^(error|errors|cause|reason|details?|body|data|response)$/;
const SECRET_KEYS = /token|secret|password|key|auth|cookie|stack/i;
const [MOST_PARTS, DEEPEST_CAUSE] = [5, 4];

/** `status: 429, error: slow down` */
function describeFields(thrown: object, depth: number): string {
  const isSaid = ([key, value]: [string, unknown]): boolean =>
    ["string", "number", "bigint", "boolean"].includes(typeof value)
      ? value !== "" && !SECRET_KEYS.test(key)
      : Boolean(value) && DETAIL_KEYS.test(key);
  const fields = Object.entries(thrown)
    .filter(isSaid)
    .slice(0, 2 * MOST_PARTS);
  return fields.map(([key, value]) => `${key}: ${describeThrown(value, depth + 1)}`).join(", ");
}

function describeThrown(thrown: unknown, depth: number): string {
  if (typeof thrown !== "object" || thrown === null) return String(thrown);
  if (depth > DEEPEST_CAUSE || ArrayBuffer.isView(thrown)) return "…";
  if (thrown instanceof Response) return `HTTP ${thrown.status} ${thrown.statusText}`.trim();
  if (Array.isArray(thrown)) {
    const said = new Set(thrown.slice(0, MOST_PARTS).map((part) => describeThrown(part, depth + 1)));
    return [...said, ...(thrown.length > MOST_PARTS ? [`${thrown.length - MOST_PARTS} more`] : [])].join("; ");
  }
  const { message, name, cause, errors } = thrown as Partial<AggregateError>;
  const own = typeof message === "string" && message !== "" ? message : describeFields(thrown, depth);
  const causes = [cause, name === "AggregateError" || thrown instanceof AggregateError ? errors : undefined]
    .flatMap((part) => (part && part !== thrown ? describeThrown(part, depth + 1) : []))
    .filter((words) => !own.includes(words))
    .join("; ");
  if (own && causes) return `${own} (${causes})`;
  return own || causes || (typeof name === "string" ? name : "an object with no message was thrown");
}

/** The words of anything thrown, with those of its causes: "fetch failed" alone tells nobody anything. */
export function errorMessage(thrown: unknown): string {
  try {
    return describeThrown(thrown, 0);
  } catch {
    return "an object that cannot be read was thrown";
  }
}

export function errorCode(thrown: unknown): string {
  return String((thrown as { code?: unknown } | undefined)?.code ?? "");
}

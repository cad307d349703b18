// A run or an audit, fit to show. Every part is masked unless it is named here as one that holds no values.

import { LOOKUP } from "../../agents/tools/lookup-tool.js";
import { BatonError } from "../../core/errors.js";
import { listWorkflows } from "../../core/flow/spec.js";
import { MASK } from "../../core/redaction/secrets.js";
import { isRef } from "../../core/steps/inputs.js";
import { isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import type { Question, Run } from "../runs/run.js";
import { type AuditEntry, listSpecs } from "./entries.js";
import { findFieldPrefix } from "./field-records.js";
import { type IsHarmless, Redactor } from "./redactor.js";

/** The parts of a run, an entry, a question or a note that Baton makes itself, or takes from the workflow's code. */
const STRUCTURE = new Set([
  ...[
    "id",
    "seq",
    "hash",
    "checkpointId",
    "questionId",
    "idempotencyKey",
    "undoes",
    "version",
    "rerunOf",
    "reusedFrom",
  ],
  ...["tenant", "workflow", "step", "field", "tool", "model", "loaded", "unused", "resolves", "shape", "schema"],
  ...["replacedBy", "stepKey", "order", "source", "readOnly", "undoable"],
  ...["kind", "questionKind", "status", "code", "action", "choice", "strategy", "executor", "progress", "role"],
  ...["at", "createdAt", "updatedAt", "startedAt", "askedAt", "dueAt", "durationMs"],
  ...[
    "attempt",
    "attempts",
    "items",
    "restarted",
    "tokens",
    "usage",
    "confidence",
    "offline",
    "reused",
    "callKey",
    "interrupted",
  ],
]);
/** The parts whose keys are the names of fields. */
const FIELDS = new Set(["input", "given", "output", "refs", "result", "shown"]);
/** The parts that hold more records. The last three are built-in reads as well. */
const RECORDS = new Set(["waiting", "error", "rejected", "decisions", "openIssues", "previousOutputs"]);
const NOTES = new Set(["decisions", "openIssues", "previousOutputs"]);

function redactField(redactor: Redactor, prefix: string, name: string, value: unknown): unknown {
  if (redactor.sensitive.has(prefix + name)) return MASK;
  if (name === "tenant" || isRef(name, value)) return value;
  return NOTES.has(name) ? redactRecord(redactor, value, prefix) : redactor.value(value, name);
}

/** `outer` says whose fields it holds, unless it names a step itself. */
function redactRecord<T>(redactor: Redactor, record: T, outer = ""): T {
  if (Array.isArray(record)) return record.map((item) => redactRecord(redactor, item, outer)) as T;
  if (!isPlainObject(record)) return redactor.value(record) as T;
  const prefix = findFieldPrefix(record, outer);
  const isConflict = [record.kind, record.questionKind].includes("conflict");
  const isApproval = [record.kind, record.questionKind].includes("tool");
  const isCall = isApproval || "tool" in record;
  return mapValues(record, (part, key) => {
    if (STRUCTURE.has(key)) return part;
    // An approval holds a call's arguments, which are masked as the call's own are.
    if (isApproval && FIELDS.has(key) && key !== "output" && isPlainObject(part))
      return { ...part, args: redactor.call(String(record.step), part.args) };
    if (isCall && FIELDS.has(key)) return redactor.call(String(record.step), part);
    if (RECORDS.has(key) || (isConflict && (key === "input" || key === "shown")))
      return redactRecord(redactor, part, prefix);
    if (FIELDS.has(key) && isPlainObject(part))
      return mapValues(part, (value, name) => redactField(redactor, prefix, name, value));
    if (key === "claims" && Array.isArray(part))
      return part.map((claim) => ({
        ...claim,
        value: redactField(redactor, prefix, String(record.field), claim.value),
      }));
    const isRemark = typeof part === "string" && typeof record.step === "string";
    return redactor.value(isRemark ? redactor.remark(String(record.step), part) : part, "", "unknown");
  }) as T;
}

function redactReply(redactor: Redactor, step: string, reply: Values): Values {
  return mapValues(reply, (part, key) => {
    if (key === "text" && typeof part === "string") return redactor.reply(step, part);
    if (part === undefined) return part;
    if (key !== "toolCalls" || !Array.isArray(part)) return key === "finishReason" ? part : redactor.call(step, part);
    return part.map((call: Values) =>
      mapValues(call, (inner, name) => (name === "id" || name === "name" ? inner : redactor.call(step, inner))),
    );
  });
}

/** The keys of a model's reply and of a tool's call are not fields, so these two are masked in their own way. */
function redactEntry(redactor: Redactor, entry: AuditEntry): AuditEntry {
  if (entry.kind === "model")
    return {
      ...redactRecord(redactor, { ...entry, output: {} }),
      output: redactReply(redactor, entry.step, entry.output),
    };
  if (entry.kind !== "tool") return redactRecord(redactor, entry);
  const hidden = entry.tool === LOOKUP && redactor.sensitive.has(findFieldPrefix(entry) + String(entry.input.key));
  return {
    ...redactRecord(redactor, { ...entry, input: {}, output: {} }),
    input: redactor.call(entry.step, entry.input) as Values,
    output: mapValues(entry.output, (part, key) =>
      hidden && key === "result" ? MASK : redactor.call(entry.step, part),
    ),
  };
}

/** Whether any code that these entries name has a sensitive field. They need not hold their values. */
export function hasSecrets(entries: AuditEntry[]): boolean {
  const specs = listSpecs(entries).flatMap(listWorkflows);
  return specs.some(([, { fields }]) => Object.values(fields).some(({ sensitive }) => sensitive));
}

function createRedactor(call: string, audit: readonly AuditEntry[]): Redactor | undefined {
  if (!Array.isArray(audit) || audit[0]?.kind !== "start") {
    const why = "since that says which fields are sensitive and what they held";
    throw new BatonError("invalid_input", `${call}() needs the run's whole audit, ${why}. Pass what audit(id) gives.`);
  }
  return hasSecrets(audit) ? new Redactor(listSpecs(audit), audit) : undefined;
}

/** A run's audit with `"[sensitive]"` in place of every sensitive field, and of every copy of its value. */
export function redactAudit(audit: AuditEntry[]): AuditEntry[] {
  const redactor = createRedactor("redactAudit", audit);
  return redactor ? audit.map((entry) => redactEntry(redactor, entry)) : audit;
}

/** The same, for a reader that takes the entries one at a time. It does not keep the audit. */
export function createEntryRedactor(audit: AuditEntry[]): (entry: AuditEntry) => AuditEntry {
  const redactor = new Redactor(listSpecs(audit), audit);
  return (entry) => {
    const masked = redactEntry(redactor, entry);
    redactor.forgetTexts();
    return masked;
  };
}

/** The same for the run itself. Read the audit after the run, so that it covers all that the run holds. */
export function redactRun(run: Run<unknown>, audit: AuditEntry[]): Run {
  const redactor = createRedactor("redactRun", audit);
  if (!redactor) return run as Run;
  redactor.learn(run.result);
  for (const wait of run.waiting) if (wait.kind !== "conflict") redactor.learn(wait.shown, findFieldPrefix(wait));
  return redactRecord(redactor, run as Run);
}

/** Masks a run's questions for those who answer them, who may see the `allowed` fields and copies of those. */
export function createQuestionRedactor(
  audit: AuditEntry[],
): <Q extends Question>(question: Q, allowed: readonly string[], isHarmless?: IsHarmless) => Q {
  const redactors = new Map<string, Redactor>();
  return (given, fields, isHarmless) => {
    const allowed = fields.map((name) => findFieldPrefix(given) + name);
    const key = JSON.stringify(allowed);
    const redactor = redactors.get(key) ?? new Redactor(listSpecs(audit), audit, allowed);
    redactors.set(key, redactor);
    const { kind, step, question, shown } = given;
    const masked = redactRecord(redactor, { kind, step, question, shown });
    if (kind === "tool") masked.shown = { ...shown, args: redactor.call(step, shown.args, isHarmless) };
    return { ...given, ...masked };
  };
}

// A run or an audit, fit to show. Every part is masked unless a table says that it holds no values.

import { isDeepStrictEqual } from "node:util";
import { LOOKUP } from "../../agents/tools/lookup-tool.js";
import { BatonError } from "../../core/errors.js";
import { NOTES } from "../../core/flow/influence/causes.js";
import { listWorkflows } from "../../core/flow/spec.js";
import { MASK } from "../../core/redaction/secrets.js";
import { isRef } from "../../core/steps/inputs.js";
import { isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import { rewordCall } from "../../core/waits/call-question.js";
import type { Question, Run } from "../runs/run.js";
import { type AuditEntry, listSpecs } from "./entries.js";
import { type Holds, listEntryParts, type Parts, structure } from "./entry-kinds.js";
import { findFieldPrefix, type IsHarmless, Redactor } from "./redactor.js";

const RUN: Parts<Run> = {
  ...structure("id", "workflow", "tenant", "createdAt", "updatedAt", "status", "offline", "usage", "progress"),
  ...structure("rerunOf", "replacedBy"),
  ...{ result: "values", labels: "values", decisions: "notes", openIssues: "notes", waiting: "notes", error: "notes" },
};

const QUESTION: Parts<Question> = {
  ...structure("id", "kind", "step", "schema", "askedAt", "dueAt", "role", "needed"),
  ...{ question: "text", subject: "text", acceptedBy: "text", shown: "shown" },
};

/** The records within a run or an entry: questions, errors, decisions, open issues and earlier outputs. */
const NOTE: Record<string, Holds> = {
  ...QUESTION,
  code: "structure",
  rejected: "notes",
  output: "values",
  decisions: "notes",
  openIssues: "notes",
};
const CONFLICT: Record<string, Holds> = { field: "structure", claims: "claims" };

function redactField(redactor: Redactor, prefix: string, name: string, value: unknown): unknown {
  if (redactor.sensitive.has(prefix + name)) return MASK;
  if (name === "tenant" || isRef(name, value)) return value;
  return NOTES.includes(name) ? redactRecord(redactor, value, NOTE, prefix) : redactor.value(value, name);
}

/** `outer` says whose fields it holds, unless it names a step itself. */
function redactRecord<T>(redactor: Redactor, record: T, parts: Record<string, Holds>, outer = ""): T {
  if (Array.isArray(record)) return record.map((item) => redactRecord(redactor, item, parts, outer)) as T;
  if (!isPlainObject(record)) return redactor.value(record) as T;
  const prefix = findFieldPrefix(record, outer);
  const masked = mapValues(record, (part, key) =>
    redactPart(redactor, record, prefix, part, Object.hasOwn(parts, key) ? (parts[key] as Holds) : "text"),
  );
  return rewordApproval(record, masked) as T;
}

/** An approval's words are made from its call's arguments, so they may tell no more than those do. */
function rewordApproval(given: Values, masked: Values): Values {
  if ((given.questionKind ?? given.kind) !== "tool" || typeof masked.question !== "string") return masked;
  const [before, after] = [given, masked].map(({ shown, input }) => Object(shown ?? input));
  if (isDeepStrictEqual(before.args, after.args)) return masked;
  return { ...masked, question: rewordCall(masked.question, String(before.tool), after.args) };
}

function redactPart(redactor: Redactor, record: Values, prefix: string, part: unknown, holds: Holds): unknown {
  const [step, about] = [String(record.step), record.questionKind ?? record.kind];
  const redactAs = (other: Holds): unknown => redactPart(redactor, record, prefix, part, other);
  switch (holds) {
    case "structure":
      return part;
    case "text": {
      const isRemark = typeof part === "string" && typeof record.step === "string";
      return redactor.value(isRemark ? redactor.remark(step, part) : part, "", "unknown");
    }
    case "digest":
      return part && MASK;
    case "values":
      if (about === "tool" || "tool" in record) return redactor.call(step, part);
      return isPlainObject(part)
        ? mapValues(part, (value, name) => redactField(redactor, prefix, name, value))
        : redactAs("text");
    case "shown":
      // An approval holds a call's arguments, which are masked as the call's own are.
      if (about === "tool" && isPlainObject(part)) return { ...part, args: redactor.call(step, part.args) };
      return about === "conflict" ? redactRecord(redactor, part, CONFLICT, prefix) : redactAs("values");
    case "claims":
      if (!Array.isArray(part)) return redactAs("text");
      return part.map((claim) => ({
        ...claim,
        value: redactField(redactor, prefix, String(record.field), claim.value),
      }));
    case "notes":
      return redactRecord(redactor, part, NOTE, prefix);
    case "reply":
      return redactReply(redactor, step, part as Values);
    case "result": {
      const isHidden = record.tool === LOOKUP && redactor.sensitive.has(prefix + String((record.input as Values).key));
      return mapValues(part as Values, (each, key) =>
        isHidden && key === "result" ? MASK : redactor.call(step, each),
      );
    }
  }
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
  return redactor ? audit.map((entry) => redactRecord(redactor, entry, listEntryParts(entry))) : audit;
}

/** The same, for a reader that takes the entries one at a time. It does not keep the audit. */
export function createEntryRedactor(audit: AuditEntry[]): (entry: AuditEntry) => AuditEntry {
  const redactor = new Redactor(listSpecs(audit), audit);
  return (entry) => {
    const masked = redactRecord(redactor, entry, listEntryParts(entry));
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
  return redactRecord(redactor, run as Run, RUN);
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
    const { kind, step, question, shown, acceptedBy } = given;
    const masked = redactRecord(redactor, { kind, step, question, shown, ...(acceptedBy && { acceptedBy }) }, QUESTION);
    if (kind !== "tool") return { ...given, ...masked };
    const call = { ...shown, args: redactor.call(step, shown.args, isHarmless) };
    const words = redactRecord(redactor, { step, question }, QUESTION);
    return { ...given, ...rewordApproval({ kind, shown }, { ...words, shown: call }) };
  };
}

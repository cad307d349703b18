import { findDefinition, type WorkflowDefinition } from "../../core/flow/definition.js";
import { findCallPrefix } from "../../core/flow/paths.js";
import type { SecretRecords } from "../../core/redaction/run-secrets.js";
import { isPlainObject, type Values } from "../../core/values/copy.js";
import type { AuditEntry } from "./entries.js";

/** Each record in an entry that may be keyed by fields. Any object counts, so a new kind of entry needs no line here. */
export function listFieldRecords(entry: AuditEntry): Values[] {
  if (entry.kind === "model" || entry.kind === "tool") return [];
  const { shape: _, tokens: __, defaulted: ___, ...parts } = entry as unknown as Values;
  // A conflict shows `{ field, claims }`.
  const { field, claims } = (parts.questionKind === "conflict" ? parts.input : parts) as Values;
  if (parts.questionKind === "conflict") delete parts.input;
  const claimed = Array.isArray(claims) ? claims.map(({ value }) => ({ [String(field)]: value })) : [];
  return [...Object.values(parts).filter(isPlainObject), ...claimed];
}

/** Says whose fields an entry, a question or a note holds: `""` for the run's own, `"kyc/"` for a called workflow's. */
export function findFieldPrefix(record: object, otherwise = ""): string {
  const { kind, step, name } = record as Values;
  const path = kind === "call" ? `${step}/` : (step ?? (kind === "event" ? name : undefined));
  return typeof path === "string" ? findCallPrefix(path) : otherwise;
}

export function listSecretRecords(definition: WorkflowDefinition, entries: AuditEntry[]): SecretRecords[] {
  return entries.flatMap((entry): SecretRecords[] => {
    const sensitive = findDefinition(definition, findFieldPrefix(entry))?.sensitive;
    return sensitive?.size ? [[sensitive, listFieldRecords(entry), entry.step]] : [];
  });
}

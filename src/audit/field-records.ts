import { isPlainObject, type Values } from "../serialization/copy.js";
import type { AuditEntry } from "./entries.js";

/** Each record in an entry that may be keyed by fields. Any object counts, so a new kind of entry needs no line here. */
export function listFieldRecords(entry: AuditEntry): Values[] {
  if (entry.kind === "model" || entry.kind === "tool") return [];
  const { shape: _, tokens: __, ...parts } = entry as unknown as Values;
  // A conflict shows `{ field, claims }`.
  const { field, claims } = (parts.questionKind === "conflict" ? parts.input : parts) as Values;
  if (parts.questionKind === "conflict") delete parts.input;
  const claimed = Array.isArray(claims) ? claims.map(({ value }) => ({ [String(field)]: value })) : [];
  return [...Object.values(parts).filter(isPlainObject), ...claimed];
}

// An audit or a run as it is shown without `--reveal`. Names, paths, ids, hashes and measurements are never touched.

import { LOOKUP } from "../agents/lookup-tool.js";
import { type AuditEntry, listShapes } from "../audit/entries.js";
import { MASK } from "../redaction/scrub.js";
import type { Run } from "../runs/run.js";
import { isPlainObject, mapValues, type Values } from "../serialization/copy.js";
import type { Claim } from "../state/field.js";
import { Masker } from "./masker.js";

/** Records whose keys are the names of fields. */
const RECORDS = ["input", "given", "output", "refs"];
const WORDS = ["message", "reason", "question", "by"];

function maskConflict(masker: Masker, shown: Values): Values {
  const field = String(shown.field);
  const claims = (shown.claims as Claim[]).map((claim) => ({ ...claim, value: masker.field(field, claim.value) }));
  return { ...shown, claims };
}

function maskReply(masker: Masker, step: string, reply: Values): Values {
  return mapValues(reply, (part, key) => {
    if (key === "text" && typeof part === "string") return masker.reply(step, part);
    if (key !== "toolCalls" || !Array.isArray(part)) return key === "finishReason" ? part : masker.value(part);
    const maskCall = (call: Values): Values =>
      mapValues(call, (inner, name) => (name === "id" || name === "name" ? inner : masker.call(step, inner)));
    return part.map(maskCall);
  });
}

function maskEntry(masker: Masker, entry: AuditEntry): AuditEntry {
  if (entry.kind === "model") return { ...entry, output: maskReply(masker, entry.step, entry.output) };
  if (entry.kind === "tool") {
    const hidden = entry.tool === LOOKUP && masker.sensitive.has(String(entry.input.key));
    const masked = (part: unknown): unknown => masker.call(entry.step, part);
    const output = mapValues(entry.output, (part, key) => (hidden && key === "result" ? MASK : masked(part)));
    return { ...entry, input: masked(entry.input) as Values, output };
  }
  const isConflict = entry.kind === "answer" && entry.questionKind === "conflict";
  return mapValues(entry as unknown as Values, (part, key) => {
    if (key === "input" && isConflict) return maskConflict(masker, part as Values);
    if (key === "claims") return maskConflict(masker, entry as unknown as Values).claims;
    if (key === "decisions" || key === "openIssues") return masker.field(key, part);
    if (RECORDS.includes(key) && isPlainObject(part)) return masker.fields(part);
    return WORDS.includes(key) ? masker.value(part) : part;
  }) as unknown as AuditEntry;
}

function maskerOf(entries: AuditEntry[]): Masker | undefined {
  const shapes = listShapes(entries);
  const fields = shapes.flatMap((shape) => Object.entries(shape.fields));
  const sensitive = new Set(fields.flatMap(([name, field]) => (field.sensitive ? [name] : [])));
  return sensitive.size > 0 ? new Masker(sensitive, shapes, entries) : undefined;
}

/** Masks every sensitive field, and every copy of its value in other text. */
export function maskAudit(entries: AuditEntry[]): AuditEntry[] {
  const masker = maskerOf(entries);
  return masker ? entries.map((entry) => maskEntry(masker, entry)) : entries;
}

/** The same for a run. Its audit says which fields are sensitive, and what they held. */
export function maskRun(run: Run, entries: AuditEntry[]): Run {
  const masker = maskerOf(entries);
  if (!masker) return run;
  for (const values of [run.result, ...run.waiting.map(({ kind, shown }) => (kind === "conflict" ? {} : shown))])
    masker.learn(values);
  return {
    ...run,
    ...(run.result && { result: masker.fields(run.result) }),
    decisions: masker.field("decisions", run.decisions) as Run["decisions"],
    openIssues: masker.field("openIssues", run.openIssues) as Run["openIssues"],
    waiting: run.waiting.map((asked) => ({
      ...asked,
      question: masker.text(asked.question),
      shown: asked.kind === "conflict" ? maskConflict(masker, asked.shown) : masker.fields(asked.shown),
    })),
    ...(run.error && { error: { ...run.error, message: masker.text(run.error.message) } }),
  };
}

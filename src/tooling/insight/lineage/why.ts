// Why a field has its value, from a run's audit alone.

import { invalidInput } from "../../../core/errors.js";
import { findWriters } from "../../../core/flow/spec.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import type { Decision } from "../../../core/state/notes.js";
import { describeType, didYouMean, quoted } from "../../../core/text/wording.js";
import { type AuditEntry, type EntryOf, filterEntries } from "../../../durable/audit/entries.js";
import { buildCauses, type Cause, type Scope } from "./causes.js";

export interface Lineage {
  field: string;
  /** The paths of the steps on which its last value depends, in the order in which they ended. */
  steps: string[];
  /** The inputs on which it depends, with any optional one whose absence counted. */
  inputs: string[];
  /** The other inputs that the run was given. */
  unused: string[];
  /** Those of the steps, and of the merges between them. */
  decisions: Decision[];
  /** What people answered on the way: their own steps, reviews, conflicts and approvals of tool calls. */
  answers: EntryOf<"answer">[];
}

export interface Explanation {
  lineage: Lineage;
  /** The value, and then what else had a say in it. */
  causes: Cause[];
}

const hasValue = ({ causes }: Scope, field: string): boolean => causes.findSource(field)?.value !== undefined;

function findCauses(scopes: Map<string, Scope>, field: string): Cause[] {
  if (typeof field !== "string") throw invalidInput(`why() needs the name of a field, not ${describeType(field)}.`);
  // Any field's name may hold a slash, so the run's own come first.
  const isOwn = Object.hasOwn(scopes.get("")?.spec.fields ?? {}, field);
  const cut = isOwn ? 0 : field.lastIndexOf("/") + 1;
  const [scope, name] = [scopes.get(field.slice(0, cut)), field.slice(cut)];
  if (!scope) throw invalidInput(`The run has no item or call at ${quoted([field.slice(0, cut)])}. Check the path.`);
  if (hasValue(scope, name)) return scope.causes.read(name);

  const { spec } = scope;
  const known = Object.keys(spec.fields);
  const inner = [...scopes].find(([, each]) => Object.hasOwn(each.spec.fields, name) && hasValue(each, name));
  const writer = findWriters(spec, spec.flow).get(name);
  const fault = known.includes(name)
    ? `${quoted([field])} has no value in this run${writer ? `: "${writer}" has not written it, or it was cleared` : ""}.`
    : `The workflow "${spec.name}" has no field ${quoted([name])}.${didYouMean(name, known)}`;
  const written = known.filter((each) => hasValue(scope, each));
  const fix = inner
    ? `For its value inside an item or a call, ask for "${inner[0]}${name}".`
    : `The fields with a value: ${quoted(written)}.`;
  throw invalidInput(`${fault} ${fix}`);
}

/** The entries that count of a step's: an item that was started again has several results. */
export function listOutcomes({ entries = [] }: Cause): AuditEntry[] {
  const result = entries.findLast(({ kind }) => kind === "step");
  return entries.filter((entry) => entry.kind !== "step" || entry === result);
}

/** Shows what the audit does, so give it a masked one unless sensitive values may be seen. */
export function explainField(audit: AuditEntry[], field: string): Explanation {
  const start = audit[0] as EntryOf<"start">;
  const causes = findCauses(buildCauses(audit), field);
  const reached = new Set(causes);
  for (const { reads } of reached) for (const cause of reads) reached.add(cause);
  const entries = [...reached].flatMap(listOutcomes).sort((one, other) => one.seq - other.seq);
  const used = new Set([...reached].flatMap((cause) => (cause.kind === "input" ? cause.field : [])));
  const declared = fieldNames(start.shape.input);
  const lineage: Lineage = {
    field,
    steps: filterEntries(entries, "step").map(({ step }) => step),
    inputs: declared.filter((name) => used.has(name)),
    unused: declared.filter((name) => !used.has(name) && Object.hasOwn(start.input, name)),
    decisions: filterEntries(entries, "step", "merge").flatMap(({ decisions = [] }) => decisions),
    answers: filterEntries(entries, "answer"),
  };
  return { lineage, causes };
}

// What a step could have read at one visit of a past run, whether or not it read it then.

import { withholdCalls } from "../../core/conversation/field.js";
import type { Message } from "../../core/conversation/messages.js";
import { joinNotes, type StepNotes, stillOpen } from "../../core/state/notes.js";
import { filterEntries } from "./entries.js";
import type { Scope, Visit } from "./scope.js";

function shareOutput({ path, output, spec }: Visit): StepNotes["previousOutputs"] {
  const shared = Object.entries(output).flatMap(([name, value]) => {
    const field = spec.fields[name];
    if (field?.sensitive) return [];
    return [[name, field?.layer === "conversation" ? withholdCalls(value as Message[]) : value]];
  });
  return [{ step: path, output: Object.fromEntries(shared) }];
}

function listAdded(visit: Visit): Partial<StepNotes>[] {
  const { work, result, entries } = visit;
  const inner = joinNotes(visit.inner.map((scope) => listNotes(scope)));
  if (work === "return")
    return [{ ...inner, openIssues: stillOpen(inner.openIssues), previousOutputs: shareOutput(visit) }];
  if (!result) return [inner, ...filterEntries(entries, "merge")];
  const { decisions = [], openIssues = [], resolves = [], status } = result;
  const changes = [...resolves.map((id) => ({ resolved: id })), ...openIssues];
  return [
    result.delegated ?? {},
    { decisions, openIssues: changes, previousOutputs: status === "failed" ? [] : shareOutput(visit) },
  ];
}

const added = new WeakMap<Visit, Partial<StepNotes>[]>();

/** The notes that were added in this very scope, before a visit or of all. */
export function listNotes({ ended }: Scope, before = Number.POSITIVE_INFINITY): StepNotes {
  const visits = ended.filter(({ index }) => index < before);
  for (const visit of visits) if (!added.has(visit)) added.set(visit, listAdded(visit));
  return joinNotes(visits.flatMap((visit) => added.get(visit) ?? []));
}

export function readAt({ scope, index }: Visit, name: string): unknown {
  if (name !== "decisions" && name !== "openIssues" && name !== "previousOutputs") return scope.get(name, index)?.value;
  const notes = joinNotes(scope.listVisible().map((each) => listNotes(each, index)));
  return name === "openIssues" ? stillOpen(notes.openIssues) : notes[name];
}

// What a run carries beside its fields: decisions, open issues and earlier outputs.
import type { Values } from "../values/copy.js";

export interface Decision {
  /** The path of the step that made it. */
  step: string;
  settled: string;
  because?: string;
  rejected?: { option: string; because?: string }[];
  constraints?: string[];
}

export interface OpenIssue {
  id: string;
  step: string;
  text: string;
}

export type IssueChange = OpenIssue | { resolved: string };

export interface PreviousOutput {
  step: string;
  output: Values;
}

export interface StepNotes {
  decisions: Decision[];
  openIssues: IssueChange[];
  previousOutputs: PreviousOutput[];
}

export function joinNotes(allNotes: readonly Partial<StepNotes>[]): StepNotes {
  return {
    decisions: allNotes.flatMap((stepNotes) => stepNotes.decisions ?? []),
    openIssues: allNotes.flatMap((stepNotes) => stepNotes.openIssues ?? []),
    previousOutputs: allNotes.flatMap((stepNotes) => stepNotes.previousOutputs ?? []),
  };
}

export function stillOpen(changes: readonly IssueChange[]): OpenIssue[] {
  const open = new Map<string, OpenIssue>();
  for (const change of changes) {
    if ("resolved" in change) open.delete(change.resolved);
    else open.set(change.id, change);
  }
  return [...open.values()];
}

/** Ids come from the step's path, so they are the same after a crash and in a rerun. */
export function raiseIssues(step: string, texts: readonly string[], series = ""): OpenIssue[] {
  return texts.map((text, index) => ({ id: `${step}#${series}${index + 1}`, step, text }));
}

/** The series of the issues that name an effect which stands. */
export const EFFECT_ISSUES = "effect";

export const isEffectIssue = ({ id, step }: OpenIssue): boolean => id.startsWith(`${step}#${EFFECT_ISSUES}`);

// What waits put in a run's audit.

import type { WaitKind } from "../kinds.js";
import type { Values } from "../values/copy.js";
import { type Outcome, OWNER, type SentEvent, type Wait } from "./wait.js";

interface AboutWait {
  step: string;
  questionId: string;
  questionKind: WaitKind;
  question: string;
  /** Present if it was put to a chat's user. */
  role?: string;
}

export interface AnswerEntry extends AboutWait, Outcome {
  kind: "answer";
  /** What the person was shown. */
  input: Values;
}

/** Nobody answered, and no event came, in time. */
export interface DeadlineEntry extends AboutWait {
  kind: "deadline";
  dueAt: string;
  /** For an approval: the call, which no other entry holds. */
  input?: Values;
}

/** An event was accepted. The step that takes it, if one does, has an entry of its own. */
export interface EventEntry extends SentEvent {
  kind: "event";
}

/** A `firstOf`'s question was taken back, since another of its waits was settled first. */
export interface WithdrawalEntry {
  kind: "withdrawal";
  /** The `firstOf`. */
  step: string;
  questionId: string;
  questionStep: string;
  /** The case that won, and the step of its wait. */
  choice: string;
  winner: string;
}

export function toWithdrawalEntry({ id, step }: Wait, winner: Wait): WithdrawalEntry {
  return {
    kind: "withdrawal",
    ...(winner.race as Required<Wait>["race"]),
    questionId: id,
    questionStep: step,
    winner: winner.step,
  };
}

export function describeWithdrawal({ step, choice, winner }: WithdrawalEntry): string {
  return `"${winner}" came first, so "${step}" took the case "${choice}"`;
}

export function toEventEntry(event: SentEvent): EventEntry {
  return { kind: "event", ...event };
}

/** The accepts of an approval that left it open, from the one numbered `from`. */
export function toAcceptEntries(wait: Wait, from: number): AnswerEntry[] {
  const { acceptedBy = [] } = wait;
  return acceptedBy.slice(from).flatMap((by, at) => {
    const accept = { by, action: "accept", output: {}, acceptedBy: acceptedBy.slice(0, from + at + 1) } as const;
    return toOutcomeEntries(wait, { ...accept, pending: true }) as AnswerEntry[];
  });
}

/** With no outcome, the wait has fallen due. */
export function toOutcomeEntries(
  wait: Wait,
  outcome: Outcome | undefined,
): (AnswerEntry | DeadlineEntry | EventEntry)[] {
  const { id, kind, step, question, shown, dueAt, event } = wait;
  // Any other event was put in the audit when it was accepted.
  if (event && outcome?.reused) return [toEventEntry({ ...event, ...outcome })];
  if (kind === "sleep" || (kind === "event" && outcome)) return [];
  const about = {
    step,
    questionId: id,
    questionKind: kind,
    question,
    ...(wait.role === OWNER && { role: OWNER }),
  };
  if (outcome) return [{ kind: "answer", ...about, input: shown, ...outcome }];
  return [
    {
      kind: "deadline",
      ...about,
      dueAt: new Date(dueAt as number).toISOString(),
      ...(kind === "tool" && { input: shown }),
    },
  ];
}

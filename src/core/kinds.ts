// The traits of each kind of step and of wait. Other code asks for a trait, and keeps no list of kinds.

export interface StepTraits {
  /** What gives its writes. */
  work: "code" | "model" | "wait";
  /** Who is shown its reads. Such a step needs `allowSensitive` to read a sensitive field. */
  shownTo?: "a model" | "a person";
  /** Whose turn it takes in a conversation. */
  speaksAs?: "assistant" | "user";
  /** It calls tools, and each call is an effect of its own. */
  callsTools?: true;
  /** Before its name in a sentence. */
  noun: string;
  /** Under its name in a picture. */
  label: string;
  outline: "box" | "rounded" | "slanted" | "flag" | "circle";
}

const STEPS = {
  step: { work: "code", noun: "step", label: "code", outline: "box" },
  agent: {
    work: "model",
    shownTo: "a model",
    speaksAs: "assistant",
    callsTools: true,
    noun: "agent",
    label: "agent",
    outline: "rounded",
  },
  summary: { work: "model", shownTo: "a model", noun: "summary", label: "summary", outline: "rounded" },
  human: { work: "wait", shownTo: "a person", speaksAs: "user", noun: "question", label: "person", outline: "slanted" },
  event: { work: "wait", noun: "event", label: "event", outline: "flag" },
  sleep: { work: "wait", noun: "sleep", label: "sleep", outline: "circle" },
} satisfies Record<string, StepTraits>;

export type StepKind = keyof typeof STEPS;
export const STEP_KINDS: Record<StepKind, StepTraits> = STEPS;

type WaitingStepKind = { [K in StepKind]: (typeof STEPS)[K]["work"] extends "wait" ? K : never }[StepKind];

/** A step that waits opens a wait of its own kind. The other waits arise in the course of a step or a merge. */
export type WaitKind = WaitingStepKind | "review" | "conflict" | "tool";

export interface WaitTraits {
  awaits: "a person" | "an event" | "a timer";
  /** What settles it: the step's writes, an accept, edit or reject, or one value for a field. */
  answer: "writes" | "verdict" | "value" | "none";
  /** In a sentence. */
  noun: string;
  /** In the inbox. */
  title: string;
}

export const WAIT_KINDS: Record<WaitKind, WaitTraits> = {
  human: { awaits: "a person", answer: "writes", noun: "question", title: "Question" },
  review: { awaits: "a person", answer: "verdict", noun: "question", title: "Review" },
  conflict: { awaits: "a person", answer: "value", noun: "question", title: "Conflict" },
  tool: { awaits: "a person", answer: "verdict", noun: "question", title: "Approval" },
  event: { awaits: "an event", answer: "writes", noun: "wait for an event", title: "Event" },
  sleep: { awaits: "a timer", answer: "none", noun: "sleep", title: "Sleep" },
};

export const isQuestion = ({ kind }: { kind: WaitKind }): boolean => WAIT_KINDS[kind].awaits === "a person";

/** Whether the wait is all that its step does. */
export const isWaitingStep = ({ kind }: { kind: WaitKind }): boolean => kind in STEP_KINDS;

/** Goes before "before its deadline". */
export const describeSilence = (kind: WaitKind): string => (isQuestion({ kind }) ? "nobody answered" : "no event came");

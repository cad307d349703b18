// How a step waits for something outside its run. Questions, approvals, events and timers are all one kind of wait.
import { z } from "zod";
import { WAIT_KINDS, type WaitKind } from "../kinds.js";
import type { Fields } from "../state/field.js";
import type { FieldRef } from "../state/field-refs.js";
import { formatTime } from "../text/wording.js";
import type { Values } from "../values/copy.js";
import type { JsonSchema } from "../values/json.js";

export const ROLE = z.string().min(1).max(200).describe('the name of a role, such as "credit", or "*" for anyone');

/** The role of a chat's own user, which nobody else can hold. */
export const OWNER = "owner";
/** Why a call is rejected when its chat's user stops the reply. */
export const STOPPED = "The user stopped the reply.";

export interface EventAddress {
  name: string;
  subject?: string;
}

export interface Signers {
  /** The people who may not answer. */
  notBy?: string[];
  /** How many different people must accept, where one is not enough, and those who have so far. */
  needed?: number;
  acceptedBy?: string[];
}

/** What a step waits for, as plain data. */
export interface WaitDescription extends Signers {
  kind: WaitKind;
  step: string;
  /** Tells apart the waits of one step: the field of a conflict, or the key of a tool call. Otherwise empty. */
  part: string;
  question: string;
  shown: Values;
  /** The fields that its outcome may set. */
  writes: FieldRef[];
  /** Who may answer. */
  role?: string | undefined;
  event?: EventAddress;
  /** For how many milliseconds before it began an event may have come. */
  keep?: number;
  /** The schema of a tool's arguments. */
  argsSchema?: JsonSchema;
}

export interface WaitRequest extends WaitDescription {
  /** When it falls due, given the time at which it began. Asked once. */
  due?: (askedAt: number) => number;
  /** The values behind `shown`, where that masks some or only refers to them. They are not stored. */
  given?: Values;
}

/** A durable run's wait. Times are in milliseconds. */
export interface Wait extends WaitDescription {
  id: string;
  askedAt: number;
  dueAt?: number;
  /** What an answer must look like. */
  schema: JsonSchema;
  /** Sorts a run's waits into the order of its flow. */
  rank: string;
  /** A chat waits for its user's next message. It is in no inbox. */
  turn?: true;
  /** The `firstOf` that it is one of the waits of, and the case that it begins. */
  race?: { step: string; choice: string };
}

/** A checked answer, or an event's checked value. */
export interface Outcome {
  by: string;
  action?: "accept" | "edit" | "reject";
  reason?: string;
  output: Values;
  /** The id that a chat's client gave the message. */
  messageId?: string;
  /** For an accept of a call that needs several: all who have accepted, and whether its question stays open for more. */
  acceptedBy?: string[];
  pending?: boolean;
  /** A rerun took it from the entry with this `seq` in the earlier run. */
  reused?: boolean;
  reusedFrom?: number;
}

export interface SentEvent extends EventAddress, Outcome {
  key?: string;
}

/** The outcome of a wait whose time came first. */
export const DUE = "due";

/** The index of the branch that holds the wait with this path and part, or -1 if none does. */
export type Locate = (path: string, part: string) => number;

/** The number of the item that holds `path`, in the loop at `loop`. */
export const readIndex = (path: string, loop: string): number => Number.parseInt(path.slice(loop.length + 1), 10);

/** One of a `firstOf`'s waits. */
export interface Rival {
  choice: string;
  request: WaitRequest;
  /** What its step knows of its answers. */
  rules: { fields: Fields; by?: string | undefined };
}

export interface Waits {
  /** Gives the wait's outcome. If it has none yet, the wait is open from now on, and the step must throw `Paused`. */
  check(request: WaitRequest): Promise<Outcome | typeof DUE | undefined>;
  /** As `check`, for several at once. Gives the case of the first to be settled, whose step then finds its outcome. */
  race(rivals: Rival[], item: string | undefined): Promise<string | undefined>;
  /** Whether the step's wait has an outcome. */
  isAnswered(): boolean;
  /** In a durable run: wakes a branch of this node when a wait in it gets an outcome. Gives the function that stops it. */
  watch?(locate: Locate, wake: (index: number) => void): () => void;
  /** The step fails at its deadline, and must wait afresh when it next runs. A durable run sees to that as it fails. */
  restart?(): Promise<void>;
}

/** Unwinds a step that has open waits. With a `cause`, an answer was refused; either way the step has not failed. */
export class Paused extends Error {}

/** What a node has stopped with: a refusal, if that is what unwound its step. */
export function unwrapRefusal(thrown: unknown): unknown {
  return thrown instanceof Paused ? (thrown.cause ?? thrown) : thrown;
}

export async function waitFor(waits: Waits, request: WaitRequest): Promise<Outcome | typeof DUE> {
  const outcome = await waits.check(request);
  if (!outcome) throw new Paused();
  return outcome;
}

/** For a wait that has no due time. */
export function ask(waits: Waits, request: WaitDescription): Promise<Outcome> {
  return waitFor(waits, request) as Promise<Outcome>;
}

// What a run waits for, as a person reads it.

/** `a person and an event, until 2026-01-31 09:30:00 UTC`, where the time is the first at which one falls due. */
export function describeWaiting(waits: { kind: WaitKind; dueAt?: string }[]): string {
  const awaited = new Set(waits.map(({ kind }) => WAIT_KINDS[kind].awaits));
  const [first] = waits.flatMap(({ dueAt }) => dueAt ?? []).sort();
  return [...awaited].join(" and ") + (first ? `, until ${formatTime(first)}` : "");
}

/** `waiting for an event`, or any other status as it is. */
export function describeStatus({
  status,
  waiting,
}: {
  status: string;
  waiting: Parameters<typeof describeWaiting>[0];
}): string {
  return status === "waiting" && waiting.length > 0 ? `waiting for ${describeWaiting(waiting)}` : status;
}

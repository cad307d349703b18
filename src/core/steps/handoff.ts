import { z } from "zod";
import type { Fields } from "../state/field.js";
import { type FieldRef, parseFields } from "../state/field-refs.js";
import { type Decision, type OpenIssue, raiseIssues } from "../state/notes.js";
import { isPlainObject, type Values } from "../values/copy.js";
import { describeIssues, type Parsed } from "../values/parse.js";

const BRAND: unique symbol = Symbol.for("baton.handoff");

type DecisionInput =
  | string
  | {
      settled: string;
      because?: string;
      rejected?: readonly { option: string; because?: string }[];
      constraints?: readonly string[];
    };

interface Notes {
  decisions?: readonly DecisionInput[];
  openIssues?: readonly string[];
  /** Ids of open issues that this step settles. */
  resolves?: readonly string[];
  /** From 0 to 1; a `"highestConfidence"` merge needs it. */
  confidence?: number;
  /** What a step with a `conversation` says in it. */
  reply?: string;
}

export type HandoffInput = Notes &
  (
    | { status?: "completed" | "needs_review"; output?: object; reason?: string }
    | { status: "failed"; reason: string; output?: never }
  );

/** What `handoff()` gives. Its type remembers the output, so that it can be checked against `writes`. */
export interface Envelope<Output> {
  readonly [BRAND]: { output: Output };
}

type Writable<T> = T extends readonly unknown[] | Record<string, unknown>
  ? { -readonly [K in keyof T]: Writable<T[K]> }
  : T;
type OutputIn<H> = H extends { status: "failed" }
  ? never
  : H extends { output: infer Output }
    ? Writable<Output>
    : Record<never, never>;

/** Ends a step with more than its output: a status, decisions, open issues or a confidence. */
export function handoff<const H extends HandoffInput>(
  envelope: H & Record<Exclude<keyof H, keyof HandoffInput>, never>,
): Envelope<OutputIn<H>> {
  return { [BRAND]: envelope as unknown } as Envelope<OutputIn<H>>;
}

/** A step's checked envelope. */
export interface Handoff<Output = Values> {
  status: "completed" | "needs_review" | "failed";
  output: Output;
  reason?: string;
  decisions: Omit<Decision, "step">[];
  openIssues: string[];
  resolves: string[];
  confidence?: number;
  /** Until it is added to the step's conversation. */
  reply?: string;
  /** What an agent's sub-agents decided and left open. */
  delegated?: Delegated;
}

export interface Delegated {
  decisions: Decision[];
  openIssues: OpenIssue[];
}

const decisionSchema = z.preprocess(
  (decision) => (typeof decision === "string" ? { settled: decision } : decision),
  z.strictObject({
    settled: z.string(),
    because: z.string().optional(),
    rejected: z.array(z.strictObject({ option: z.string(), because: z.string().optional() })).optional(),
    constraints: z.array(z.string()).optional(),
  }),
);

const envelopeSchema = z.strictObject({
  status: z.enum(["completed", "needs_review", "failed"]).default("completed"),
  output: z.unknown().optional(),
  reason: z.string().optional(),
  decisions: z.array(decisionSchema).default([]),
  openIssues: z.array(z.string()).default([]),
  resolves: z.array(z.string()).default([]),
  confidence: z.number().min(0).max(1).optional(),
  reply: z.string().optional(),
});

export function bareHandoff(output: Values): Handoff {
  return { status: "completed", output, decisions: [], openIssues: [], resolves: [] };
}

/** What a step's body or answer must supply. */
export interface Expected {
  fields: Fields;
  writes: FieldRef[];
  canReply?: boolean;
}

/** Checks what a body returned against its writes. Only `handoff()` makes an envelope, so data cannot pose as one. */
export async function checkHandoff(
  { fields, writes, canReply }: Expected,
  returned: unknown,
): Promise<Parsed<Handoff>> {
  let envelope: Handoff<unknown> = { ...bareHandoff({}), output: returned };
  if (isPlainObject(returned) && BRAND in returned) {
    const { data, error } = envelopeSchema.safeParse(returned[BRAND]);
    if (error) return { faults: describeIssues("handoff", error.issues) };
    envelope = { output: undefined, ...data };
  }
  if (envelope.reply !== undefined && !canReply)
    return { faults: ['It gives a reply, which nobody would hear. Give the step a "conversation".'] };
  if (envelope.status === "failed") return { value: { ...envelope, output: {} } };
  const { value, faults } = await parseFields(
    fields,
    writes,
    envelope.output === undefined ? {} : envelope.output,
    "step",
  );
  return faults ? { faults } : { value: { ...envelope, output: value } };
}

/** A handoff's decisions and issues as the run keeps them. Empty lists are left out. */
export function toNotes(
  path: string,
  { decisions, openIssues }: Handoff,
): { decisions?: Decision[]; openIssues?: OpenIssue[] } {
  return {
    ...(decisions.length > 0 && { decisions: decisions.map((decision) => ({ step: path, ...decision })) }),
    ...(openIssues.length > 0 && { openIssues: raiseIssues(path, openIssues) }),
  };
}

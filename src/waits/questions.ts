// The three kinds of question, and the answers that each accepts.

import { z } from "zod";
import { MASK } from "../redaction/secrets.js";
import { isPlainObject, type Values } from "../serialization/copy.js";
import { type JsonSchema, toJson, toJsonSchema } from "../serialization/json.js";
import { admitValue, describeIssues } from "../serialization/parse.js";
import type { Claim, Field, Fields } from "../state/field.js";
import {
  buildObjectSchema,
  invalidValueError,
  optionalSlots,
  parseSupplied,
  type Slot,
  slotNames,
} from "../state/slots.js";
import { counted } from "../text/wording.js";

export interface Asked {
  kind: "human" | "review" | "conflict";
  step: string;
  question: string;
  shown: Values;
  /** The fields that the answer may set. */
  writes: Slot[];
}

export interface Answer {
  /** Names the question, since a join can ask several in turn. */
  about: string;
  by: string;
  action?: "accept" | "edit" | "reject";
  reason?: string;
  output: Values;
}

const LONGEST_BY = 1000;

export function subjectOf({ step, kind, writes }: Asked): string {
  return kind === "conflict" ? `${step}:${writes[0]?.name}` : step;
}

type Verdict = { action: "accept" } | { action: "edit"; output: unknown } | { action: "reject"; reason: string };

function reviewSchema(edited: z.ZodType | undefined): z.ZodType<Verdict> {
  return z.discriminatedUnion("action", [
    z.strictObject({ action: z.literal("accept") }),
    ...(edited ? [z.strictObject({ action: z.literal("edit"), output: edited })] : []),
    z.strictObject({ action: z.literal("reject"), reason: z.string() }),
  ]);
}

const schemas = new WeakMap<Slot[], Partial<Record<Asked["kind"], JsonSchema>>>();

export function buildAnswerSchema(fields: Fields, { kind, writes }: Asked): JsonSchema {
  const build = (): z.ZodType => {
    if (kind === "human") return buildObjectSchema(fields, writes);
    if (kind === "conflict") return z.strictObject({ value: (fields[(writes[0] as Slot).name] as Field).schema });
    return reviewSchema(writes.length > 0 ? buildObjectSchema(fields, optionalSlots(slotNames(writes))) : undefined);
  };
  const known = schemas.get(writes) ?? {};
  schemas.set(writes, known);
  known[kind] ??= toJsonSchema(build());
  return known[kind];
}

async function parseReview(
  fields: Fields,
  { writes }: Asked,
  raw: unknown,
  subject: string,
): Promise<Omit<Answer, "about" | "by">> {
  const { data, error } = reviewSchema(writes.length > 0 ? z.unknown() : undefined).safeParse(raw);
  const edit = writes.length > 0 ? ', { "action": "edit", "output": { … } }' : "";
  const forms = `Answer { "action": "accept" }${edit} or { "action": "reject", "reason": "…" }.`;
  if (error) throw invalidValueError("invalid_answer", subject, [...describeIssues("", error.issues), forms]);
  const { faults } = admitValue("reason", "reason" in data ? data.reason : "");
  if (faults) throw invalidValueError("invalid_answer", subject, faults);
  if (data.action !== "edit") return { ...data, output: {} };
  // An edit is laid over the draft, so only the fields that it names are parsed.
  const edited = isPlainObject(data.output) ? writes.filter(({ name }) => name in (data.output as Values)) : [];
  const whole = edited.length === 0 || Object.keys(data.output as Values).length > edited.length;
  const slots = (whole ? writes : edited).map(({ name }) => ({ name, optional: false }));
  return { action: "edit", output: await parseSupplied(fields, slots, data.output, "invalid_answer", subject) };
}

async function parseChoice(fields: Fields, { writes, shown }: Asked, raw: unknown, subject: string): Promise<Values> {
  const { name } = writes[0] as Slot;
  const chosen = isPlainObject(raw) && Object.keys(raw).length === 1 ? raw.value : undefined;
  // A claim has been parsed already, and a transform must not run on it again.
  const same = ({ value }: Claim): boolean =>
    value !== MASK && JSON.stringify(toJson(chosen)) === JSON.stringify(toJson(value));
  const claim = (shown.claims as Claim[]).find(same);
  if (claim) return { [name]: claim.value };
  const slots = [{ name: "value", optional: false }];
  const { value } = await parseSupplied({ value: fields[name] as Field }, slots, raw, "invalid_answer", subject);
  return { [name]: value };
}

/** Checks an answer, or throws `invalid_answer`. */
export async function parseAnswer(fields: Fields, asked: Asked, raw: unknown, by: string | undefined): Promise<Answer> {
  const subject = `The answer to "${asked.step}"`;
  if (by && by.length > LONGEST_BY) {
    const fault = `"by" has ${counted(by.length, "character")}, and the limit is ${counted(LONGEST_BY, "character")}.`;
    throw invalidValueError("invalid_answer", subject, [`${fault} Give the name of who answered.`]);
  }
  const signed = { about: subjectOf(asked), by: by || "anonymous" };
  if (asked.kind === "review") return { ...signed, ...(await parseReview(fields, asked, raw, subject)) };
  if (asked.kind === "conflict") return { ...signed, output: await parseChoice(fields, asked, raw, subject) };
  return { ...signed, output: await parseSupplied(fields, asked.writes, raw, "invalid_answer", subject) };
}

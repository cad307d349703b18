// The answers that each kind of wait accepts.
import { z } from "zod";
import { BatonError } from "../errors.js";
import { isWaitingStep } from "../kinds.js";
import { MASK } from "../redaction/secrets.js";
import type { Claim, Field, Fields } from "../state/field.js";
import {
  buildObjectSchema,
  type FieldRef,
  fieldNames,
  invalidValueError,
  optionalFields,
  parseSupplied,
} from "../state/field-refs.js";
import { counted, describeType, didYouMean, quoted } from "../text/wording.js";
import { isPlainObject, mapValues, pick, type Values } from "../values/copy.js";
import { type JsonSchema, toJson, toJsonSchema } from "../values/json.js";
import { admitValue, describeIssues } from "../values/parse.js";
import { ANONYMOUS, countAccept, findRefusal, isNamed } from "./signers.js";
import type { Outcome, WaitDescription } from "./wait.js";

/** What the code that asked knows of its answers. */
export interface AnswerRules {
  fields: Fields;
  /** The write that receives who answered. */
  by?: string | undefined;
  /** Some step's `notBy` names that write. */
  needsName?: boolean;
  checkArgs?: ArgsCheck | undefined;
}

const LONGEST_BY = 1000;

/** A graph's caller names themselves in the answer: under the field that receives who answered, or else under "by". */
export function takeName({ by }: AnswerRules, wait: WaitDescription, raw: unknown): [answer: unknown, name?: string] {
  if (!isPlainObject(raw)) return [raw];
  const isWrite = isWaitingStep(wait) && fieldNames(wait.writes).includes("by");
  const key = [by, !isWrite && "by"].find((each) => each && typeof raw[each] === "string");
  if (!key) return [raw];
  const { [key]: name, ...answer } = raw;
  return [answer, name as string];
}

type Verdict = { action: "accept" } | { action: "edit"; output: unknown } | { action: "reject"; reason: string };

function reviewSchema(edited: z.ZodType | undefined): z.ZodType<Verdict> {
  return z.discriminatedUnion("action", [
    z.strictObject({ action: z.literal("accept") }),
    ...(edited ? [z.strictObject({ action: z.literal("edit"), output: edited })] : []),
    z.strictObject({ action: z.literal("reject"), reason: z.string() }),
  ]);
}

export function buildAnswerSchema(fields: Fields, { kind, writes, argsSchema }: WaitDescription): JsonSchema {
  if (kind === "tool") return buildApprovalSchema(argsSchema);
  if (kind === "conflict")
    return toJsonSchema(z.strictObject({ value: (fields[(writes[0] as FieldRef).name] as Field).schema }));
  if (kind !== "review") return toJsonSchema(buildObjectSchema(fields, writes));
  return toJsonSchema(
    reviewSchema(writes.length > 0 ? buildObjectSchema(fields, optionalFields(fieldNames(writes))) : undefined),
  );
}

async function parseReview(
  fields: Fields,
  { writes }: WaitDescription,
  raw: unknown,
  subject: string,
): Promise<Omit<Outcome, "by">> {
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
  const fieldRefs = (whole ? writes : edited).map(({ name }) => ({ name, optional: false }));
  return { action: "edit", output: await parseSupplied(fields, fieldRefs, data.output, "invalid_answer", subject) };
}

async function parseChoice(
  fields: Fields,
  { writes, shown }: WaitDescription,
  raw: unknown,
  subject: string,
): Promise<Values> {
  const { name } = writes[0] as FieldRef;
  const chosen = isPlainObject(raw) && Object.keys(raw).length === 1 ? raw.value : undefined;
  // A claim has been parsed already, and a transform must not run on it again.
  const same = ({ value }: Claim): boolean =>
    value !== MASK && JSON.stringify(toJson(chosen)) === JSON.stringify(toJson(value));
  const claim = (shown.claims as Claim[]).find(same);
  if (claim) return { [name]: claim.value };
  const fieldRefs = [{ name: "value", optional: false }];
  const { value } = await parseSupplied({ value: fields[name] as Field }, fieldRefs, raw, "invalid_answer", subject);
  return { [name]: value };
}

/** Checks an answer or an event's value, or throws `invalid_answer` or `forbidden`. */
export async function parseAnswer(
  { fields, checkArgs, needsName }: AnswerRules,
  wait: WaitDescription,
  raw: unknown,
  by: unknown,
): Promise<Outcome> {
  const subject = wait.kind === "event" ? `The event "${wait.step}"` : `The answer to "${wait.step}"`;
  if (by !== undefined && typeof by !== "string")
    throw new BatonError("invalid_answer", `"by" is ${describeType(by)}. Give the name of who answered.`);
  if (by && by.length > LONGEST_BY) {
    const fault = `"by" has ${counted(by.length, "character")}, and the limit is ${counted(LONGEST_BY, "character")}.`;
    throw invalidValueError("invalid_answer", subject, [`${fault} Give the name of who answered.`]);
  }
  const signed = { by: by || ANONYMOUS };
  const refusal = findRefusal(wait, signed.by, needsName);
  if (refusal) throw refusal;
  if (wait.kind === "tool")
    return countAccept(wait, { ...signed, ...(await parseApproval(wait, raw, subject, checkArgs, signed.by)) });
  if (wait.kind === "review") return { ...signed, ...(await parseReview(fields, wait, raw, subject)) };
  if (wait.kind === "conflict") return { ...signed, output: await parseChoice(fields, wait, raw, subject) };
  return { ...signed, output: await parseSupplied(fields, wait.writes, raw, "invalid_answer", subject) };
}

// The answers to a tool call that waits for approval.

/** The faults in a tool's arguments. Undefined when the tool is not known until its step runs. */
export type ArgsCheck = (tool: string, args: Values, isNamed: boolean) => Promise<string[]> | undefined;

const APPROVAL = z.discriminatedUnion("action", [
  z.strictObject({ action: z.literal("accept") }),
  z.strictObject({ action: z.literal("edit"), args: z.record(z.string(), z.unknown()) }),
  z.strictObject({ action: z.literal("reject"), reason: z.string() }),
]);

const FORMS =
  'Answer { "action": "accept" }, { "action": "edit", "args": { … } } or { "action": "reject", "reason": "…" }.';

export function buildApprovalSchema({ required: _, $defs, ...args }: JsonSchema = {}): JsonSchema {
  const option = (action: string, more: JsonSchema = {}): JsonSchema => ({
    type: "object",
    properties: { action: { type: "string", const: action }, ...more },
    required: ["action", ...Object.keys(more)],
    additionalProperties: false,
  });
  const oneOf = [option("accept"), option("edit", { args }), option("reject", { reason: { type: "string" } })];
  return { oneOf, ...($defs !== undefined && { $defs }) };
}

/** A schema drops a misspelt key without a word, and the call would then run as the model made it. */
function findUnknownKeys({ properties, additionalProperties }: JsonSchema, edit: Values): string[] {
  if (!properties || additionalProperties) return [];
  const known = Object.keys(properties);
  return Object.keys(edit)
    .filter((key) => !known.includes(key))
    .map((key) => `${quoted([key])} is not an argument.${didYouMean(key, known) || ` It takes ${quoted(known)}.`}`);
}

function checkJsonSchema(schema: JsonSchema, args: Values): string[] {
  try {
    return describeIssues("", z.fromJSONSchema(schema).safeParse(toJson(args)).error?.issues ?? []);
  } catch {
    // The tool checks its arguments again before it runs.
    return [];
  }
}

/** An edit removes an argument with undefined, or with null where the argument is optional and null is no value of it. */
function applyEdit(args: Values, edit: Values, schema: JsonSchema): Values {
  const isRemoval = (key: string): boolean =>
    edit[key] === null &&
    !(schema.required as string[] | undefined)?.includes(key) &&
    checkJsonSchema({ ...schema, required: [], type: "object" }, { [key]: null }).length > 0;
  const kept = Object.entries({ ...args, ...edit }).filter(([key]) => !isRemoval(key));
  return Object.fromEntries(kept);
}

/** JSON has no undefined, so a JSON Schema refuses a key that holds it. */
function dropUndefined(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(dropUndefined);
  return isPlainObject(value) ? mapValues(pick(value, Object.keys(value)), dropUndefined) : value;
}

/** An edit's `output` is all the arguments: the model's, with the person's laid over them. */
export async function parseApproval(
  { shown, argsSchema = {} }: WaitDescription,
  raw: unknown,
  subject: string,
  checkArgs: ArgsCheck | undefined,
  by: string,
): Promise<Omit<Outcome, "by">> {
  const { data, error } = APPROVAL.safeParse(raw);
  if (error) throw invalidValueError("invalid_answer", subject, [...describeIssues("", error.issues), FORMS]);
  if (data.action !== "edit") return { ...data, output: {} };
  const admitted = admitValue("args", applyEdit(shown.args as Values, data.args, argsSchema));
  const args = dropUndefined(admitted.value) as Values;
  const faults = admitted.faults ?? [
    ...findUnknownKeys(argsSchema, data.args),
    ...((await checkArgs?.(shown.tool as string, args, isNamed(by))) ?? checkJsonSchema(argsSchema, args)),
  ];
  if (faults.length > 0) throw invalidValueError("invalid_answer", subject, faults);
  return { action: "edit", output: args };
}

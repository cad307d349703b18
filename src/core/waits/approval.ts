// The answers to a tool call that waits for approval.
import { z } from "zod";
import { invalidValueError } from "../state/field-refs.js";
import { didYouMean, quoted } from "../text/wording.js";
import { isPlainObject, mapValues, pick, type Values } from "../values/copy.js";
import { type JsonSchema, toJson } from "../values/json.js";
import { admitValue, describeIssues } from "../values/parse.js";
import type { Outcome, WaitDescription } from "./wait.js";

/** The faults in a tool's arguments. Undefined when the tool is not known until its step runs. */
export type ArgsCheck = (tool: string, args: Values) => Promise<string[]> | undefined;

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
): Promise<Omit<Outcome, "by">> {
  const { data, error } = APPROVAL.safeParse(raw);
  if (error) throw invalidValueError("invalid_answer", subject, [...describeIssues("", error.issues), FORMS]);
  if (data.action !== "edit") return { ...data, output: {} };
  const admitted = admitValue("args", applyEdit(shown.args as Values, data.args, argsSchema));
  const args = dropUndefined(admitted.value) as Values;
  const faults = admitted.faults ?? [
    ...findUnknownKeys(argsSchema, data.args),
    ...((await checkArgs?.(shown.tool as string, args)) ?? checkJsonSchema(argsSchema, args)),
  ];
  if (faults.length > 0) throw invalidValueError("invalid_answer", subject, faults);
  return { action: "edit", output: args };
}

// The handoff as a model writes it: the schema that it is given, and how its answer is read.
import { z } from "zod";
import type { Problem } from "../core/errors.js";
import { buildObjectSchema, fieldNames } from "../core/state/field-refs.js";
import { AttemptError } from "../core/steps/attempt-error.js";
import type { StepDefinition } from "../core/steps/definition.js";
import { type HandoffInput, handoff } from "../core/steps/handoff.js";
import { describeType, quoted } from "../core/text/wording.js";
import { isPlainObject, type Values } from "../core/values/copy.js";
import type { JsonSchema } from "../core/values/json.js";
import { describeThrow } from "../core/values/parse.js";
import { revive } from "../core/values/revive.js";
import { findAnswer } from "./models/final-answer.js";
import { isOptional, toStrictSchema, UnsupportedSchema } from "./models/strict/translate.js";

type Writer = Pick<StepDefinition, "name" | "state" | "writes">;

export interface Offer {
  /** The ids that the step may resolve. */
  issues: string[];
  needsConfidence: boolean;
  /** The step speaks in a conversation. */
  hasReply?: boolean;
}

export interface AnswerFormat {
  /** Absent when the answer is plain text. */
  schema?: JsonSchema;
  howToAnswer?: string;
  /** The envelope in a reply, not yet checked. */
  read(reply: string): Values;
}

const KEYS = ["status", "output", "reason", "decisions", "openIssues", "resolves", "confidence"];

const decision = z.object({
  settled: z.string(),
  because: z.string().optional(),
  rejected: z.array(z.object({ option: z.string(), because: z.string().optional() })),
  constraints: z.array(z.string()),
});

/** It offers nothing that the step's checks would then refuse. */
function envelopeOf(output: z.ZodType, { issues, needsConfidence, hasReply }: Offer): z.ZodType {
  const confidence = z.number().min(0).max(1).describe("How sure you are of the output.");
  return z.object({
    status: z
      .enum(["completed", "needs_review", "failed"])
      .describe("needs_review if a person must check the output; failed if the task cannot be done."),
    output,
    ...(hasReply && { reply: z.string().describe("What you say to the user. Empty if you say nothing.") }),
    reason: z.string().optional().describe("Why it needs review or failed."),
    decisions: z.array(decision).describe("Choices you made that later steps must respect."),
    openIssues: z.array(z.string()).describe("What you could not settle."),
    ...(issues.length > 0 && {
      resolves: z.array(issues.length > 100 ? z.string() : z.enum(issues)).describe("Ids of open issues you settled."),
    }),
    confidence: needsConfidence ? confidence : confidence.optional(),
  });
}

export function wrongShape(fault: string): AttemptError {
  return new AttemptError("contract_violation", fault, { retry: true });
}

/** Whether an object is the writes alone. A field may be named like a key of the envelope. */
function isBare(json: Values, names: string[]): boolean {
  const within = (object: Values, keys: string[]): boolean => Object.keys(object).every((key) => keys.includes(key));
  if (!within(json, KEYS)) return names.includes("output") || !("output" in json);
  if (!within(json, names)) return false;
  if (isPlainObject(json.output) && "output" in json.output && within(json.output, names)) return false;
  if (json.status !== "failed") return true;
  throw wrongShape('the reply could be a failure or a value for the field "status". The fields go under "output".');
}

function withoutBlanks(object: Values, blank: (value: unknown) => boolean): Values {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null && !blank(value)));
}

/** A number that its field would round is the model's to mend. */
function reviveOutput(schema: z.ZodType, output: Values): unknown {
  try {
    return revive(schema, output);
  } catch (error) {
    throw wrongShape(describeThrow("output", error));
  }
}

export function buildAnswerFormat({ state, writes }: Writer, offer: Offer): AnswerFormat {
  const outputSchema = buildObjectSchema(state.fields, writes);
  const strict = toStrictSchema(envelopeOf(outputSchema, offer), "");
  // A step must return every write; an undefined one takes its field's default.
  const defaults = writes.filter(({ name, optional }) => !optional && isOptional(outputSchema.shape[name]));
  const unset = Object.fromEntries(defaults.map(({ name }) => [name, undefined]));
  const read = (reply: string): Values => {
    const answer = findAnswer(reply, [...KEYS, ...fieldNames(writes)]);
    if ("fault" in answer) throw wrongShape(answer.fault);
    const { json } = answer;
    if (!isPlainObject(json)) throw wrongShape(`the reply is ${describeType(json)}, not a JSON object.`);
    const { reply: said, ...unsaid } = json;
    // Beside bare writes, `reply` is still what the step says, unless a field has that name.
    const speaks = offer.hasReply && ("output" in json || !fieldNames(writes).includes("reply"));
    const answered = speaks ? unsaid : json;
    const given = {
      ...(isBare(answered, fieldNames(writes)) ? { output: answered } : answered),
      ...(speaks && { reply: said ?? "" }),
    };
    const { output = {}, decisions = [], ...rest } = withoutBlanks(strict.read(given) as Values, (part) => part === "");
    const brief = (made: unknown): unknown =>
      isPlainObject(made) ? withoutBlanks(made, (part) => Array.isArray(part) && part.length === 0) : made;
    return {
      ...rest,
      output: isPlainObject(output) ? reviveOutput(outputSchema, { ...unset, ...output }) : output,
      decisions: Array.isArray(decisions) ? decisions.map(brief) : decisions,
    };
  };
  return { schema: strict.json, read };
}

/** The step's own checks judge it, as they do a handoff from code. */
export function asHandoff(envelope: Values): unknown {
  return handoff(envelope as HandoffInput);
}

/** Runs `translate`, and gives the reason when strict mode cannot express its schema. */
export function unsupportedIn(translate: () => unknown): string | undefined {
  try {
    translate();
    return undefined;
  } catch (error) {
    if (error instanceof UnsupportedSchema) return error.message.replace('".output.', '"');
    throw error;
  }
}

export function writeProblems(step: Writer): Problem[] {
  const problemsOf = (writes: Writer["writes"]): Problem[] => {
    const fault = unsupportedIn(() => buildAnswerFormat({ ...step, writes }, { issues: [], needsConfidence: false }));
    if (!fault) return [];
    return [
      {
        code: "unsupported_schema",
        step: step.name,
        ...(writes.length === 1 && { field: writes[0]?.name }),
        message: `Step "${step.name}" cannot ask a model for ${quoted(fieldNames(writes))}: its schema ${fault}.`,
        fix: "Have the agent write a simpler field of plain data, and convert it in a state.step.",
      },
    ];
  };
  const together = problemsOf(step.writes);
  const singly = together.length > 0 ? step.writes.flatMap((fieldRef) => problemsOf([fieldRef])) : [];
  return singly.length > 0 ? singly : together;
}

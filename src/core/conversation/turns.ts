// A step's part in a conversation: what it is shown of it, and what it adds.

import { z } from "zod";
import type { Problem } from "../errors.js";
import { qualifyName } from "../flow/paths.js";
import { STEP_KINDS } from "../kinds.js";
import { COUNT, TEXT } from "../options.js";
import { type Fields, fact } from "../state/field.js";
import { type FieldRef, fieldNames } from "../state/field-refs.js";
import type { StepConversation, StepDefinition } from "../steps/definition.js";
import type { Expected, Handoff } from "../steps/handoff.js";
import type { Execution } from "../steps/runtime.js";
import type { Progress } from "../steps/task.js";
import { mapValues, type Values } from "../values/copy.js";
import { dropKnown, isConversation, reviseTurns, withholdCalls } from "./field.js";
import type { Message } from "./messages.js";

/** `maxTokens` leaves the oldest turns out of an agent's request. */
export type ConversationOption<Name = string> = Name | { field: Name; maxTokens?: number };

export const CONVERSATION = z
  .union([TEXT, z.strictObject({ field: TEXT.nonoptional(), maxTokens: COUNT.optional() })])
  .describe("a field's name, or { field, maxTokens } with a whole number from 1");

/** The key of a person's answer that holds what they say. */
export const MESSAGE = "message";
const MESSAGE_SCHEMA = z.string().describe("What you say.");

type Place = Pick<Execution, "path" | "read">;

/** Adds the conversation to a contract's reads and writes. */
export function withConversation<C extends Pick<StepDefinition, "reads" | "writes">>(
  contract: C,
  option: ConversationOption | undefined,
  listCalls?: StepConversation["listCalls"],
): C & { conversation?: StepConversation } {
  const { field, maxTokens } = typeof option === "string" ? { field: option, maxTokens: undefined } : (option ?? {});
  if (typeof field !== "string") return contract;
  const add = (fieldRefs: FieldRef[]): FieldRef[] => [
    ...fieldRefs.filter(({ name }) => name !== field),
    { name: field, optional: false },
  ];
  const conversation = { field, maxTokens, listCalls };
  return { ...contract, reads: add(contract.reads), writes: add(contract.writes), conversation };
}

export function conversationProblems({ name, kind, state, writes, refs, conversation }: StepDefinition): Problem[] {
  const refuse = (field: string, fault: string, fix: string): Problem[] => [
    { code: "invalid_option", step: name, field, message: `Step "${name}" ${fault}.`, fix },
  ];
  const { field } = conversation ?? {};
  const written = fieldNames(writes).find((other) => other !== field && isConversation(state.fields, other));
  if (written && STEP_KINDS[kind].work === "model")
    return refuse(
      written,
      `asks a model to write the conversation "${written}"`,
      `Give an agent conversation: "${written}".`,
    );
  if (field === undefined) return [];
  if (!isConversation(state.fields, field))
    return refuse(
      field,
      `has "${field}" as its conversation, which is another kind of field`,
      "Declare it as conversation().",
    );
  if (fieldNames(refs).includes(field))
    return refuse(
      field,
      `has its conversation "${field}" in refs`,
      "Remove it from refs. maxTokens shortens a request.",
    );
  if (STEP_KINDS[kind].speaksAs === "user" && field !== MESSAGE && fieldNames(writes).includes(MESSAGE))
    return refuse(MESSAGE, `writes "${MESSAGE}", which in its answer is what the person says`, "Rename the field.");
  return [];
}

/** What a step's body or answer must supply. Its turn in a conversation is not among its output. */
export function describeSupplied(
  { kind, state, writes, conversation }: StepDefinition,
  fields: Fields = state.fields,
): Expected {
  if (!conversation) return { fields, writes };
  const own = writes.filter(({ name }) => name !== conversation.field);
  if (STEP_KINDS[kind].speaksAs !== "user") return { fields, writes: own, canReply: true };
  const message = fact(MESSAGE_SCHEMA, { sensitive: fields[conversation.field]?.sensitive });
  return {
    fields: { ...fields, [MESSAGE]: message },
    writes: [...own, { name: MESSAGE, optional: true }],
    canReply: true,
  };
}

/** A step's inputs, where its conversation has no tool traffic but its own. */
export function viewConversation({ conversation }: StepDefinition, path: string, values: Values): Values {
  if (!conversation) return values;
  // An agent is the same one in every round and item.
  const own = qualifyName(path);
  const messages = withholdCalls(values[conversation.field] as Message[], (step) => qualifyName(step) === own);
  return { ...values, [conversation.field]: messages };
}

/** Changes each part of an output that goes to a conversation. */
function mapTurns(
  { state }: StepDefinition,
  output: Values,
  change: (turns: Message[], field: string) => Message[],
): Values {
  return mapValues(output, (value, name) =>
    isConversation(state.fields, name) ? change(value as Message[], name) : value,
  );
}

export function signTurns(step: StepDefinition, path: string, output: Values): Values {
  return mapTurns(step, output, (turns) => turns.map((message) => ({ ...message, step: path })));
}

/** The handoff with the messages that the step adds in its output, under the conversation's name. */
export async function addTurns(
  step: StepDefinition,
  { path, read }: Place,
  { reply, ...handoff }: Handoff,
  progress?: Progress,
): Promise<Handoff> {
  const { conversation, kind, reads } = step;
  const output = mapTurns(step, handoff.output, (turns, field) =>
    fieldNames(reads).includes(field) ? dropKnown((read(field) ?? []) as Message[], turns) : turns,
  );
  if (conversation) {
    const isPerson = STEP_KINDS[kind].speaksAs === "user";
    const content = ((isPerson ? output[MESSAGE] : undefined) ?? reply ?? "") as string;
    if (isPerson) delete output[MESSAGE];
    // A step that failed has said nothing, but must know in its next turn what it has done.
    const isSilent = handoff.status === "failed" || content.trim() === "";
    const calls = (progress && (await conversation.listCalls?.(progress))) ?? [];
    output[conversation.field] = isSilent ? calls : [...calls, { role: isPerson ? "user" : "assistant", content }];
  }
  return { ...handoff, output: signTurns(step, path, output) };
}

/** An output as a reviewer or a later step may see it. */
export function withholdTraffic(step: StepDefinition, output: Values): Values {
  return mapTurns(step, output, (turns) => withholdCalls(turns));
}

/** A reviewer's edit, as it is laid over the draft. */
export function reviseOutput(step: StepDefinition, path: string, draft: Values, edit: Values): Values {
  const revise = (turns: Message[], field: string): Message[] =>
    reviseTurns((draft[field] ?? []) as Message[], turns, path, STEP_KINDS[step.kind].speaksAs === "assistant");
  return { ...draft, ...mapTurns(step, edit, revise) };
}

/** The values that an output leaves in the state. A conversation to which the step added nothing stays as it was. */
export function appendTurns(step: StepDefinition, { read }: Place, output: Values): Values {
  const written = fieldNames(step.writes).filter((name) => isConversation(step.state.fields, name));
  const whole = written.map((name) => [name, [read(name) ?? [], output[name] ?? []].flat()]);
  return written.length > 0 ? { ...output, ...Object.fromEntries(whole) } : output;
}

// A field that holds a conversation. Every write adds to it, and it is kept for the whole run.
import { z } from "zod";
import { type Claim, createField, type Field, type FieldOptions, type Fields, findField } from "../state/field.js";
import { fingerprint } from "../values/codec.js";
import { MESSAGES, type Message, type MessagesInput } from "./messages.js";

export type ConversationOptions = Omit<FieldOptions<Message[]>, "merge">;

export type ConversationField = Field<z.ZodDefault<z.ZodType<Message[], MessagesInput>>> & {
  readonly layer: "conversation";
};

/** The names of a state's conversations. */
export type ConversationName<F extends Fields> = string &
  { [K in keyof F]: F[K] extends { layer: "conversation" } ? K : never }[keyof F];

// The mark is how Studio knows a chat.
const SCHEMA = z._default(MESSAGES, () => []).meta({ langgraph_type: "messages" });

/** What users, agents and their tools have said, oldest first. */
export function conversation(options?: ConversationOptions): ConversationField {
  return Object.assign(createField("conversation", SCHEMA, options), { merge: joinBranches }) as ConversationField;
}

export function isConversation(fields: Fields, name: string): boolean {
  return findField(fields, name)?.layer === "conversation";
}

function countShared(one: Message[], other: Message[]): number {
  const differs = (message: Message, at: number): boolean =>
    message !== other[at] && fingerprint(message) !== fingerprint(other[at]);
  const at = one.findIndex(differs);
  return at < 0 ? one.length : at;
}

/** Each branch holds what was said before it began, and then its own turns. Those follow in the declared order. */
function joinBranches(claims: Claim<Message[]>[]): Message[] {
  const [first = [], ...others] = claims.map(({ value }) => value);
  const shared = others.reduce((least, other) => Math.min(least, countShared(first, other)), first.length);
  return [...first, ...others.flatMap((messages) => messages.slice(shared))];
}

/** A writer may give the conversation back whole, with its own messages at the end. */
export function dropKnown(held: Message[], written: Message[]): Message[] {
  const repeats = held.every(({ role, content }, at) => written[at]?.role === role && written[at].content === content);
  return repeats ? written.slice(held.length) : written;
}

/** Without the tool calls and results of any step but those that `isOwn` accepts. */
export function withholdCalls(messages: Message[], isOwn: (step: string) => boolean = () => false): Message[] {
  return messages.flatMap((message) => {
    const { toolCalls, ...said } = message;
    if ((!toolCalls && said.role !== "tool") || (said.step !== undefined && isOwn(said.step))) return [message];
    return said.role === "tool" || said.content.trim() === "" ? [] : [said];
  });
}

/** A reviewer's edit replaces what a step said. The calls that it made have happened, so they stay. */
export function reviseTurns(draft: Message[], edited: Message[], step: string, isAgent: boolean): Message[] {
  const calls = draft.flatMap((message) =>
    message.role === "tool" ? [message] : message.toolCalls ? [{ ...message, content: "" }] : [],
  );
  const said = withholdCalls(edited).map((message): Message => ({ ...message, step }));
  return [...calls, ...(isAgent ? said.map((message): Message => ({ ...message, role: "assistant" })) : said)];
}

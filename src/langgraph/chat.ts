// A conversation as LangGraph's chat clients know one: messages with a type and an id, and a thread that each input adds to.
import { dropKnown, isConversation } from "../core/conversation/field.js";
import type { Message } from "../core/conversation/messages.js";
import type { WorkflowDefinition } from "../core/flow/definition.js";
import type { Fields } from "../core/state/field.js";
import { fieldNames } from "../core/state/field-refs.js";
import { fingerprint } from "../core/values/codec.js";
import { isMessage, isPlainObject, mapValues, type Values } from "../core/values/copy.js";
import { unseal } from "../core/values/sealed.js";
import { parseInput } from "../engine/input-result.js";

const TYPES = { user: "human", assistant: "ai", tool: "tool" } as const;

/** The keys of a LangChain message, beside Baton's own. */
export function toChatMessage(message: Message): Values {
  const { role, step, toolCalls, toolCallId } = message;
  return {
    ...message,
    type: TYPES[role],
    ...(step !== undefined && { response_metadata: { step } }),
    ...(toolCalls && { tool_calls: toolCalls }),
    ...(toolCallId !== undefined && { tool_call_id: toolCallId }),
  };
}

/** JSON in which each conversation, at any depth, is as a chat client reads it. A message's place serves as its id. */
export function showConversations(fields: Fields, json: unknown, key = ""): unknown {
  if (isPlainObject(json)) return mapValues(json, (part, name) => showConversations(fields, part, name));
  if (!Array.isArray(json)) return json;
  if (!isConversation(fields, key) || !json.every(isMessage))
    return json.map((part) => showConversations(fields, part));
  return (json as unknown as Message[]).map((message, at) => ({ ...toChatMessage(message), id: `${key}-${at}` }));
}

/**
 * A chat client sends only the new messages, as a new input. Gives the whole input: the thread's facts, and its
 * conversation with those messages added. Gives nothing if a fact has changed, since the talk may be someone else's.
 */
export async function continueConversation(
  definition: WorkflowDefinition,
  loadValues: () => Promise<Values | undefined>,
  raw: unknown,
): Promise<Values | undefined> {
  const { spec, fields } = definition;
  if (!isPlainObject(raw)) return undefined;
  const talks = Object.keys(raw).filter((name) => isConversation(fields, name));
  const saved = talks.length > 0 ? await loadValues() : undefined;
  if (!saved) return undefined;
  const held = mapValues(saved, (stored) => unseal(stored).value);
  const facts = fieldNames(spec.input).filter((name) => fields[name]?.layer === "fact");
  const carried = facts.filter((name) => !Object.hasOwn(raw, name) && held[name] !== undefined);
  const fieldRefs = spec.input.filter(({ name }) => !carried.includes(name));
  const input = await parseInput({ ...definition, spec: { ...spec, input: fieldRefs } }, raw);
  for (const name of carried) input[name] = held[name];
  if (facts.some((name) => fingerprint(input[name]) !== fingerprint(held[name]))) return undefined;
  for (const name of talks) {
    const earlier = (held[name] ?? []) as Message[];
    input[name] = [...earlier, ...dropKnown(earlier, (input[name] ?? []) as Message[])];
  }
  return input;
}

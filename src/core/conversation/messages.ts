// A message as plain data, and the forms in which a caller may give some.
import { z } from "zod";
import type { Values } from "../values/copy.js";
import { parseJson } from "../values/parse-json.js";

export interface Message {
  role: "user" | "assistant" | "tool";
  content: string;
  /** The path of the step that added it. The run's input has none. */
  step?: string;
  toolCalls?: { id: string; name: string; args: Values }[];
  /** The call that this is the result of. */
  toolCallId?: string;
}

/** A LangChain message, or its JSON. */
type ForeignMessage = { type: string; content: unknown };

/** A text is one message from the user. */
export type MessagesInput = string | readonly (Message | ForeignMessage)[];

const ROLES: Values = { human: "user", ai: "assistant" };

const MESSAGE = z.object({
  role: z.enum(["user", "assistant", "tool"], {
    error: 'expected "user", "assistant" or "tool". A system message belongs in an agent\'s instructions',
  }),
  content: z.string({ error: "expected text. An image or a document belongs in a field of its own" }),
  step: z.string().optional(),
  toolCalls: z
    .array(z.object({ id: z.string(), name: z.string(), args: z.record(z.string(), z.unknown()) }))
    .optional(),
  toolCallId: z.string().optional(),
});

/** Blocks that only repeat a message's calls, or hold a model's thinking. */
const UNSAID = /^(tool_use|tool_call|thinking|redacted_thinking|reasoning)$/;

/** Any other block is left for the schema to refuse, so that none is lost in silence. */
function joinBlocks(content: unknown): unknown {
  if (!Array.isArray(content)) return content;
  const blocks = content.filter((block) => !UNSAID.test(block?.type));
  return blocks.every((block) => typeof block?.text === "string") ? blocks.map(({ text }) => text).join("") : content;
}

/** OpenAI's form of a call holds its arguments as JSON text. */
function readCall(call: Values): unknown {
  const { name, arguments: text } = (call?.function ?? {}) as Values;
  return typeof text === "string"
    ? { id: call.id, name, args: parseJson(text || "{}", "The text of a call's arguments") }
    : call;
}

function readMessage(given: unknown): unknown {
  if (typeof given !== "object" || given === null) return given;
  const { role, type, content, step, toolCalls, toolCallId, tool_calls, tool_call_id, response_metadata } =
    given as Values;
  const calls =
    toolCalls ?? (Array.isArray(tool_calls) && tool_calls.length > 0 ? tool_calls.map(readCall) : undefined);
  const parts = {
    role: ROLES[String(role ?? type)] ?? role ?? type,
    content: joinBlocks(content ?? (calls ? "" : undefined)),
    step: step ?? (response_metadata as Values | undefined)?.step,
    toolCalls: calls,
    toolCallId: toolCallId ?? tool_call_id,
  };
  return Object.fromEntries(Object.entries(parts).filter(([, part]) => part !== undefined && part !== null));
}

function readMessages(given: unknown): unknown {
  if (typeof given === "string") return given.trim() === "" ? [] : [{ role: "user", content: given }];
  return Array.isArray(given) ? given.map(readMessage) : given;
}

export const MESSAGES = z.preprocess(
  readMessages,
  z.array(MESSAGE, { error: "expected a text, or a list of { role, content }" }),
) as z.ZodType<Message[], MessagesInput>;

// A conversation as plain data, so that one process can store it and another can send it.

import { createHash } from "node:crypto";
import {
  AIMessage,
  type AIMessageFields,
  type BaseMessage,
  type ContentBlock,
  HumanMessage,
  SystemMessage,
  ToolMessage,
} from "@langchain/core/messages";
import type { Values } from "../../core/values/copy.js";
import type { FileValue } from "../../core/values/files.js";
import { toFileBlocks } from "./attachments.js";

export interface ToolCall {
  id: string;
  name: string;
  args: Values;
  /** The text of arguments that could not be read. */
  malformed?: string;
  /** Why they could not, as the model is told it. */
  fault?: string;
}

export interface UserTurn {
  role: "user";
  content: string;
  files?: FileValue[];
}

export interface AssistantTurn {
  role: "assistant";
  content: string;
  toolCalls?: ToolCall[];
  /** The turn as its provider sent it, to go back as it came. No other provider is sent it. */
  native?: { provider: string } & Values;
  /** The provider stopped in mid-turn, and goes on when it is sent this back. */
  paused?: true;
}

export interface ToolTurn {
  role: "tool";
  toolCallId: string;
  content: string;
  failed?: boolean;
  files?: FileValue[];
}

export type Turn = UserTurn | AssistantTurn | ToolTurn;

/** The turns, less whatever another provider wanted back. A turn that it paused, no other can go on with. */
export function dropForeign(turns: Turn[], provider: string): Turn[] {
  return turns.flatMap((turn) => {
    if (turn.role !== "assistant" || turn.native?.provider === provider) return turn;
    const { native: _, ...plain } = turn;
    return turn.paused ? [] : plain;
  });
}

/** After a handoff one agent's turn follows another's. Anthropic would go on with the last, and Gemini would refuse. */
export function alternate(turns: Turn[]): Turn[] {
  return turns.flatMap((turn, at): Turn[] => {
    const hasEnded = turn.role === "assistant" && !turn.paused;
    const isUnanswered = hasEnded && (turns[at + 1]?.role ?? "assistant") === "assistant";
    return isUnanswered ? [turn, { role: "user", content: "(The user has said nothing more. Go on.)" }] : [turn];
  });
}

/** The messages that a client made of `turns`, with each of the model's, which have this `role`, as `restore` gives it. */
export function restoreTurns<Message extends { role?: unknown }>(
  messages: Message[],
  role: string,
  turns: Turn[],
  restore: (message: Message, turn: AssistantTurn) => Message,
): Message[] {
  const own = turns.filter((turn) => turn.role === "assistant").values();
  return messages.map((message) => {
    const turn = message.role === role ? own.next().value : undefined;
    return turn?.native ? restore(message, turn) : message;
  });
}

/** A call's arguments in the model's own text, unless that is no JSON object, for which servers refuse the request. */
export function restoreArguments(text: unknown, call: ToolCall | undefined): { arguments: string } {
  const isObject = typeof text === "string" && text.trimStart().startsWith("{") && call?.malformed === undefined;
  return { arguments: isObject ? text : JSON.stringify(call?.args ?? {}) };
}

function toContent({ content, files = [] }: UserTurn | ToolTurn, family: string): string | ContentBlock[] {
  return files.length > 0 ? [{ type: "text", text: content }, ...toFileBlocks(files, family)] : content;
}

/** `restore` gives the fields of a message that come from its turn's `native`. `family` is the kind of client. */
export function toMessages(
  system: string,
  turns: Turn[],
  restore: (turn: AssistantTurn) => Partial<AIMessageFields>,
  family = "openai",
): BaseMessage[] {
  // Only Anthropic takes a file in a tool's result. For the others, files follow the last result of a reply.
  const following: ContentBlock[] = [];
  const toResult = (turn: ToolTurn, isLast: boolean): BaseMessage[] => {
    const { toolCallId, files = [], failed } = turn;
    const content = family === "anthropic" ? toContent(turn, family) : turn.content;
    if (family !== "anthropic") following.push(...toFileBlocks(files, family, ` of the result of ${toolCallId}`));
    const result = new ToolMessage({ content, tool_call_id: toolCallId, status: failed ? "error" : "success" });
    return isLast && following.length > 0 ? [result, new HumanMessage({ content: following.splice(0) })] : [result];
  };
  const messages = turns.flatMap((turn, at): BaseMessage | BaseMessage[] => {
    const { content } = turn;
    if (turn.role === "user") return new HumanMessage({ content: toContent(turn, family) });
    if (turn.role === "tool") return toResult(turn, turns[at + 1]?.role !== "tool");
    const calls = (turn.toolCalls ?? []).map(({ id, name, args }) => ({ id, name, args }));
    // Some providers refuse blank text, and a turn with nothing in it.
    const blank = calls.length > 0 ? "" : "(nothing)";
    return new AIMessage({ content: content.trim() ? content : blank, tool_calls: calls, ...restore(turn) });
  });
  return [new SystemMessage(system), ...messages];
}

/**
 * The name by which a provider knows a tool. MCP allows dots, slashes and 128 characters, and providers do not. The
 * hash keeps `a.b` apart from `a_b`.
 */
export function toWireName(name: string): string {
  if (/^[\w-]{1,64}$/.test(name)) return name;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 6);
  return `${name.replace(/[^\w-]/g, "_").slice(0, 57)}_${hash}`;
}

// A conversation as plain data, so that one process can store it and another can send it.
import {
  AIMessage,
  type AIMessageFields,
  type BaseMessage,
  HumanMessage,
  SystemMessage,
  ToolMessage,
} from "@langchain/core/messages";
import type { Values } from "../serialization/copy.js";

export interface ToolCall {
  id: string;
  name: string;
  args: Values;
  /** The text of arguments that were not JSON. */
  malformed?: string;
}

export interface UserTurn {
  role: "user";
  content: string;
}

export interface AssistantTurn {
  role: "assistant";
  content: string;
  toolCalls?: ToolCall[];
  /** What the provider wants back with its tool calls, such as signed reasoning. No other provider is sent it. */
  native?: { provider: string } & Values;
}

export interface ToolTurn {
  role: "tool";
  toolCallId: string;
  content: string;
  failed?: boolean;
}

export type Turn = UserTurn | AssistantTurn | ToolTurn;

/** The turns, less whatever another provider wanted back. */
export function dropForeign(turns: Turn[], provider: string): Turn[] {
  return turns.map((turn) => {
    if (turn.role !== "assistant") return turn;
    const { native, ...plain } = turn;
    return native?.provider === provider ? turn : plain;
  });
}

/** `restore` gives the fields of a message that come from its turn's `native`. */
export function toMessages(
  system: string,
  turns: Turn[],
  restore: (turn: AssistantTurn) => Partial<AIMessageFields>,
): BaseMessage[] {
  const messages = turns.map((turn): BaseMessage => {
    const { content } = turn;
    if (turn.role === "user") return new HumanMessage(content);
    if (turn.role === "tool") {
      return new ToolMessage({ content, tool_call_id: turn.toolCallId, status: turn.failed ? "error" : "success" });
    }
    const calls = (turn.toolCalls ?? []).map(({ id, name, args }) => ({ id, name, args }));
    // Some providers refuse blank text, and a turn with nothing in it.
    const blank = calls.length > 0 ? "" : "(nothing)";
    return new AIMessage({ content: content.trim() ? content : blank, tool_calls: calls, ...restore(turn) });
  });
  return [new SystemMessage(system), ...messages];
}

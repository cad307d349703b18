// A conversation as plain data, so that one process can store it and another can send it.
import { AIMessage, type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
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

export function toMessage(turn: Turn): BaseMessage {
  const { content } = turn;
  if (turn.role === "user") return new HumanMessage(content);
  if (turn.role === "tool") {
    return new ToolMessage({ content, tool_call_id: turn.toolCallId, status: turn.failed ? "error" : "success" });
  }
  if (!turn.toolCalls?.length) return new AIMessage(content.trim() === "" ? "(nothing)" : content);
  return new AIMessage({ content, tool_calls: turn.toolCalls.map(({ id, name, args }) => ({ id, name, args })) });
}

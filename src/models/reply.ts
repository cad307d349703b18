// A model's reply in one shape, whichever provider gave it.
import type { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import type { Values } from "../serialization/copy.js";
import { tryJson } from "./final-answer.js";
import type { Request } from "./request.js";
import { countTokens } from "./tokens.js";
import { toWireName } from "./tool-name.js";
import type { AssistantTurn, ToolCall } from "./turns.js";

export interface Reply {
  text: string;
  /** Their ids differ from each other, and from every id in the request. */
  toolCalls: ToolCall[];
  refusal: string | undefined;
  /** It stopped at a limit on its length. */
  cut: boolean;
  finishReason: string | undefined;
  model: string | undefined;
  tokens: { input: number; output: number };
  /** The reply as later requests repeat it. */
  message: AssistantTurn;
}

/** A call as the model made it: `args` may be text yet to be parsed. */
export interface RawCall {
  id?: string | undefined;
  name?: string | undefined;
  args?: Values | string | undefined;
}

/** What a provider sent, before it is checked. */
export interface RawReply {
  text: string;
  calls: RawCall[];
  refusal?: string | undefined;
  finishReason?: string | undefined;
  model?: string | undefined;
  usage?: AIMessage["usage_metadata"];
  native?: Values | undefined;
}

// Providers name the same things differently.
const FINISH_KEYS = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];
const CUT = /^(length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded)$/i;
const BLOCKED =
  /^(refusal|content_filter(ed)?|(image_)?safety|prohibited_content|blocklist|spii|recitation|guardrail_intervened)$/i;
const FAILED = /^(error|malformed_function_call|insufficient_system_resource)$/i;

export function firstText(...candidates: unknown[]): string | undefined {
  return candidates.find((candidate): candidate is string => typeof candidate === "string" && candidate !== "");
}

export function listBlocks({ content }: AIMessage): Values[] {
  return [content ?? []].flat().map((block): Values => (typeof block === "string" ? { text: block } : block));
}

export function isTextBlock({ type = "text", thought }: Values): boolean {
  return (type === "text" || type === "output_text") && !thought;
}

export function readText(message: AIMessage): string {
  const blocks = listBlocks(message).filter(isTextBlock);
  return blocks.map((block) => block.text).join("");
}

function readCalls(message: AIMessage): RawCall[] {
  const pieces = (message as AIMessageChunk).tool_call_chunks ?? [];
  const calls = [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])];
  // LangChain completes the JSON of a streamed call that broke off, and would make 10 of an amount of 1000.
  if (pieces.length === calls.length) return pieces;
  return calls;
}

export function readMessage(message: AIMessage): RawReply {
  const metadata: Values = { ...message.additional_kwargs, ...message.response_metadata };
  const incomplete = metadata.incomplete_details as Values | null | undefined;
  return {
    text: readText(message),
    calls: readCalls(message),
    refusal: firstText(metadata.refusal, ...listBlocks(message).map((block) => block.refusal)),
    finishReason: firstText(incomplete?.reason, ...FINISH_KEYS.map((key) => metadata[key])),
    model: firstText(metadata.model_name, metadata.model),
    usage: message.usage_metadata,
  };
}

function parseArguments(args: RawCall["args"]): Pick<ToolCall, "args" | "malformed"> {
  if (typeof args !== "string") return { args: args ?? {} };
  // Some servers send nothing at all for a tool that takes nothing.
  const parsed = tryJson(args.trim() || "{}");
  return parsed === undefined ? { args: {}, malformed: args } : { args: (parsed ?? {}) as Values };
}

/** The given id if it is free, or else a new one. It is added to `taken`. */
export function takeCallId(given: string | undefined, taken: Set<string>): string {
  let id = given;
  // Nine letters and digits, the one form that Mistral's models take.
  for (let next = taken.size; !id || taken.has(id); next++) id = `call${String(next).padStart(5, "0")}`;
  taken.add(id);
  return id;
}

function buildToolCalls(calls: RawCall[], { messages, tools }: Request): ToolCall[] {
  const earlier = messages.flatMap((turn) => (turn.role === "assistant" ? (turn.toolCalls ?? []) : []));
  const taken = new Set(earlier.map(({ id }) => id));
  const ownNames = new Map(tools.map(({ name }) => [toWireName(name), name]));
  const built = calls.map(({ id, name = "", args }) => ({
    id: takeCallId(id, taken),
    name: ownNames.get(name) ?? name,
    ...parseArguments(args),
  }));
  // As in LangChain's own messages, a call that cannot be read comes last.
  return [...built.filter(({ malformed }) => !malformed), ...built.filter(({ malformed }) => malformed)];
}

export function buildReply(raw: RawReply, request: Request, provider: string): Reply {
  const { text, finishReason, usage, native } = raw;
  if (FAILED.test(finishReason ?? "")) throw new Error(`The provider ended its reply with "${finishReason}".`);
  const toolCalls = buildToolCalls(raw.calls, request);
  const blocked = BLOCKED.test(finishReason ?? "") && `${text} (The reply was stopped: ${finishReason}.)`.trim();
  // Providers ask for their reasoning back only where there are tools.
  const keepsNative = native && request.tools.length > 0 && (toolCalls.length > 0 || text.trim() !== "");
  const sent = (): string => [request.system, ...request.messages.map(({ content }) => content)].join("\n");
  return {
    text,
    toolCalls,
    refusal: firstText(raw.refusal, blocked),
    cut: CUT.test(finishReason ?? ""),
    finishReason,
    model: raw.model,
    tokens: {
      input: usage?.input_tokens ?? countTokens(sent()),
      output: usage?.output_tokens ?? countTokens(text) + (toolCalls.length > 0 ? countTokens(toolCalls) : 0),
    },
    message: {
      role: "assistant",
      content: text,
      ...(toolCalls.length > 0 && { toolCalls }),
      ...(keepsNative && { native: { ...JSON.parse(JSON.stringify(native)), provider } }),
    },
  };
}

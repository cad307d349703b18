// One request to any LangChain chat model, and its reply in one shape.
import { stampRetryable } from "@langchain/core/errors";
import type { BaseChatModel, BaseChatModelCallOptions } from "@langchain/core/language_models/chat_models";
import { type AIMessage, type BaseMessage, SystemMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { Values } from "../serialization/copy.js";
import type { JsonSchema } from "../serialization/json.js";
import { isOpenAI, unabridged } from "./openai.js";
import { countTokens } from "./tokens.js";
import { type AssistantTurn, type ToolCall, type Turn, toMessage } from "./turns.js";

export type { ToolCall };

export interface ToolSpec {
  name: string;
  description: string;
  parameters: JsonSchema;
}

export interface Request {
  system: string;
  messages: Turn[];
  /** The strict schema of the answer. Without one, the answer is plain text. */
  schema?: JsonSchema | undefined;
  tools: ToolSpec[];
  signal: AbortSignal;
  /** Hears the reply's visible text as it comes. */
  onText?: ((text: string) => void) | undefined;
  config?: Pick<RunnableConfig, "callbacks" | "metadata" | "tags"> | undefined;
}

export interface Reply {
  text: string;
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

// Providers name the same things differently.
const FINISH_KEYS = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];
const CUT = /^(length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded)$/i;
const BLOCKED = /^(refusal|content_filter(ed)?|safety|prohibited_content|blocklist|recitation|guardrail_intervened)$/i;

function firstText(...candidates: unknown[]): string | undefined {
  return candidates.find((candidate): candidate is string => typeof candidate === "string" && candidate !== "");
}

function invoke(model: BaseChatModel, request: Request): Promise<BaseMessage> {
  const { system, schema, tools, signal, config } = request;
  const messages = request.messages.map(toMessage);
  // The step's attempts are the one retry layer.
  const options = { ...config, signal, maxRetries: 0 } as BaseChatModelCallOptions;
  const functions = tools.map((tool) => ({ type: "function", function: tool }));
  if (isOpenAI(model)) {
    const format = schema && { type: "json_schema", json_schema: { name: "handoff", strict: true, schema } };
    const own = { response_format: format, strict: true, tools: functions };
    return unabridged(model).invoke([new SystemMessage(system), ...messages], { ...options, ...own });
  }
  const bound = tools.length > 0 ? model.bindTools?.(functions) : model;
  if (!bound)
    throw stampRetryable(new Error("It cannot call tools, which the step needs. Choose one that can."), false);
  const told = !schema ? system : `${system}\n\nThe JSON Schema of your answer:\n${JSON.stringify(schema)}`;
  return bound.invoke([new SystemMessage(told), ...messages], options);
}

function toolCallsOf(message: AIMessage, turn: number): ToolCall[] {
  const sound = (message.tool_calls ?? []).map(({ id, name, args }) => ({ id, name, args: args ?? {} }));
  const broken = (message.invalid_tool_calls ?? []).map(({ id, name = "", args }) => ({
    id,
    name,
    args: {},
    // Some servers send nothing at all for a tool that takes nothing.
    ...(args?.trim() && { malformed: args }),
  }));
  return [...sound, ...broken].map((call, index) => ({ ...call, id: call.id || `call_${turn}_${index}` }));
}

export async function callModel(model: BaseChatModel, request: Request): Promise<Reply> {
  const message = (await invoke(model, request)) as AIMessage;
  const { content, additional_kwargs: extra = {}, usage_metadata: usage } = message;
  const metadata: Values = { ...extra, ...message.response_metadata };
  const raw = extra.__raw_response as { choices?: { message?: Values }[] } | undefined;
  const blocks = [content ?? []].flat().map((block): Values => (typeof block === "string" ? { text: block } : block));
  const text = blocks
    .filter(({ type = "text", thought }) => (type === "text" || type === "output_text") && !thought)
    .map((block) => block.text)
    .join("");
  const incomplete = metadata.incomplete_details as Values | null | undefined;
  const finishReason = firstText(incomplete?.reason, ...FINISH_KEYS.map((key) => metadata[key]));
  const blocked = BLOCKED.test(finishReason ?? "") && `${text} (The reply was stopped: ${finishReason}.)`.trim();
  const toolCalls = toolCallsOf(message, request.messages.length);
  if (text) request.onText?.(text);
  return {
    text,
    toolCalls,
    refusal: firstText(raw?.choices?.[0]?.message?.refusal, extra.refusal, ...blocks.map((b) => b.refusal), blocked),
    cut: CUT.test(finishReason ?? ""),
    finishReason,
    model: firstText(metadata.model_name, metadata.model, (model as { model?: unknown }).model),
    tokens: {
      input: usage?.input_tokens ?? countTokens([request.system, ...request.messages.map((m) => m.content)].join("\n")),
      output: usage?.output_tokens ?? countTokens(text) + (toolCalls.length > 0 ? countTokens(toolCalls) : 0),
    },
    message: { role: "assistant", content: text, ...(toolCalls.length > 0 && { toolCalls }) },
  };
}

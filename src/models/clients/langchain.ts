// A request through any LangChain chat model that does not speak OpenAI's protocol. The schema goes in the prompt.
import { stampRetryable } from "@langchain/core/errors";
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { AIMessage, AIMessageFields } from "@langchain/core/messages";
import type { Values } from "../../serialization/copy.js";
import { isTextBlock, listBlocks, type RawReply, readMessage } from "../reply.js";
import { type Request, type ToolSpec, tellSchema } from "../request.js";
import { toWireName } from "../tool-name.js";
import { dropForeign, type Turn, toMessages } from "../turns.js";
import { type CallOptions, type Exchange, withSettings } from "./exchange.js";

type Client = BaseChatModel & { streaming?: boolean; maxTokens?: number };

const ANTHROPIC = "anthropic";
const GEMINI = "googlegenerativeai";
/** These are safe to copy, and end every whole reply with a reason. */
const KNOWN = [ANTHROPIC, GEMINI, "ollama", "openrouter"];

/** Above this, Anthropic's SDK refuses a request that is not streamed. */
const MAX_UNSTREAMED_TOKENS = 21_333;
const CALL_BLOCKS: unknown[] = ["tool_use", "tool_call", "functionCall"];

function toFunction({ name, description, parameters }: ToolSpec): object {
  return { type: "function", function: { name, description, parameters } };
}

/** Anthropic takes no choice at a schema's root, and its client silently leaves out a tool that has one. */
function describeChoices(tool: ToolSpec): ToolSpec {
  const { anyOf, oneOf, allOf, ...parameters } = tool.parameters as Values;
  if (!anyOf && !oneOf && !allOf) return tool;
  const rule = `Its arguments must also fit this JSON Schema: ${JSON.stringify({ anyOf, oneOf, allOf })}`;
  return { ...tool, description: `${tool.description}\n${rule}`, parameters: { ...parameters, type: "object" } };
}

function offerTools(tools: ToolSpec[], provider: string): object[] {
  if (provider !== GEMINI) return (provider === ANTHROPIC ? tools.map(describeChoices) : tools).map(toFunction);
  // Gemini's `parameters` takes a subset of OpenAPI, and refuses `$ref` or `exclusiveMinimum`.
  const functionDeclarations = tools.map(({ name, description, parameters }) => ({
    name,
    description,
    parametersJsonSchema: parameters,
  }));
  return [{ functionDeclarations }];
}

/** Anthropic's rule for a call's id is the common rule for a name. Another provider's id may break it. */
function toWireIds(turn: Turn): Turn {
  if (turn.role === "tool") return { ...turn, toolCallId: toWireName(turn.toolCallId) };
  if (turn.role === "user" || !turn.toolCalls) return turn;
  return { ...turn, toolCalls: turn.toolCalls.map((call) => ({ ...call, id: toWireName(call.id) })) };
}

/** After a handoff one agent's turn follows another's. Anthropic would go on with the last, and Gemini would refuse. */
function alternate(turns: Turn[]): Turn[] {
  return turns.flatMap((turn, at): Turn[] => {
    const isUnanswered = turn.role === "assistant" && (turns[at + 1]?.role ?? "assistant") === "assistant";
    return isUnanswered ? [turn, { role: "user", content: "(The user has said nothing more. Go on.)" }] : [turn];
  });
}

/** Signed thinking, and what the provider's own tools found. The calls are left out, since the turn holds them. */
function readNative(message: AIMessage): Values | undefined {
  const all = listBlocks(message);
  const callIndexes = all.filter(({ type }) => CALL_BLOCKS.includes(type)).flatMap(({ index }) => index ?? []);
  const blocks = all.filter(
    ({ type, index, text }) => !CALL_BLOCKS.includes(type) && !callIndexes.includes(index as number) && text !== "",
  );
  const signed = Object.entries(message.additional_kwargs ?? {}).filter(
    ([key, value]) => /signature|reasoning|extra_content/i.test(key) && Object.keys(value ?? {}).length > 0,
  );
  const fields = {
    ...(!blocks.every(isTextBlock) && { content: blocks }),
    ...(signed.length > 0 && { additional_kwargs: Object.fromEntries(signed) }),
  };
  return Object.keys(fields).length > 0 ? { fields } : undefined;
}

export function prepareLangChain(model: Client, request: Request, bound: CallOptions): Exchange {
  const provider = model._llmType?.() ?? "unknown";
  const known = KNOWN.includes(provider);
  const mustStream = provider === ANTHROPIC && (model.maxTokens ?? 0) > MAX_UNSTREAMED_TOKENS;
  // Ollama's client always streams, and only `stream` shows that the reply is still coming.
  const streams = Boolean(request.onText || model.streaming || mustStream || provider === "ollama");
  // Some of these clients ignore a call's `maxRetries`.
  const own = known
    ? withSettings(model, {
        caller: withSettings(model.caller, { maxRetries: 0 }),
        streaming: false,
        disableStreaming: !streams || (model.disableStreaming && !mustStream),
      })
    : model;
  const { tools: boundTools = [], ...options } = bound;
  const hasTools = request.tools.length > 0;
  const client = hasTools ? own.bindTools?.([...boundTools, ...offerTools(request.tools, provider)]) : own;
  if (!client) {
    throw stampRetryable(new Error("It cannot call tools, which the step needs. Choose one that can."), false);
  }
  const ordered = provider === ANTHROPIC || provider === GEMINI ? alternate(request.messages) : request.messages;
  const turns = dropForeign(provider === ANTHROPIC ? ordered.map(toWireIds) : ordered, provider);
  return {
    provider,
    client,
    messages: toMessages(
      tellSchema(request),
      turns,
      ({ native }) => ({ ...(native?.fields as AIMessageFields) }),
      provider,
    ),
    options: hasTools ? options : bound,
    streams: streams && typeof client.stream === "function",
    hidesBlock: provider === GEMINI,
    read(message): RawReply {
      const raw = readMessage(message);
      if (known && streams && !raw.finishReason) throw new Error("The reply broke off before its end.");
      return { ...raw, native: readNative(message) };
    },
  };
}

// A request through any LangChain chat model but OpenAI's. The schema goes in the prompt.
import { stampRetryable } from "@langchain/core/errors";
import type { AIMessage, AIMessageFields } from "@langchain/core/messages";
import type { Values } from "../../../core/values/copy.js";
import { listBlocks, type RawReply, readMessage } from "../reply.js";
import { type Request, tellSchema } from "../request.js";
import type { Timer } from "../time-limits.js";
import { type AssistantTurn, dropForeign, restoreTurns, type Turn, toMessages } from "../turns.js";
import { adaptAnthropic, CACHE } from "./anthropic.js";
import { readCompletion, restoreCompletions } from "./chat-completions.js";
import { type Adapter, type CallOptions, type Client, type Exchange, toFunction, withSettings } from "./exchange.js";
import { adaptGemini } from "./gemini.js";
import { Wire } from "./wire.js";

/** Its client has no `fetch` to replace. It builds a body around `modelKwargs`, and gets the reply from its `caller`. */
function adaptOpenRouter(
  model: Client & { modelKwargs?: Values },
  turns: Turn[],
  { isCacheable }: Request,
  timer: Timer,
): Adapter {
  const wire = new Wire(timer);
  const sender = withSettings(model, {
    modelKwargs: {
      ...(isCacheable && model.model?.startsWith("anthropic/") && { cache_control: CACHE }),
      ...model.modelKwargs,
      toJSON(this: Values): Values {
        const { toJSON: _, ...body } = this;
        return restoreCompletions(body, turns);
      },
    },
    caller: { callWithOptions: async (_: unknown, send: () => Promise<Response>) => wire.listen(await send()) },
  });
  return {
    turns,
    // Only these two see the changed `modelKwargs`, which traces would show.
    settings: {
      _generate: sender._generate.bind(sender),
      _streamResponseChunks: sender._streamResponseChunks.bind(sender),
    },
    read: () => readCompletion(wire.listEvents()),
    findError: () => wire.findError(),
  };
}

/** Its client reads a turn's thinking, and does not send it back. */
function adaptOllama({ client }: Client & { client: { chat(body: Values): unknown } }, turns: Turn[]): Adapter {
  const addThinking = (message: Values, turn: AssistantTurn): Values => ({
    ...message,
    thinking: restoreMessage(turn).additional_kwargs?.reasoning_content,
  });
  const chat = (body: Values): unknown => {
    const messages = restoreTurns(body.messages as Values[], "assistant", turns, addThinking);
    // Otherwise the server silently drops what does not fit its context.
    return client.chat({ ...body, messages, truncate: false, shift: false });
  };
  // It always streams, and only `stream` shows that the reply is still coming.
  return { turns, mustStream: true, settings: { client: withSettings(client, { chat }) } };
}

/** By `_llmType()`. These clients are safe to copy, and end every whole reply with a reason. */
const ADAPTERS: Record<string, (model: never, turns: Turn[], request: Request, timer: Timer) => Adapter> = {
  anthropic: adaptAnthropic,
  googlegenerativeai: adaptGemini,
  ollama: adaptOllama,
  openrouter: adaptOpenRouter,
};

/** A client is given its own message back, as in any LangChain agent. */
function saveMessage(message: AIMessage, { calls }: RawReply): Values {
  // Some providers send blank text, and refuse it.
  const content = listBlocks(message).filter((block) => block.text !== "" || block.type !== "text");
  const fields = { ...(Array.isArray(message.content) && { content }), additional_kwargs: message.additional_kwargs };
  return { fields, ids: calls.map(({ id }) => id) };
}

function restoreMessage({ native, toolCalls = [] }: AssistantTurn): Partial<AIMessageFields> {
  const ids = (native?.ids ?? []) as (string | null)[];
  // The message may hold its calls in any form, so one whose call was renamed or unreadable cannot go back.
  const fits = toolCalls.every(({ id, malformed }, at) => !ids[at] || (ids[at] === id && malformed === undefined));
  return { ...(fits && (native?.fields as AIMessageFields)) };
}

export function prepareLangChain(model: Client, request: Request, bound: CallOptions, timer: Timer): Exchange {
  const family = model._llmType?.() ?? "unknown";
  // Behind OpenRouter, each model has a provider of its own.
  const provider = family === "openrouter" ? `${family} ${model.model}` : family;
  const given = dropForeign(request.messages, provider);
  const adapter = ADAPTERS[family]?.(model as never, given, request, timer);
  const streams = Boolean(request.onText || model.streaming || adapter?.mustStream);
  const own = adapter
    ? withSettings(model, {
        // Some of these clients ignore a call's `maxRetries`.
        caller: withSettings(model.caller, { maxRetries: 0 }),
        streaming: false,
        disableStreaming: !streams || (model.disableStreaming && !adapter.mustStream),
        ...adapter.settings,
      })
    : model;
  const { tools: boundTools = [], ...options } = bound;
  const hasTools = request.tools.length > 0;
  const offered = adapter?.offerTools?.(request.tools) ?? request.tools.map(toFunction);
  const client = hasTools ? own.bindTools?.([...boundTools, ...offered]) : own;
  if (!client) {
    throw stampRetryable(new Error("It cannot call tools, which the step needs. Choose one that can."), false);
  }
  return {
    provider,
    client,
    messages: toMessages(tellSchema(request), adapter?.turns ?? given, restoreMessage, family),
    options: hasTools ? options : bound,
    streams: streams && typeof client.stream === "function",
    findError: () => adapter?.findError?.(),
    read(message): RawReply {
      const raw = readMessage(message);
      // A reply from the model's `cache` passes no adapter.
      return { ...raw, needsReason: Boolean(adapter), ...(adapter?.read?.() ?? { native: saveMessage(message, raw) }) };
    },
  };
}

// One request to one client, within the time limits.
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import type { CallOptions, Exchange } from "./clients/exchange.js";
import { prepareLangChain } from "./clients/langchain.js";
import { isOpenAIClient, prepareOpenAI } from "./clients/openai.js";
import { diagnoseError, ModelError, readStoppedReply } from "./diagnose.js";
import { readName } from "./profile.js";
import { buildReply, firstText, type RawReply } from "./reply.js";
import { type Reply, type Request, toSendable } from "./request.js";
import { TextStream } from "./text-stream.js";
import { type Timer, withTimeLimits } from "./time-limits.js";

async function receive(exchange: Exchange, timer: Timer, listener: TextStream | undefined): Promise<AIMessage> {
  const { client, messages } = exchange;
  const { signal } = timer;
  const own = exchange.options.signal;
  // The step's attempts are the retry layer. "v0" leaves a provider's blocks as it wants them back.
  const fixed = { signal: own ? AbortSignal.any([signal, own]) : signal, maxRetries: 0, outputVersion: "v0" as const };
  const options = { ...exchange.options, ...fixed };
  if (!exchange.streams) return client.invoke(messages, options);
  let whole: AIMessageChunk | undefined;
  // Where a client streams whole calls, `concat` would merge two with one id, and add up their amounts.
  const wholeCalls: NonNullable<AIMessage["tool_calls"]> = [];
  for await (const chunk of await client.stream(messages, options)) {
    signal.throwIfAborted();
    timer.touch();
    listener?.add(chunk);
    if (!chunk.tool_call_chunks?.length) wholeCalls.push(...(chunk.tool_calls ?? []));
    whole = whole ? whole.concat(chunk) : chunk;
  }
  if (!whole) throw new Error("The server's reply holds no message.");
  if (!whole.tool_call_chunks?.length) whole.tool_calls = wholeCalls;
  return whole;
}

async function readReply(exchange: Exchange, timer: Timer, listener: TextStream | undefined): Promise<RawReply> {
  try {
    const message = await receive(exchange, timer, listener);
    const reported = exchange.findError?.();
    if (reported) throw reported;
    return exchange.read(message);
  } catch (thrown) {
    const error = exchange.findError?.() ?? thrown;
    const stopped = readStoppedReply(error);
    if (!stopped) throw error;
    return stopped;
  }
}

function describeUnfinished({ finishReason }: Reply): string {
  return finishReason
    ? `The provider ended its reply with "${finishReason}", which is not known to mean that it is finished.`
    : "The reply broke off before its end: the provider gave no reason for ending it.";
}

export async function sendRequest(model: BaseChatModel, request: Request, given: CallOptions): Promise<Reply> {
  try {
    return await withTimeLimits(request.signal, async (timer) => {
      const sendable = toSendable(request);
      // Traces name the model by this, which only the providers' own clients set.
      const options = {
        ...given,
        metadata: { ls_model_name: readName(model) ?? model._llmType?.(), ...given.metadata },
      };
      const exchange = isOpenAIClient(model)
        ? prepareOpenAI(model, sendable, options, timer)
        : prepareLangChain(model, sendable, options, timer);
      request.onSend?.();
      const listener = request.onText && new TextStream(request.onText);
      const raw = await readReply(exchange, timer, listener);
      timer.signal.throwIfAborted();
      const name = firstText(raw.model, readName(model));
      const reply = buildReply({ ...raw, model: name }, request, exchange.provider);
      request.onReply?.(reply);
      if (reply.ending === "unfinished") throw new Error(describeUnfinished(reply));
      listener?.end(reply.text);
      return reply;
    });
  } catch (thrown) {
    throw new ModelError(diagnoseError(thrown, model));
  }
}

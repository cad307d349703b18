// Turns the model and tool calls that LangChain reports inside one step into spans.
import { randomUUID } from "node:crypto";
import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import type { AIMessage } from "@langchain/core/messages";
import type { ChatGeneration, LLMResult } from "@langchain/core/outputs";
import type { Attributes, Context } from "@opentelemetry/api";
import { countOutput } from "../model.js";
import type { Values } from "../values/copy.js";
import { getTraceScope, inTraceScope } from "./scope.js";
import { classifyError, endSpan, type OpenSpan, startSpan } from "./spans.js";

/** LangChain's names for providers, where the conventions have another. */
const PROVIDERS: Record<string, string> = {
  azure: "azure.ai.openai",
  google_genai: "gcp.gemini",
  google_vertexai: "gcp.vertex_ai",
  amazon_bedrock: "aws.bedrock",
};

function describeReply({ generations, llmOutput }: LLMResult): Attributes {
  const message = (generations[0]?.[0] as ChatGeneration | undefined)?.message as AIMessage | undefined;
  const details: Values = message?.response_metadata ?? {};
  const reason = details.finish_reason ?? details.stop_reason ?? details.finishReason ?? details.done_reason;
  const usage = message?.usage_metadata;
  return {
    "gen_ai.response.model": (details.model_name ?? details.model) as string | undefined,
    "gen_ai.response.finish_reasons": typeof reason === "string" ? [reason] : undefined,
    "gen_ai.usage.input_tokens": usage?.input_tokens ?? llmOutput?.tokenUsage?.promptTokens,
    "gen_ai.usage.output_tokens": countOutput(usage) ?? llmOutput?.tokenUsage?.completionTokens,
    "gen_ai.usage.cache_read.input_tokens": usage?.input_token_details?.cache_read,
    "gen_ai.usage.cache_write.input_tokens": usage?.input_token_details?.cache_creation,
  };
}

export class SpanHandler extends BaseCallbackHandler {
  name = "baton_spans";
  /** In the background, a span would be timed by the queue. */
  override awaitHandlers = true;
  readonly #step: Context;
  /** By LangChain's run id: the context of what starts inside that run. */
  readonly #contexts = new Map<string | undefined, Context>();
  readonly #open = new Map<string, OpenSpan>();

  constructor(step: Context) {
    super();
    this.#step = step;
  }

  #findContext(runId: string | undefined): Context {
    return this.#contexts.get(runId) ?? this.#step;
  }

  #keep(runId: string, open: OpenSpan | undefined): void {
    if (!open) return;
    this.#open.set(runId, open);
    this.#contexts.set(runId, open.context);
  }

  #end(runId: string, attributes: Attributes, errorType?: string): void {
    endSpan(this.#open.get(runId), attributes, errorType);
    this.#open.delete(runId);
    this.#contexts.delete(runId);
  }

  #startModel(operation: "chat" | "text_completion", runId: string, parentId?: string, metadata?: Values): void {
    const { ls_model_name: model, ls_provider: provider = "unknown" } = (metadata ?? {}) as Record<string, string>;
    const attributes = { "gen_ai.provider.name": PROVIDERS[provider] ?? provider };
    this.#keep(runId, startSpan(operation, model, attributes, this.#findContext(parentId)));
  }

  override handleChatModelStart(...[, , runId, parentId, , , metadata]: Told<"handleChatModelStart">): void {
    this.#startModel("chat", runId, parentId, metadata);
  }

  override handleLLMStart(...[, , runId, parentId, , , metadata]: Told<"handleLLMStart">): void {
    this.#startModel("text_completion", runId, parentId, metadata);
  }

  override handleLLMEnd(result: LLMResult, runId: string): void {
    this.#end(runId, describeReply(result));
  }

  override handleLLMError(error: unknown, runId: string): void {
    this.#end(runId, {}, classifyError(error));
  }

  override handleToolStart(...[tool, , runId, parentId, , , name]: Told<"handleToolStart">): void {
    if (this.#contexts.has(runId)) return;
    this.#keep(runId, startSpan("execute_tool", name ?? tool.id.at(-1), {}, this.#findContext(parentId)));
  }

  override handleToolEnd(_: unknown, runId: string): void {
    this.#end(runId, {});
  }

  override handleToolError(error: unknown, runId: string): void {
    this.#end(runId, {}, classifyError(error));
  }

  override handleChainStart(_chain: unknown, _inputs: unknown, runId: string, parentId?: string): void {
    this.#contexts.set(runId, this.#findContext(parentId));
  }

  /** Leaves the span of the tool call with this run id to its caller. */
  adopt(runId: string, { context }: OpenSpan): void {
    this.#contexts.set(runId, context);
  }

  /** Ends the spans of calls that the step walked away from. */
  close(): void {
    for (const runId of this.#open.keys()) this.#end(runId, {});
  }
}

type Told<Event extends "handleChatModelStart" | "handleLLMStart" | "handleToolStart"> = Parameters<
  NonNullable<BaseCallbackHandler[Event]>
>;

/** Runs an agent's tool call inside its span, so that the tool's own spans are its children. `work` takes a config. */
export async function traceTool<T>(
  name: string,
  key: string,
  work: (config: { runId?: string }) => Promise<T>,
): Promise<T> {
  const scope = getTraceScope();
  const handler = scope?.callbacks?.handlers.find((each) => each instanceof SpanHandler);
  const open = handler && startSpan("execute_tool", name, { "gen_ai.tool.call.id": key }, scope?.context);
  if (!open) return work({});
  const runId = randomUUID();
  handler.adopt(runId, open);
  try {
    const result = await inTraceScope({ ...scope, context: open.context }, () => work({ runId }));
    endSpan(open, {});
    return result;
  } catch (error) {
    endSpan(open, {}, classifyError(error));
    throw error;
  }
}

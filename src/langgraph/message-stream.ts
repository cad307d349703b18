// What an agent says, for `streamMode: "messages"`. The engine's handlers are kept from a step's models, whose replies
// hold envelopes, and are told of each message here as if a model were writing just that.
import type { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import type { Token } from "../core/conversation/token-stream.js";
import { MESSAGE_STREAMS } from "../core/tracing/trace-step.js";
import type { NodeConfig } from "./internals.js";

type StreamEvent = Parameters<NonNullable<BaseCallbackHandler["handleChatModelStreamEvent"]>>[0];

export class MessageStream {
  readonly #handlers: BaseCallbackHandler[];
  readonly #metadata: NodeConfig["metadata"];
  #open: { id: string; text: string } | undefined;

  constructor({ callbacks = [], metadata }: NodeConfig) {
    const all = (Array.isArray(callbacks) ? callbacks : callbacks.handlers) as BaseCallbackHandler[];
    this.#handlers = all.filter(({ name }) => MESSAGE_STREAMS.includes(name));
    // A stream leaves out what subgraphs say, and each branch and item runs as one.
    const [root] = String(metadata?.langgraph_checkpoint_ns).split("|");
    this.#metadata = { ...metadata, langgraph_checkpoint_ns: root };
  }

  get isHeard(): boolean {
    return this.#handlers.length > 0;
  }

  add({ text, step, attempt }: Token, id: string): void {
    if (this.#open?.id !== id) {
      this.end();
      this.#open = { id, text: "" };
      const metadata = { ...this.#metadata, step, attempt };
      for (const handler of this.#handlers)
        handler.handleChatModelStart?.({} as never, [], id, undefined, {}, [], metadata, step);
      this.#send(id, { event: "message-start", id });
      this.#send(id, { event: "content-block-start", index: 0, content: { type: "text", text: "" } });
    }
    this.#open.text += text;
    const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk({ id, content: text }) });
    for (const handler of this.#handlers)
      handler.handleLLMNewToken?.(text, { prompt: 0, completion: 0 }, id, undefined, [], { chunk });
    this.#send(id, { event: "content-block-delta", index: 0, delta: { type: "text-delta", text } });
  }

  end(): void {
    if (!this.#open) return;
    const { id, text } = this.#open;
    this.#open = undefined;
    this.#send(id, { event: "content-block-finish", index: 0, content: { type: "text", text } });
    this.#send(id, { event: "message-finish" });
    for (const handler of this.#handlers) handler.handleLLMEnd?.({ generations: [] }, id);
  }

  /** `streamEvents` of version 3 takes these events, and every other stream takes chunks. */
  #send(id: string, event: StreamEvent): void {
    for (const handler of this.#handlers) handler.handleChatModelStreamEvent?.(event, id);
  }
}

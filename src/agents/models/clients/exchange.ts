import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { RawReply } from "../reply.js";
import type { ToolSpec } from "../request.js";
import type { Turn } from "../turns.js";

export type Client = BaseChatModel & { model?: string; streaming?: boolean };

/** A call's config, with the options that a user bound to the model. */
export type CallOptions = RunnableConfig & { tools?: object[]; [option: string]: unknown };

/** One request, made ready for one kind of client. */
export interface Exchange {
  /** Who may be sent the reply's `native` again. */
  provider: string;
  client: Pick<BaseChatModel, "invoke" | "stream">;
  messages: BaseMessage[];
  options: CallOptions;
  streams: boolean;
  read(message: AIMessage): RawReply;
  /** The server's own account of a failure, where the client's error has lost it. */
  findError?(): Error | undefined;
}

/** What one provider's LangChain client needs, so that its turns come and go unchanged. It serves one request. */
export interface Adapter extends Pick<Exchange, "findError"> {
  /** The request's turns, in an order that the provider takes. */
  turns: Turn[];
  /** For the copy of the client. */
  settings: object;
  mustStream?: boolean;
  offerTools?(tools: ToolSpec[]): object[];
  /** What the provider itself sent. It wins over the client's message. */
  read?(): Partial<RawReply> | undefined;
}

export function toFunction({ name, description, parameters }: ToolSpec): { type: "function"; function: object } {
  return { type: "function", function: { name, description, parameters } };
}

/** A copy with other settings. The user's own object, which other calls share, is left as it was. */
export function withSettings<T extends object>(original: T, settings: object): T {
  return Object.assign(Object.create(Object.getPrototypeOf(original)), original, settings);
}

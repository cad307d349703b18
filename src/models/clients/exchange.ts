import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { RawReply } from "../reply.js";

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
  /** Its stream is empty where the request was blocked, and only a call that is not streamed says why. */
  hidesBlock?: boolean;
  read(message: AIMessage): RawReply;
  /** The server's own account of a failure, where the client's error has lost it. */
  findError?(): Error | undefined;
}

/** A copy with other settings. The user's own object, which other calls share, is left as it was. */
export function withSettings<T extends object>(original: T, settings: object): T {
  return Object.assign(Object.create(Object.getPrototypeOf(original)), original, settings);
}

// A chat model that says what a test tells it to.

import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import { stampRetryable } from "@langchain/core/errors";
import {
  BaseChatModel,
  type BaseChatModelCallOptions,
  type BindToolsInput,
} from "@langchain/core/language_models/chat_models";
import { AIMessage, AIMessageChunk, type BaseMessage } from "@langchain/core/messages";
import { ChatGenerationChunk, type ChatResult } from "@langchain/core/outputs";
import { invalidInput } from "../../core/errors.js";
import { counted, describeType, shorten } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import { toJson } from "../../core/values/json.js";
import { hashText } from "../../core/values/parts.js";

export interface ScriptedCall {
  name: string;
  args?: Values;
}

/** Text, an object of the step's writes, calls of tools, a whole message, or an error for the client to throw. */
export type ScriptedReply = string | { toolCalls: readonly ScriptedCall[]; text?: string } | Values | AIMessage | Error;

export interface ScriptedRequest {
  /** The step's instructions, and how to answer. */
  system: string;
  /** The step's inputs, then any conversation, calls and results. */
  messages: { role: "user" | "assistant" | "tool"; content: string; toolCalls?: ScriptedCall[] }[];
  /** The names of the tools on offer. */
  tools: string[];
}

export type Script = readonly ScriptedReply[] | ((request: ScriptedRequest) => ScriptedReply | Promise<ScriptedReply>);

type Options = BaseChatModelCallOptions & { tools?: BindToolsInput[] };

const FORMS = "Give text, an object of the step's writes, { toolCalls: [{ name, args }] }, an AIMessage or an Error.";

/** Asking again cannot mend a script. */
const scriptError = (message: string): Error => stampRetryable(invalidInput(message), false);

function parseReply(reply: unknown, subject: string): AIMessage | Error {
  if (reply instanceof Error || AIMessage.isInstance(reply)) return reply;
  if (typeof reply === "string") return new AIMessage(reply);
  if (typeof reply !== "object" || reply === null || Array.isArray(reply))
    throw scriptError(`${subject} is ${describeType(reply)}. ${FORMS}`);
  if (!("toolCalls" in reply)) return new AIMessage(JSON.stringify(toJson(reply)));
  const { toolCalls, text = "" } = reply as { toolCalls: ScriptedCall[]; text?: string };
  if (!Array.isArray(toolCalls) || toolCalls.some((call) => typeof call?.name !== "string"))
    throw scriptError(`${subject} has "toolCalls" that are not a list of { name, args }.`);
  const calls = toolCalls.map((call) => ({ ...call, args: toJson(call.args ?? {}) as Values }));
  return new AIMessage({ content: text, tool_calls: calls });
}

function toTurn(message: BaseMessage): ScriptedRequest["messages"][number] {
  const { type, text: content } = message;
  const toolCalls = (message as AIMessage).tool_calls?.map(({ name, args }) => ({ name, args })) ?? [];
  const role = type === "ai" ? "assistant" : type === "tool" ? "tool" : "user";
  return { role, content, ...(toolCalls.length > 0 && { toolCalls }) };
}

function toRequest(messages: BaseMessage[], { tools = [] }: Options): ScriptedRequest {
  const system = messages.filter(({ type }) => type === "system");
  return {
    system: system.map(({ text }) => text).join("\n\n"),
    messages: messages.filter((message) => !system.includes(message)).map(toTurn),
    tools: tools.map((tool: { name?: string; function?: { name: string } }) => tool.function?.name ?? tool.name ?? ""),
  };
}

type Reader = (request: ScriptedRequest, key: string) => Promise<AIMessage | Error>;

/** Each new request takes the next reply. */
function readList(script: readonly ScriptedReply[]): Reader {
  const replies = Array.from(script, (reply, at) => parseReply(reply, `Reply ${at + 1} of scriptedModel()`));
  const turns = replies.map((reply) => (reply instanceof Error ? "" : JSON.stringify(toTurn(reply))));
  const errors = new Map<string, Error>();
  let next = 0;
  return async ({ messages }, key) => {
    // A model that is made afresh for a resumed run skips the replies that the request already holds.
    const held = messages.reduce((from, turn) => turns.indexOf(JSON.stringify(turn), from) + 1 || from, 0);
    next = Math.max(next, held);
    // One that has run out is being used again, perhaps with a tool that gave another reference this time.
    const reply = replies[next++] ?? errors.get(key) ?? (held > 0 ? replies[held] : undefined);
    if (reply instanceof Error) errors.set(key, reply);
    if (reply) return reply;
    const last = JSON.stringify(shorten(messages.at(-1)?.content ?? "", 300));
    const fault = `The script has run out: scriptedModel() has given its ${counted(replies.length, "reply", "replies")}`;
    throw scriptError(`${fault}, and a new request ends with ${last}. Add a reply, or give it a function.`);
  };
}

export class ScriptedModel extends BaseChatModel<Options> {
  /** Every request so far, oldest first. */
  readonly requests: ScriptedRequest[] = [];
  readonly #read: Reader;
  readonly #given = new Map<string, ReturnType<Reader>>();

  constructor(script: Script) {
    super({});
    this.#read =
      typeof script === "function"
        ? async (request) => parseReply(await script(request), "The reply from scriptedModel()'s function")
        : readList(script);
  }

  _llmType(): string {
    return "scripted";
  }

  override bindTools(tools: BindToolsInput[], options?: Partial<Options>): ReturnType<this["withConfig"]> {
    return this.withConfig({ ...options, tools }) as ReturnType<this["withConfig"]>;
  }

  async #reply(messages: BaseMessage[], options: Options): Promise<AIMessage> {
    const request = toRequest(messages, options);
    this.requests.push(request);
    // Two requests may differ only in their files.
    const key = hashText(JSON.stringify([request, messages.map(({ content }) => content)]));
    const reading = this.#given.get(key) ?? this.#read(request, key);
    this.#given.set(key, reading);
    try {
      const reply = await reading;
      if (reply instanceof Error) throw reply;
      const { content, invalid_tool_calls, additional_kwargs, response_metadata, usage_metadata } = reply;
      const tool_calls = reply.tool_calls?.map((call, at) => ({ id: `call_${key.slice(0, 8)}_${at}`, ...call }));
      const fields = { content, tool_calls, invalid_tool_calls, additional_kwargs, response_metadata, usage_metadata };
      // LangChain writes on the message that it is given.
      return new AIMessage(structuredClone(fields));
    } catch (error) {
      // An error is no reply, so a retry goes on through the script.
      this.#given.delete(key);
      throw error;
    }
  }

  async _generate(messages: BaseMessage[], options: Options): Promise<ChatResult> {
    const message = await this.#reply(messages, options);
    return { generations: [{ text: message.text, message }] };
  }

  /** A word at a time, and then the rest of the message. */
  override async *_streamResponseChunks(
    messages: BaseMessage[],
    options: Options,
    run?: CallbackManagerForLLMRun,
  ): AsyncGenerator<ChatGenerationChunk> {
    const reply = await this.#reply(messages, options);
    const { content, additional_kwargs, response_metadata, usage_metadata } = reply;
    const words = typeof content === "string" ? content.split(/(?<=\s)(?=\S)/) : [content];
    const calls = (reply.tool_calls ?? []).map((call) => ({ ...call, args: JSON.stringify(call.args) }));
    const tool_call_chunks = [...calls, ...(reply.invalid_tool_calls ?? [])].map(({ id, name, args }, index) => ({
      ...{ id, name, args, index },
    }));
    const rest = { tool_call_chunks, additional_kwargs, response_metadata, usage_metadata };
    for (const [at, word] of words.entries()) {
      const message = new AIMessageChunk({ content: word, ...(at === words.length - 1 && rest) });
      const chunk = new ChatGenerationChunk({ text: message.text, message });
      yield chunk;
      await run?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}

/** A chat model for a list of replies, or a function of the request. The same request always gets the same reply. */
export function scriptedModel(replies: Script): ScriptedModel {
  if (Array.isArray(replies) || typeof replies === "function") return new ScriptedModel(replies);
  throw invalidInput(`scriptedModel() was given ${describeType(replies)}. Give a list of replies, or a function.`);
}

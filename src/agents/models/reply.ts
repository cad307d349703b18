// A model's reply in one shape, whichever provider gave it.
import type { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { errorMessage } from "../../core/errors.js";
import { countOutput } from "../../core/model.js";
import type { TokenUse } from "../../core/steps/recorder.js";
import type { Values } from "../../core/values/copy.js";
import { toJson, toText } from "../../core/values/json.js";
import { parseJson } from "../../core/values/parse-json.js";
import { countTokens } from "../../core/values/tokens.js";
import type { Ending, Reply, Request } from "./request.js";
import { type ToolCall, toWireName } from "./turns.js";

/** What a provider sent, before it is checked. */
export interface RawReply {
  text: string;
  calls: RawCall[];
  refusal?: string | undefined;
  finishReason?: string | undefined;
  /** Its provider ends every whole reply with a reason. */
  needsReason?: boolean;
  model?: string | undefined;
  usage?: AIMessage["usage_metadata"];
  native?: Values | undefined;
}

// Providers name the same things differently.
const FINISH_KEYS = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];
const ENDINGS = {
  finished: matchAny(
    "stop|end_turn|stop_sequence|eos|eos_token|tool_calls?|tool_use|function_call|completed?|finish(ed)?",
  ),
  paused: matchAny("pause_turn|compaction"),
  /** At a limit on its length. */
  cut: matchAny("length|model_length|max_tokens|max_output_tokens|model_context_window_exceeded"),
  blocked: matchAny(
    "refusal|content_filter(ed)?|(image_)?(safety|prohibited_content|recitation)|blocklist|spii|guardrail_intervened",
  ),
};

/** LangChain joins a reason that a stream repeats, as in "stopstop". */
function matchAny(reasons: string): RegExp {
  return new RegExp(`^(${reasons})\\1*$`, "i");
}

export function firstText(...candidates: unknown[]): string | undefined {
  return candidates.find((candidate): candidate is string => typeof candidate === "string" && candidate !== "");
}

export function listBlocks({ content }: AIMessage): Values[] {
  return [content ?? []].flat().map((block): Values => (typeof block === "string" ? { text: block } : block));
}

function isTextBlock({ type = "text", thought }: Values): boolean {
  return (type === "text" || type === "output_text") && !thought;
}

export function readText(message: AIMessage): string {
  const blocks = listBlocks(message).filter(isTextBlock);
  return blocks.map((block) => block.text).join("");
}

function readCalls(message: AIMessage): RawCall[] {
  const isCall = ({ id, name }: RawCall): boolean => Boolean(id || name);
  const parsed = [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])].filter(isCall);
  // A provider's own tool may stream its input in pieces that belong to no call.
  const pieces = ((message as AIMessageChunk).tool_call_chunks ?? []).filter(isCall);
  const wired = (message.additional_kwargs?.tool_calls ?? []).map(({ id, function: made }) => ({
    id,
    name: made?.name,
    args: made?.arguments,
  }));
  // LangChain rounds large integers. It also completes a streamed call that broke off, and would make 10 of 1000.
  const texts = [pieces, wired].find((calls) => calls.length === parsed.length && calls.every(isCall));
  return texts?.map((call) => ({ ...call, mayBeRewritten: true })) ?? parsed;
}

export function readMessage(message: AIMessage): RawReply {
  const metadata: Values = { ...message.additional_kwargs, ...message.response_metadata };
  // Where Bedrock's client puts the reason of a streamed reply.
  Object.assign(metadata, metadata.messageStop);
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

/** The given id if it is free, or else a new one. It is added to `taken`. */
export function takeCallId(given: string | undefined, taken: Set<string>): string {
  let id = given;
  // Nine letters and digits, the one form that Mistral's models take.
  for (let next = taken.size; !id || taken.has(id); next++) id = `call${String(next).padStart(5, "0")}`;
  taken.add(id);
  return id;
}

function buildToolCalls(calls: RawCall[], { messages, tools, takenIds = new Set() }: Request): ToolCall[] {
  const earlier = messages.flatMap((turn) => (turn.role === "assistant" ? (turn.toolCalls ?? []) : []));
  const taken = new Set([...takenIds, ...earlier.map(({ id }) => id)]);
  const ownNames = new Map(tools.map(({ name }) => [toWireName(name), name]));
  return calls.map((call) => {
    const name = call.name ?? "";
    return { id: takeCallId(call.id, taken), name: ownNames.get(name) ?? name, ...readArguments(call) };
  });
}

function readEnding({ finishReason, needsReason, refusal, native }: RawReply): Ending {
  if (refusal) return "blocked";
  if (!finishReason) return needsReason ? "unfinished" : "finished";
  const ending = (Object.keys(ENDINGS) as (keyof typeof ENDINGS)[]).find((key) => ENDINGS[key].test(finishReason));
  // A paused turn goes on only if it can be sent back as it came.
  return !ending || (ending === "paused" && !native) ? "unfinished" : ending;
}

function countUse({ usage, text, model }: RawReply, toolCalls: ToolCall[], request: Request): TokenUse {
  const sent = (): string => [request.system, ...request.messages.map(({ content }) => content)].join("\n");
  const input = usage?.input_tokens ?? countTokens(sent());
  const output = countOutput(usage) ?? countTokens(text) + (toolCalls.length > 0 ? countTokens(toolCalls) : 0);
  const { cache_read: read, cache_creation: written } = usage?.input_token_details ?? {};
  const tokens = { input, output, ...(read && { cached: Math.min(read, input) }) };
  const cost = request.price?.(model, tokens, written);
  return cost === undefined ? tokens : { ...tokens, cost };
}

export function buildReply(raw: RawReply, request: Request, provider: string): Reply {
  const { text, finishReason, native } = raw;
  const ending = readEnding(raw);
  const paused = ending === "paused";
  const toolCalls = paused ? [] : buildToolCalls(raw.calls, request);
  const blocked = ending === "blocked" && `${text} (The reply was stopped: ${finishReason}.)`.trim();
  // Providers refuse a turn with nothing in it, though it is their own.
  const keepsNative = native && (paused || toolCalls.length > 0 || text.trim() !== "");
  return {
    text,
    toolCalls,
    refusal: firstText(raw.refusal, blocked),
    ending,
    finishReason,
    model: raw.model,
    tokens: countUse(raw, toolCalls, request),
    message: {
      role: "assistant",
      content: text,
      ...(toolCalls.length > 0 && { toolCalls }),
      ...(keepsNative && { native: { ...JSON.parse(JSON.stringify(toJson(native))), provider } }),
      ...(paused && { paused }),
    },
  };
}

// A call's arguments, with every digit that the model wrote, or else the reason why the call must not run.

/** A call as the model made it: `args` may be text yet to be parsed. */
export interface RawCall {
  id?: string | undefined;
  name?: string | undefined;
  args?: Values | string | undefined;
  /** The client may have parsed the text, and written it again. */
  mayBeRewritten?: boolean;
}

const ROUNDED =
  "The arguments hold an integer that is too large to be read exactly as a number, so the call did not run. Copy its digits from where you found them, and not from this call, and write them as text, in quotes.";

/** Past 1e21, a number with few digits is a measure such as 6.02e23, and no integer that was cut short. */
function isRounded(value: unknown, mayBeRewritten: boolean): boolean {
  if (typeof value === "bigint") return mayBeRewritten && String(Number(value)) === String(value);
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && /\d{13}/.test(String(value));
}

function holdsRounded(args: unknown, mayBeRewritten: boolean): boolean {
  const values = new Set([args]);
  for (const value of values) {
    if (isRounded(value, mayBeRewritten)) return true;
    if (typeof value === "object" && value !== null) for (const part of Object.values(value)) values.add(part);
  }
  return false;
}

export function readArguments({ args: given, mayBeRewritten }: RawCall): Omit<ToolCall, "id" | "name"> {
  const refuse = (fault: string) => ({ args: {}, malformed: toText(given), fault });
  const isText = typeof given === "string";
  try {
    // Some servers send nothing at all for a tool that takes nothing.
    const args = (isText ? parseJson(given.trim() || "{}", "The text of the arguments") : given) ?? {};
    return holdsRounded(args, isText && mayBeRewritten === true) ? refuse(ROUNDED) : { args: args as Values };
  } catch (error) {
    return refuse(errorMessage(error));
  }
}

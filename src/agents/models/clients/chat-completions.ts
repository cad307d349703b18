// A Chat Completions reply as the server sent it, and how it goes back. LangChain drops each field that it does not know.
import type { Values } from "../../../core/values/copy.js";
import type { RawReply } from "../reply.js";
import { type AssistantTurn, restoreArguments, restoreTurns, type Turn } from "../turns.js";
import type { WireEvent } from "./wire.js";

interface WireCall extends Values {
  index?: number | undefined;
  id?: string;
  function?: { name?: string | undefined; arguments?: string | Values | undefined };
}

/** The fields that a stream brings as pieces of text. Its other plain values describe the piece, and not the message. */
const STREAMED_TEXT = /content|refusal|reasoning|thinking|thought|signature/;

/** Servers send these for a field that they do not use, and some refuse them. */
function dropUnused<T extends Values>(fields: T): T {
  const isUsed = (value: unknown): boolean => value != null && !(Array.isArray(value) && value.length === 0);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => isUsed(value))) as T;
}

/** A streamed call comes in pieces. The first names the function, and servers differ in what else they repeat. */
function joinCalls(pieces: WireCall[]): WireCall[] {
  const calls: WireCall[] = [];
  for (const piece of pieces) {
    const { index, id, function: made } = piece;
    let call = calls.findLast((earlier) => earlier.index === index);
    if (!call || (made?.name && (index === undefined || (id && id !== call.id) || id === ""))) {
      call = {};
      calls.push(call);
    }
    const { name, arguments: before = "" } = call.function ?? {};
    const more = made?.arguments ?? "";
    const args = typeof before === "string" && typeof more === "string" ? before + more : before || more;
    Object.assign(call, { ...dropUnused(piece), ...call, function: { name: name || made?.name, arguments: args } });
  }
  return calls.map(({ index: _, ...call }) => call);
}

/** OpenRouter streams a block of reasoning in pieces, and wants it back whole. */
function joinDetails(pieces: Values[]): Values[] {
  const blocks: Values[] = [];
  for (const piece of pieces) {
    const last = blocks.at(-1);
    const key = piece.type === "reasoning.summary" ? "summary" : "text";
    if (!last || last.type !== piece.type || last.index !== piece.index || piece.type === "reasoning.encrypted") {
      blocks.push({ ...piece });
    } else {
      const given = Object.entries(piece).filter(([, value]) => value);
      Object.assign(last, Object.fromEntries(given), { [key]: `${last[key] ?? ""}${piece[key] ?? ""}` });
    }
  }
  return blocks;
}

function joinField(key: string, pieces: unknown[]): unknown {
  if (key === "tool_calls") return joinCalls(pieces.flat() as WireCall[]);
  if (key === "reasoning_details") return joinDetails(pieces.flat() as Values[]);
  if (pieces.every(Array.isArray)) return pieces.flat();
  if (pieces.every((piece) => typeof piece === "object")) return Object.assign({}, ...pieces);
  return STREAMED_TEXT.test(key) && pieces.every((piece) => typeof piece === "string") ? pieces.join("") : undefined;
}

function joinDeltas(deltas: Values[]): Values {
  const keys = [...new Set(deltas.flatMap(Object.keys))];
  const gather = (key: string): unknown[] => deltas.map((delta) => delta[key]).filter((piece) => piece != null);
  return Object.fromEntries(keys.map((key) => [key, joinField(key, gather(key))]));
}

/** Undefined for a reply from the model's `cache`, which was never on the wire. */
export function readCompletion(events: WireEvent[]): Partial<RawReply> | undefined {
  if (events.length === 0) return undefined;
  const choices = events.flatMap((event) => event.choices?.[0] ?? []);
  const message = dropUnused(events[0]?.choices?.[0]?.message ?? joinDeltas(choices.map(({ delta }) => delta ?? {})));
  const calls = (message.tool_calls ?? []) as WireCall[];
  const usage = events.findLast((event) => event.usage)?.usage;
  return {
    calls: calls.map(({ id, function: made }) => ({ id, name: made?.name, args: made?.arguments })),
    refusal: message.refusal as string | undefined,
    finishReason: choices.findLast((choice) => choice.finish_reason)?.finish_reason,
    needsReason: true,
    ...(usage && {
      usage: {
        input_tokens: usage.prompt_tokens,
        output_tokens: usage.completion_tokens,
        total_tokens: usage.total_tokens,
        input_token_details: {
          cache_read: usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? 0,
          cache_creation: usage.prompt_tokens_details?.cache_write_tokens ?? 0,
        },
      },
    }),
    native: { message },
  };
}

function restoreMessage(plain: Values, { native, toolCalls = [] }: AssistantTurn): Values {
  // A turn stored in format 10 has only its `fields`, and each call's `extra_content` in `extras`.
  const { tool_calls: own = [], ...fields } = (native?.message ?? native?.fields ?? {}) as { tool_calls?: WireCall[] };
  const calls = (plain.tool_calls as WireCall[] | undefined)?.map((call, at) => ({
    ...call,
    extra_content: (native?.extras as unknown[] | undefined)?.[at] ?? undefined,
    ...dropUnused(own[at] ?? {}),
    id: call.id,
    function: { ...call.function, ...restoreArguments(own[at]?.function?.arguments, toolCalls[at]) },
  }));
  return { ...plain, ...fields, tool_calls: calls };
}

export function restoreCompletions(body: Values, turns: Turn[]): Values {
  if (!Array.isArray(body.messages)) return body;
  return { ...body, messages: restoreTurns(body.messages as Values[], "assistant", turns, restoreMessage) };
}

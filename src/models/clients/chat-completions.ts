// The parts of a Chat Completions reply that LangChain drops, and how they go back.
import type { Values } from "../../serialization/copy.js";
import type { RawCall, RawReply } from "../reply.js";
import type { Turn } from "../turns.js";
import type { WireEvent } from "./wire.js";

interface WireCall {
  index?: number;
  id?: string;
  function?: { name?: string; arguments?: string | Values };
  /** Gemini's signature. */
  extra_content?: unknown;
}

type Call = RawCall & { index: number | undefined; extra?: unknown };

function joinText(parts: Values[], key: string): string | undefined {
  const texts = parts.map((part) => part[key]).filter((text) => typeof text === "string");
  return texts.length > 0 ? texts.join("") : undefined;
}

/** A streamed call comes in pieces. The first names the function, and servers differ in what else they repeat. */
function joinCalls(pieces: WireCall[]): Call[] {
  const calls: Call[] = [];
  for (const { index, id, function: made, extra_content } of pieces) {
    let call = calls.findLast((earlier) => earlier.index === index);
    if (!call || (made?.name && (index === undefined || (id && id !== call.id) || id === ""))) {
      call = { index, id, args: "" };
      calls.push(call);
    }
    const args = made?.arguments ?? "";
    call.name ||= made?.name;
    call.args += typeof args === "string" ? args : JSON.stringify(args);
    call.extra ??= extra_content;
  }
  return calls;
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
      Object.assign(last, Object.fromEntries(given), { [key]: joinText([last, piece], key) });
    }
  }
  return blocks;
}

export function readCompletion(events: WireEvent[]): Pick<RawReply, "calls" | "refusal" | "native"> {
  const whole = events[0]?.choices?.[0]?.message;
  const parts = whole ? [whole] : events.map((event) => event.choices?.[0]?.delta ?? {});
  const gather = <T>(key: string): T[] => parts.flatMap((part) => (part[key] ?? []) as T[]);
  const pieces = gather<WireCall>("tool_calls");
  const calls = joinCalls(whole ? pieces.map((call, index) => ({ ...call, index })) : pieces);
  const details = whole ? gather<Values>("reasoning_details") : joinDetails(gather("reasoning_details"));
  const fields = {
    reasoning_content: joinText(parts, "reasoning_content"),
    // Beside `reasoning_details` it is a second copy.
    ...(details.length > 0 ? { reasoning_details: details } : { reasoning: joinText(parts, "reasoning") }),
    extra_content: gather("extra_content").at(-1),
  };
  const extras = calls.some(({ extra }) => extra) ? calls.map(({ extra }) => extra ?? null) : undefined;
  const hasNative = extras || Object.values(fields).some((value) => value !== undefined);
  return { calls, refusal: joinText(parts, "refusal"), native: hasNative ? { fields, extras } : undefined };
}

/** Puts each turn's reasoning back on its message, in a request's body. */
export function addReasoning(body: Values, turns: Turn[]): Values {
  if (!Array.isArray(body.messages)) return body;
  const natives = turns.flatMap((turn) => (turn.role === "assistant" ? [turn.native] : []));
  const messages = body.messages.map((message: Values) => {
    const native = message.role === "assistant" ? natives.shift() : undefined;
    if (!native) return message;
    const extras = (native.extras ?? []) as unknown[];
    const calls = (message.tool_calls as WireCall[] | undefined)?.map((call, index) => ({
      ...call,
      extra_content: extras[index] ?? undefined,
    }));
    return { ...message, ...(native.fields as Values), tool_calls: calls };
  });
  return { ...body, messages };
}

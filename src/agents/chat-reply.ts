// A conversation as an agent's request holds it, and the agent's own turns as the conversation holds them.

import type { Message } from "../core/conversation/messages.js";
import type { TokenStream } from "../core/conversation/token-stream.js";
import { describeSupplied } from "../core/conversation/turns.js";
import type { StepDefinition } from "../core/steps/definition.js";
import type { Progress } from "../core/steps/task.js";
import { type AnswerFormat, buildAnswerFormat, type Offer } from "./envelope.js";
import { dropReasoning } from "./models/final-answer.js";
import { HOW_TO_REPLY } from "./models/prompt.js";
import { takeCallId } from "./models/reply.js";
import type { Request } from "./models/request.js";
import type { Turn } from "./models/turns.js";
import { ReplyStream } from "./reply-stream.js";
import { Transcript } from "./transcript.js";

const MAY_BE_REASONING = /^\s*[<[◁]/;

/** A conversation keeps no files. Left as it was, a file's number would name one of a later request. */
function forgetFiles(result: string): string {
  return result.replace(/\[attached as file \d+\]/g, "[this file is gone: it was attached only in its own turn]");
}

export function toRequestTurns(messages: Message[]): Turn[] {
  // Items that ran side by side may have been given one id, and a provider refuses a request that repeats it.
  const taken = new Set<string>();
  const ids = new Map<string, string>();
  return messages.map(({ role, content, toolCalls, toolCallId = "" }): Turn => {
    if (role === "tool") return { role, content: forgetFiles(content), toolCallId: ids.get(toolCallId) ?? toolCallId };
    if (role === "user" || !toolCalls) return { role, content };
    for (const { id } of toolCalls) ids.set(id, takeCallId(id, taken));
    return { role, content, toolCalls: toolCalls.map((call) => ({ ...call, id: ids.get(call.id) as string })) };
  });
}

/** A plain answer, without the reasoning before it. A tag in mid-sentence is only being spoken of. */
export function readWords(text: string): string {
  const final = dropReasoning(text);
  const hasReasoning = !final.mayQuoteTag && (final.text !== "" || MAY_BE_REASONING.test(text));
  return hasReasoning && final.text !== text.trim() ? final.text : text;
}

/** An agent with writes answers with an envelope, and one with none in plain text. */
export function buildReplyFormat(step: StepDefinition, offer: Offer): AnswerFormat {
  const { writes } = describeSupplied(step);
  if (writes.length === 0) return { read: (text) => ({ reply: readWords(text) }), howToAnswer: HOW_TO_REPLY.plain };
  return {
    ...buildAnswerFormat({ ...step, writes }, { ...offer, hasReply: true }),
    howToAnswer: HOW_TO_REPLY.envelope,
  };
}

/** What a reply said beside its calls. With an envelope to write, that is its `reply` and nothing else. */
export function readAside(text: string, hasEnvelope: boolean): string {
  if (!hasEnvelope) return readWords(text);
  let said = "";
  new ReplyStream((part) => {
    said += part;
  }).add(dropReasoning(text).text);
  return said;
}

export async function listFinishedCalls(step: StepDefinition, progress: Progress): Promise<Message[]> {
  const hasEnvelope = describeSupplied(step).writes.length > 0;
  const turns = (await Transcript.load(progress)).toCallTurns();
  return turns.map((turn): Message => {
    if (turn.role === "tool") return { role: "tool", content: forgetFiles(turn.content), toolCallId: turn.toolCallId };
    return { ...turn, content: readAside(turn.content, hasEnvelope) };
  });
}

/** Hears one reply. One that opens in an unexpected way may be reasoning, and is said only once it has been read whole. */
export function createListener(tokenStream: TokenStream, hasEnvelope: boolean): Pick<Request, "onText" | "onSend"> {
  const say = (text: string): void => tokenStream.say(text);
  let envelope: ReplyStream;
  let isClear: boolean | undefined;
  return {
    onSend() {
      tokenStream.retract();
      envelope = new ReplyStream(say);
      isClear = undefined;
    },
    onText(text) {
      isClear ??= hasEnvelope ? /^\s*[{`]/.test(text) : !MAY_BE_REASONING.test(text);
      if (isClear && hasEnvelope) envelope.add(text);
      else if (isClear) say(text);
    },
  };
}

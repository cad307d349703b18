// The items of a reply from the Responses API: which hold the answer, and how they go back.
import type { AIMessageFields } from "@langchain/core/messages";
import type { Values } from "../../../core/values/copy.js";
import type { RawReply } from "../reply.js";
import { type AssistantTurn, restoreArguments } from "../turns.js";

interface Item {
  type: string;
  id?: string;
  phase?: string | null;
  content?: { text?: string }[];
  call_id?: string;
  name?: string;
  arguments?: string;
  encrypted_content?: string | null;
}

interface Response {
  output: Item[];
  status?: string;
  incomplete_details?: { reason?: string } | null;
}

const isCall = ({ type }: Item): boolean => type === "function_call";

/** A model may comment before it answers, and may send its answer twice. Two that differ are both kept. */
function readAnswer(items: Item[]): string {
  const messages = items.filter(({ type, phase }) => type === "message" && phase !== "commentary");
  const finals = messages.filter(({ phase }) => phase === "final_answer");
  const texts = (finals.length > 0 ? finals : messages).map(({ content = [] }) =>
    content.map(({ text }) => text ?? "").join(""),
  );
  return [...new Set(texts)].join("\n\n");
}

export function isResponse(body: object): body is Response {
  return Array.isArray((body as Response).output);
}

export function readResponse({ output: items, status, incomplete_details }: Response): Partial<RawReply> {
  return {
    finishReason: incomplete_details?.reason ?? status,
    text: readAnswer(items),
    calls: items.filter(isCall).map((item) => ({ id: item.call_id, name: item.name, args: item.arguments })),
    native: { items },
  };
}

/** Where the server stores nothing, reasoning that did not come encrypted is gone, and so is what the items' ids refer to. */
function dropUnstored(items: Item[]): Item[] {
  const kept = items.filter((item) => item.type !== "reasoning" || item.encrypted_content);
  if (kept.length === items.length) return items;
  return kept.map(({ id, ...item }) => (isCall(item) || item.type === "message" ? item : { id, ...item }) as Item);
}

export function restoreItems({ native, toolCalls = [] }: AssistantTurn, isStored: boolean): Partial<AIMessageFields> {
  if (!native?.items) return {};
  const calls = [...toolCalls];
  const output = (native.items as Item[]).map((item) => {
    const call = isCall(item) && calls.shift();
    return call ? { ...item, call_id: call.id, name: call.name, ...restoreArguments(item.arguments, call) } : item;
  });
  return { response_metadata: { output: isStored ? output : dropUnstored(output) } as Values };
}

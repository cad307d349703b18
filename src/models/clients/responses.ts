// The items of a reply from the Responses API: which hold the answer, and how they go back.
import type { AIMessageFields } from "@langchain/core/messages";
import type { Values } from "../../serialization/copy.js";
import type { RawReply } from "../reply.js";
import type { AssistantTurn } from "../turns.js";

interface Item {
  type: string;
  id?: string;
  phase?: string | null;
  content?: { text?: string }[];
  call_id?: string;
  name?: string;
  arguments?: string;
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

export function readResponse(items: Item[]): Pick<RawReply, "text" | "calls" | "native"> {
  return {
    text: readAnswer(items),
    calls: items.filter(isCall).map((item) => ({ id: item.call_id, name: item.name, args: item.arguments })),
    // The turn holds the rest of each call.
    native: { items: items.map((item) => (isCall(item) ? { type: item.type, id: item.id } : item)) },
  };
}

export function restoreItems({ native, content, toolCalls = [] }: AssistantTurn): Partial<AIMessageFields> {
  if (!native?.items) return {};
  const calls = toolCalls.map(({ id, name, args }) => ({ call_id: id, name, arguments: JSON.stringify(args) }));
  const output = (native.items as Item[]).map((item) => (isCall(item) ? { ...item, ...calls.shift() } : item));
  // A client with `zdrEnabled` sends only this item, and must put no empty message between it and its call.
  const reasoning = output.findLast(({ type }) => type === "reasoning");
  return { content: content || [], response_metadata: { output } as Values, additional_kwargs: { reasoning } };
}

// How large a turn is, and how much of a text fits in a number of tokens.
import { hash } from "node:crypto";
import { bytesOf } from "../../core/values/copy.js";
import type { FileValue } from "../../core/values/files.js";
import { toText } from "../../core/values/json.js";
import { countTokens, startOf } from "../../core/values/tokens.js";
import { PDF } from "../models/attachments.js";
import type { Turn } from "../models/turns.js";

/** What a provider wraps around each message. */
const FRAME = 8;
/** An image, or a page of a PDF. Providers charge from a quarter of this to twice it. */
const PICTURE = 1200;
/** A signature, or encrypted reasoning, which takes far fewer tokens than its text would. */
const SEALED = /[\w+/=-]{200,}/g;
const MOST_REMEMBERED = 20_000;
/** How far a cut moves to fall between two words. */
const LONGEST_WORD = 100;

/** By hash, so that no text is held. Each turn of a chat measures the same history again. */
const counts = new Map<string, number>();

export function countText(text: string): number {
  const key = hash("sha256", text, "base64");
  if (counts.size >= MOST_REMEMBERED) counts.clear();
  const tokens = counts.get(key) ?? countTokens(text);
  counts.set(key, tokens);
  return tokens;
}

/** No token is less than a byte, so this bounds the count, and needs no tokenizer. */
export const countBytes = (text: string): number => Buffer.byteLength(text);

function measureFile({ mimeType, data }: FileValue): number {
  const pages = mimeType === PDF ? (bytesOf(data) as Buffer).toString("latin1").match(/\/Type\s*\/Page\b/g) : null;
  return PICTURE * (pages?.length ?? 1);
}

export function measureFiles(turn: Turn): number {
  return turn.role === "assistant" ? 0 : (turn.files ?? []).reduce((sum, file) => sum + measureFile(file), 0);
}

function measureTurn(turn: Turn, count: typeof countText): number {
  const text = FRAME + count(turn.content);
  if (turn.role !== "assistant") return text + measureFiles(turn) + (turn.role === "tool" ? count(turn.toolCallId) : 0);
  const plain = text + (turn.toolCalls ? count(toText(turn.toolCalls)) : 0);
  if (!turn.native) return plain;
  const native = JSON.stringify(turn.native);
  const open = native.replace(SEALED, "");
  return Math.max(plain, FRAME + count(open) + Math.ceil((native.length - open.length) / 4));
}

export function measureTurns(turns: Turn[], count = countText): number {
  return turns.reduce((sum, turn) => sum + measureTurn(turn, count), 0);
}

/** The first `length` code units or a few fewer, so as not to cut a word. */
export function cutStart(text: string, length: number): string {
  if (length >= text.length) return text;
  const start = startOf(text, length);
  const word = /\s\S*$/.exec(start.slice(-Math.min(LONGEST_WORD, length >> 1)));
  return word ? start.slice(0, start.length - word[0].length + 1) : start;
}

/** The same, from the other end. */
export function cutEnd(text: string, length: number): string {
  if (length >= text.length) return text;
  const end = text.slice(-length).replace(/^\p{Surrogate}/u, "");
  return end.slice(end.slice(0, Math.min(LONGEST_WORD, length >> 1)).search(/\s/) + 1);
}

/** About as much of a text as `tokens` hold, up to `length` code units. It is never less than one character. */
export function takeWithin(text: string, tokens: number, cut = cutStart, length = tokens * 8): string {
  const part = cut(text, Math.max(2, Math.floor(length)));
  if (part.length <= 2 || countBytes(part) <= tokens) return part;
  const size = countText(part);
  return size <= tokens ? part : takeWithin(text, tokens, cut, (0.98 * part.length * tokens) / size);
}

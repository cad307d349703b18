import { toText } from "./json.js";
import loaders from "./tokenizers.cjs";

type Encoding = keyof typeof loaders;

const CHUNK = 4096;
/** Longer text is measured from an even sample of this many chunks. */
const MOST_CHUNKS = 512;
const LONGEST_TOKEN = 128;
const LARGE_TEXT = 200_000;
const AS_PLAIN_TEXT = { disallowedSpecial: new Set<string>() };

const tokenizers: { [E in Encoding]?: ReturnType<(typeof loaders)[E]> } = {};

/** The first `length` code units of `text`, or one fewer rather than half a character. */
export function startOf(text: string, length: number): string {
  return text.slice(0, (text.codePointAt(length - 1) ?? 0) > 0xffff ? length - 1 : length);
}

/** One long word is slow to encode. A cut between a word and a space changes no count, so it is preferred. */
function chunksOf(text: string): string[] {
  const chunks: string[] = [];
  let rest = text;
  while (rest.length > CHUNK) {
    const window = startOf(rest, CHUNK);
    const words = window.slice(0, window.lastIndexOf(" ") + 1).trimEnd();
    const chunk = words.length > CHUNK / 2 ? words : window;
    chunks.push(chunk);
    rest = rest.slice(chunk.length);
  }
  return [...chunks, rest];
}

function count(chunks: string[], encoding: Encoding): number {
  tokenizers[encoding] ??= loaders[encoding]();
  const tokenizer = tokenizers[encoding];
  const total = chunks.reduce((sum, chunk) => sum + tokenizer.countTokens(chunk, AS_PLAIN_TEXT), 0);
  // The cache's keys are slices, which would keep a large text in memory.
  if (chunks.length * CHUNK > LARGE_TEXT) tokenizer.clearMergeCache();
  return total;
}

/** The tokens in a value as a model would read it. Past about 2 MB of text, the figure is a close estimate. */
export function countTokens(value: unknown): number {
  const text = toText(value);
  const chunks = chunksOf(text);
  if (chunks.length <= MOST_CHUNKS) return count(chunks, "o200k_base");
  const stride = chunks.length / MOST_CHUNKS;
  const sample = Array.from({ length: MOST_CHUNKS }, (_, index) => chunks[Math.floor(index * stride)] as string);
  const sampled = sample.reduce((sum, { length }) => sum + length, 0);
  return Math.round((count(sample, "o200k_base") * text.length) / sampled);
}

export interface Budget {
  tokens: number;
  length: number;
}

/** The tokens in `text` for current or older OpenAI models, whichever is more, or undefined if it is over the budget. */
export function tokensWithin(text: string, budget: Budget): number | undefined {
  if (text.length > Math.min(budget.length, budget.tokens * LONGEST_TOKEN)) return undefined;
  const chunks = text.length > LARGE_TEXT ? chunksOf(text) : [text];
  // Each cut could hide a token.
  const tokens = Math.max(count(chunks, "o200k_base"), count(chunks, "cl100k_base")) + chunks.length - 1;
  return tokens <= budget.tokens ? tokens : undefined;
}

export function fits(text: string, budget: Budget): boolean {
  // No token is less than a byte, so short text needs no tokenizer.
  return Buffer.byteLength(text) <= Math.min(budget.tokens, budget.length) || tokensWithin(text, budget) !== undefined;
}

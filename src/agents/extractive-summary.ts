// A summary without a model: the sentences that together cover the most of a text, in their own words and order.

import MarkdownIt from "markdown-it";
import { splitSentences, splitWords } from "../core/text/segment.js";
import { isPlainObject } from "../core/values/copy.js";
import { describeBytes } from "../core/values/files.js";
import { toJsonWith } from "../core/values/json.js";
import { type Budget, fits, startOf, tokensWithin } from "../core/values/tokens.js";

interface Sentence {
  text: string;
  position: number;
  terms: string[];
  /** What it added when last judged, which can only fall as others are chosen. */
  worth: number;
}

const MOST_SENTENCES = 50_000;
const MOST_MISSES = 100;
const JUDGED_LENGTH = 1000;
const ENDED = /\p{Sentence_Terminal}["'”’)」』]?$/u;
/** Unicode's rules end a sentence after a title or an initial. */
const ABBREVIATION = /\b(?:Mrs?|Ms|Dr|Prof|St|No|vs|[A-Z]|e\.g|i\.e)\. +$/;
const WRAP = /\n(?<=([^\n]{50}[\p{L}\p{M}\p{N},)*`])\n) {0,8}(?=([\p{L}\p{N}[(`"]))/gu;
const MARKDOWN = new MarkdownIt({ html: true });
const COMMON = new Set(
  `a about after all also an and any are as at be been but by can could did do does for from had has have he her his i if
  in into is it its just may more most of on or other our she so some such than that the their them then there these
  they this those to very was we were what when which while who will with would you your`.split(/\s+/),
);

function isSmall(items: unknown[]): boolean {
  return items.length <= 6 && items.every((item) => typeof item !== "object" && `${item}`.length < 80);
}

/** Structured data as one `key: value` line for each leaf, or for each small list or object. */
function toLines(json: unknown, path: string): string[] {
  const label = path && `${path}: `;
  if (Array.isArray(json) && isSmall(json)) return [label + json.join(", ")];
  if (Array.isArray(json)) return json.flatMap((item) => toLines(item, path));
  if (!isPlainObject(json)) return [`${label}${json}`];
  const entries = Object.entries(json).filter(([, value]) => value !== undefined);
  if (isSmall(Object.values(json))) return [label + entries.map(([key, value]) => `${key}: ${value}`).join(", ")];
  return entries.flatMap(([key, value]) => toLines(value, path ? `${path}.${key}` : key));
}

/** Joins a full line to the next when it stops in mid-sentence. */
function unwrapLines(text: string): string {
  return text.replace(/\r\n?/g, "\n").replace(WRAP, (gap, before: string, next: string) => {
    const goesOn =
      /\p{Ll}/u.test(next) || before.endsWith(",") || COMMON.has(before.slice(before.lastIndexOf(" ") + 1));
    return goesOn ? " " : gap;
  });
}

/** The words that say something: not the common ones, nor those in tags and in the targets of links. */
function findTerms(sentence: string): string[] {
  const tokens = /[<[]/.test(sentence) ? MARKDOWN.parseInline(sentence, {})[0]?.children : undefined;
  const shown = tokens?.map(({ type, content }) => (type === "html_inline" ? "" : content)).join(" ") ?? sentence;
  const words = splitWords(shown.toLowerCase()).map(({ text }) => text);
  return [...new Set(words)].filter((word) => !COMMON.has(word));
}

function findSentences(value: unknown): Sentence[] {
  const distinct = new Set<string>();
  let sentence = "";
  for (const { text } of splitSentences(
    `${toLines(toJsonWith(value, describeBytes), "").map(unwrapLines).join("\n")}\n`,
  )) {
    sentence += text;
    if (ABBREVIATION.test(text)) continue;
    distinct.add(sentence.trim());
    sentence = "";
  }
  distinct.delete("");
  const stride = Math.ceil(distinct.size / MOST_SENTENCES);
  return [...distinct]
    .filter((_, index) => index % stride === 0)
    .map((text, position) => ({ text, position, terms: findTerms(text.slice(0, JUDGED_LENGTH)), worth: 0 }));
}

/** The longest start of `text` that fits, ending at a word where it can. */
function clip(text: string, budget: Budget): string {
  const clipped = (length: number): string => `${startOf(text, length).trimEnd()}…`;
  let [low, high] = [0, 1];
  while (high < text.length && fits(clipped(high), budget)) [low, high] = [high, high * 2];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (fits(clipped(middle), budget)) low = middle;
    else high = middle;
  }
  const word = text.lastIndexOf(" ", low);
  return [word > low / 2 ? clipped(word) : clipped(low), clipped(low)].find((start) => fits(start, budget)) ?? "";
}

function joinSentences(sentences: Sentence[]): string {
  const inOrder = sentences.toSorted((a, b) => a.position - b.position);
  const gapBefore = (index: number, text: string): string =>
    ENDED.test(inOrder[index - 1]?.text ?? "") && /^[\p{L}"“]/u.test(text) ? " " : "\n";
  return inOrder.map(({ text }, index) => (index === 0 ? text : gapBefore(index, text) + text)).join("");
}

/** Sentences from the best down. Each is judged by the terms that none in `covered` has, so repeats sink. */
function* rankSentences(sentences: Sentence[], covered: Set<string>): Generator<Sentence> {
  const uses = new Map<string, number>();
  for (const { terms } of sentences) for (const term of terms) uses.set(term, (uses.get(term) ?? 0) + 1);
  // A term that recurs is a theme, until it is in so many sentences that it is boilerplate.
  const weightOf = (count = 1): number => (1 + Math.log(count)) * Math.log(1 + sentences.length / count);
  const worthOf = ({ terms, text, position }: Sentence): number => {
    const news = terms.reduce((sum, term) => sum + (covered.has(term) ? 0 : weightOf(uses.get(term))), 0);
    // An opening tends to say what a text is about, and a figure is hard to recover from anything else.
    const emphasis = (position === 0 ? 2 : 1) * (terms.some((term) => /\d/.test(term)) ? 1.25 : 1);
    // A fragment, such as a heading or a line of code, means less out of its place.
    return (news * emphasis * (ENDED.test(text) ? 1 : 0.5)) / (text.length + 20) ** 0.7;
  };
  for (const sentence of sentences) sentence.worth = worthOf(sentence);
  let left = sentences.filter(({ worth }) => worth > 0);
  while (left.length > 0) {
    const bar = 0.85 * left.reduce((most, { worth }) => Math.max(most, worth), 0);
    for (const sentence of left) {
      if (sentence.worth >= bar) sentence.worth = worthOf(sentence);
      if (sentence.worth < bar) continue;
      sentence.worth = 0;
      yield sentence;
    }
    left = left.filter(({ worth }) => worth > 0);
  }
}

/** Shortens any value to a text within the budget. */
export function extractSummary(value: unknown, budget: Budget): string {
  const sentences = findSentences(value);
  const covered = new Set<string>();
  const chosen: Sentence[] = [];
  const missed: Sentence[] = [];
  const left = { ...budget };
  for (const sentence of rankSentences(sentences, covered)) {
    const placed = chosen.length === 0 ? sentence.text : ` ${sentence.text}`;
    const tokens = tokensWithin(placed, left);
    if (tokens === undefined) {
      if (missed.push(sentence) >= MOST_MISSES) break;
      continue;
    }
    chosen.push(sentence);
    for (const term of sentence.terms) covered.add(term);
    left.tokens -= tokens + (ENDED.test(placed) ? 0 : 1);
    left.length -= placed.length;
  }
  // Sentences can cost more together than apart.
  while (!fits(joinSentences(chosen), budget)) chosen.pop();
  const whole = joinSentences(chosen);
  const best = missed[0] ?? (whole === "" ? sentences[0] : undefined);
  if (!best) return whole;
  // A heading or two that happen to fit say less than the start of a sentence that does not.
  const start = fits(best.text, budget) ? best.text : clip(best.text, budget);
  return whole.length * 2 < start.length ? start : whole;
}

// Turns source texts into paragraphs of whole sentences, and picks those that the writer needs.
import { readProse } from "./prose.js";
import type { Passages } from "./state.js";
import { countWords, distinct, overlap, sentencesOf, termsOf } from "./words.js";

const UNFINISHED = /[.!?,]$|\b(the|an?|of|in|on|to|by|for|with|and|or|is|are|not)$/i;
const ENDED = /\p{Sentence_Terminal}["'”’)」』）]?$/u;
/** An answer such as "No. The plan is $5." misleads without its question. */
const ANSWER = /^(A[:.] )?(yes|no)[.,!:](?! \d)/i;

/** A line break ends a note or a title, unless the paragraph is wrapped prose. */
function readSentences(paragraph: string): string[] {
  const lines = paragraph
    .split("\n")
    .map((line) => line.trim().replace(/^• ?/, ""))
    .filter(Boolean);
  const notes = !ENDED.test(lines.at(-1) ?? "") && lines.every((line) => /^[\p{Lu}\d]/u.test(line));
  const [first = "", second = ""] = lines;
  const titled =
    /^\p{Lu}/u.test(second) && countWords(first) <= 5 && first.length < second.length / 2 && !UNFINISHED.test(first);
  return (notes ? lines : [lines.slice(titled ? 1 : 0).join(" ")])
    .flatMap(sentencesOf)
    .filter(
      (sentence, index, all) =>
        !ANSWER.test(sentence) && !(sentence.endsWith("?") && ANSWER.test(all[index + 1] ?? "")),
    )
    .filter((sentence) => ENDED.test(sentence) || (countWords(sentence) >= 5 && !sentence.endsWith(":")))
    .map((sentence) => (ENDED.test(sentence) ? sentence : `${sentence.replace(/[,;]$/, "")}.`));
}

/** Each sentence appears once. A source with nothing in common with the topic, or with the sources on it, is left out. */
export function readSources(sources: string[], topic: string): Passages {
  const texts = sources.map((source) => ({
    named: overlap(topic, source) > 0,
    paragraphs: readProse(source).map(readSentences),
  }));
  const onTopic = texts.flatMap(({ named, paragraphs }) => (named ? paragraphs.flat() : []));
  const known = termsOf(onTopic.join(" "));
  const seen = new Set<string>();
  return texts
    .filter(
      ({ named, paragraphs }) => named || onTopic.length < 5 || overlap(paragraphs.flat().join(" "), known) >= 0.15,
    )
    .flatMap(({ paragraphs }) => paragraphs.map((sentences) => distinct(sentences, seen)))
    .filter((sentences) => sentences.length > 0);
}

/** About `words` words, in the sources' order: the claims, then the paragraphs nearest to them in wording. */
export function passagesFor(claims: string[], paragraphs: Passages, words: number): Passages {
  const terms = termsOf(claims.join(" "));
  const ranked = paragraphs
    .map((sentences) => ({
      sentences,
      score: overlap(sentences.join(" "), terms) + Number(sentences.some((one) => claims.includes(one))),
    }))
    .sort((a, b) => b.score - a.score);
  const kept = new Set(claims);
  let room = words;
  for (const sentence of ranked.flatMap(({ sentences }) => sentences)) {
    if (room <= 0 || countWords(sentence) > words) continue;
    kept.add(sentence);
    room -= countWords(sentence);
  }
  return paragraphs
    .map((sentences) => sentences.filter((one) => kept.has(one)))
    .filter((sentences) => sentences.length > 0);
}

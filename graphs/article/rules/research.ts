// Chooses the sentences of the sources that matter most.
import { CLAIM_WORDS } from "../quality.js";
import type { Passages } from "../state.js";
import { countWords, overlap, termsOf } from "../words.js";

/** Such a sentence needs the one before it. */
const LEANS =
  /^(it|its|this|that|these|those|they|their|he|she|his|her|but|and|so|then|however|also|instead|both|such|for example)\b/i;
const INSTRUCTS = /^(see|read|click|contact|learn|visit|subscribe|sign up|please|copyright)\b/i;

/** Up to five sentences, word for word: on the topic, typical of the sources, able to stand alone, and unlike each other. */
export function keyClaims(topic: string, paragraphs: Passages): string[] {
  const uses = new Map<string, number>();
  for (const term of paragraphs.flat().flatMap((sentence) => [...termsOf(sentence)]))
    uses.set(term, (uses.get(term) ?? 0) + 1);

  const candidates = paragraphs
    .flatMap((sentences, paragraph) => sentences.map((text, place) => ({ text, paragraph, place })))
    .filter(
      ({ text }) =>
        countWords(text) >= 3 && countWords(text) < CLAIM_WORDS && !/\?\W*$/.test(text) && !INSTRUCTS.test(text),
    )
    .map(({ text, paragraph, place }, order) => {
      const terms = [...termsOf(text)];
      const typical = terms.filter((term) => (uses.get(term) ?? 0) > 1).length / (terms.length + 2);
      const standing = (place === 0 ? 0.5 : 0) - (LEANS.test(text) ? 1.5 : 0) - (countWords(text) < 6 ? 1 : 0);
      return { text, paragraph, order, score: 2 * overlap(topic, text) + typical + standing };
    });

  const chosen: typeof candidates = [];
  while (chosen.length < 5) {
    const best = candidates.sort((a, b) => b.score - a.score).shift();
    if (!best) break;
    chosen.push(best);
    const terms = termsOf(best.text);
    for (const other of candidates)
      other.score -= 2 * overlap(other.text, terms) ** 2 + (other.paragraph === best.paragraph ? 0.7 : 0);
  }
  return chosen.sort((a, b) => a.order - b.order).map(({ text }) => text);
}

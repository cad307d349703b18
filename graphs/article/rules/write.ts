// Drafts from the passages' own sentences, in their own order, so nothing is invented.
import type { Length, Passages, Review } from "../state.js";
import { countWords, joinSentences, overlap } from "../words.js";

interface Brief {
  claims: string[];
  passages: Passages;
  length: Length;
  draft?: string;
  review?: Review;
}

/** The first draft is the paragraphs that make the claims. A later one changes the last as its review asks. */
export function writeDraft(topic: string, { claims, passages, length, draft, review }: Brief): string {
  const loose = claims.filter((claim) => !passages.flat().includes(claim)).map((claim) => [claim]);
  const paragraphs = [...passages, ...loose];
  const core = paragraphs.filter((sentences) => sentences.some((sentence) => claims.includes(sentence)));
  const kept = new Set(draft === undefined ? core.flat() : paragraphs.flat().filter((one) => draft.includes(one)));
  for (const claim of review?.missingClaims ?? []) kept.add(claim);

  if (draft !== undefined && review?.wordsToAdd) {
    const goal = countWords(draft) + review.wordsToAdd;
    let words = countWords([...kept].join(" "));
    // Paragraphs lose their ends first, since a sentence leans on those before it.
    const spare = paragraphs
      .flatMap((sentences) => sentences.map((text, place) => ({ text, place })))
      .filter(({ text }) => kept.has(text) && !claims.includes(text))
      .sort((a, b) => b.place - a.place);
    for (const { text } of spare) {
      if (words > goal && kept.delete(text)) words -= countWords(text);
    }
    const relevance = (sentences: string[]): number => overlap(topic, sentences.join(" "));
    for (const text of paragraphs.toSorted((a, b) => relevance(b) - relevance(a)).flat()) {
      if (kept.has(text) || words >= goal || words + countWords(text) > length.max) continue;
      kept.add(text);
      words += countWords(text);
    }
  }
  return paragraphs
    .map((sentences) => joinSentences(sentences.filter((one) => kept.has(one))))
    .filter(Boolean)
    .join("\n\n");
}

// What a draft is held to, whoever wrote it.
import type { Length, Passages, Review } from "./state.js";
import { countWords, distinct, overlap, sentencesOf, termsOf } from "./words.js";

/** A claim has fewer words than this. */
export const CLAIM_WORDS = 25;

export function slackOf(target: number): number {
  return Math.max(15, Math.round(target / 10));
}

/** A tenth either side of the target, but never more than the sources hold or less than the claims need. */
export function lengthFor(target: number, claims: string[], passages: Passages): Length {
  const slack = slackOf(target);
  // A sentence wider than the range may not fit in it, so it is not counted on.
  const usable = passages.flat().filter((sentence) => countWords(sentence) <= 2 * slack);
  const supply = passages.length > 0 ? countWords(usable.join(" ")) : target;
  const max = Math.max(target + slack, countWords(claims.join(" ")));
  return { min: Math.max(1, Math.min(target - slack, supply)), target, max };
}

export function reviewOf(draft: string, claims: string[], { min, target, max }: Length): Review {
  const [words, terms] = [countWords(draft), termsOf(draft)];
  const sentences = sentencesOf(draft).filter((sentence) => countWords(sentence) > 3);
  const repeats = sentences.length - distinct(sentences).length;
  const missingClaims = claims.filter((claim) => !draft.includes(claim) && overlap(claim, terms) < 0.7);
  const wordsToAdd = words < min || words > max ? target - words : 0;

  const feedback = missingClaims.map((claim) => `Make this claim: ${claim}`);
  if (words < min) feedback.push(`It has ${words} words and needs at least ${min}. Add up to ${wordsToAdd}.`);
  if (words > max) feedback.push(`It has ${words} words and may have at most ${max}. Cut about ${-wordsToAdd}.`);
  if (repeats > 0) feedback.push(`Say each thing once: ${repeats} of its sentences repeat an earlier one.`);

  const coverage = 1 - missingClaims.length / claims.length;
  const fit = Math.min(1, words / min, max / (words || 1));
  const variety = 1 - repeats / (sentences.length || 1);
  return { score: Math.floor(50 * coverage + 30 * fit + 20 * variety) / 10, feedback, missingClaims, wordsToAdd };
}

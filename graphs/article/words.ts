// Counting and comparing words and sentences.

const COMMON = new Set(
  `the and for are was were has have had but with from that this these those its their they them than then there
  which who what when where how why can will would into also more most some any all each one about you your our`.split(
    /\s+/,
  ),
);
/** Unicode's rules end a sentence at these too. A bare "Yes." or "No." stays with what follows it. */
const ABBREVIATION = /\b(?:e\.g|i\.e|vs|Mrs?|Ms|Dr|Prof|St|Mt|Inc|Ltd|Yes|No|Fig|approx|al|[A-Z])\. $/;
/** Scripts that put no spaces between words. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

const SENTENCES = new Intl.Segmenter("en", { granularity: "sentence" });
const WORDS = new Intl.Segmenter("en", { granularity: "word" });

/** The segmenter slows down on a long text, so it gets `size` characters at a time. A longer segment is cut. */
function* segment(text: string, segmenter: Intl.Segmenter, size: number): Generator<Intl.SegmentData> {
  let rest = text;
  while (rest) {
    const parts = [...segmenter.segment(rest.slice(0, size))];
    if (parts.length > 1 && rest.length > size) parts.pop();
    yield* parts;
    rest = rest.slice(parts.reduce((length, part) => length + part.segment.length, 0));
  }
}

/** Where a script has spaces, a word is what stands between them, so "well-known" is one, as in a word processor. */
function splitWords(text: string): string[] {
  return (text.match(/\S+/g) ?? []).flatMap((run) =>
    UNSPACED.test(run)
      ? [...segment(run, WORDS, 500)].filter((part) => part.isWordLike).map((part) => part.segment)
      : run,
  );
}

export function countWords(text: string): number {
  return splitWords(text).length;
}

export function sentencesOf(text: string): string[] {
  const sentences: string[] = [];
  for (const paragraph of text.split(/\n\s*\n/)) {
    let goesOn = false;
    for (const part of segment(paragraph.replace(/\s+/g, " "), SENTENCES, 4000)) {
      sentences.push(goesOn ? sentences.pop() + part.segment : part.segment);
      goesOn = ABBREVIATION.test(part.segment);
    }
  }
  return sentences.map((sentence) => sentence.trim()).filter(Boolean);
}

/** Chinese and Japanese put no space after a full stop. */
export function joinSentences(sentences: string[]): string {
  return sentences.join(" ").replace(/(?<=[。！？]) /g, "");
}

/** The words that carry meaning, with common English endings cut so that "bees" meets "bee". */
export function termsOf(text: string): Set<string> {
  const words = splitWords(keyOf(text));
  const meant = words.filter((word) => !COMMON.has(word) && !/^(an?|[io][nf]|i[st]|to|a[st]|b[ey]|or|s)$/.test(word));
  return new Set(meant.map((word) => word.replace(/(?<=...)s$/, "").replace(/(?<=...)(ing|ed|e)$/, "")));
}

/** The share of `part`'s terms that `whole` has too. */
export function overlap(part: string, whole: string | Set<string>): number {
  const [wanted, present] = [termsOf(part), typeof whole === "string" ? termsOf(whole) : whole];
  return [...wanted].filter((term) => present.has(term)).length / (wanted.size || 1);
}

/** Equal for sentences that differ only in case, spacing or punctuation. */
export function keyOf(sentence: string): string {
  return sentence
    .toLowerCase()
    .replace(/[^\p{L}\p{M}\p{N}]+/gu, " ")
    .trim();
}

/** The first of each sentence that has any words, leaving out those already `seen`. */
export function distinct(sentences: string[], seen = new Set<string>()): string[] {
  return sentences
    .map((sentence) => sentence.trim())
    .filter((sentence) => {
      const key = keyOf(sentence);
      return key !== "" && !seen.has(key) && seen.add(key);
    });
}

// Sentences and words in any script, by Unicode's rules.

export interface Segment {
  text: string;
  /** Where it starts in the whole text. */
  index: number;
}

/** V8 copies its whole input for each segment, which is quadratic, so it is given this much at a time. */
const WINDOW = 1024;

// A fixed locale gives the same result on every machine.
const SENTENCES = new Intl.Segmenter("en", { granularity: "sentence" });
const WORDS = new Intl.Segmenter("en", { granularity: "word" });

/** A boundary can depend on what follows it, so a window's last two segments are read again with the next. */
function* segment(text: string, segmenter: Intl.Segmenter): Generator<Segment & { isWord: boolean }> {
  let start = 0;
  let size = WINDOW;
  while (start < text.length) {
    const found: Intl.SegmentData[] = [];
    for (const part of segmenter.segment(text.slice(start, start + size))) {
      found.push(part);
      // A window that has grown is only there to get past one long segment.
      if (size > WINDOW && found.length === 3) break;
    }
    const isLast = start + size >= text.length && (size === WINDOW || found.length < 3);
    const settled = isLast ? found : found.slice(0, -2);
    for (const part of settled) {
      yield { text: part.segment, index: start, isWord: part.isWordLike === true };
      start += part.segment.length;
    }
    size = settled.length > 0 ? WINDOW : size * 2;
  }
}

/** Each sentence with the space after it, so that together they are the text. A line break ends one too. */
export function splitSentences(text: string): Segment[] {
  return Array.from(segment(text, SENTENCES), ({ text, index }) => ({ text, index }));
}

/** The words and numbers, without the spaces and punctuation between them. */
export function splitWords(text: string): Segment[] {
  const words: Segment[] = [];
  for (const part of segment(text, WORDS)) {
    if (part.isWord) words.push({ text: part.text, index: part.index });
  }
  return words;
}

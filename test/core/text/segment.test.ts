import fc from "fast-check";
import { expect, test } from "vitest";
import { splitSentences, splitWords } from "../../../src/core/text/segment.js";

test("a long text is split exactly as Intl.Segmenter splits it whole", () => {
  const pieces = [
    "It costs 4.2 m",
    ". ",
    "e.g. this",
    "पुल बंद है। ",
    "橋は通れない。",
    "\r\n",
    "👩‍👩‍👧",
    " ",
    "can't",
    "x".repeat(1500),
  ];
  const texts = fc.array(fc.constantFrom(...pieces), { maxLength: 120, size: "max" }).map((parts) => parts.join(""));
  const whole = (text, granularity) => [...new Intl.Segmenter("en", { granularity }).segment(text)];
  const plain = ({ segment, index }) => ({ text: segment, index });
  const property = fc.property(texts, (text) => {
    expect(splitSentences(text)).toEqual(whole(text, "sentence").map(plain));
    expect(splitWords(text)).toEqual(
      whole(text, "word")
        .filter(({ isWordLike }) => isWordLike)
        .map(plain),
    );
  });
  fc.assert(property, { seed: 5, numRuns: 30 });
});

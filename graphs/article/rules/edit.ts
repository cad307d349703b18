import { counted, type Edit } from "../edits.js";
import { countWords, joinSentences, sentencesOf } from "../words.js";

const LONGEST_PARAGRAPH = 120;

/** Adds a title and evens out the paragraphs. The summary counts what was done. */
export function editDraft(topic: string, draft: string): Edit {
  const paragraphs: string[] = [];
  let [joined, split] = [0, 0];
  for (const paragraph of draft.split(/\n\s*\n/)) {
    const [sentences, last] = [sentencesOf(paragraph), paragraphs.at(-1)];
    if (last && sentences.length === 1 && countWords(`${last} ${paragraph}`) <= LONGEST_PARAGRAPH) {
      paragraphs[paragraphs.length - 1] = joinSentences([last, paragraph]);
      joined++;
    } else if (countWords(paragraph) > LONGEST_PARAGRAPH && sentences.length > 4) {
      for (let start = 0; start < sentences.length; start += 4)
        paragraphs.push(joinSentences(sentences.slice(start, start + 4)));
      split++;
    } else paragraphs.push(paragraph);
  }
  const edits = [
    "Added a title",
    ...(joined ? [`joined ${counted(joined, "lone sentence")} to the paragraph before`] : []),
    ...(split ? [`split ${counted(split, "long paragraph")}`] : []),
    "left the wording unchanged",
  ];
  const title = topic.trim().replace(/\s+/g, " ");
  return {
    article: [`# ${title}`, ...paragraphs].join("\n\n"),
    summary: `${new Intl.ListFormat("en").format(edits)}.`,
  };
}

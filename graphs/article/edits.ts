// The check on any editor's work.
import { reviewOf, slackOf } from "./quality.js";
import type { Length } from "./state.js";
import { countWords, keyOf, sentencesOf } from "./words.js";

export type Edit = { article: string; summary: string };

const LONGEST_SUMMARY = 60;

export function counted(count: number, thing: string): string {
  return `${count} ${thing}${count === 1 ? "" : "s"}`;
}

/** The editor's summary as one sentence or, where it cannot be right, a count of what changed. */
function summaryOf(draft: string, { article, summary }: Edit): string {
  if (article.trim() === draft.trim()) return "Made no changes to the draft.";
  const said = sentencesOf(summary).map((sentence) => sentence.replace(/(?<![.!?。])[.!?。]+$/, ""));
  const denies = /^(i )?(made )?no (changes|edits)( were)?( made| needed)?\W*$/i.test(summary.trim());
  if (said.length > 0 && !denies && countWords(summary) <= LONGEST_SUMMARY) return `${said.join("; ")}.`;
  const [before, after] = [new Set(sentencesOf(draft).map(keyOf)), new Set(sentencesOf(article).map(keyOf))];
  const [gone, added] = [[...before].filter((one) => !after.has(one)), [...after].filter((one) => !before.has(one))];
  return `Reworded or removed ${counted(gone.length, "sentence")} of the draft and wrote ${counted(added.length, "new one")}.`;
}

/** Keeps the edit unless it scores below the draft, and says where the article still falls short. */
export function settleEdit(
  draft: string,
  edit: Edit,
  claims: string[],
  length: Length,
): { article: string; editSummary: string; openIssues: string[] } {
  const bodyOf = (text: string): string => text.replace(/^\s*# .*\n/, "");
  const [before, after] = [reviewOf(bodyOf(draft), claims, length), reviewOf(bodyOf(edit.article), claims, length)];
  const worse = after.score < before.score || !edit.article.trim();
  const article = worse ? draft : edit.article;

  const openIssues = worse
    ? [`The edit was set aside, because it would not pass review. ${after.feedback.join(" ")}`]
    : [];
  const { feedback } = worse ? before : after;
  if (feedback.length > 0) openIssues.push(`The article does not pass review. ${feedback.join(" ")}`);
  const words = countWords(bodyOf(article));
  if (feedback.length === 0 && Math.abs(words - length.target) > slackOf(length.target)) {
    const why =
      words < length.target
        ? "the sources are too short for more. Add sources, or lower"
        : "its claims need them. Raise";
    openIssues.push(`The article has ${words} words, not ${length.target}: ${why} the target.`);
  }
  return {
    article,
    editSummary: worse ? "Kept the draft as it was, because the edit made it worse." : summaryOf(draft, edit),
    openIssues,
  };
}

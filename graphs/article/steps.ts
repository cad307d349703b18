import { handoff } from "langgraph-baton";
import { settleEdit } from "./edits.js";
import { CLAIM_WORDS, lengthFor, reviewOf } from "./quality.js";
import { editDraft } from "./rules/edit.js";
import { keyClaims } from "./rules/research.js";
import { writeDraft } from "./rules/write.js";
import { passagesFor, readSources } from "./sources.js";
import { state } from "./state.js";
import { countWords, distinct, overlap } from "./words.js";

const retry = { attempts: 3 };

export const researcher = state.agent("researcher", {
  reads: ["topic", "sources?"],
  writes: ["findings"],
  retry,
  instructions: `Find the five key claims that an article on this topic should make, each one sentence of under
${CLAIM_WORDS} words. If there are sources, use them alone. Give fewer than five rather than one you cannot stand by.`,
  offline: ({ topic, sources = [] }) => {
    const texts = [sources].flat().filter((text) => text.trim());
    if (texts.length === 0) {
      const reason = 'With no model, it needs sources. Pass texts on the topic as "sources", or set OPENAI_API_KEY.';
      return handoff({ status: "failed", reason });
    }
    const openIssues = overlap(topic, texts.join(" ")) > 0 ? [] : [`The texts given never mention "${topic}".`];
    return handoff({ output: { findings: keyClaims(topic, readSources(texts, topic)) }, openIssues });
  },
});

export const checkClaims = state.step("checkClaims", {
  reads: ["findings"],
  writes: ["claims"],
  run: ({ findings }) => {
    const long = findings.filter((finding) => countWords(finding) >= CLAIM_WORDS);
    const claims = distinct(findings.filter((finding) => !long.includes(finding))).slice(0, 5);
    const found = `The researcher found ${claims.length} of five key claims`;
    if (claims.length < 3) {
      const fix = `Add sources that state facts in sentences of under ${CLAIM_WORDS} words, or choose a broader topic.`;
      return handoff({ status: "failed", reason: `${found}, and an article needs at least three. ${fix}` });
    }
    const openIssues = long.map((claim) => `Dropped a claim of ${countWords(claim)} words: "${claim.slice(0, 80)}..."`);
    return handoff({ output: { claims }, openIssues: claims.length < 5 ? [...openIssues, `${found}.`] : openIssues });
  },
});

/** The writer gets what bears on the claims, however long the sources are. */
export const pickPassages = state.step("pickPassages", {
  reads: ["topic", "claims", "targetWordCount"],
  refs: ["sources?"],
  writes: ["passages", "length"],
  run: async ({ topic, claims, targetWordCount, sources }) => {
    const paragraphs = readSources([(await sources?.load()) ?? []].flat(), topic);
    const passages = passagesFor(claims, paragraphs, targetWordCount * 1.5);
    return { passages, length: lengthFor(targetWordCount, claims, passages) };
  },
});

export const writer = state.agent("writer", {
  reads: ["topic", "claims", "passages", "length", "draft?", "review?"],
  writes: ["draft"],
  retry,
  instructions: `Write an article on the topic, with no title, that makes every claim in close to its own words. Aim
for the target length in words, and stay between min and max. If there are passages, take every fact from them, and
stop short of the target rather than pad. If there is a draft, revise it to meet each point of the review's feedback.`,
  offline: ({ topic, ...brief }) => ({ draft: writeDraft(topic, brief) }),
});

export const qualityGate = state.step("qualityGate", {
  reads: ["draft", "claims", "length"],
  writes: ["review", "draftWordCount"],
  run: ({ draft, claims, length }) => ({ review: reviewOf(draft, claims, length), draftWordCount: countWords(draft) }),
});

export const editor = state.agent("editor", {
  reads: ["topic", "draft"],
  writes: ["edit"],
  retry,
  instructions: `Edit the draft for clarity and flow, and give it a Markdown title. Keep its facts and its length, and
add no facts. Return the whole article, and a summary: one sentence that says what you changed.`,
  offline: ({ topic, draft }) => ({ edit: editDraft(topic, draft) }),
});

export const checkEdit = state.step("checkEdit", {
  reads: ["draft", "edit", "claims", "length"],
  writes: ["article", "editSummary"],
  run: ({ draft, edit, claims, length }) => {
    const { openIssues, ...output } = settleEdit(draft, edit, claims, length);
    return handoff({ output, openIssues });
  },
});

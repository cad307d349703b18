import { workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import { checkClaims, checkEdit, editor, pickPassages, qualityGate, researcher, writer } from "./steps.js";

export const article = workflow({
  name: "article",
  state,
  input: ["topic", "targetWordCount", "sources?"],
  result: ["article", "editSummary", "claims", "draftWordCount"],
  flow: [
    researcher,
    checkClaims,
    pickPassages,
    state.repeat("revise", {
      flow: [writer, qualityGate],
      reads: ["review"],
      until: ({ review }) => review.feedback.length === 0,
      max: 3,
    }),
    editor,
    checkEdit,
  ],
  sample,
});

export const graph = article.compile();

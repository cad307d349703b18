import { defineState, fact, output } from "langgraph-baton";
import { z } from "zod";

const length = z.object({ min: z.number(), target: z.number(), max: z.number() });
/** Paragraphs of the sources, each as a list of sentences. */
const passages = z.array(z.array(z.string()));

const review = z.object({
  /** From 0 to 10. */
  score: z.number(),
  /** Empty when the draft passes. */
  feedback: z.array(z.string()),
  missingClaims: z.array(z.string()),
  /** Negative when the draft is too long. */
  wordsToAdd: z.number(),
});

export const state = defineState({
  topic: fact(z.string().regex(/\S/, "Say what the article is about.")),
  targetWordCount: fact(z.number().int().positive().default(500)),
  sources: fact(z.union([z.array(z.string()), z.string()])),

  findings: output(z.array(z.string()).describe("Five key claims, each one sentence of under 25 words")),
  claims: fact(z.array(z.string())),
  passages: output(passages),
  length: output(length),

  draft: output(z.string()),
  draftWordCount: output(z.number()),
  review: output(review),

  edit: output(z.object({ article: z.string(), summary: z.string() })),
  article: fact(z.string()),
  editSummary: fact(z.string()),
});

export type Length = z.infer<typeof length>;
export type Passages = z.infer<typeof passages>;
export type Review = z.infer<typeof review>;

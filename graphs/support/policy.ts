// A sub-agent. It alone is sent the shop's terms, so they take no room in the conversation.
import { defineState, fact, workflow } from "langgraph-baton";
import { z } from "zod";

const TERMS = {
  return: "You can return anything within 30 days of its arrival, and we pay the postage.",
  deliver: "We deliver in two to four working days, and delivery is free above $50.",
  warranty: "Everything that we sell has a warranty of two years.",
};
const UNKNOWN = "Our terms do not say.";

const state = defineState({
  question: fact(z.string().describe("The customer's question, in full")),
  answer: fact(z.string()),
});

const lookUp = state.agent("lookUp", {
  reads: ["question"],
  writes: ["answer"],
  instructions: `Answer from these terms alone. If they do not cover the question, answer "${UNKNOWN}"
${Object.values(TERMS).join("\n")}`,
  offline: ({ question }) => {
    const found = Object.entries(TERMS).filter(([topic]) => question.toLowerCase().includes(topic));
    return { answer: found.map(([, text]) => text).join(" ") || UNKNOWN };
  },
});

export const policy = workflow({ name: "policy", state, input: ["question"], result: ["answer"], flow: [lookUp] });

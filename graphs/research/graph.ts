import { parallel, workflow } from "langgraph-baton";
import sample from "./sample.json" with { type: "json" };
import { state } from "./state.js";
import { checkQuotes, compare, readCompliance, readDeployment, readPricing, splitPages, summarize } from "./steps.js";

export const research = workflow({
  name: "research",
  state,
  input: ["vendors"],
  result: ["summaries", "comparison"],
  flow: [
    state.forEach("perVendor", {
      over: "vendors",
      as: "vendor",
      flow: [splitPages, parallel(readPricing, readDeployment, readCompliance), checkQuotes, summarize],
      collect: { summaries: "summary" },
      concurrency: 4,
    }),
    compare,
  ],
  sample,
});

export const graph = research.compile();

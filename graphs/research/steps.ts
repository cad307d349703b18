import { handoff } from "langgraph-baton";
import { fitSummary } from "./budget.js";
import { checkClaims } from "./quotes.js";
import { findClaims, findDoubts } from "./rules/claims.js";
import { findDeployment } from "./rules/deployment.js";
import { findPricing } from "./rules/pricing.js";
import { state } from "./state.js";
import { tableOf } from "./table.js";

const retry = { attempts: 3 };

// A vendor may claim a standard on any page, so every reader looks.
const LIST_CLAIMS = `In "claims", list each standard that the page says this vendor meets or supports today.
Copy one sentence from the page, exactly, that names the standard and makes the claim.
Headings, links, questions, denials, plans, definitions, advice and other companies' certificates are not claims.`;

export const splitPages = state.step("splitPages", {
  reads: [],
  refs: ["vendor"],
  writes: ["name", "pricingPage", "deploymentPage", "compliancePage", "emptyPages"],
  run: async ({ vendor }) => {
    const { name, pages } = await vendor.load();
    const emptyPages = (["pricing", "deployment", "compliance"] as const).filter((page) => !pages[page].trim());
    const { pricing: pricingPage, deployment: deploymentPage, compliance: compliancePage } = pages;
    return { name, pricingPage, deploymentPage, compliancePage, emptyPages };
  },
});

export const readPricing = state.agent("readPricing", {
  reads: ["name", "pricingPage"],
  writes: ["pricing", "claims"],
  retry,
  instructions: `Read this vendor's pricing page. As the signal, say in under 15 words how it charges and its
entry price, or "unknown" if the page does not say. ${LIST_CLAIMS}`,
  offline: ({ name, pricingPage }) => ({ pricing: findPricing(pricingPage), claims: findClaims(pricingPage, name) }),
});

export const readDeployment = state.agent("readDeployment", {
  reads: ["name", "deploymentPage"],
  writes: ["deployment", "claims"],
  retry,
  instructions: `Read this vendor's deployment page. List the deployment models that it offers today, or none if the
page does not say. ${LIST_CLAIMS}`,
  offline: ({ name, deploymentPage }) => ({
    deployment: findDeployment(deploymentPage),
    claims: findClaims(deploymentPage, name),
  }),
});

export const readCompliance = state.agent("readCompliance", {
  reads: ["name", "compliancePage"],
  writes: ["claims"],
  retry,
  instructions: `Read this vendor's compliance page. ${LIST_CLAIMS}`,
  offline: ({ name, compliancePage }) => ({ claims: findClaims(compliancePage, name) }),
});

export const checkQuotes = state.step("checkQuotes", {
  reads: ["claims"],
  refs: ["vendor"],
  writes: ["evidence", "doubts"],
  run: async ({ claims, vendor }) => {
    const { name, pages } = await vendor.load();
    const texts = [pages.compliance, pages.deployment, pages.pricing];
    const { evidence, dropped } = checkClaims(claims, texts, name);
    const claimed = evidence.map(({ standard }) => standard);
    return handoff({ output: { evidence, doubts: findDoubts(texts, name, claimed) }, openIssues: dropped });
  },
});

export const summarize = state.step("summarize", {
  reads: ["name", "emptyPages", "pricing", "deployment", "evidence", "doubts"],
  writes: ["summary"],
  run: ({ name, emptyPages, pricing, deployment, evidence, doubts }) => {
    // Whatever a reader says of an empty page, it did not read it there.
    const priced = emptyPages.includes("pricing") ? { signal: "", uncertain: [] } : pricing;
    const deployed = emptyPages.includes("deployment") ? { models: [], uncertain: [] } : deployment;
    const { summary, cuts } = fitSummary({
      name,
      pricingSignal: priced.signal.trim() || "unknown",
      deploymentModel: [...new Set(deployed.models)].join(", ") || "unknown",
      evidence,
      uncertain: [
        ...emptyPages.map((page) => `${page} page is empty`),
        ...doubts,
        ...priced.uncertain,
        ...deployed.uncertain,
      ],
    });
    return handoff({ output: { summary }, openIssues: cuts });
  },
});

export const compare = state.step("compare", {
  reads: ["summaries"],
  writes: ["comparison"],
  run: ({ summaries }) => ({ comparison: tableOf(summaries) }),
});

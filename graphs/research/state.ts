import { countTokens, defineState, fact, output } from "langgraph-baton";
import { z } from "zod";

const name = z
  .string()
  .regex(/\S/, "Give the vendor a name.")
  .refine((text) => countTokens(text) <= 24, "The name must fit a short summary: keep it within 24 tokens.");
const pages = z.object({ pricing: z.string(), deployment: z.string(), compliance: z.string() });
const vendor = z.object({ name, pages });

export const standard = z.enum(["SOC 2", "HIPAA", "GDPR", "ISO 27001"]);
const claim = z.object({ standard, quote: z.string() });
/** A claim that passed the check. Its quotes are ever shorter spans of the page, for the budget to choose from. */
const evidence = z.object({ standard, quotes: z.array(z.string()) });

const uncertain = z.array(z.string()).describe("What the page leaves open, a few words each");
const pricing = z.object({ signal: z.string(), uncertain });
const deployment = z.object({
  models: z.array(z.enum(["vendor-hosted", "managed in your cloud", "self-hosted"])),
  uncertain,
});

const summary = z.object({
  name: z.string(),
  pricingSignal: z.string(),
  deploymentModel: z.string(),
  compliance: z.array(claim),
  uncertain: z.array(z.string()),
});

export const state = defineState({
  vendors: fact(z.array(vendor).min(1, "Give at least one vendor.")),

  // Each vendor has its own copy of these.
  vendor: output(vendor),
  name: output(z.string()),
  pricingPage: output(z.string()),
  deploymentPage: output(z.string()),
  compliancePage: output(z.string()),
  emptyPages: output(z.array(pages.keyof())),
  pricing: output(pricing),
  deployment: output(deployment),
  claims: output(z.array(claim), { merge: "union" }),
  evidence: output(z.array(evidence)),
  doubts: output(z.array(z.string())),
  summary: output(summary),

  summaries: fact(z.array(summary)),
  comparison: fact(z.string()),
});

export type Standard = z.infer<typeof standard>;
export type Claim = z.infer<typeof claim>;
export type Evidence = z.infer<typeof evidence>;
export type Pricing = z.infer<typeof pricing>;
export type Deployment = z.infer<typeof deployment>;
export type Summary = z.infer<typeof summary>;

import { conversation, defineState, fact, output } from "langgraph-baton";
import { z } from "zod";
import { context } from "./shop.js";

export const state = defineState(
  {
    customerId: fact(z.string().trim().min(1)),
    // The customer writes these, so an agent that reads them must rule on each of its tools in `approve`.
    messages: conversation({ untrusted: true }),
    desk: output(z.enum(["triage", "billing"]).default("triage").describe("Who answers the customer from now on")),
    done: output(z.boolean().default(false).describe("Ends the conversation")),
  },
  { context },
);

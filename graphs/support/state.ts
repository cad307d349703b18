import { conversation, defineState, fact, output } from "langgraph-baton";
import { z } from "zod";
import { context } from "./shop.js";

export const state = defineState(
  {
    customerId: fact(z.string().trim().min(1)),
    messages: conversation(),
    desk: output(z.enum(["triage", "billing"]).default("triage").describe("Who answers the customer from now on")),
    done: output(z.boolean().default(false).describe("Ends the conversation")),
  },
  { context },
);

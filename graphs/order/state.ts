import { defineState, fact } from "langgraph-baton";
import { z } from "zod";
import { context } from "./services.js";

export const state = defineState(
  {
    customerId: fact(z.string().trim().min(1)),
    sku: fact(z.string().trim().min(1)),
    cents: fact(z.int().positive()),
    email: fact(z.email(), { sensitive: true }),
    chargeId: fact(z.string()),
    tracking: fact(z.string().trim().min(1)),
  },
  { context },
);

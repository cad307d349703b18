// A small workflow to serve. Put your own in its place.

import { defineState, fact, workflow } from "langgraph-baton";
import { z } from "zod";

const state = defineState({
  cents: fact(z.bigint().positive()),
  boughtOn: fact(z.date()),
  returnBy: fact(z.date()),
  approved: fact(z.boolean()),
  approver: fact(z.string()),
  refunded: fact(z.bigint()),
});

const deadline = state.step("deadline", {
  reads: ["boughtOn"],
  writes: ["returnBy"],
  run: ({ boughtOn }) => ({ returnBy: new Date(boughtOn.getTime() + 30 * 86_400_000) }),
});

const review = state.human("review", {
  reads: ["cents", "returnBy"],
  writes: ["approved"],
  by: "approver",
  question: "Refund this purchase?",
});

const settle = state.step("settle", {
  reads: ["approved", "cents"],
  writes: ["refunded"],
  run: ({ approved, cents }) => ({ refunded: approved ? cents : 0n }),
});

export const refund = workflow({
  name: "refund",
  state,
  input: ["cents", "boughtOn"],
  result: ["refunded", "approver"],
  flow: [deadline, review, settle],
});

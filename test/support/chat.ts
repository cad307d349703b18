import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { conversation, defineState, fact, output, workflow } from "../../src/index.js";

/** An agent and a customer who take turns. `refunds` lists the calls that ran. */
export function helpDesk(agent = {}, { messages = conversation(), person = {} } = {}) {
  const refunds = [];
  const refund = tool(({ amount }) => `refund-${refunds.push(amount)}`, {
    name: "refund",
    description: "Refunds an amount.",
    schema: z.object({ amount: z.number() }),
  });
  const state = defineState({
    customerId: fact(z.string().default("C-1")),
    messages,
    topic: output(z.string()),
    done: output(z.boolean()),
  });
  const assist = state.agent("assist", {
    reads: ["customerId"],
    writes: [],
    conversation: "messages",
    instructions: "Help the customer.",
    tools: [refund],
    approve: { refund: ({ amount }) => amount > 100 },
    retry: { attempts: 2, backoffMs: 0 },
    ...agent,
  });
  const customer = state.human("customer", {
    conversation: "messages",
    reads: [],
    writes: ["done"],
    question: "Your reply",
    ...person,
  });
  const talk = state.repeat("talk", { flow: [assist, customer], reads: ["done"], until: ({ done }) => done, max: 500 });
  const define = (flow) =>
    workflow({ name: "desk", state, input: ["customerId", "messages"], result: ["messages"], flow });
  return { flow: define([talk]), define, state, assist, customer, refund, refunds };
}

/** Answers the run's first question. */
export const reply = (runs, run, value, options?) => runs.answer(run.id, run.waiting[0].id, value, options);

/** Messages, or a request's, as short lines. */
export const linesOf = (messages) =>
  messages
    .filter(({ role }) => role !== "system")
    .map(
      ({ role, content, toolCalls, tool_calls }) =>
        `${role}: ${(toolCalls ?? tool_calls)?.length ? "(calls)" : content}`,
    );

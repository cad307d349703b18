import { policy } from "./policy.js";
import { answerBilling } from "./rules/billing.js";
import { answerTriage } from "./rules/triage.js";
import { state } from "./state.js";
import { createTools } from "./tools.js";

/** A larger refund waits for a person. */
const APPROVAL_THRESHOLD = 100;

export const triage = state.agent("triage", {
  reads: [],
  writes: ["desk"],
  conversation: "messages",
  instructions: `You greet a shop's customers. Hand any matter of orders, charges or refunds to billing, and say so in one
sentence. Otherwise keep the desk at triage: ask policy about the shop's terms, or say what you can help with.`,
  tools: [policy.asTool({ description: "Answers a question about returns, delivery or the warranty." })],
  readOnly: ["policy"],
  offline: ({ messages }, { callTool }) => answerTriage(messages, callTool),
});

export const billing = state.agent("billing", {
  reads: ["customerId"],
  writes: [],
  conversation: { field: "messages", maxTokens: 8000 },
  instructions: `You work in a shop's billing team. Look the customer's orders up before you speak of them. Refund only what
they ask for, and never an order twice. If a refund is rejected, tell them why. Be brief.`,
  tools: ({ customerId }, { context }) => createTools(context.shop, customerId),
  readOnly: ["find_orders"],
  approve: { issue_refund: ({ amount }) => Number(amount) > APPROVAL_THRESHOLD },
  question: {
    issue_refund: ({ orderId, amount }, { customerId }) => `Refund $${amount} to ${customerId} for order ${orderId}?`,
  },
  role: "supervisor",
  offline: ({ messages }, { callTool }) => answerBilling(messages, callTool),
});

export const customer = state.human("customer", {
  reads: [],
  writes: ["done"],
  conversation: "messages",
  role: "frontDesk",
  question: "Your reply",
});

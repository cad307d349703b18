// Stands in for a model when there is none.
import { type Envelope, handoff, type Message } from "langgraph-baton";

const BILLING = /\b(order|refund|charge|bill|pay|paid|invoice|money|[a-z]-\d{4})/i;

export function answerTriage(messages: Message[]): Envelope<{ desk: "triage" | "billing" }> {
  if (BILLING.test(messages.at(-1)?.content ?? ""))
    return handoff({ reply: "I am passing you to billing.", output: { desk: "billing" } });
  return handoff({ reply: "I can help with orders and refunds. What do you need?", output: { desk: "triage" } });
}

// Stands in for a model when there is none.

import { type Envelope, handoff, type Message } from "langgraph-baton";
import type { CallTool } from "./billing.js";

const BILLING = /\b(order|refund|charge|bill|pay|paid|invoice|money|[a-z]-\d{4})/i;
const TERMS = /\b(return|deliver|warranty|terms|policy)/i;

export async function answerTriage(
  messages: Message[],
  callTool: CallTool,
): Promise<Envelope<{ desk: "triage" | "billing" }>> {
  const question = messages.at(-1)?.content ?? "";
  if (BILLING.test(question)) return handoff({ reply: "I am passing you to billing.", output: { desk: "billing" } });
  const terms = TERMS.test(question) && (await callTool("policy", { question }));
  if (terms && "result" in terms)
    return handoff({ reply: (terms.result as { answer: string }).answer, output: { desk: "triage" } });
  return handoff({ reply: "I can help with orders and refunds. What do you need?", output: { desk: "triage" } });
}

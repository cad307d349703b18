// Stands in for a model when there is none. Its calls pass the same approvals as a model's.
import { type Envelope, handoff, type Message } from "langgraph-baton";
import type { Order } from "../shop.js";

export type CallTool = (
  name: string,
  args: Record<string, unknown>,
) => Promise<{ result: unknown } | { error: string }>;

const WHICH = "Which order should I refund?";
const REFUND = /\brefund|\bmoney back/i;
const NO_REFUND = /\b(no|not|never|don['’]?t|without|cancel)\b[^.,;!?]{0,20}\b(refund|money back)/i;
const ORDER_ID = /\b[a-z]-\d+\b/gi;
const AMOUNT = /\$ ?(\d[\d,]*(?:\.\d\d?)?)|\b(\d[\d,]*(?:\.\d\d?)?) ?(?:dollars|usd)\b/i;

const dollars = (amount: number): string => `$${amount.toFixed(2)}`;
const describeOrder = ({ orderId, item, total }: Order): string => `${orderId} (${item}, ${dollars(total)})`;

async function refund(
  { orderId, total }: Order,
  said: string,
  messages: Message[],
  callTool: CallTool,
): Promise<string> {
  if (messages.some(({ role, content }) => role === "tool" && content.includes(`"orderId":"${orderId}","refunded"`)))
    return `Order ${orderId} has had a refund already.`;
  const [, signed, named] = AMOUNT.exec(said) ?? [];
  const amount = Number((signed ?? named)?.replaceAll(",", "") ?? total);
  const outcome = await callTool("issue_refund", { orderId, amount });
  if ("error" in outcome) return `I could not refund order ${orderId}. ${outcome.error.split("The reason: ").at(-1)}`;
  // A supervisor may have changed the call.
  const paid = outcome.result as { orderId: string; refunded: number; reference: string };
  return `I have refunded ${dollars(paid.refunded)} for order ${paid.orderId}. Your reference is ${paid.reference}.`;
}

async function chooseReply(messages: Message[], callTool: CallTool): Promise<string> {
  const at = messages.findLastIndex(({ role }) => role === "user");
  const said = messages[at]?.content ?? "";
  const wasAsked = messages[at - 1]?.content.endsWith(WHICH) === true;
  const wantsRefund = (REFUND.test(said) || wasAsked) && !NO_REFUND.test(said);
  const ids = (said.match(ORDER_ID) ?? []).map((id) => id.toUpperCase());
  if (!wantsRefund && ids.length === 0 && !/order|charge/i.test(said)) return "Is there anything else I can do?";

  const found = await callTool("find_orders", {});
  if ("error" in found) return "I cannot reach your orders just now. Please try again later.";
  const orders = found.result as Order[];
  if (orders.length === 0) return "I can find no orders of yours.";
  const meant = orders.filter(({ orderId, item }) =>
    ids.length > 0 ? ids.includes(orderId) : said.toLowerCase().includes(item.toLowerCase()),
  );
  if (wantsRefund && meant.length === 1) return refund(meant[0] as Order, said, messages, callTool);
  const list = `You ordered ${(meant.length > 0 ? meant : orders).map(describeOrder).join(" and ")}.`;
  const unknown = ids.length > 0 && meant.length === 0 ? `I cannot find order ${ids[0]}. ` : "";
  return `${unknown}${list}${wantsRefund ? ` ${WHICH}` : ""}`;
}

export async function answerBilling(messages: Message[], callTool: CallTool): Promise<Envelope<Record<never, never>>> {
  return handoff({ reply: await chooseReply(messages, callTool) });
}

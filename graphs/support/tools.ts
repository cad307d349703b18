import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { z } from "zod";
import type { Shop } from "./shop.js";

/** The customer is no argument of these tools, so a model cannot be talked into another's orders. */
export function createTools(shop: Shop, customerId: string): StructuredToolInterface[] {
  const findOrders = tool(() => shop.listOrders(customerId), {
    name: "find_orders",
    description: "Lists the customer's orders, with their totals in dollars.",
    schema: z.object({}),
  });

  const issueRefund = tool(
    async ({ orderId, amount }, config) => {
      const order = (await shop.listOrders(customerId)).find((each) => each.orderId === orderId);
      if (!order) throw new Error(`The customer has no order ${orderId}.`);
      if (amount > order.total) throw new Error(`The order's total is only ${order.total}.`);
      const reference = await shop.refund(orderId, amount, config.configurable?.idempotencyKey);
      return { orderId, refunded: amount, reference };
    },
    {
      name: "issue_refund",
      description: "Refunds all or part of one order, in dollars.",
      schema: z.object({ orderId: z.string(), amount: z.number().positive() }),
    },
  );

  return [findOrders, issueRefund];
}

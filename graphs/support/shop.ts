// The shop's orders and payments. Pass a real one as `context`; this one reads made-up orders, and moves no money.
import { z } from "zod";
import orders from "./orders.json" with { type: "json" };

export interface Order {
  orderId: string;
  item: string;
  total: number;
}

export interface Shop {
  listOrders(customerId: string): Promise<Order[]>;
  /** Gives the refund's reference. The same key again must not pay again. */
  refund(orderId: string, amount: number, idempotencyKey: string): Promise<string>;
}

export const bundledShop: Shop = {
  listOrders: async (id) => orders.flatMap(({ customerId, ...order }) => (customerId === id ? [order] : [])),
  refund: async (orderId) => `R-${orderId}`,
};

const isShop = (shop: unknown): boolean =>
  typeof (shop as Shop)?.listOrders === "function" && typeof (shop as Shop).refund === "function";

export const context = z.object({
  shop: z.custom<Shop>(isShop, "expected an object with listOrders and refund").default(() => bundledShop),
});

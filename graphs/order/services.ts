// The warehouse, the payment provider and the mailer. Pass real ones as `context`; these are made up, and only pretend.
import { z } from "zod";

/** Each call takes an idempotency key, and acts once for it. */
export interface Services {
  findCustomer(customerId: string): Promise<{ email: string; limitCents: number } | undefined>;
  reserve(sku: string, key: string): Promise<void>;
  /** `reserveKey` finds the reservation. There may be none, if `reserve` failed or was cut short. */
  release(reserveKey: string, key: string): Promise<void>;
  charge(customerId: string, cents: number, key: string): Promise<string>;
  /** `chargeKey` finds the charge. There may be none, if `charge` failed or was cut short. */
  refund(chargeKey: string, key: string): Promise<void>;
  mail(to: string, text: string, key: string): Promise<void>;
}

const CUSTOMERS = new Map([
  ["C-1", { email: "noor@example.com", limitCents: 50_000 }],
  ["C-2", { email: "tomas@example.com", limitCents: 50_000 }],
]);

const doNothing = async (): Promise<void> => {};

export const madeUp: Services = {
  findCustomer: async (customerId) => CUSTOMERS.get(customerId),
  reserve: doNothing,
  release: doNothing,
  charge: async (customerId, _cents, key) => {
    if (customerId === "C-2") throw new Error("The card was declined.");
    return `ch_${key.slice(0, 8)}`;
  },
  refund: doNothing,
  mail: doNothing,
};

export const context = z.object({ services: z.custom<Services>().default(() => madeUp) });

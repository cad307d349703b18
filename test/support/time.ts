import { onTestFinished } from "vitest";
import { openDatabase } from "../../src/index.js";
import { newAddress } from "./databases.js";

export const [HOUR, DAY] = [3_600_000, 86_400_000];

/** A database whose clock stands still until the test moves it. It is empty, unless an `address` is given. */
export async function openWithClock(start = "2027-01-01T00:00:00Z", { address: given, ...options } = {}) {
  const clock = {
    ms: Date.parse(start),
    set: (time) => void Object.assign(clock, { ms: Date.parse(time) }),
    skip: (ms) => void Object.assign(clock, { ms: clock.ms + ms }),
  };
  const address = given ?? (await newAddress());
  async function connect() {
    const db = await openDatabase(address, { ...options, now: () => new Date(clock.ms) });
    onTestFinished(() => db.close());
    return db;
  }
  const db = await connect();
  return { db, tenant: db.tenant("acme"), clock, address, connect };
}

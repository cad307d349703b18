import { BatonError } from "../errors.js";
import type { Driver } from "./driver.js";

/** Taken for a file's path, any of these would put a password in a folder's name. */
const MEANT_FOR_A_SERVER = /:\/\/|^\W*postgres(ql)?:|(^|\s)(password|dbname)\s*=/i;

function faultIn(address: unknown): string | undefined {
  if (typeof address !== "string" || address.trim() === "") return "The database has no address";
  const scheme = /^([a-z][a-z\d+.-]+):\/\//i.exec(address)?.[1];
  if (scheme) return `Baton has no storage for ${scheme}:// addresses`;
  return MEANT_FOR_A_SERVER.test(address) ? "The database's address is neither a path nor a URL" : undefined;
}

/** Each driver is loaded only for its own kind of address. */
export async function openDriver(address: string): Promise<Driver> {
  if (typeof address === "string" && /^\s*postgres(ql)?:\/\//i.test(address)) {
    await (await import("./postgres/peers.js")).checkPeers();
    return (await import("./postgres/driver.js")).openPostgres(address.trim());
  }
  const fault = faultIn(address);
  if (fault)
    throw new BatonError("invalid_input", `${fault}. Give a file's path, ":memory:" or a postgres:// address.`);
  return (await import("./sqlite/driver.js")).openSqlite(address);
}

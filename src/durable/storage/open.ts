import { resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { BatonError } from "../../core/errors.js";
import type { Driver } from "./driver.js";
import { checkKeys } from "./encryption/data-keys.js";
import { encryptDriver } from "./encryption/driver.js";
import { readKeys } from "./encryption/keys.js";
import type { Rekeyed } from "./encryption/rekey.js";

/** Taken for a file's path, any of these would put a password in a folder's name. */
const MEANT_FOR_A_SERVER = /:\/\/|^\W*postgres(ql)?:|(^|\s)(password|dbname)\s*=/i;

/** The path that a `file:` URL names, which may be relative to `folder`. Any other address is given as it is. */
export function resolveFileUrl(address: string, folder = "."): string {
  if (!/^\s*file:/i.test(address)) return address;
  if (/^\s*file::memory:\s*$/i.test(address)) return ":memory:";
  try {
    const url = new URL(address, pathToFileURL(`${resolve(folder)}/`));
    if (!url.search && !url.hash) return fileURLToPath(url);
  } catch {
    // Node's own words may repeat the address.
  }
  throw new BatonError(
    "invalid_input",
    "The database's file: URL is not a plain path on this host. Write it as file:./runs.db or file:///data/runs.db, with no parameters and any % ? or # percent-encoded.",
  );
}

function findFault(address: unknown): string | undefined {
  if (typeof address !== "string" || address.trim() === "") return "The database has no address";
  const scheme = /^([a-z][a-z\d+.-]+):\/\//i.exec(address)?.[1];
  if (scheme) return `Baton has no storage for ${scheme}:// addresses`;
  return MEANT_FOR_A_SERVER.test(address) ? "The database's address is neither a path nor a URL" : undefined;
}

/** Each driver is loaded only for its own kind of address. */
async function connect(address: string): Promise<Driver> {
  if (typeof address === "string" && /^\s*postgres(ql)?:\/\//i.test(address)) {
    await (await import("./postgres/peers.js")).checkPeers();
    return (await import("./postgres/driver.js")).openPostgres(address.trim());
  }
  const path = typeof address === "string" ? resolveFileUrl(address) : address;
  const fault = findFault(path);
  if (fault)
    throw new BatonError("invalid_input", `${fault}. Give a file's path, ":memory:" or a postgres:// address.`);
  return (await import("./sqlite/driver.js")).openSqlite(path);
}

/** Without `givenKeys`, those in BATON_KEYS are used. */
export async function openDriver(address: string, givenKeys?: readonly string[]): Promise<Driver> {
  const keys = readKeys(givenKeys);
  const driver = await connect(address);
  try {
    await checkKeys(driver, keys);
  } catch (error) {
    await driver.close();
    throw error;
  }
  return keys ? encryptDriver(driver, keys) : driver;
}

export async function rekeyDatabase(driver: Driver): Promise<Rekeyed> {
  if (driver.rekey) return driver.rekey();
  const fix = "Pass { keys: [current, ...older] } to openDatabase(), or set BATON_KEYS.";
  throw new BatonError("invalid_input", `There is no key to encrypt the database with. ${fix}`);
}

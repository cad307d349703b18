// Stored runs, for the commands that need none of the workflow's code. LangGraph is never loaded, so they start quickly.
import { statSync } from "node:fs";
import { BatonError } from "../../core/errors.js";
import { LeaseKeeper } from "../../durable/execution/lease-keeper.js";
import { checkName, RunRepository } from "../../durable/runs/repository.js";
import { openDriver } from "../../durable/storage/open.js";
import { RunStore } from "../../durable/storage/runs/run-store.js";
import { type Call, isFile } from "./call.js";

/** Why there is nothing to read, if there is not. Opening the address would create a database there. */
export function explainMissingDatabase({ address }: Call): string | undefined {
  try {
    if (!isFile(address) || statSync(address).size > 0) return undefined;
  } catch (error) {
    if (!["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
  }
  return `There is no database at "${address}". Check --db or BATON_DB, or start a run first.`;
}

export async function withRecords<T>(call: Call, work: (records: RunRepository) => Promise<T>): Promise<T> {
  const tenant = checkName("tenant", call.tenant);
  const absent = explainMissingDatabase(call);
  if (absent) throw new BatonError("not_found", absent);
  const driver = await openDriver(call.address);
  try {
    return await work(
      new RunRepository({ store: new RunStore(driver), leases: new LeaseKeeper(driver), closing: false }, tenant),
    );
  } finally {
    await driver.close();
  }
}

// The idempotency keys whose work has been undone. A run and its reruns share keys, so each must hear of the others' undos.
import { fingerprint } from "../serialization/codec.js";
import { type Driver, query } from "./driver.js";

/** The seed itself would let a reader test a guess at a step's inputs against its key. */
const toFamily = (seed: string): string => fingerprint(["family", seed]);

export async function saveUndoneKey(driver: Driver, thread: number, seed: string, key: string): Promise<void> {
  const sql = `INSERT INTO baton_undone (thread, family, key) SELECT thread, ?, ? FROM baton_runs WHERE thread = ?
    ON CONFLICT DO NOTHING`;
  await driver.write(() => query(sql, toFamily(seed), key, thread));
}

/** Those of every run with this seed. */
export async function loadUndoneKeys(driver: Driver, seed: string): Promise<string[]> {
  const sql = "SELECT key FROM baton_undone WHERE family = ?";
  return (await driver.read(() => query<{ key: string }>(sql, toFamily(seed)))).map(({ key }) => key);
}

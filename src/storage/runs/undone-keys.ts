// The idempotency keys whose work has been undone. A run and its reruns share keys, so each must hear of the others' undos.
import { fingerprint } from "../../serialization/codec.js";
import { type Driver, query } from "../driver.js";

/** The seed itself would let a reader test a guess at a step's inputs against its key. */
const toFamily = (seed: string): string => fingerprint(["family", seed]);

/** A row with no key says only that its run is of the family. */
const MEMBER = "";

/** Every member gets a row of its own, so that erasing one run makes no other forget. */
async function saveForFamily(driver: Driver, threads: number[], seed: string, key: string): Promise<void> {
  const sql = `INSERT INTO baton_undone (thread, family, key) SELECT thread, ?, ? FROM baton_runs WHERE thread IN (
      SELECT thread FROM baton_undone WHERE family = ? UNION SELECT thread FROM baton_runs WHERE thread ${driver.dialect.inNumbers}
    ) ON CONFLICT DO NOTHING`;
  const family = toFamily(seed);
  await driver.write(() => query(sql, family, key, family, JSON.stringify(threads)));
}

export function joinFamily(driver: Driver, threads: number[], seed: string): Promise<void> {
  return saveForFamily(driver, threads, seed, MEMBER);
}

export function saveUndoneKey(driver: Driver, thread: number, seed: string, key: string): Promise<void> {
  return saveForFamily(driver, [thread], seed, key);
}

/** Those of every run with this seed. */
export async function loadUndoneKeys(driver: Driver, seed: string): Promise<string[]> {
  const sql = "SELECT DISTINCT key FROM baton_undone WHERE family = ? AND key <> ?";
  return (await driver.read(() => query<{ key: string }>(sql, toFamily(seed), MEMBER))).map(({ key }) => key);
}

// A family is a run and its reruns. They share idempotency keys, so each must hear of the others' undos.
import { fingerprint } from "../../../core/values/codec.js";
import { type Driver, execute, query, type Work } from "../driver.js";

/** The seed itself would let a reader test a guess at a step's inputs against its key. */
export const toFamily = (seed: string): string => fingerprint(["family", seed]);

/** A row with no key says only that its run is of the family. */
const MEMBER = "";
/** Goes before a key whose undo has begun. */
const SPENT = "~";

/** Every member gets rows of its own, so that erasing one run makes no other forget. */
function* saveForFamily({ dialect }: Driver, threads: number[], seed: string, keys: string[]): Work<void> {
  const sql = `INSERT INTO baton_undone (thread, family, key) SELECT thread, ?, ? FROM baton_runs WHERE thread IN (
      SELECT thread FROM baton_undone WHERE family = ? AND key = ? UNION SELECT thread FROM baton_runs WHERE thread ${dialect.inNumbers}
    ) ON CONFLICT DO NOTHING`;
  const family = toFamily(seed);
  for (const key of keys) yield* execute(sql, family, key, family, MEMBER, JSON.stringify(threads));
}

/** A new member gets its copy of the keys so far. */
export function* joinFamily(driver: Driver, thread: number, earlier: number, seed: string): Work<void> {
  yield* saveForFamily(driver, [thread, earlier], seed, [MEMBER]);
  const sql = `INSERT INTO baton_undone (thread, family, key)
    SELECT DISTINCT CAST(? AS BIGINT), family, key FROM baton_undone WHERE family = ? ON CONFLICT DO NOTHING`;
  yield* execute(sql, thread, toFamily(seed));
}

export function saveUndoneKeys(
  driver: Driver,
  { thread, state }: { thread: number; state: { seed: string } },
  { spent = [], undone = [] }: { spent?: string[]; undone?: string[] },
): Work<void> {
  return saveForFamily(driver, [thread], state.seed, [...spent.map((key) => SPENT + key), ...undone]);
}

/** Those of every run with this seed. An undone key is spent too. */
export async function loadUndoneKeys(driver: Driver, seed: string): Promise<{ spent: string[]; undone: string[] }> {
  const sql = "SELECT DISTINCT key FROM baton_undone WHERE family = ? AND key <> ?";
  const keys = (await driver.read(() => query<{ key: string }>(sql, toFamily(seed), MEMBER))).map(({ key }) => key);
  return { spent: keys.map((key) => key.replace(SPENT, "")), undone: keys.filter((key) => !key.startsWith(SPENT)) };
}

// Each thread has a data key of its own, stored on its row under one of the user's keys.
import { randomBytes } from "node:crypto";
import { BatonError } from "../../../core/errors.js";
import { type Driver, query } from "../driver.js";
import { type Cipher, CLEAR, createCipher, lockedCipher, MISSING_KEY } from "./cipher.js";
import { decryptBytes, encryptBytes, type Keys } from "./keys.js";

export interface ThreadKey {
  thread: number;
  tenant: string;
  kind: string;
  name: string;
  /** Both are null in a thread that is stored in the clear. */
  key_id: string | null;
  data_key: string | null;
}

export const SELECT_THREAD_KEYS = "SELECT thread, tenant, kind, name, key_id, data_key FROM baton_threads";

type ThreadName = Pick<ThreadKey, "tenant" | "kind" | "name">;

const describePlace = ({ tenant, kind, name }: ThreadName): string => JSON.stringify([tenant, kind, name]);

export const createDataKey = (): Buffer => randomBytes(32);

export function wrapDataKey(
  [current]: Keys,
  thread: ThreadName,
  dataKey: Buffer,
): { key_id: string; data_key: string } {
  return { key_id: current.id, data_key: encryptBytes(current.secret, dataKey, describePlace(thread)) };
}

export function unwrapDataKey(keys: Keys, row: ThreadKey): Buffer | undefined {
  const key = keys.find(({ id }) => id === row.key_id);
  return key && decryptBytes(key.secret, row.data_key ?? "", describePlace(row));
}

export function describeLockedThread({ name }: ThreadKey): string {
  return `The data key of "${name}" does not open: it was changed, or it is under a key that this process lacks. ${MISSING_KEY}`;
}

export function openThread(keys: Keys, row: ThreadKey | undefined): { cipher: Cipher; lasting: boolean } {
  if (!row || (row.key_id === null && row.data_key === null)) return { cipher: CLEAR, lasting: false };
  const dataKey = unwrapDataKey(keys, row);
  return { cipher: dataKey ? createCipher(dataKey) : lockedCipher(describeLockedThread(row)), lasting: !!dataKey };
}

/** Refuses a database in which some thread is under a key that was not given. */
export function checkKeys(driver: Driver, keys: Keys | undefined): Promise<void> {
  return driver.read(function* () {
    for (let after = ""; ; ) {
      const sql = "SELECT key_id FROM baton_threads WHERE key_id > ? ORDER BY key_id LIMIT 1";
      const [used] = yield* query<{ key_id: string }>(sql, after);
      if (!used) return;
      after = used.key_id;
      if (keys?.some(({ id }) => id === after)) continue;
      const fault = keys
        ? "holds values under a key that is not among those given"
        : "is encrypted, and no key was given";
      throw new BatonError("invalid_database", `The database ${fault}. It was left untouched. ${MISSING_KEY}`);
    }
  });
}

// A driver that encrypts. It stands between a transaction and the real driver, so that storage is still written once.
import { type Argument, type Driver, type Effect, query, type Row, type Work } from "../driver.js";
import { type Cipher, ENCRYPTED_COLUMNS, type EncryptedTable, encryptRow } from "./cipher.js";
import { createDataKey, openThread, SELECT_THREAD_KEYS, type ThreadKey, wrapDataKey } from "./data-keys.js";
import type { Keys } from "./keys.js";
import { rekey } from "./rekey.js";

const REMEMBERED_THREADS = 10_000;

type Opened = ReturnType<typeof openThread>;

export function encryptDriver(driver: Driver, keys: Keys): Driver {
  // A thread keeps its data key for good. One in the clear is looked up each time, since `rekey` may have reached it.
  const remembered = new Map<number, Cipher>();

  function* intercept<T>(work: Work<T>, lock: string, opened: Map<number, Opened>): Work<T> {
    function* findCipher(thread: number): Work<Cipher> {
      const known = remembered.get(thread) ?? opened.get(thread)?.cipher;
      if (known) return known;
      const [row] = yield* query<ThreadKey>(`${SELECT_THREAD_KEYS} WHERE thread = ? ${lock}`, thread);
      const found = openThread(keys, row);
      opened.set(thread, found);
      return found.cipher;
    }

    function* apply(effect: Effect): Work<Row[]> {
      if ("cipherOf" in effect) return [{ cipher: yield* findCipher(effect.cipherOf) }];
      if ("dataKeyFor" in effect) return [wrapDataKey(keys, effect.dataKeyFor, createDataKey())];
      if (!("into" in effect && effect.into in ENCRYPTED_COLUMNS)) return yield effect;
      const rows: Argument[][] = [];
      for (const values of effect.rows) {
        const row = Object.fromEntries(effect.columns.map((column, at) => [column, values[at]]));
        const cipher = yield* findCipher(row.thread as number);
        rows.push(Object.values(encryptRow(cipher, effect.into as EncryptedTable, row)) as Argument[]);
      }
      return yield { ...effect, rows };
    }

    opened.clear();
    let step = work.next([]);
    while (!step.done) step = work.next(yield* apply(step.value));
    return step.value;
  }

  async function transact<T>(mode: "read" | "write", work: () => Work<T>, run?: string): Promise<T> {
    const opened = new Map<number, Opened>();
    const result = await driver[mode](
      () => intercept(work(), mode === "write" ? driver.dialect.lock : "", opened),
      run,
    );
    // Only now: a transaction that is rolled back can give its thread's number to another.
    for (const [thread, { cipher, lasting }] of opened) if (lasting) remembered.set(thread, cipher);
    for (const thread of remembered.keys()) {
      if (remembered.size <= REMEMBERED_THREADS) break;
      remembered.delete(thread);
    }
    return result;
  }

  const encrypting: Driver = {
    ...driver,
    read: (work) => transact("read", work),
    write: (work, run) => transact("write", work, run),
    rekey: () => rekey(encrypting, keys),
  };
  return encrypting;
}

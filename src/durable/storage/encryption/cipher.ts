// Which stored cells hold values, and how one thread's are encrypted. Ids, names, statuses and times stay readable.
import { createHmac, hkdfSync } from "node:crypto";
import { BatonError } from "../../../core/errors.js";
import type { Row, Work } from "../driver.js";
import { decryptBytes, encryptBytes } from "./keys.js";

interface Columns {
  cells: string[];
  /** A cell is bound to these, so that one which is moved to another row does not open. */
  place: string[];
  /** Hashes of values, which would let anyone test a guess. They are keyed. */
  hashes?: string[];
}

/** A table that holds values must be listed here. Its inserts are then encrypted; its updates and reads ask for it. */
export const ENCRYPTED_COLUMNS = {
  baton_runs: { cells: ["state", "head", "labels"], place: [] },
  baton_values: { cells: ["body"], place: ["hash"], hashes: ["hash"] },
  baton_audit: { cells: ["hash", "body", "data"], place: ["seq"] },
  baton_checkpoints: { cells: ["body", "metadata"], place: ["ns", "id"] },
  baton_writes: { cells: ["body"], place: ["ns", "checkpoint", "task"] },
  baton_waits: { cells: ["body", "outcome", "accepts"], place: ["step", "part"], hashes: ["topic"] },
  baton_events: { cells: ["body"], place: ["key"], hashes: ["key", "topic"] },
  baton_failures: { cells: ["body"], place: ["id"] },
  baton_progress: { cells: ["body"], place: ["step"] },
  baton_partials: { cells: ["body"], place: ["step"] },
  baton_schedules: { cells: ["input"], place: [] },
} satisfies Record<string, Columns>;

export type EncryptedTable = keyof typeof ENCRYPTED_COLUMNS;

/** No cell in the clear starts with it. */
export const MARK = "!";

export const MISSING_KEY = "Pass the key that it was encrypted with in { keys }, or in BATON_KEYS.";

/** Rows are given by their columns' names, with the values of `place` as they are stored. */
export interface Cipher {
  hash(hash: string): string;
  /** Encrypts the cells that the row has. */
  encrypt<R extends object>(table: EncryptedTable, row: R): R;
  /** A cell that does not open is refused, unless `damaged` is given to stand in for it. */
  decrypt<R extends object>(table: EncryptedTable, row: R, damaged?: string): R;
}

type CellChange = (text: string, place: string) => string;

function changeCells<R extends object>(table: EncryptedTable, row: R, change: CellChange): R {
  const { cells, place }: Columns = ENCRYPTED_COLUMNS[table];
  const changed = { ...row } as Row;
  for (const cell of cells) {
    const text = changed[cell];
    if (typeof text === "string")
      changed[cell] = change(text, JSON.stringify([table, cell, ...place.map((column) => changed[column])]));
  }
  return changed as R;
}

/** For a thread whose data key this process cannot unwrap. It fails only when used, so that other runs go on. */
export function lockedCipher(fault: string): Cipher {
  const refuse = (): never => {
    throw new BatonError("invalid_database", fault);
  };
  return {
    hash: refuse,
    encrypt: refuse,
    decrypt: (table, row, damaged) => changeCells(table, row, () => damaged ?? refuse()),
  };
}

const NO_KEY = lockedCipher(`A stored value is encrypted, and this process has no key for it. ${MISSING_KEY}`);

export const CLEAR: Cipher = {
  hash: (hash) => hash,
  encrypt: (_, row) => row,
  decrypt(table, row, damaged) {
    const encrypted = ENCRYPTED_COLUMNS[table].cells.some((cell) => String((row as Row)[cell]).startsWith(MARK));
    return encrypted ? NO_KEY.decrypt(table, row, damaged) : row;
  },
};

export function createCipher(dataKey: Buffer): Cipher {
  const derive = (use: string): Buffer => Buffer.from(hkdfSync("sha256", dataKey, "", use, 32));
  const [cellKey, hashKey] = [derive("cells"), derive("hashes")];
  const tampered = (table: string): never => {
    const fault = `A value in ${table} was changed or moved after it was encrypted`;
    throw new BatonError("invalid_database", `${fault}. Restore the database from a backup.`);
  };
  return {
    hash: (hash) => createHmac("sha256", hashKey).update(hash).digest("base64url").slice(0, 32),
    encrypt: (table, row) =>
      changeCells(table, row, (text, place) => MARK + encryptBytes(cellKey, Buffer.from(text), place)),
    decrypt: (table, row, damaged) =>
      changeCells(table, row, (text, place) => {
        const opened = text.startsWith(MARK) ? decryptBytes(cellKey, text.slice(MARK.length), place) : undefined;
        return opened?.toString() ?? damaged ?? tampered(table);
      }),
  };
}

/** A whole row as it is first stored. */
export function encryptRow(cipher: Cipher, table: EncryptedTable, row: Row): Row {
  const { hashes = [] }: Columns = ENCRYPTED_COLUMNS[table];
  const keyed = { ...row };
  for (const column of hashes) if (typeof row[column] === "string") keyed[column] = cipher.hash(row[column]);
  return cipher.encrypt(table, keyed);
}

/** Costs nothing when the database was opened without keys. */
export function* loadCipher(thread: number): Work<Cipher> {
  return ((yield { cipherOf: thread })[0]?.cipher as Cipher | undefined) ?? CLEAR;
}

export function* decryptRows<R extends object>(
  thread: number,
  table: EncryptedTable,
  rows: R[],
  damaged?: string,
): Work<R[]> {
  if (rows.length === 0) return rows;
  const cipher = yield* loadCipher(thread);
  return rows.map((row) => cipher.decrypt(table, row, damaged));
}

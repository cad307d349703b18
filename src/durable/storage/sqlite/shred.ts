// Getting a deleted thread's bytes out of the file, without rewriting the whole of it.
//
// secure_delete zeroes what is deleted, but when SQLite rebalances a page, it can leave a stale copy of a row that moved.
// So the large tables are never rebalanced: rows are only appended, and blanked instead of deleted. The other tables have
// about one row for each run, and are written afresh. Only VACUUM removes blanked rows.
import { query, type Work } from "../driver.js";
import { THREAD_TABLES } from "../migrations/migrate.js";
import { runScript } from "../migrations/migration.js";

/** How a row of each large table is blanked. It must not grow, and its key must stay unique. */
const BLANKS: Record<string, string> = {
  baton_audit: "at = '', hash = '', body = '', data = ''",
  baton_values: "hash = rowid, body = ''",
  baton_checkpoints: "ns = '', id = position, parent = NULL, body = '', metadata = ''",
  baton_writes: "checkpoint = '', ns = '', task = '', path = '', body = ''",
};

/** A blanked row's overflow pages are used again, so it wastes at most one page. */
const WASTED_BYTES = "min(octet_length(body) + 150, 4096)";

const TINY_FILE_BYTES = 2 ** 19;

export function* deleteRows(table: string, thread: number): Work<void> {
  const blank = BLANKS[table];
  if (!blank) return void (yield* query(`DELETE FROM ${table} WHERE thread = ?`, thread));
  yield* query(
    `INSERT INTO baton_unshredded (wasted) SELECT total(${WASTED_BYTES}) FROM ${table} WHERE thread = ?`,
    thread,
  );
  yield* query(`UPDATE ${table} SET ${blank} WHERE thread = ?`, thread);
}

export interface Leftovers {
  /** The last row of baton_unshredded, if it has any. */
  last: number | null;
  /** Whether stale copies may lie anywhere, as in a file of format 1. */
  scattered: number;
  /** Whether blanked rows fill half of the file, or it is tiny. Rewriting it then costs no more than writing them did. */
  wasteful: number;
}

export function* findLeftovers(): Work<Leftovers> {
  const [found] = yield* query<Leftovers>(
    `SELECT max(position) AS last, count(*) > count(wasted) AS scattered,
       max(2 * total(wasted), ${TINY_FILE_BYTES}) > (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size) AS wasteful
     FROM baton_unshredded`,
  );
  return found as Leftovers;
}

/** Emptying a table zeroes all of its pages, and those of its indexes. */
export function* rewriteSmallTables(): Work<void> {
  for (const table of THREAD_TABLES.filter((name) => !BLANKS[name])) {
    // Triggers would take the copying for real changes, and keep SQLite from emptying the table at once.
    const triggers = yield* query<{ name: string; sql: string }>(
      "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?",
      table,
    );
    yield* runScript(`
      ${triggers.map(({ name }) => `DROP TRIGGER ${name};`).join("")}
      CREATE TEMP TABLE kept AS SELECT * FROM ${table};
      DELETE FROM ${table};
      INSERT INTO ${table} SELECT * FROM kept;
      DROP TABLE kept;
      ${triggers.map(({ sql }) => `${sql};`).join("")}`);
  }
}

/** VACUUM must follow, since this moves other threads' rows. Gives the row of baton_unshredded that says so. */
export function* deleteBlankedRows(): Work<number> {
  for (const table of THREAD_TABLES)
    yield* query(`DELETE FROM ${table} WHERE thread NOT IN (SELECT thread FROM baton_threads)`);
  yield* query("DELETE FROM baton_unshredded");
  const [row] = yield* query("INSERT INTO baton_unshredded (wasted) VALUES (NULL) RETURNING position");
  return row?.position as number;
}

export function* forgetLeftovers(upTo: number): Work<void> {
  yield* query("DELETE FROM baton_unshredded WHERE position <= ?", upTo);
}

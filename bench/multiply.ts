// Copies every row of every run under new numbers and ids, which is far quicker than running them all.
import Sqlite from "better-sqlite3";
import pg from "pg";

const TABLES = ["threads", "runs", "values", "checkpoints", "writes", "audit", "waits", "labels"].map(
  (name) => `baton_${name}`,
);
const ID_COLUMNS: Record<string, string> = { baton_threads: "name", baton_runs: "id" };

type Query = (sql: string) => Promise<Record<string, unknown>[]>;

async function copyRows(query: Query, copies: number, overriding: string): Promise<void> {
  const last = Number((await query("SELECT max(thread) AS last FROM baton_threads"))[0]?.last);
  for (const table of TABLES) {
    const [row] = await query(`SELECT * FROM ${table} LIMIT 1`);
    if (!row) continue;
    const columns = Object.keys(row).filter((name) => name !== "position");
    const changed: Record<string, string> = {
      thread: `thread + copy * ${last}`,
      [ID_COLUMNS[table] ?? ""]: `${ID_COLUMNS[table]} || '-' || copy`,
      // A label that only one run has stays that run's alone.
      term: "CASE WHEN term IN (SELECT term FROM baton_labels GROUP BY term HAVING count(*) = 1) THEN term || copy ELSE term END",
    };
    const values = columns.map((name) => changed[name] ?? name);
    await query(`WITH RECURSIVE copies(copy) AS (SELECT 1 UNION ALL SELECT copy + 1 FROM copies WHERE copy < ${copies})
      INSERT INTO ${table} (${columns}) ${overriding} SELECT ${values} FROM copies CROSS JOIN ${table} WHERE thread <= ${last}`);
  }
}

export async function multiplyRuns(address: string, copies: number): Promise<void> {
  if (!address.startsWith("postgres")) {
    const db = new Sqlite(address);
    const query: Query = async (sql) => {
      const statement = db.prepare<[], Record<string, unknown>>(sql);
      if (statement.reader) return statement.all();
      statement.run();
      return [];
    };
    await copyRows(query, copies, "");
    db.close();
    return;
  }
  const client = new pg.Client(address);
  await client.connect();
  await copyRows(async (sql) => (await client.query(sql)).rows, copies, "OVERRIDING SYSTEM VALUE");
  await client.query(
    "SELECT setval(pg_get_serial_sequence('baton_threads', 'thread'), max(thread)) FROM baton_threads",
  );
  await client.query("ANALYZE");
  await client.end();
}

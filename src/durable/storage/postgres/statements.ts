// Effects as Postgres statements.
import type { Argument, Effect } from "../driver.js";

export type Insert = Extract<Effect, { into: string }>;
export type Statement = [sql: string, args: Argument[]];

/** Well within the protocol's 65,535 arguments and 1 GB. */
const MAX_ARGUMENTS = 30_000;
const MAX_CHARACTERS = 32 * 1024 * 1024;

export function numberArguments(sql: string): string {
  let count = 0;
  return sql.replaceAll("?", () => `$${++count}`);
}

/** The rows for each table, with the words that go before and after them. */
type Batch = Map<string, { head: string; tail: string; rows: string[] }>;

function joinInserts(batch: Batch): string {
  return `WITH ${Array.from(batch.values(), ({ head, tail, rows }, at) => `i${at} AS (${head} ${rows} ${tail})`)} SELECT`;
}

/** Inserts give nothing back, so those that follow one another go in as few statements as will hold them. */
export function* batchInserts(inserts: Insert[]): Generator<Statement> {
  let [batch, args, characters]: [Batch, Argument[], number] = [new Map(), [], 0];
  for (const { into, columns, rows, onConflict: tail = "" } of inserts) {
    const head = `INSERT INTO ${into} (${columns}) VALUES`;
    for (const row of rows) {
      // The parts of one statement run in no set order, which matters within a table.
      const earlier = batch.get(into);
      const differs = earlier && (earlier.head !== head || earlier.tail !== tail);
      if (differs || args.length >= MAX_ARGUMENTS || characters >= MAX_CHARACTERS) {
        yield [joinInserts(batch), args];
        [batch, args, characters] = [new Map(), [], 0];
      }
      if (!batch.has(into)) batch.set(into, { head, tail, rows: [] });
      batch.get(into)?.rows.push(`(${row.map((value) => `$${args.push(value)}`)})`);
      for (const value of row) if (typeof value === "string") characters += value.length;
    }
  }
  if (args.length > 0) yield [joinInserts(batch), args];
}

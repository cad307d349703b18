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

function joinInserts(batch: Map<Insert, string[]>): string {
  const inserts = Array.from(
    batch,
    ([{ into, columns, onConflict = "" }, rows], at) =>
      `i${at} AS (INSERT INTO ${into} (${columns}) VALUES ${rows} ${onConflict})`,
  );
  return `WITH ${inserts} SELECT`;
}

/** Inserts give nothing back, so those that follow one another go in as few statements as will hold them. */
export function* batchInserts(inserts: Insert[]): Generator<Statement> {
  let [batch, args, characters] = [new Map<Insert, string[]>(), [] as Argument[], 0];
  for (const insert of inserts) {
    for (const row of insert.rows) {
      // The parts of one statement run in no set order, which matters within a table.
      const follows = !batch.has(insert) && [...batch.keys()].some(({ into }) => into === insert.into);
      if (follows || args.length >= MAX_ARGUMENTS || characters >= MAX_CHARACTERS) {
        yield [joinInserts(batch), args];
        [batch, args, characters] = [new Map(), [], 0];
      }
      if (!batch.has(insert)) batch.set(insert, []);
      batch.get(insert)?.push(`(${row.map((value) => `$${args.push(value)}`)})`);
      for (const value of row) if (typeof value === "string") characters += value.length;
    }
  }
  if (args.length > 0) yield [joinInserts(batch), args];
}

// Running work as one Postgres transaction.
import type { Argument, Effect, Row, Work } from "../driver.js";
import type { Address } from "./address.js";
import { REQUIRE_FORMAT } from "./format.js";
import type { Jobs } from "./jobs.js";
import type { Send } from "./pool.js";

const limitIdling = (time: string): string => `SET LOCAL idle_in_transaction_session_timeout = '${time}';`;

/** Under "off", a crash of the server loses commits that it has confirmed. Every other setting waits for the disk, and stays. */
const BE_DURABLE =
  "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';";

/** The statements that open each kind of transaction. They travel with its first query. */
export function buildBegins(address: Address): Record<"inspect" | "migrate" | "read" | "write", string> {
  const begin = address.begin("ISOLATION LEVEL READ COMMITTED");
  return {
    inspect: begin,
    migrate: `${begin} ${BE_DURABLE} ${limitIdling("60s")} SET LOCAL statement_timeout = 0`,
    read: `${address.begin("ISOLATION LEVEL REPEATABLE READ READ ONLY")} ${limitIdling("60s")} ${REQUIRE_FORMAT}`,
    // The server ends the transaction of a frozen process well before its lease does, so its locks delay no successor.
    write: `${begin} ${limitIdling("5s")} SET LOCAL lock_timeout = '2s'; SET LOCAL application_name = 'baton writer';
      ${BE_DURABLE} ${REQUIRE_FORMAT}`,
  };
}

/** A writer that froze halfway through sending a statement does not count as idle. Whoever waits for a lock ends it. */
export const END_STUCK_WRITES = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE datname = current_database() AND usename = current_user AND application_name = 'baton writer'
    AND state = 'active' AND wait_event = 'ClientRead' AND state_change < clock_timestamp() - interval '10s'`;

/**
 * Waits for the server only when it needs an answer, so a step's commit takes two round trips.
 * Several works go side by side, and share those trips and their inserts.
 */
export async function runTransaction<T>(begin: string, works: Work<T>[], send: Send, jobs?: Jobs): Promise<T[]> {
  const inserts: Insert[] = [];
  const unsent: Parameters<Send>[] = [[begin]];
  const hold = (...statement: Parameters<Send>): void =>
    void unsent.push(...batchInserts(inserts.splice(0)), statement);
  // Once a statement fails, the server refuses those behind it, and takes a COMMIT for a ROLLBACK.
  const ask: Send = async (...statement) => {
    hold(...statement);
    return (await Promise.all(unsent.splice(0).map(([sql, args]) => send(sql, args)))).at(-1) as Row[];
  };

  async function run(work: Work<T>): Promise<T> {
    let step = work.next([]);
    while (!step.done) {
      const effect = step.value;
      let rows: Row[] = [];
      if ("into" in effect) inserts.push(effect);
      else if ("script" in effect) await ask(effect.script);
      else if ("queued" in effect || "unqueued" in effect) await jobs?.apply(effect, ask);
      else if ("unwanted" in effect) hold(numberArguments(effect.sql), effect.args);
      else if ("sql" in effect) rows = await ask(numberArguments(effect.sql), effect.args);
      step = work.next(rows);
    }
    return step.value;
  }

  const results = await Promise.all(works.map(run));
  await ask("COMMIT");
  return results;
}

// Effects as Postgres statements.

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

// Effects as SQLite statements.
import type { Database, Statement } from "better-sqlite3";
import type { Effect, Row, Work } from "../driver.js";

export type RunWork = <T>(work: Work<T>) => T;

/** Gives a function that runs work to its end, inside its caller's transaction. */
export function createWorkRunner(db: Database): RunWork {
  const statements = new Map<string, Statement>();
  const prepared = (sql: string): Statement => {
    if (!statements.has(sql)) statements.set(sql, db.prepare(sql));
    return statements.get(sql) as Statement;
  };

  function apply(effect: Effect): Row[] {
    if ("sql" in effect) {
      const statement = prepared(effect.sql);
      if (statement.reader) return statement.all(effect.args) as Row[];
      statement.run(effect.args);
    } else if ("script" in effect) {
      db.exec(effect.script);
    } else if ("into" in effect) {
      const { into, columns, rows, onConflict = "" } = effect;
      const statement = prepared(`INSERT INTO ${into} (${columns}) VALUES (${columns.map(() => "?")}) ${onConflict}`);
      for (const row of rows) statement.run(row);
    }
    return [];
  }

  return (work) => {
    let step = work.next([]);
    while (!step.done) step = work.next(apply(step.value));
    return step.value;
  };
}

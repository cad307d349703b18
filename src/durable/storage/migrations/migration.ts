import type { Work } from "../driver.js";

export type Engine = "sqlite" | "postgres";

/** One change to what is stored. Once it is released, it never changes. */
export interface Migration {
  /** The tables that it adds whose rows belong to a thread. Each has an indexed `thread` column. */
  threadTables?: string[];
  otherTables?: string[];
  /** It may change tables and rewrite rows, and nothing else writes meanwhile. It also runs on a new database. */
  run(engine: Engine): Work<void>;
}

/** Runs statements that take no arguments and give no rows. */
export function* runScript(script: string): Work<void> {
  yield { script };
}

const POSTGRES_IDENTITY = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY";

/** The column types that the two engines spell differently. */
export const COLUMN_TYPES = {
  sqlite: {
    text: "TEXT",
    /** A primary key that is given to the row. */
    givenKey: "INTEGER PRIMARY KEY",
    /** One that is higher than any other in the table. */
    risingKey: "INTEGER PRIMARY KEY",
    /** One that is, besides, never used twice. */
    uniqueKey: "INTEGER PRIMARY KEY AUTOINCREMENT",
  },
  postgres: {
    // Text is compared byte by byte, as on SQLite, whatever the server's locale.
    text: 'TEXT COLLATE "C"',
    givenKey: "BIGINT PRIMARY KEY",
    risingKey: POSTGRES_IDENTITY,
    uniqueKey: POSTGRES_IDENTITY,
  },
};

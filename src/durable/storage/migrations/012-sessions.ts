// A browser's sign-in to the console. It is a row, so that every server knows it, and signing out ends it on all.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const sessions: Migration = {
  otherTables: ["baton_sessions"],
  *run(engine) {
    const { text } = COLUMN_TYPES[engine];
    yield* runScript(`CREATE TABLE baton_sessions (id ${text} PRIMARY KEY, token ${text} NOT NULL, ends_at BIGINT NOT NULL);
      CREATE INDEX baton_sessions_by_end ON baton_sessions (ends_at);`);
  },
};

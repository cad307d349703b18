// A run's budget, and the limits that all processes share.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const spending: Migration = {
  threadTables: ["baton_budgets"],
  otherTables: ["baton_limits", "baton_places"],
  *run(engine) {
    const { text, givenKey, risingKey } = COLUMN_TYPES[engine];
    yield* runScript(`
      CREATE TABLE baton_budgets (thread ${givenKey}, tokens BIGINT NOT NULL);
      CREATE TABLE baton_limits (name ${text} PRIMARY KEY, started_at BIGINT NOT NULL);
      CREATE TABLE baton_places (
        position ${risingKey}, id ${text} NOT NULL UNIQUE, name ${text} NOT NULL, held INTEGER NOT NULL,
        thread BIGINT NOT NULL, epoch BIGINT NOT NULL
      );`);
  },
};

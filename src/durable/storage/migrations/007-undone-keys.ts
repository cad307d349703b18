// The keys of work that a rollback has undone, by the family of runs that share them.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const undoneKeys: Migration = {
  threadTables: ["baton_undone"],
  run: (engine) =>
    runScript(`
      CREATE TABLE baton_undone (
        thread BIGINT NOT NULL, family ${COLUMN_TYPES[engine].text} NOT NULL, key ${COLUMN_TYPES[engine].text} NOT NULL,
        PRIMARY KEY (thread, key)
      );
      CREATE INDEX baton_undone_by_family ON baton_undone (family);`),
};

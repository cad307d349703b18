// An approval that needs several people keeps their names on its wait, which stays open until the last accepts.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const accepts: Migration = {
  run: (engine) =>
    runScript(`ALTER TABLE baton_waits ADD COLUMN accepts ${COLUMN_TYPES[engine].text};
      ALTER TABLE baton_waits ADD COLUMN unaudited INTEGER NOT NULL DEFAULT 0;
      CREATE INDEX baton_waits_unaudited ON baton_waits (thread) WHERE unaudited > 0;`),
};

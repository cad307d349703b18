// Who is running a graph's thread on a tenant's checkpointer. A row lasts as long as one call.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const holds: Migration = {
  otherTables: ["baton_holds"],
  run(engine) {
    const { text } = COLUMN_TYPES[engine];
    return runScript(
      `CREATE TABLE baton_holds (id ${text} PRIMARY KEY, owner ${text} NOT NULL, beat BIGINT NOT NULL);`,
    );
  },
};

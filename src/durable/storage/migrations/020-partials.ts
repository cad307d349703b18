// A reply is stored while it is being written. A chat's queued messages are rows of `baton_events` with `taken = 2`.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const partials: Migration = {
  threadTables: ["baton_partials"],
  *run(engine) {
    const { text, uniqueKey } = COLUMN_TYPES[engine];
    yield* runScript(`
      CREATE TABLE baton_partials (
        position ${uniqueKey}, thread BIGINT NOT NULL, step ${text} NOT NULL, body ${text} NOT NULL
      );
      CREATE INDEX baton_partials_by_thread ON baton_partials (thread, position);`);
  },
};

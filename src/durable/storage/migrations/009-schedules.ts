// A schedule remembers its last tick. It has a thread of its own, whose data key encrypts the hash of its input.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const schedules: Migration = {
  threadTables: ["baton_schedules"],
  *run(engine) {
    const { text, givenKey } = COLUMN_TYPES[engine];
    yield* runScript(
      `CREATE TABLE baton_schedules (thread ${givenKey}, input ${text} NOT NULL, done_until BIGINT NOT NULL);`,
    );
  },
};

// A schedule remembers its last tick. It is known by a hash, so the table holds none of its input.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const schedules: Migration = {
  otherTables: ["baton_schedules"],
  run: (engine) =>
    runScript(
      `CREATE TABLE baton_schedules (key ${COLUMN_TYPES[engine].text} PRIMARY KEY, done_until BIGINT NOT NULL);`,
    ),
};

// The waits of a `firstOf` race each other, and an event that came early may be kept only for a time.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const races: Migration = {
  run: (engine) =>
    runScript(`
      ALTER TABLE baton_waits ADD COLUMN race ${COLUMN_TYPES[engine].text};
      ALTER TABLE baton_waits ADD COLUMN keep BIGINT;
      CREATE INDEX baton_waits_by_race ON baton_waits (thread, race) WHERE race IS NOT NULL;
      ALTER TABLE baton_events ADD COLUMN expires_at BIGINT;`),
};

// Open questions and failures wait to be announced.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const notices: Migration = {
  threadTables: ["baton_failures"],
  *run(engine) {
    const { text, uniqueKey } = COLUMN_TYPES[engine];
    const [notifyAt, tries] = ["notify_at BIGINT DEFAULT 0", "tries INTEGER NOT NULL DEFAULT 0"];
    yield* runScript(`
      ALTER TABLE baton_waits ADD COLUMN ${notifyAt};
      ALTER TABLE baton_waits ADD COLUMN ${tries};
      CREATE INDEX baton_waits_unannounced ON baton_waits (workflow, tenant, notify_at, position)
        WHERE notify_at IS NOT NULL AND state = 'open' AND kind NOT IN ('sleep', 'event');
      CREATE TABLE baton_failures (
        position ${uniqueKey}, thread BIGINT NOT NULL, tenant ${text} NOT NULL, workflow ${text} NOT NULL,
        id ${text} NOT NULL, body ${text} NOT NULL, ${notifyAt}, ${tries}
      );
      CREATE INDEX baton_failures_by_thread ON baton_failures (thread, position);
      CREATE INDEX baton_failures_unannounced ON baton_failures (workflow, tenant, notify_at, position);`);
  },
};

// Runs are found by their labels, their errors and when they started.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

/** The code of a run that may have an error. That may be encrypted, so the first search that needs it reads it. */
export const UNREAD = "unread";

export const labels: Migration = {
  threadTables: ["baton_labels"],
  *run(engine) {
    const { text } = COLUMN_TYPES[engine];
    yield* runScript(`
      CREATE TABLE baton_labels (thread BIGINT NOT NULL, term ${text} NOT NULL, PRIMARY KEY (thread, term));
      CREATE INDEX baton_labels_by_term ON baton_labels (term, thread);
      ALTER TABLE baton_runs ADD COLUMN labels ${text};
      ALTER TABLE baton_runs ADD COLUMN error_path ${text};
      ALTER TABLE baton_runs ADD COLUMN error_step ${text};
      ALTER TABLE baton_runs ADD COLUMN error_code ${text};
      UPDATE baton_runs SET error_code = '${UNREAD}' WHERE status NOT IN ('completed', 'waiting');
      CREATE INDEX baton_runs_by_step ON baton_runs (tenant, error_step, thread) WHERE error_step IS NOT NULL;
      CREATE INDEX baton_runs_by_code ON baton_runs (tenant, error_code, thread) WHERE error_code IS NOT NULL;
      CREATE INDEX baton_runs_by_start ON baton_runs (tenant, created_at);`);
  },
};

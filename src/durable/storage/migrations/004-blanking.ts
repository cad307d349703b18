// Format 4 lets SQLite erase a run by blanking its rows, as sqlite/shred.ts explains.
import { type Migration, runScript } from "./migration.js";

/** A row of baton_unshredded without `wasted` says that only VACUUM can be sure to remove every stale copy. */
const NEEDS_VACUUM = "INSERT INTO baton_unshredded (wasted) SELECT NULL";

const REFUSE_UPDATES = ["baton_audit", "baton_values"].map(
  (table) => `
    DROP TRIGGER IF EXISTS ${table}_no_update;
    CREATE TRIGGER ${table}_no_update BEFORE UPDATE ON ${table}
      WHEN NEW.body <> '' OR EXISTS (SELECT 1 FROM baton_runs WHERE thread = OLD.thread)
      BEGIN SELECT RAISE(ABORT, 'the audit is append-only'); END;`,
);

const SQLITE = `
  ${REFUSE_UPDATES.join("")}
  ALTER TABLE baton_unshredded ADD COLUMN wasted INTEGER;
  DROP TRIGGER IF EXISTS baton_threads_deleted;
  CREATE TRIGGER baton_audit_deleted AFTER DELETE ON baton_audit
    WHEN OLD.seq = 1 AND OLD.body <> '' BEGIN ${NEEDS_VACUUM}; END;
  CREATE TRIGGER baton_checkpoints_resized AFTER UPDATE ON baton_checkpoints
    WHEN NEW.body <> '' AND length(NEW.body || NEW.metadata) <> length(OLD.body || OLD.metadata)
    BEGIN ${NEEDS_VACUUM}; END;
  -- Earlier formats were written without secure_delete.
  ${NEEDS_VACUUM} WHERE EXISTS (SELECT 1 FROM baton_threads);`;

export const blanking: Migration = {
  *run(engine) {
    if (engine === "sqlite") yield* runScript(SQLITE);
  },
};

// Format 1: threads, runs, checkpoints and the audit, with the triggers that keep the audit append-only.
import { COLUMN_TYPES, type Engine, type Migration, runScript } from "./migration.js";

function defineTables(engine: Engine): string {
  const { text, givenKey, risingKey, uniqueKey } = COLUMN_TYPES[engine];
  return `
    CREATE TABLE baton_threads (
      thread ${uniqueKey}, tenant ${text} NOT NULL, kind ${text} NOT NULL, name ${text} NOT NULL,
      UNIQUE (tenant, kind, name)
    );
    CREATE TABLE baton_runs (
      thread ${givenKey},
      tenant ${text} NOT NULL, id ${text} NOT NULL, workflow ${text} NOT NULL, status ${text} NOT NULL,
      epoch BIGINT NOT NULL, owner ${text}, beat BIGINT NOT NULL, last_commit ${text} NOT NULL,
      created_at ${text} NOT NULL, updated_at ${text} NOT NULL,
      seq BIGINT NOT NULL, head ${text} NOT NULL, running ${text} NOT NULL, state ${text} NOT NULL
    );
    CREATE INDEX baton_runs_by_tenant ON baton_runs (tenant, thread);
    CREATE INDEX baton_runs_by_status ON baton_runs (tenant, status, thread);
    CREATE INDEX baton_runs_by_workflow ON baton_runs (tenant, workflow, thread);
    CREATE INDEX baton_runs_by_both ON baton_runs (tenant, workflow, status, thread);
    CREATE INDEX baton_runs_active ON baton_runs (status, tenant, thread) WHERE status IN ('queued', 'running');
    CREATE TABLE baton_values (
      thread BIGINT NOT NULL, hash ${text} NOT NULL, body ${text} NOT NULL,
      PRIMARY KEY (thread, hash)
    );
    CREATE TABLE baton_checkpoints (
      position ${risingKey}, thread BIGINT NOT NULL, ns ${text} NOT NULL, id ${text} NOT NULL,
      parent ${text}, depth BIGINT NOT NULL, body ${text} NOT NULL, metadata ${text} NOT NULL,
      UNIQUE (thread, ns, id)
    );
    CREATE INDEX baton_checkpoints_in_order ON baton_checkpoints (thread, ns, position);
    CREATE TABLE baton_writes (
      position ${risingKey}, thread BIGINT NOT NULL, checkpoint ${text} NOT NULL, ns ${text} NOT NULL,
      task ${text} NOT NULL, path ${text} NOT NULL, body ${text} NOT NULL
    );
    CREATE INDEX baton_writes_by_checkpoint ON baton_writes (thread, checkpoint);
    CREATE TABLE baton_audit (
      thread BIGINT NOT NULL, seq BIGINT NOT NULL, at ${text} NOT NULL, hash ${text} NOT NULL, body ${text} NOT NULL, data ${text} NOT NULL,
      PRIMARY KEY (thread, seq)
    );`;
}

const REFUSE = "BEGIN SELECT RAISE(ABORT, 'the audit is append-only'); END;";
const WHILE_RUN_EXISTS = "WHEN EXISTS (SELECT 1 FROM baton_runs WHERE thread = OLD.thread)";
const SQLITE_GUARDS = `
  CREATE TRIGGER baton_audit_no_update BEFORE UPDATE ON baton_audit ${REFUSE}
  CREATE TRIGGER baton_audit_no_delete BEFORE DELETE ON baton_audit ${WHILE_RUN_EXISTS} ${REFUSE}
  CREATE TRIGGER baton_audit_no_replace BEFORE INSERT ON baton_audit
    WHEN EXISTS (SELECT 1 FROM baton_audit WHERE thread = NEW.thread AND seq >= NEW.seq) ${REFUSE}
  CREATE TRIGGER baton_values_no_update BEFORE UPDATE ON baton_values ${REFUSE}
  CREATE TRIGGER baton_values_no_delete BEFORE DELETE ON baton_values ${WHILE_RUN_EXISTS} ${REFUSE}
  CREATE TRIGGER baton_values_no_replace BEFORE INSERT ON baton_values
    WHEN EXISTS (SELECT 1 FROM baton_values WHERE thread = NEW.thread AND hash = NEW.hash)
    BEGIN SELECT RAISE(IGNORE); END;`;

/** Has a row for each deletion whose text may still be in the file. */
const UNSHREDDED = `
  CREATE TABLE baton_unshredded (position INTEGER PRIMARY KEY AUTOINCREMENT);
  CREATE TRIGGER baton_threads_deleted AFTER DELETE ON baton_threads
    BEGIN INSERT INTO baton_unshredded (position) VALUES (NULL); END;`;

const POSTGRES_GUARDS = `
  CREATE OR REPLACE FUNCTION baton_append_only() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
  BEGIN
    IF TG_OP = 'DELETE' THEN
      IF NOT EXISTS (SELECT 1 FROM baton_runs WHERE thread = OLD.thread) THEN RETURN OLD; END IF;
    END IF;
    RAISE EXCEPTION 'the audit is append-only';
  END $$;
  ${["baton_audit", "baton_values"]
    .map(
      (table) => `
        CREATE TRIGGER ${table}_no_change BEFORE UPDATE OR DELETE ON ${table} FOR EACH ROW EXECUTE FUNCTION baton_append_only();
        CREATE TRIGGER ${table}_no_truncate BEFORE TRUNCATE ON ${table} EXECUTE FUNCTION baton_append_only();`,
    )
    .join("")}`;

export const tables: Migration = {
  // The run goes first: while it exists, the database refuses to delete its audit.
  threadTables: ["baton_runs", "baton_audit", "baton_values", "baton_writes", "baton_checkpoints", "baton_threads"],
  run: (engine) =>
    runScript(defineTables(engine) + (engine === "sqlite" ? SQLITE_GUARDS + UNSHREDDED : POSTGRES_GUARDS)),
};

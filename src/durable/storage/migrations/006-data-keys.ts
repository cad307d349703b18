// A thread can have a data key. While `rekey` encrypts one, its `key_id` is empty, and its audit may be rewritten.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

const BEING_ENCRYPTED = "EXISTS (SELECT 1 FROM baton_threads WHERE thread = OLD.thread AND key_id = '')";

const SQLITE = ["baton_audit", "baton_values"].map(
  (table) => `
    DROP TRIGGER IF EXISTS ${table}_no_update;
    CREATE TRIGGER ${table}_no_update BEFORE UPDATE ON ${table}
      WHEN (NEW.body <> '' OR EXISTS (SELECT 1 FROM baton_runs WHERE thread = OLD.thread)) AND NOT ${BEING_ENCRYPTED}
      BEGIN SELECT RAISE(ABORT, 'the audit is append-only'); END;`,
);

const POSTGRES = `
  CREATE OR REPLACE FUNCTION baton_append_only() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
  BEGIN
    IF TG_OP = 'DELETE' THEN
      IF NOT EXISTS (SELECT 1 FROM baton_runs WHERE thread = OLD.thread) THEN RETURN OLD; END IF;
    ELSIF TG_OP = 'UPDATE' THEN
      IF ${BEING_ENCRYPTED} THEN RETURN NEW; END IF;
    END IF;
    RAISE EXCEPTION 'the audit is append-only';
  END $$;`;

export const dataKeys: Migration = {
  run: (engine) =>
    runScript(`
      ALTER TABLE baton_threads ADD COLUMN key_id ${COLUMN_TYPES[engine].text};
      ALTER TABLE baton_threads ADD COLUMN data_key ${COLUMN_TYPES[engine].text};
      CREATE INDEX baton_threads_by_key ON baton_threads (key_id) WHERE key_id IS NOT NULL;
      ${engine === "sqlite" ? SQLITE.join("") : POSTGRES}`),
};

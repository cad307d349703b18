// Format 2 stops a process from writing once the format has moved under it. From this format on, each transaction checks
// the version. The release that wrote format 1 does not, so triggers refuse it, and know it by a setting of its own.
import { type Migration, runScript } from "./migration.js";

const REFUSAL = "'a newer release of Baton has migrated it, so this process must be upgraded'";

/** Every write of that release begins with one of these. */
const WRITES = [
  ["baton_threads", "INSERT"],
  ["baton_threads", "DELETE"],
  ["baton_runs", "UPDATE"],
  ["baton_runs", "DELETE"],
  ["baton_checkpoints", "INSERT"],
  ["baton_writes", "INSERT"],
];

const SQLITE = WRITES.map(
  ([table, event]) => `
    CREATE TRIGGER ${table}_fence_${event} BEFORE ${event} ON ${table}
      WHEN (SELECT * FROM pragma_journal_size_limit) = 16777216
      BEGIN SELECT RAISE(ABORT, ${REFUSAL}); END;`,
);

const POSTGRES = [
  `CREATE OR REPLACE FUNCTION baton_refuse_format_1() RETURNS trigger LANGUAGE plpgsql AS $$
   BEGIN RAISE EXCEPTION ${REFUSAL}; END $$;`,
  ...WRITES.map(
    ([table, event]) => `
      CREATE TRIGGER ${table}_fence_${event} BEFORE ${event} ON ${table}
        WHEN (current_setting('application_name') = 'baton write') EXECUTE FUNCTION baton_refuse_format_1();`,
  ),
  `CREATE OR REPLACE FUNCTION baton_require_format(known integer) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
   DECLARE stored integer := (SELECT version FROM baton_format);
   BEGIN
     IF stored > known THEN RAISE EXCEPTION 'format %', stored USING ERRCODE = 'BT001', DETAIL = stored; END IF;
   END $$;`,
];

export const fence: Migration = {
  run: (engine) => runScript((engine === "sqlite" ? SQLITE : POSTGRES).join("")),
};

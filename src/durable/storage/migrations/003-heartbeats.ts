// Liveness belongs to a process, not to each run. SQLite keeps heartbeats in files, and so needs no table.
import { COLUMN_TYPES, type Migration, runScript } from "./migration.js";

export const heartbeats: Migration = {
  *run(engine) {
    if (engine === "sqlite") return;
    const columns = `id ${COLUMN_TYPES.postgres.text} PRIMARY KEY, beat BIGINT NOT NULL`;
    yield* runScript(`CREATE TABLE IF NOT EXISTS baton_heartbeats (${columns})`);
  },
};

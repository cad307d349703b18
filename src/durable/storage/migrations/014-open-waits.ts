// A failed run's waits stay open, where they were suspended.
import { type Migration, runScript } from "./migration.js";

export const openWaits: Migration = {
  run: () => runScript("UPDATE baton_waits SET state = 'open' WHERE state = 'suspended';"),
};

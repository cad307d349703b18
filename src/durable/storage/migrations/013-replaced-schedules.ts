// A schedule notes that one with another input has taken its place.
import { type Migration, runScript } from "./migration.js";

export const replacedSchedules: Migration = {
  run: () => runScript("ALTER TABLE baton_schedules ADD COLUMN replaced INTEGER NOT NULL DEFAULT 0;"),
};

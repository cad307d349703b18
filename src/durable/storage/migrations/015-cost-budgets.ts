// A budget may be in dollars.
import { type Migration, runScript } from "./migration.js";

export const costBudgets: Migration = {
  run: () => runScript("ALTER TABLE baton_budgets ADD COLUMN cost DOUBLE PRECISION NOT NULL DEFAULT 0;"),
};

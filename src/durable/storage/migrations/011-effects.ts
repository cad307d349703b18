// A rerun stores the effects that it inherits, and can replace a run. Format 10's release would ignore both, and repeat
// those effects. Older rows are read as they are, so only the format's number changes.
import type { Migration } from "./migration.js";

export const effects: Migration = { *run() {} };

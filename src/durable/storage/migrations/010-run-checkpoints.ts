// A durable run's checkpoints leave out LangGraph's channel versions, without which format 9's release cannot go on.
// Older rows are read as they are, so only the format's number changes.
import type { Migration } from "./migration.js";

export const runCheckpoints: Migration = { *run() {} };

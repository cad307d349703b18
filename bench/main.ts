// Runs the named benchmarks, and prints their tables and then their targets. run.mjs starts it.
import { cpus } from "node:os";
import { COMPARISONS } from "./compare.js";
import { printTargets } from "./report.js";

// Each is loaded only when it is asked for, so that its code does not weigh on the others.
const BENCHMARKS: Record<string, () => unknown> = {
  ...COMPARISONS,
  growth: async () => (await import("./growth.js")).measureGrowth(),
  window: async () => (await import("./window.js")).measureWindow(),
  listing: async () => (await import("./listing.js")).measureListing(),
  labels: async () => (await import("./listing.js")).measureLabels("SQLite"),
  labelsPostgres: async () => (await import("./listing.js")).measureLabels("Postgres"),
  conversation: async () => (await import("./conversation.js")).measureConversation(),
  chat: async () => (await import("./chat.js")).measureChat(),
  timers: async () => (await import("./timers.js")).measureTimers(),
  postgres: async () => (await import("./postgres.js")).measureWorkers(),
};

console.log(`${cpus().length} cores (${cpus()[0]?.model}), Node ${process.version}.`);
console.log("Figures are medians, with the least and the greatest.");
for (const name of process.argv.slice(2)) await BENCHMARKS[name]?.();
printTargets();

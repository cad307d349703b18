// Starts the sample, closes the database while the run waits, opens it again and answers.
import { existsSync } from "node:fs";
import { type AuditEntry, countTokens, openDatabase, type Run } from "langgraph-baton";
import { loan } from "./graph.js";
import sample from "./sample.json" with { type: "json" };

if (existsSync(".env")) process.loadEnvFile();
// With no key, agents run their offline rules only in development.
process.env.NODE_ENV ||= "development";
const address = process.env.BATON_DB || ".baton/runs.db";
const tenant = process.env.BATON_TENANT || "default";

function stopIfFailed({ id, error }: Run<unknown>): void {
  if (!error) return;
  console.error(`${error.message}\nOnce that is mended: npx baton resume ${id}`);
  process.exit(1);
}

/** What each step received, beside all that the run had stored by then. */
function tableOf(audit: AuditEntry[]): string {
  const stored: Record<string, unknown> = {};
  const size = (values: object): string => {
    const tokens = Object.values(values).reduce((sum, value) => sum + countTokens(value), 0);
    return `${Object.keys(values).length} / ${tokens}`;
  };
  const row = (step: string, received: string, held: string, fields: string): string =>
    `${step.padEnd(18)}${received.padStart(9)}${held.padStart(11)}   ${fields}`;
  const rows = [row("Step", "Received", "Stored", "Fields received")];
  for (const { kind, step = "", input = {}, output } of audit) {
    if (kind === "start") Object.assign(stored, input);
    if (kind !== "step") continue;
    rows.push(row(step, size(input), size(stored), Object.keys(input).join(", ")));
    Object.assign(stored, output);
  }
  return `${rows.join("\n")}\n(Received and stored are fields / tokens.)`;
}

let db = await openDatabase(address);
let run = await db.tenant(tenant).runs(loan).start(sample);
await db.close();
stopIfFailed(run);
console.log(`Run ${run.id} is ${run.status}${run.offline ? " (no model: the agents ran their rules)" : ""}.`);
console.log("The database is closed. Opening it again.");

db = await openDatabase(address);
const loans = db.tenant(tenant).runs(loan);
for (const { id, question } of (await loans.get(run.id)).waiting) {
  console.log(`\n${question} Answering "approved".`);
  run = await loans.answer(run.id, id, { approvalDecision: "approved" }, { by: "reviewer@example.com" });
}
const audit = await loans.audit(run.id);
await db.close();
stopIfFailed(run);

console.log(`\nDecision: ${run.result?.approvalDecision}, by ${run.result?.approver}`);
console.log(`Offer: ${run.result?.offer}\n\n${tableOf(audit)}\n\nSee it all: npx baton audit ${run.id}`);

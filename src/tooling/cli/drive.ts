// What run, answer, resume and rerun share: the workflow's code, live progress, Ctrl-C, and the run at the end.

import { BatonError, invalidInput } from "../../core/errors.js";
import { WORKFLOW, type WorkflowDefinition } from "../../core/flow/definition.js";
import type { Runs } from "../../database.js";
import { chooseDefinition } from "../../durable/deploy/compatibility.js";
import type { CallOptions } from "../../durable/execution/own-run.js";
import type { Run } from "../../durable/runs/run.js";
import { findWorkflow, importOpenDatabase, type LoadedWorkflow } from "../project/workflows.js";
import type { Call, Outcome } from "./call.js";
import { spellAsFlags } from "./flags.js";
import { showProgress } from "./progress.js";
import { withRecords } from "./records.js";
import { runOutcome } from "./run-view.js";
import { interruption, note } from "./terminal.js";

export interface DriveFlags {
  wait: boolean;
  graph?: string;
  budget?: number;
  budgetCost?: number;
}

export async function findRun(
  call: Call,
  id: string,
  { graph }: DriveFlags,
): Promise<{ run: Run; found: LoadedWorkflow }> {
  // Not `get`, which would suggest another run to act on.
  const run = await withRecords(call, async (records) => records.view(await records.load(id)));
  const found = await findWorkflow(call.project, graph ?? run.workflow, { by: graph ? "id" : "name", warn: note });
  if (found.workflow.name === run.workflow) return { run, found };
  throw invalidInput(
    `The graph "${found.id}" is the workflow "${found.workflow.name}", and the run is of "${run.workflow}".`,
  );
}

/** The code that the run would go on under: the workflow's, or that of one which it lists as `previous`. */
export function findRunDefinition(call: Call, id: string, { workflow }: LoadedWorkflow): Promise<WorkflowDefinition> {
  return withRecords(call, async (records) =>
    chooseDefinition(records.connection.store, await records.load(id), workflow[WORKFLOW]),
  );
}

export async function drive(
  call: Call,
  { id, workflow, settings }: LoadedWorkflow,
  { wait, graph, budget: tokens, budgetCost: cost }: DriveFlags,
  act: (runs: Runs, options: CallOptions) => Promise<Run>,
): Promise<Outcome> {
  if (!wait && call.address === ":memory:")
    throw invalidInput("No worker can reach a run in :memory:. Give --db a file.");
  const sameGraph = graph === id && id !== workflow.name ? ["--graph", id] : [];
  const db = await (await importOpenDatabase(workflow))(call.address);
  try {
    const runs: Runs = db.tenant(call.tenant).runs(workflow as never, settings);
    const progress = await showProgress();
    const signal = interruption();
    // A step can end the process, by a stray error or otherwise.
    const lastWords = (): void => {
      progress.stop();
      const runId = progress.runId();
      if (runId) note(`Go on with:\n  ${call.next("resume", runId, ...sameGraph)}`);
    };
    process.on("exit", lastWords);
    const budget = tokens || cost ? { tokens, cost } : undefined;
    const run = await act(runs, { wait, signal, budget, onEvent: progress.onEvent }).finally(progress.stop);
    process.off("exit", lastWords);
    if (progress.runId() && !call.flags.json && process.stderr.isTTY) process.stderr.write("\n");
    const outcome = await runOutcome(call, runs, run, sameGraph);
    return signal.aborted && run.status === "queued" ? { ...outcome, status: signal.reason } : outcome;
  } finally {
    await db.close();
  }
}

/** Puts a refusal in the command's terms. With `id`, it adds how to move that run on if the workflow has changed. */
export function explainRefusal(call: Call, id?: string): (error: BatonError) => never {
  return (error) => {
    if (error.name !== "BatonError") throw error;
    const next = error.code === "workflow_changed" && id !== undefined ? `\n  ${call.next("rerun", id)}` : "";
    throw new BatonError(error.code, spellAsFlags(error.message) + next);
  };
}

// The project's workflows, with workers that take up their runs until the command is stopped.
import { once } from "node:events";
import { resolve } from "node:path";
import { errorMessage, invalidInput } from "../../core/errors.js";
import { readText } from "../../core/text/files.js";
import { describeType, quoted } from "../../core/text/wording.js";
import type { Database } from "../../database.js";
import type { RunEvent } from "../../durable/runs/run.js";
import type { WorkOptions } from "../../durable/worker/options.js";
import type { Worker } from "../../durable/worker/worker.js";
import {
  chooseWorkflow,
  importExport,
  importOpenDatabase,
  type LoadedWorkflow,
  loadWorkflows,
} from "../project/workflows.js";
import { type Call, type Outcome, removePassword } from "./call.js";
import { markLines, oneLine } from "./layout.js";
import { formatEvent } from "./progress.js";
import { interruption, note } from "./terminal.js";

async function loadServed(call: Call): Promise<LoadedWorkflow[]> {
  const loaded = await loadWorkflows(call.project);
  for (const entry of loaded) if (entry.kind === "broken") note(`Warning: ${entry.message}`);
  const names = new Set(loaded.flatMap((entry) => (entry.kind === "workflow" ? entry.workflow.name : [])));
  if (names.size === 0) throw invalidInput("There is no workflow to serve. See why with: npx baton check");
  return [...names].map((name) => chooseWorkflow(loaded, name, note) as LoadedWorkflow);
}

/** Workflows can share a pool when they share a copy of the library, a model, prices and a context. */
async function groupIntoPools(
  workflows: LoadedWorkflow[],
): Promise<{ key: unknown[]; members: [LoadedWorkflow, ...LoadedWorkflow[]] }[]> {
  const pools: Awaited<ReturnType<typeof groupIntoPools>> = [];
  for (const found of workflows) {
    const key = [
      await importOpenDatabase(found.workflow),
      found.settings.model,
      found.settings.prices,
      found.settings.context,
    ];
    const pool = pools.find((each) => each.key.every((part, at) => part === key[at]));
    if (pool) pool.members.push(found);
    else pools.push({ key, members: [found] });
  }
  return pools;
}

function onEvent(event: RunEvent): void {
  note(`${oneLine(event.runId)}  ${formatEvent(event)}`);
}

export type Served = LoadedWorkflow & { db: Database };

/** Something that runs beside the workers. It takes no new work once they stop, and ends when they have. */
interface Companion {
  refuse(): void;
  end(): void;
}

export interface WorkerFlags {
  concurrency?: number;
  notify?: string;
}

async function loadNotify(file: string): Promise<WorkOptions["notify"]> {
  // For its words on a file that is missing.
  readText(file);
  try {
    const notify = await importExport(resolve(file), "notify");
    if (typeof notify === "function") return notify as WorkOptions["notify"];
    throw new Error(`Its "notify" is ${describeType(notify)}. Export a function that takes a notice.`);
  } catch (error) {
    throw invalidInput(`"${file}" cannot serve as --notify. ${errorMessage(error)}`);
  }
}

/** Gives the workflows' names, once a signal has stopped the workers. */
export async function runWorkers(
  call: Call,
  { concurrency, notify: file }: WorkerFlags,
  onReady: (served: Served[]) => Promise<Companion | undefined>,
): Promise<string[]> {
  if (call.address === ":memory:") throw invalidInput("Nothing can queue a run in :memory:. Give --db a file.");
  const databases = new Map<unknown, Database>();
  const closeAll = () => Promise.allSettled([...databases.values()].map((db) => db.close()));
  const signal = interruption(closeAll);
  const interrupted = once(signal, "abort").then(() => undefined);
  const workflows = await loadServed(call);
  const notify = file === undefined ? undefined : await loadNotify(file);
  const workers: Worker[] = [];
  const served: Served[] = [];
  let companion: Companion | undefined;
  try {
    for (const { members } of signal.aborted ? [] : await groupIntoPools(workflows)) {
      const { workflow, settings } = members[0];
      const open = await importOpenDatabase(workflow);
      const db = databases.get(open) ?? (await open(call.address));
      databases.set(open, db);
      served.push(...members.map((member) => ({ ...member, db })));
      const options = {
        model: settings.model,
        prices: settings.prices,
        context: () => settings.context,
        onError: ({ message }: Error) => note(markLines(message)),
      };
      workers.push(
        await db.work(
          members.map((each) => each.workflow),
          { ...options, concurrency, notify, onEvent },
        ),
      );
    }
    if (!signal.aborted) companion = await onReady(served);
    const fault = await Promise.race([interrupted, ...workers.map(({ stopped }) => stopped)]);
    if (fault) throw fault;
    note("Stopping once the current steps end. Send the signal again to abort them.");
  } finally {
    companion?.refuse();
    await Promise.all(workers.map((each) => each.stop()));
    await closeAll();
    companion?.end();
  }
  return workflows.map(({ workflow }) => workflow.name);
}

export async function worker(call: Call, flags: WorkerFlags): Promise<Outcome> {
  if (call.flags.tenant) note("Warning: a worker serves every tenant, so --tenant has no effect.");
  const names = await runWorkers(call, flags, async (served) => {
    const listed = quoted(served.map(({ workflow }) => workflow.name));
    note(`Worker ready: serving ${listed} for every tenant of ${removePassword(call.address)}`);
    return undefined;
  });
  return { data: { stopped: true, workflows: names }, text: () => "The worker has stopped, and handed its runs back." };
}

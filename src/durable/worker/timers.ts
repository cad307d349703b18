// Puts waiting runs in the queue as they fall due.
import type { RunState } from "../runs/run.js";
import type { RunStore } from "../storage/runs/run-store.js";
import { queueDueRuns } from "../storage/waits/due.js";

/** Queues all of a workflow's due runs. Tenants take turns, so that one's backlog does not hold up another's timer. */
export async function queueAllDue(
  store: RunStore<RunState>,
  workflow: string,
  stop: AbortSignal,
  queued: () => void,
): Promise<void> {
  let served: string[] = [];
  while (!stop.aborted) {
    const { tenants, more } = await queueDueRuns(store.driver, workflow, served, store.now());
    if (tenants.length > 0) queued();
    if (!more && served.length === 0) return;
    served = more ? [...served, ...tenants] : [];
    // SQLite answers without yielding, which would keep the queued runs waiting.
    await new Promise(setImmediate);
  }
}

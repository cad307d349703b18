// Before a deploy: the unfinished runs that the code as it is now could not go on with.

import { WORKFLOW, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { chooseDefinition, findIncompatibility, listVersions } from "../../../durable/deploy/compatibility.js";
import { planRollback } from "../../../durable/runs/rollback.js";
import type { RunRecord, RunState, RunStatus } from "../../../durable/runs/run.js";
import type { RunStore } from "../../../durable/storage/runs/run-store.js";
import { chooseWorkflow, type LoadedEntry } from "../../project/workflows.js";
import type { Call } from "../call.js";
import { withRecords } from "../records.js";

const UNFINISHED: RunStatus[] = ["queued", "running", "waiting", "failed"];
const PAGE = 100;

export interface Blocked extends Pick<RunRecord, "id" | "tenant" | "workflow" | "status"> {
  reason: string;
}

export interface Survey {
  unfinished: number;
  blocked: Blocked[];
}

/** A run that rolls back after a failure must be able to do that, as well as to go on. */
async function findReason(
  store: RunStore<RunState>,
  record: RunRecord,
  newest: WorkflowDefinition,
): Promise<string | undefined> {
  const { rollback } = record.state;
  const definition = await chooseDefinition(store, record, newest);
  const reason = rollback ? undefined : await findIncompatibility(store, record, definition, listVersions(newest));
  if (reason || !(rollback || definition.onFailure)) return reason;
  const { obstacle } = await planRollback(store, record, listVersions(newest));
  return obstacle && `it cannot be rolled back. ${obstacle.replace(/\.$/, "")}`;
}

/** Every tenant's, unless --tenant names one. */
export function surveyRuns(call: Call, loaded: LoadedEntry[], only: string | undefined): Promise<Survey> {
  return withRecords(call, async ({ connection: { store } }) => {
    const survey: Survey = { unfinished: 0, blocked: [] };
    for (const status of UNFINISHED) {
      let page: RunRecord[] = [];
      do {
        page = await store.list({
          tenant: call.flags.tenant,
          workflow: only,
          status,
          before: page.at(-1)?.thread,
          limit: PAGE,
        });
        survey.unfinished += page.length;
        for (const record of page) {
          const { id, tenant, workflow } = record;
          const definition = chooseWorkflow(loaded, workflow)?.workflow[WORKFLOW];
          const reason = definition
            ? await findReason(store, record, definition)
            : `langgraph.json has no workflow "${workflow}" that loads`;
          if (reason) survey.blocked.push({ id, tenant, workflow, status, reason });
        }
      } while (page.length === PAGE);
    }
    return survey;
  });
}

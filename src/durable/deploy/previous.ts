// Old code for old runs.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import type { RunRecord } from "../runs/run.js";
import type { Driver } from "../storage/driver.js";
import { findIncompatibility } from "./compatibility.js";

/** Newest first. */
export const listVersions = (newest: WorkflowDefinition): WorkflowDefinition[] => [newest, ...newest.previous];

/**
 * The newest of a workflow's definitions under which the run can go on. If there is none, the newest of all, as for a
 * rollback, which chooses the code of each undo by itself.
 */
export async function chooseDefinition(
  driver: Driver,
  record: RunRecord,
  newest: WorkflowDefinition,
): Promise<WorkflowDefinition> {
  if (newest.previous.length === 0 || record.state.rollback) return newest;
  for (const definition of listVersions(newest))
    if (!(await findIncompatibility(driver, record, definition))) return definition;
  return newest;
}

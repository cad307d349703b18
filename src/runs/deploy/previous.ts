// Old code for old runs.
import { BatonError } from "../../errors.js";
import type { Driver } from "../../storage/driver.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import { checkRollback } from "../rollback/rollback.js";
import type { RunRecord } from "../run.js";
import { findIncompatibility } from "./compatibility.js";

/** Why the run cannot go on under this definition or, if it is to be rolled back, why it cannot be. */
export async function findObstacle(
  driver: Driver,
  record: RunRecord,
  definition: WorkflowDefinition,
  toRollBack = false,
): Promise<string | undefined> {
  if (!toRollBack && !record.state.rollback) return findIncompatibility(driver, record, definition);
  try {
    await checkRollback(driver, record, definition);
    return undefined;
  } catch (error) {
    if (error instanceof BatonError && error.code === "workflow_changed") return error.message.replace(/\.$/, "");
    throw error;
  }
}

/** The newest of a workflow's definitions that fits the run. If none does, the newest of all. */
export async function chooseDefinition(
  driver: Driver,
  record: RunRecord,
  newest: WorkflowDefinition,
  toRollBack = false,
): Promise<WorkflowDefinition> {
  if (newest.previous.length === 0) return newest;
  for (const definition of [newest, ...newest.previous])
    if (!(await findObstacle(driver, record, definition, toRollBack))) return definition;
  return newest;
}

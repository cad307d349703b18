import type { Run } from "../../../durable/runs/run.js";
import type { Call } from "../call.js";
import { EXIT, type Outcome } from "../call.js";
import { type DriveFlags, drive, findRun } from "../drive.js";

export default async function rollback(call: Call, flags: DriveFlags, id: string): Promise<Outcome> {
  const { found } = await findRun(call, id, flags);
  const outcome = await drive(call, found, flags, (runs, options) => runs.rollback(id, options));
  // To any other command, a run that was rolled back has not done its work.
  return (outcome.data as Run).status === "rolled_back" ? { ...outcome, status: EXIT.done } : outcome;
}

import type { Call, Outcome } from "../call.js";
import { type DriveFlags, drive, findRun, suggestRerun } from "../drive.js";

export default async function resume(call: Call, flags: DriveFlags, id: string): Promise<Outcome> {
  const { found } = await findRun(call, id, flags);
  return drive(call, found, flags, (runs, options) => runs.resume(id, options).catch(suggestRerun(call, id)));
}

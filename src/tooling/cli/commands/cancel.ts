import type { Call } from "../call.js";
import { EXIT, type Outcome } from "../call.js";
import { withRecords } from "../records.js";
import { runOutcome } from "../run-view.js";
import { note } from "../terminal.js";

export default function cancel(call: Call, _flags: object, id: string): Promise<Outcome> {
  return withRecords(call, async (records) => {
    const run = await records.cancel(id);
    if (run.status === "completed") note("The run had already completed, so there was nothing to cancel.");
    return { ...(await runOutcome(call, records, run)), status: EXIT.done };
  });
}

import type { Call, Outcome } from "../call.js";
import { withRecords } from "../records.js";
import { runOutcome } from "../run-view.js";

export default function show(call: Call, _flags: object, id: string): Promise<Outcome> {
  return withRecords(call, async (records) => runOutcome(call, records, await records.get(id)));
}

import type { Call, Outcome } from "../call.js";
import { oneLine } from "../layout.js";
import { withRecords } from "../records.js";

export default async function erase(call: Call, _flags: object, id: string): Promise<Outcome> {
  await withRecords(call, (records) => records.erase(id));
  return { data: { erased: id }, text: () => `Erased the run ${oneLine(id)} and all that it stored.` };
}

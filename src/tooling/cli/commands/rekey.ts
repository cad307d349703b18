import { counted } from "../../../core/text/wording.js";
import { rekeyDatabase } from "../../../durable/storage/open.js";
import type { Call, Outcome } from "../call.js";
import { withRecords } from "../records.js";

export default async function rekey(call: Call): Promise<Outcome> {
  const data = await withRecords(call, ({ connection }) => rekeyDatabase(connection.store.driver));
  const done = `Encrypted ${counted(data.encrypted, "run")}, and moved ${counted(data.rewrapped, "run")} to the first key.`;
  return { data, text: () => `${done} Every tenant's runs are now under that key, and the others can be dropped.` };
}

// The commands that change stored runs, and need no workflow's code.

import { invalidInput } from "../../../core/errors.js";
import { counted } from "../../../core/text/wording.js";
import type { RecordActions } from "../../../durable/runs/actions.js";
import { rekeyDatabase } from "../../../durable/storage/open.js";
import { type Call, EXIT, type Outcome, type Perform } from "../call.js";
import { oneLine } from "../layout.js";
import { withRecords } from "../records.js";
import { runOutcome } from "../run-view.js";
import { note } from "../terminal.js";

export async function rekey(call: Call): Promise<Outcome> {
  const data = await withRecords(call, ({ connection }) => rekeyDatabase(connection.store.driver));
  const done = `Encrypted ${counted(data.encrypted, "run")}, and moved ${counted(data.rewrapped, "run")} to the first key.`;
  return { data, text: () => `${done} Every tenant's runs are now under that key, and the others can be dropped.` };
}

function cancel(call: Call, _flags: object, id: string): Promise<Outcome> {
  return withRecords(call, async (records) => {
    const run = await records.cancel(id);
    if (run.status === "completed") note("The run had already completed, so there was nothing to cancel.");
    return { ...(await runOutcome(call, records, run)), status: EXIT.done };
  });
}

async function erase(call: Call, _flags: object, id: string): Promise<Outcome> {
  await withRecords(call, (records) => records.erase(id));
  return { data: { erased: id }, text: () => `Erased the run ${oneLine(id)} and all that it stored.` };
}

// A capital M is left out: it often means months.
const UNITS: [spelling: RegExp, ms: number][] = [
  [/^ms$/, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
  [/^(w|weeks?)$/i, 604_800_000],
  [/^(y|years?)$/i, 31_557_600_000],
];

function parseAge(age: string): number {
  if (age === "0") return 0;
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/i.exec(age.trim()) ?? [];
  const ms = UNITS.find(([spelling]) => spelling.test(unit))?.[1];
  if (ms) return Number(amount) * ms;
  throw invalidInput(
    `--older-than "${age}" is not an age. Give a number and a unit (s, m, h, d, w or y), such as 30d.`,
  );
}

async function prune(call: Call, { olderThan, failed }: { olderThan: string; failed?: boolean }): Promise<Outcome> {
  const olderThanMs = parseAge(olderThan);
  const data = await withRecords(call, (records) => records.prune({ olderThanMs, failed }));
  return { data, text: () => `Erased ${counted(data.pruned, "run")} of the tenant "${call.tenant}".` };
}

export default { cancel, erase, prune } satisfies Record<keyof RecordActions, Perform>;

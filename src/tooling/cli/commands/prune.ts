import { invalidInput } from "../../../core/errors.js";
import { counted } from "../../../core/text/wording.js";
import type { Call, Outcome } from "../call.js";
import { withRecords } from "../records.js";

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

function millisecondsIn(age: string): number {
  if (age === "0") return 0;
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/i.exec(age.trim()) ?? [];
  const ms = UNITS.find(([spelling]) => spelling.test(unit))?.[1];
  if (ms) return Number(amount) * ms;
  throw invalidInput(
    `--older-than "${age}" is not an age. Give a number and a unit (s, m, h, d, w or y), such as 30d.`,
  );
}

export default async function prune(
  call: Call,
  { olderThan, failed }: { olderThan: string; failed?: boolean },
): Promise<Outcome> {
  const olderThanMs = millisecondsIn(olderThan);
  const data = await withRecords(call, (records) => records.prune({ olderThanMs, failed }));
  return { data, text: () => `Erased ${counted(data.pruned, "run")} of the tenant "${call.tenant}".` };
}

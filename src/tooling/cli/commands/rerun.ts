import { WORKFLOW } from "../../../core/flow/definition.js";
import { isPlainObject, type Values } from "../../../core/values/copy.js";
import type { StartEntry } from "../../../durable/audit/entries.js";
import type { Call, Outcome } from "../call.js";
import { type DriveFlags, drive, findRun } from "../drive.js";
import { fitInput } from "../input/fit.js";
import { applySets } from "../input/set.js";
import { buildInputSchema, type InputFlags, readInput } from "../input/supplied.js";
import { withRecords } from "../records.js";

type Flags = InputFlags &
  DriveFlags & {
    id?: string;
    from?: string[];
    reuse?: string[];
    reuseAll?: boolean;
    keepAnswers?: boolean;
    keepOriginal?: boolean;
  };

/** The earlier values of the fields that --set reaches into, so that the rest of each is kept. */
async function earlierValues(call: Call, id: string, sets: string[]): Promise<Values> {
  const [start] = await withRecords(call, (records) => records.audit(id));
  const { input, given } = start as StartEntry;
  const reached = (name: string): boolean =>
    sets.some((set) => set.startsWith(`${name}.`) || set.startsWith(`${name}[`));
  return Object.fromEntries(Object.entries({ ...input, ...given }).filter(([name]) => reached(name)));
}

export default async function rerun(call: Call, flags: Flags, id: string): Promise<Outcome> {
  const { found } = await findRun(call, id, flags);
  let changes = flags.input === undefined ? {} : await readInput(flags.input);
  if (flags.set && isPlainObject(changes)) {
    const base = { ...(await earlierValues(call, id, flags.set)), ...changes };
    changes = await applySets(base, flags.set, buildInputSchema(found.workflow));
  }
  const input = fitInput(found.workflow[WORKFLOW].fields, changes) as Values;
  const { from, keepAnswers, keepOriginal } = flags;
  const reuse = flags.reuseAll || flags.reuse;
  return drive(call, found, flags, (runs, options) =>
    runs.rerun(id, { ...options, input, id: flags.id, from, reuse, keepAnswers, keepOriginal }),
  );
}

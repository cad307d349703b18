// The commands that show runs as they stand.

import { formatTime } from "../../../core/text/wording.js";
import type { Values } from "../../../core/values/copy.js";
import { describeWaiting } from "../../../core/waits/wait.js";
import { spellLabels } from "../../../durable/runs/filter.js";
import type { ListOptions, RunList } from "../../../durable/runs/repository.js";
import { hasLabels, type Run } from "../../../durable/runs/run.js";
import type { Call, Outcome } from "../call.js";
import { type FilterFlags, readFilter, toFlag } from "../flags.js";
import { formatTable, oneLine, paragraphs, section } from "../layout.js";
import { explainMissingDatabase, withRecords } from "../records.js";
import { masked, runOutcome } from "../run-view.js";
import { note } from "../terminal.js";

export function show(call: Call, _flags: object, id: string): Promise<Outcome> {
  return withRecords(call, async (records) => runOutcome(call, records, await records.get(id)));
}

export async function effects(call: Call, _flags: object, id: string): Promise<Outcome> {
  const data = (await withRecords(call, (records) => records.effects(id))).map(
    ({ sharedWith: _, ...effect }) => effect,
  );
  const rows = data.map(({ step, tool = "", status, undoable, key }) => [
    step,
    tool,
    status,
    undoable ? "yes" : "no",
    key,
  ]);
  const table = formatTable([["STEP", "TOOL", "STATUS", "HAS UNDO", "KEY"], ...rows]);
  return { data, text: () => (rows.length > 0 ? table : `The run ${oneLine(id)} has had no effects.`) };
}

function stepOf({ waiting, error, progress }: Run): string {
  const steps = error ? [error.step] : [...waiting.map(({ step }) => step), ...progress.running];
  return oneLine(steps.join(", "), 40);
}

type ListFlags = FilterFlags & Pick<ListOptions, "limit" | "cursor">;

function listText(call: Call, flags: ListFlags, { runs, cursor }: RunList<Values>): string {
  const { status, limit: _, cursor: __, ...others } = flags;
  const kind = Object.keys(others).length > 0 ? "such " : status ? `${status} ` : "";
  if (runs.length === 0) return `The tenant "${call.tenant}" has no ${kind}runs.`;
  const rows = runs.map((run) => [
    run.id,
    run.workflow,
    run.status,
    formatTime(run.updatedAt),
    stepOf(run),
    describeWaiting(run.waiting),
    oneLine(spellLabels(run.labels).join(" "), 80),
  ]);
  const head = ["RUN", "WORKFLOW", "STATUS", "UPDATED", "AT", "WAITS FOR", runs.some(hasLabels) ? "LABELS" : ""];
  const same = Object.entries({ ...flags, cursor }).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => [toFlag(name), String(value)]),
  );
  return paragraphs(
    formatTable([head, ...rows]),
    cursor && section("There are more:", call.next("list", undefined, ...same)),
  );
}

export function list(call: Call, flags: ListFlags): Promise<Outcome> {
  const absent = explainMissingDatabase(call);
  if (absent) note(absent);
  // An empty database stands in for an absent one, so that the flags are checked all the same.
  return withRecords(absent ? { ...call, address: ":memory:" } : call, async (records) => {
    const page = await records.list({ ...readFilter(flags), limit: flags.limit, cursor: flags.cursor });
    const runs: Run[] = [];
    for (const run of page.runs) {
      try {
        // Masking reads the audit, and the table shows no values but labels.
        runs.push(call.flags.json || hasLabels(run) ? await masked(call, records, run) : run);
      } catch (error) {
        const erased = (error as { code?: string }).code === "not_found";
        if (!erased) throw error;
      }
    }
    return { data: { ...page, runs }, text: () => listText(call, flags, { ...page, runs }) };
  });
}

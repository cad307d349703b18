// A run's labels follow the writes to their fields. A field that is dropped or cleared keeps its last value here.
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { isLabelValue } from "../../core/flow/labels.js";
import { readDefault } from "../../core/state/field.js";
import type { Values } from "../../core/values/copy.js";
import { loadAudit } from "../audit/entries.js";
import { Replay, type ReplayedPart } from "../audit/replay.js";
import type { Driver } from "../storage/driver.js";
import type { StoredLabels } from "../storage/runs/label-rows.js";
import type { RunRecord } from "./run.js";

/** Gives the same object if nothing changes. */
export function updateLabels(labels: StoredLabels, written: Values): StoredLabels {
  const changes = Object.keys(labels).flatMap((name) => {
    const given = Object.hasOwn(written, name) ? written[name] : undefined;
    const value = isLabelValue(given) ? given : null;
    return given === undefined || value === labels[name] ? [] : [[name, value]];
  });
  return changes.length > 0 ? { ...labels, ...Object.fromEntries(changes) } : labels;
}

export async function createLabels(
  { fields, labels: own }: WorkflowDefinition,
  written: Values,
  names = own,
): Promise<StoredLabels> {
  const defaults: Values = {};
  for (const name of names) defaults[name] = await readDefault(fields[name]);
  return [defaults, written].reduce(updateLabels, Object.fromEntries(names.map((name) => [name, null])));
}

function gatherWrites({ changes, passes }: Pick<ReplayedPart, "changes" | "passes">, written: Values): Values {
  const take = (some: ReplayedPart["changes"]): void => {
    for (const { field, value } of some) if (value !== undefined) written[field] = value;
  };
  take(changes);
  for (const pass of passes) {
    if (pass.work === "choice") take(pass.changes);
    // A called workflow has fields of its own.
    for (const part of pass.parts) if (!part.call) gatherWrites(part, written);
    if (pass.work !== "choice") take(pass.changes);
  }
  return written;
}

/** The run's labels from its audit, if today's code names others than it has. That holds under `previous` code too. */
export async function relabel(
  driver: Driver,
  { thread, labels }: RunRecord,
  running: WorkflowDefinition,
  newest: WorkflowDefinition,
): Promise<StoredLabels | undefined> {
  const names = newest.labels.filter((name) => !running.sensitive.has(name));
  if (names.length === Object.keys(labels).length && names.every((name) => Object.hasOwn(labels, name)))
    return undefined;
  return createLabels(newest, gatherWrites(new Replay(await loadAudit(driver, thread, true)).root, {}), names);
}

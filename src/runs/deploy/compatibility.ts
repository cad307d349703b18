// Whether an unfinished run can go on under changed code.

import { filterEntries, loadAudit, storedShape } from "../../audit/entries.js";
import { History } from "../../audit/history.js";
import { Walk } from "../../audit/walk.js";
import { fingerprint } from "../../serialization/codec.js";
import { isPlainObject } from "../../serialization/copy.js";
import { parseValue } from "../../serialization/parse.js";
import { listNamespaces } from "../../storage/checkpointer/rows.js";
import type { Driver } from "../../storage/driver.js";
import { loadWaits } from "../../storage/waits/wait-rows.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import { listNodes, nameInPath, type Shape } from "../../workflow/shape.js";
import type { RunRecord } from "../run.js";
import { Replay } from "./replay.js";
import { Changed, type Written } from "./trail.js";

/** The fields that a question shows, and those that its answer may set, each with its schema. */
function describeContract({ flow, fields }: Shape, subject: string): Map<string, string> {
  const [path = "", conflict] = subject.split(":");
  if (conflict) return new Map([[`merges "${conflict}"`, `${fields[conflict]?.merge} ${fields[conflict]?.schema}`]]);
  const node = listNodes(flow).find(({ name }) => name === nameInPath(path));
  const writes = node?.type === "step" ? node.writes : [];
  const shown = node?.type === "repeat" || (node?.type === "step" && node.kind === "human") ? node.reads : [];
  return new Map([
    ...writes.map(({ name, optional }): [string, string] => [
      `writes "${name}"`,
      `${optional} ${fields[name]?.schema}`,
    ]),
    // Whether what was shown still fits is checked with the other stored values.
    ...shown.map(({ name }): [string, string] => [`reads "${name}"`, ""]),
  ]);
}

/** The engine would run the body that `replace` gave a person's step, and their answer would count for nothing. */
function isSwapped({ elements }: WorkflowDefinition, subject: string): boolean {
  const step = elements.get(nameInPath(subject));
  return !!step && "wait" in step && !!step.replaced;
}

function checkQuestion(old: Shape, now: Shape, subject: string): void {
  const [was, is] = [describeContract(old, subject), describeContract(now, subject)];
  const changed = [...was.keys(), ...is.keys()].find((term) => was.get(term) !== is.get(term));
  if (changed) throw new Changed(`the open question at "${subject.split(":")[0]}" has changed in how it ${changed}`);
}

/** Whether parsing changed nothing that a step would miss. Keys that the schema has lost do no harm. */
function covers(stored: unknown, parsed: unknown): boolean {
  const lists = Array.isArray(stored) && Array.isArray(parsed) && stored.length === parsed.length;
  if (!lists && !(isPlainObject(stored) && isPlainObject(parsed))) return fingerprint(stored) === fingerprint(parsed);
  return Object.entries(parsed as object).every(([key, part]) =>
    covers((stored as Record<string, unknown>)[key], part),
  );
}

/** A stored value is never parsed again for use, so it fits a new schema only if that would leave it as it is. */
async function checkValue(
  { shape, fields }: WorkflowDefinition,
  field: string,
  { value, since }: Written,
): Promise<void> {
  const [schema, now] = [fields[field]?.schema, shape.fields[field]];
  if (!schema || since[0]?.fields[field]?.schema === now?.schema) return;
  const parsed = await parseValue(field, schema, value);
  if (!parsed.faults && (value === undefined || covers(value, parsed.value))) return;
  const fault = parsed.faults?.join(" ").replace(/\.$/, "") ?? "a default or a transform would change it";
  throw new Changed(`the stored value of "${field}" does not fit its new schema${now?.sensitive ? "" : ` (${fault})`}`);
}

/** Why the run cannot go on under this definition, if it cannot. */
export async function findIncompatibility(
  driver: Driver,
  { thread, state }: RunRecord,
  definition: WorkflowDefinition,
): Promise<string | undefined> {
  const mayDiffer =
    state.shape !== storedShape(definition.shape).hash ||
    [...definition.elements.keys()].some((name) => isSwapped(definition, name));
  if (!mayDiffer) return undefined;
  const waits = await loadWaits(driver, thread);
  // A loop's calls keep their questions whatever becomes of the agent's writes.
  const subjects = waits.flatMap(({ kind, step, part }) => (kind === "tool" ? [] : [part ? `${step}:${part}` : step]));
  const audit = await loadAudit(driver, thread, true);
  const { positions } = new History(audit);
  const walk = new Walk(positions, audit, [
    ...waits.filter(({ open }) => open).map(({ step }) => step),
    state.error?.step ?? "",
  ]);
  const started = (await listNamespaces(driver, thread)).length > 0;
  const merged = new Set(filterEntries(audit, "merge").map(({ step, field }) => `${step}:${field}`));
  const drafts = [...positions].flatMap(([path, { status }]) => (status === "draft" ? [path] : []));
  // An answer that the engine has acted on no longer needs its question.
  const open = subjects.filter((subject) => {
    const { status, choice } = positions.get(subject) ?? {};
    return status !== "completed" && choice !== "done" && !merged.has(subject);
  });
  try {
    const { needed, shape } = new Replay(audit, walk, definition, started);
    const swapped = open.find((subject) => isSwapped(definition, subject) && !drafts.includes(subject));
    if (swapped) return `the open question at "${swapped}" is no longer put to a person`;
    for (const subject of new Set([...open, ...drafts])) checkQuestion(shape, definition.shape, subject);
    for (const [written, field] of needed) await checkValue(definition, field, written);
    return undefined;
  } catch (error) {
    if (error instanceof Changed) return error.message;
    throw error;
  }
}

// What a run did and held, visit by visit. The audit is in the order of time; a trace knows what came before what.

import { reviseTurns } from "../../core/conversation/field.js";
import type { Message } from "../../core/conversation/messages.js";
import type { CallSpec, NodeSpec, WorkflowSpec } from "../../core/flow/spec.js";
import type { Values } from "../../core/values/copy.js";
import { type AuditEntry, type EntryOf, filterEntries, listSpecs } from "./entries.js";
import { History } from "./history.js";
import { Holdings } from "./holdings.js";
import { type Pass, type Stretch, Walk } from "./walk.js";

/** A node's own work: a step, a branch's choice, the gate after a round, a join, or the end of a call. */
export interface Visit extends Pick<Pass, "path" | "node" | "entries" | "choice"> {
  index: number;
  /** The workflow that the node and its fields belong to: the run's, or one that it calls. */
  spec: WorkflowSpec;
  holdings: Holdings;
  /** The nearest steps that led to it, latest first. */
  earlier: Visit[];
  /** A step's result. A failed or unfinished step has none. */
  result?: EntryOf<"step">;
  input: Values;
  /** With a reviewer's edits. */
  output: Values;
}

export interface Trace {
  spec: WorkflowSpec;
  input: Values;
  /** In the order of the flow. */
  visits: Visit[];
}

type Place = Pick<Visit, "spec" | "holdings" | "earlier">;

const REMEMBERED = 8;
const NO_SPEC: WorkflowSpec = { name: "", fields: {}, input: [], result: [], flow: [] };

/** A step's entry holds only the messages that it added to a conversation. A merge's holds them all. */
function addVisit(visits: Visit[], { node, path, entries, choice }: Pass, place: Place): void {
  const result = filterEntries(entries, "step").at(-1);
  const input = (result ?? filterEntries(entries, "route").at(-1) ?? filterEntries(entries, "error", "undo").at(-1))
    ?.input;
  const output = Object.fromEntries(listWriting(entries).flatMap((entry) => Object.entries(entry.output ?? {})));
  const visit = { ...place, index: visits.length, path, node, entries, result, choice, input: input ?? {}, output };
  const since = visits.push(visit);
  for (const [field, written] of Object.entries(output)) {
    let value = written;
    if (node.type === "step" && place.spec.fields[field]?.layer === "conversation") {
      const draft = (result?.output[field] ?? []) as Message[];
      if (written !== draft) output[field] = reviseTurns(draft, written as Message[], path, node.kind === "agent");
      value = [place.holdings.get(field, since)?.value ?? [], output[field]].flat();
    }
    place.holdings.set(field, { value, writer: path, since });
  }
  if (node.type === "step") place.earlier = [visit, ...place.earlier].slice(0, REMEMBERED);
}

/** The entries whose `output` went into the run's state. */
export const listWriting = (entries: AuditEntry[]): AuditEntry[] =>
  filterEntries(entries, "step", "answer", "merge", "route").filter(
    // A person's answer reaches the state through their step's entry, and an approval never does.
    (entry) => entry.kind !== "answer" || !["human", "tool"].includes(entry.questionKind),
  );

function listItems(node: NodeSpec, holdings: Holdings, visit: number): unknown[] {
  const list = "over" in node ? holdings.get(node.over.name, visit)?.value : undefined;
  return Array.isArray(list) || list instanceof Set ? [...list] : [];
}

/** A called workflow starts with its input alone. */
function enterCall({ path, entries }: Pass, node: CallSpec, place: Place, since: number): Place {
  const holdings = new Holdings(place.holdings, node);
  for (const [field, value] of Object.entries(filterEntries(entries, "call")[0]?.input ?? {}))
    holdings.set(field, { value, writer: path, since });
  return { ...place, spec: node.workflow, holdings };
}

function addVisits(visits: Visit[], { passes }: Stretch, place: Place): void {
  for (const pass of passes) {
    const { node, path, parts, arrived } = pass;
    const start = visits.length;
    const items = listItems(node, place.holdings, start);
    const branches: Place[] = [];
    for (const part of parts) {
      if (part.kind === "case") addVisit(visits, pass, place);
      const isApart = part.kind === "branch" || part.kind === "item";
      let inside = isApart ? { ...place, holdings: new Holdings(place.holdings, node) } : place;
      if (node.type === "call") inside = enterCall(pass, node, place, visits.length);
      if (part.kind === "branch") branches.push(inside);
      if (part.kind === "item" && "as" in node)
        inside.holdings.set(node.as, { value: items[part.key], writer: path, since: visits.length });
      for (const field of part.cleared ?? [])
        inside.holdings.set(field, { value: undefined, cleared: true, since: visits.length });
      addVisits(visits, part, inside);
      if (part.kind === "call") place.earlier = inside.earlier;
    }
    if (!arrived || parts[0]?.kind === "case") continue;
    for (const [field, held] of branches.flatMap(({ holdings }) => holdings.latest()))
      place.holdings.set(field, { ...held, since: visits.length });
    const last = branches.flatMap(({ earlier }) => earlier.filter(({ index }) => index >= start).slice(0, 1));
    place.earlier = [...last.slice(0, REMEMBERED / 2), ...place.earlier].slice(0, REMEMBERED);
    addVisit(visits, pass, place);
  }
}

/** `active` names the steps that are running or waiting, which may have no entry yet. */
export function buildTrace(entries: AuditEntry[], active: string[] = []): Trace {
  // A run goes on under new code only if the path that it has taken is unchanged, so the last spec covers it all.
  const spec = listSpecs(entries).at(-1) ?? NO_SPEC;
  const input = filterEntries(entries, "start")[0]?.input ?? {};
  const holdings = new Holdings();
  for (const [field, value] of Object.entries(input)) holdings.set(field, { value, since: 0 });
  const visits: Visit[] = [];
  const walk = new Walk(new History(entries).positions, entries, active);
  addVisits(visits, walk.follow(spec.flow), { spec, holdings, earlier: [] });
  return { spec, input, visits };
}

// A value's causes as a tree of plain lines, for the terminal and the console.

import { NOTES } from "../../../core/flow/influence/causes.js";
import { END } from "../../../core/flow/states.js";
import { STEP_KINDS } from "../../../core/kinds.js";
import { counted, shorten } from "../../../core/text/wording.js";
import { explainEntry, formatValue } from "../../../durable/audit/entry-kinds.js";
import type { Cause } from "./causes.js";
import { listOutcomes } from "./why.js";

export interface Line {
  text: string;
  /** A note is something that was decided or answered there. */
  isNote?: boolean;
  children: Line[];
}

interface Pending {
  cause: Cause;
  parent?: Cause;
  siblings: Line[];
  depth: number;
}

/** A chain through many rounds goes on in a tree of its own, so that no line is indented further. */
const DEEPEST = 12;
const LONGEST_NOTE = 300;

function describeWork({ node, path, entries = [] }: Cause): string {
  if (node?.type === "step") return `${STEP_KINDS[node.kind].noun} ${path}`;
  const last = entries.findLast(({ kind }) => kind === "merge" || kind === "route");
  if (last?.kind === "merge") return `the merge of ${counted(last.claims.length, "claim")} by ${last.strategy}`;
  if (last?.kind !== "route") return `loop ${path}`;
  if (node?.type === "forEach") return `loop ${path} went over ${counted(last.items ?? 0, "item")}`;
  if (node?.type === "machine")
    return `machine ${path} ${last.choice === END ? "ended" : `went to ${JSON.stringify(last.choice)}`}`;
  if (node && "cases" in node) return `${node.type} ${path} took ${JSON.stringify(last.choice)}`;
  return `loop ${path} ${last.choice === "done" ? "ended" : "went round again"}`;
}

/** The step or the merge that a value came straight from. The two share a line. */
function findWriter({ kind, path, reads }: Cause): Cause | undefined {
  return kind === "value" && reads.length === 1 && reads[0]?.kind === "work" && reads[0].path === path
    ? reads[0]
    : undefined;
}

function describeCause(cause: Cause): string {
  const { kind, field = "", value, path } = cause;
  if (kind === "work") return describeWork(cause);
  if (kind === "say")
    return NOTES.includes(field) ? `${field}, to which these could add` : `what could have changed ${field}`;
  const held = value === undefined ? `${field} has no value` : `${field} = ${formatValue(value)}`;
  const writer = findWriter(cause);
  return `${held}  ← ${kind === "input" ? "input" : writer ? describeWork(writer) : path.replace(/\/$/, "")}`;
}

/** Each cause is opened once, where it is nearest to the value, so the trees grow no faster than the audit. */
export function buildTrees(causes: Cause[]): Line[] {
  const trees: Line[] = [];
  const opened = new Set<Cause>();
  const texts = new Map<Cause, string>();
  const queue: Pending[] = causes.map((cause) => ({ cause, siblings: trees, depth: 0 }));

  /** The says in one field form a chain, which reads best as one list. */
  function listReads(cause: Cause): Cause[] {
    if (cause.kind !== "say") return cause.reads;
    const [chain, reads] = [[cause], [] as Cause[]];
    for (const each of chain) {
      for (const read of each.reads) {
        const isLink = read.kind === "say" && read.field === cause.field && !opened.has(read);
        (isLink ? chain : reads).push(read);
        if (isLink) opened.add(read);
      }
    }
    return reads;
  }

  for (const { cause, parent, siblings, depth } of queue) {
    const text = texts.get(cause) ?? describeCause(cause);
    texts.set(cause, text);
    const subject = findWriter(cause) ?? cause;
    if (opened.has(subject)) {
      // Every step of a case would repeat the choice that led to it.
      if (cause.kind === "work" && parent?.kind === "work") continue;
      siblings.push({ text: subject.reads.length > 0 ? `${text} (explained elsewhere)` : text, children: [] });
      continue;
    }
    opened.add(subject);
    const notes = listOutcomes(subject).flatMap(explainEntry);
    const line = {
      text,
      children: notes.map((note): Line => ({ text: shorten(note, LONGEST_NOTE), isNote: true, children: [] })),
    };
    const reads = listReads(subject);
    const goesOn = depth >= DEEPEST && reads.length > 0;
    if (goesOn) siblings.push({ text: `${text} (continued below)`, children: [] });
    (goesOn ? trees : siblings).push(line);
    for (const read of reads)
      queue.push({ cause: read, parent: subject, siblings: line.children, depth: goesOn ? 1 : depth + 1 });
  }
  return trees;
}

// What every part of the page draws on.
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { redactAudit, redactRun } from "../../../durable/audit/redact.js";
import { Replay, type ReplayedPass } from "../../../durable/audit/replay.js";
import type { Visit } from "../../../durable/audit/scope.js";
import { listTurns, type Turn } from "../../../durable/audit/turns.js";
import type { Effect } from "../../../durable/effects/ledger.js";
import type { Run } from "../../../durable/runs/run.js";
import { computeSignals, type Signals } from "../signals/signals.js";
import { type Content, type Html, html } from "./html.js";
import { createStatusFinder, type Status } from "./status.js";
import { ValuePrinter } from "./values.js";

/** Past this many, only the steps that need attention are drawn one by one. */
const MOST_VISITS = 2500;

/** A conversation of more than two pages of turns is drawn a page at a time, where the caller can serve the others. */
const TURNS_IN_PAGE = 60;

export interface Paging {
  /** The page ends before this turn. Without it, it is the newest. */
  before: number | undefined;
  /** `older` is the `before` of the page that comes earlier, if there is one. */
  renderLinks(older: number | undefined): Content;
}

export interface View {
  run: Run;
  entries: AuditEntry[];
  effects: Effect[];
  trace: Replay;
  turns: Turn[];
  /** The visits that the page shows, and the steps among them. */
  visits: Visit[];
  steps: Visit[];
  /** Not on a page of a long conversation: they count the tokens of the whole run. */
  signals: Signals | undefined;
  pager: Content;
  print: ValuePrinter;
  findStatus(visit: Visit): Status;
  /** A step's path, as a link to its details if it has any. */
  link(path: string): Html;
}

/** Anchors are numbers, since a name may hold anything. */
export const formatAnchor = ({ index }: Visit): string => `s${index}`;

function cutPage(turns: Turn[], visits: Visit[], paging: Paging): Pick<View, "turns" | "visits" | "pager"> {
  const end = Math.min(paging.before ?? turns.length, turns.length);
  const start = Math.max(0, end - TURNS_IN_PAGE);
  return {
    turns: turns.slice(start, end),
    visits: visits.slice(start && turns[start]?.visit?.index, turns[end]?.visit?.index),
    pager: paging.renderLinks(start || undefined),
  };
}

/** The steps that a run had come to, and that left no entry. Its waits are dropped when it is stopped. */
function listUnfinished(passes: ReplayedPass[]): string[] {
  return passes.flatMap(({ path, work, node, arrived, parts }) =>
    !arrived && (work === "step" || node.type === "firstOf")
      ? [path]
      : parts.flatMap((part) => (part.isPending ? [] : listUnfinished(part.passes))),
  );
}

function replayRun({ status, progress, waiting }: Run, entries: AuditEntry[]): Replay {
  const replay = new Replay(entries, [...progress.running, ...waiting.map(({ step }) => step)]);
  const stopped = status === "cancelled" || status === "rolled_back" ? listUnfinished(replay.root.passes) : [];
  return stopped.length > 0 ? new Replay(entries, stopped) : replay;
}

export function buildView(given: Run, audit: AuditEntry[], reveal: boolean, effects: Effect[], paging?: Paging): View {
  const [run, entries] = reveal ? [given, audit] : [redactRun(given, audit), redactAudit(audit)];
  const trace = replayRun(run, entries);
  const turns = listTurns(trace);
  const page = paging && turns.length > 2 * TURNS_IN_PAGE ? cutPage(turns, trace.visits, paging) : undefined;
  const signals = page ? undefined : computeSignals(audit);
  const findStatus = createStatusFinder(run, effects);
  const warned = new Set(signals?.warnings.map(({ step }) => step));
  const needsAttention = (visit: Visit): boolean =>
    warned.has(visit.path) || !["completed", "reused"].includes(findStatus(visit));
  const visits = (page?.visits ?? trace.visits)
    .filter((visit, at) => at < MOST_VISITS || needsAttention(visit))
    .slice(0, MOST_VISITS * 2);
  const steps = visits.filter(({ node }) => node.type === "step");
  const anchors = new Map(steps.map((visit) => [visit.path, formatAnchor(visit)]));
  const link = (path: string): Html => {
    const name = path.split("/").map((part, at) => [at > 0 && html`/<wbr>`, part]);
    const anchor = anchors.get(path);
    return anchor ? html`<a class="name" href="#${anchor}">${name}</a>` : html`<span class="name">${name}</span>`;
  };
  return {
    run,
    entries,
    effects,
    trace,
    turns: page?.turns ?? turns,
    pager: page?.pager,
    visits,
    steps,
    signals,
    print: new ValuePrinter(run, entries.length, reveal, turns),
    findStatus,
    link,
  };
}

// The events that a run can still take, and what became of those that it was sent.

import { findCallPrefix, findNode, listLoops, qualifyName } from "../../../core/flow/paths.js";
import { isLoop, listQualifiedSteps, type WorkflowSpec } from "../../../core/flow/spec.js";
import { formatTime } from "../../../core/text/wording.js";
import { fingerprint } from "../../../core/values/codec.js";
import { toText } from "../../../core/values/json.js";
import { type AuditEntry, type EntryOf, filterEntries } from "../../../durable/audit/entries.js";
import { hasEnded, type Run } from "../../../durable/runs/run.js";
import { type Html, html, renderSection } from "./html.js";
import { renderList } from "./notes.js";
import { renderBadge } from "./status.js";
import type { View } from "./view.js";

/** The events whose step lies ahead of the run, or in a loop that may go round again. */
export function listOpenEvents({ status, progress, waiting, error }: Run, spec: WorkflowSpec): string[] {
  if (hasEnded(status) || progress.undone) return [];
  const ahead = [...progress.remaining, ...progress.running, ...waiting.map(({ step }) => step), error?.step ?? ""];
  // A loop's own path stands for it while it is between two rounds.
  const loops = new Set(ahead.flatMap((path) => [path, ...listLoops(path).map(([loop]) => loop)]));
  const again = [...loops].flatMap((path) => {
    const node = findNode(spec, path);
    return isLoop(node) ? listQualifiedSteps([node], findCallPrefix(path)).map(([name]) => name) : [];
  });
  const open = new Set([...ahead.map(qualifyName), ...again]);
  const events = listQualifiedSteps(spec.flow).filter(([name, { kind }]) => kind === "event" && open.has(name));
  return [...new Set(events.map(([name]) => name))];
}

/** The step that took each event, by the event's `seq`. A step takes the oldest that fits, and its entry holds the same value. */
function findTakers(audit: AuditEntry[]): Map<number, string> {
  const takers = new Map<number, string>();
  const kept = new Set(filterEntries(audit, "event"));
  for (const { executor, step, by, input, output } of filterEntries(audit, "step")) {
    if (executor !== "event") continue;
    const holdsValue = (event: EntryOf<"event">): boolean =>
      Object.entries(event.output).every(([field, value]) => fingerprint(output[field]) === fingerprint(value));
    // The entry has no subject, but it has the inputs from which that was made.
    const isAbout = ({ subject }: EntryOf<"event">): boolean =>
      subject === undefined || Object.values(input).some((value) => toText(value) === subject);
    const name = qualifyName(step);
    const fitting = [...kept].filter((event) => event.name === name && event.by === by);
    const taken =
      fitting.find((event) => isAbout(event) && holdsValue(event)) ?? fitting.find(holdsValue) ?? fitting[0];
    if (taken && kept.delete(taken)) takers.set(taken.seq, step);
  }
  return takers;
}

/** Gives nothing for a run that was sent none. `audit` is unmasked, since masked values all look alike. */
export function renderEvents(view: View, audit: AuditEntry[]): Html | undefined {
  const { run, entries, trace, print, link } = view;
  const events = filterEntries(entries, "event");
  if (events.length === 0) return undefined;
  const [takers, open] = [findTakers(audit), listOpenEvents(run, trace.spec)];
  const list = renderList(view, events, "event", ({ name, subject, by, at, output, seq, reused }) => {
    const taker = takers.get(seq);
    const untaken = open.includes(name)
      ? renderBadge("queued", "not taken yet")
      : renderBadge("tolerated", "never taken");
    const fate = taker
      ? html`${renderBadge("completed", "taken")} by ${link(taker)}`
      : run.replacedBy
        ? renderBadge("reused", "handed to the rerun")
        : untaken;
    const about = subject !== undefined && html`<p class="why"><small>subject</small> ${print.words(subject)}</p>`;
    return html`<p><strong>${by}</strong> sent <code>${name}</code> <small>${reused ? "in the earlier run" : formatTime(at)}</small> ${fate}</p>${about}${print.fields(output, `the event ${name}`, seq)}`;
  });
  return renderSection("events", "Events", false, list);
}

// When each step ran. A long pause is drawn short, or it would leave the steps no room.

import { counted, formatDuration } from "../../../core/text/wording.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import type { Visit } from "../../../durable/audit/scope.js";
import { type Html, html, percent, renderScroller, renderSection } from "./html.js";
import { STATUSES } from "./status.js";
import type { View } from "./view.js";

interface Span {
  from: number;
  to: number;
  failed: boolean;
}

const SHORTEST_PAUSE_MS = 1000;
const THINNEST = 0.008;

function listSpans({ entries }: Visit): Span[] {
  const spans = entries.flatMap((entry) => {
    if ((entry.kind !== "step" && entry.kind !== "error") || !entry.startedAt) return [];
    const from = Date.parse(entry.startedAt);
    return [{ from, to: from + (entry.durationMs ?? 0), failed: entry.kind === "error" }];
  });
  // A step's own span covers its failed attempts, which are drawn over it.
  return spans.sort((a, b) => Number(a.failed) - Number(b.failed));
}

/** Maps a time to a share of the width, and lists the pauses that were shortened to do so. */
function buildScale(spans: Span[]): { at(time: number): number; pauses: Span[] } {
  const sorted = spans.toSorted((a, b) => a.from - b.from);
  const start = sorted[0]?.from ?? 0;
  const gaps: Span[] = [];
  let end = start;
  for (const { from, to } of sorted) {
    if (from - end > SHORTEST_PAUSE_MS) gaps.push({ from: end, to: from, failed: false });
    end = Math.max(end, to);
  }
  const busy = gaps.reduce((left, { from, to }) => left - (to - from), end - start);
  const kept = Math.max(busy, 1) / Math.max(10, gaps.length * 4);
  const pauses = gaps.filter(({ from, to }) => to - from > kept * 2);
  const elapsed = (time: number): number =>
    pauses.reduce((sum, { from, to }) => (time >= to ? sum - (to - from - kept) : sum), time - start);
  const whole = elapsed(end) || 1;
  return { at: (time) => (elapsed(time) / whole) * (1 - THINNEST), pauses };
}

export function renderTimeline({ steps, findStatus, link }: View): Html {
  const rows = steps.map((visit) => ({ visit, spans: listSpans(visit) }));
  const findStart = ({ spans }: { spans: Span[] }): number => spans[0]?.from ?? Number.MAX_SAFE_INTEGER;
  const { at, pauses } = buildScale(rows.flatMap(({ spans }) => spans));
  const bar = ({ from, to }: Span, kind: string): Html =>
    html`<rect class="${kind}" x="${percent(at(from))}" width="${percent(Math.max(at(to) - at(from), THINNEST))}" height="100%" rx="2"/>`;
  const pausesByEnd = new Map(pauses.map((pause) => [pause.to, pause]));
  const drawn = rows
    .sort((a, b) => findStart(a) - findStart(b))
    .map(({ visit, spans }) => {
      const status = findStatus(visit);
      const pause = pausesByEnd.get(findStart({ spans }));
      if (pause) pausesByEnd.delete(pause.to);
      const errors = filterEntries(visit.entries, "error").length;
      const took = spans[0]
        ? formatDuration(visit.result?.durationMs ?? spans.reduce((ms, { from, to }) => ms + to - from, 0))
        : status;
      return [
        pause &&
          html`<tr class="pause"><th>paused</th><td><svg>${bar(pause, "idle")}</svg></td><td>${formatDuration(pause.to - pause.from)}</td></tr>`,
        html`<tr class="${status}"><th><b title="${STATUSES[status].word}">${STATUSES[status].mark}</b>${link(visit.path)}${errors > 0 && html` <small>${counted(errors, "failure")}</small>`}</th>
          <td><svg>${spans.map((span) => bar(span, span.failed ? "attempt" : "span"))}</svg></td><td>${took}</td></tr>`,
      ];
    });
  const body =
    rows.length > 0
      ? renderScroller("Timeline", html`<table class="bars">${drawn}</table>`)
      : html`<p class="none">No step has started.</p>`;
  return renderSection("timeline", "Timeline", pauses.length > 0 && "Pauses are not drawn to scale.", body);
}

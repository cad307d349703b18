// The page's two bar charts: time and tokens. In the first, a long pause is drawn short, to leave the steps room.
import { counted, formatDuration } from "../../../core/text/wording.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import type { Visit } from "../../../durable/audit/scope.js";
import type { Signals } from "../signals/signals.js";
import { type Html, html, number, percent, renderScroller, renderSection } from "./html.js";
import { renderBadge, STATUSES } from "./status.js";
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

// The tokens that each step was passed beside those stored by then, and the warnings.

const MOST_WARNINGS = 200;
/** More rows than this do not fit in their box. */
const FEW_ROWS = 20;
const OUTLINE_COLUMNS = 250;

/** The whole of a long run at a glance. A column stands for several steps, and shows the largest. */
function renderOutline({ steps }: Signals, most: number): Html {
  const size = Math.ceil(steps.length / OUTLINE_COLUMNS);
  const columns = Array.from({ length: Math.ceil(steps.length / size) }, (_, at) =>
    steps.slice(at * size, (at + 1) * size),
  );
  const area = (kind: "passed" | "stored"): Html => {
    const heights = columns.map((column) => Math.max(...column.map((step) => step[`${kind}Tokens`])));
    return html`<path class="${kind}" d="M0 100${heights.map((height) => `V${100 - Math.ceil((100 * height) / most)}h1`)}V100z"/>`;
  };
  return html`<p class="about">All ${number(steps.length)} steps from left to right, up to ${number(most)} tokens. Scroll the list for each.</p>
    <svg class="outline" viewBox="0 0 ${columns.length} 100" preserveAspectRatio="none" aria-hidden="true">${area("stored")}${area("passed")}</svg>`;
}

export function renderTokens({ signals, steps, link }: View): Html {
  if (!signals)
    return renderSection(
      "tokens",
      "Tokens",
      false,
      html`<p class="none">They are counted on the page of the whole run.</p>`,
    );
  const shown = new Set(steps.map(({ path }) => path));
  const warned = new Set(signals.warnings.map(({ step }) => step));
  const most = signals.steps.reduce((top, step) => Math.max(top, step.passedTokens, step.storedTokens), 1);
  const bar = (kind: string, count: number): Html =>
    html`<rect class="${kind}" width="${percent(count > 0 ? Math.max(count / most, 0.004) : 0)}" ${kind === "passed" ? html`y="25%" height="50%"` : html`height="100%"`} rx="2"/>`;
  const rows = signals.steps
    .filter(({ step }) => shown.has(step))
    .map(
      ({ step, passedTokens, storedTokens }) =>
        html`<tr><th>${warned.has(step) && html`<b class="waiting" title="has a warning">!</b>`}${link(step)}</th>
          <td><svg>${bar("stored", storedTokens)}${bar("passed", passedTokens)}</svg></td><td><strong>${number(passedTokens)}</strong></td><td>${number(storedTokens)}</td></tr>`,
    );
  const chart = html`<table class="bars"><thead><tr><th>step</th><td><i class="key passed"></i>passed <i class="key stored"></i>stored</td><td>passed</td><td>stored</td></tr></thead>${rows}</table>`;
  const warnings = signals.warnings
    .slice(0, MOST_WARNINGS)
    .map(
      ({ code, step, message }) =>
        html`<li class="notice waiting">${renderBadge("tolerated", code)} ${link(step)}<p>${message}</p></li>`,
    );
  const left = signals.warnings.length - MOST_WARNINGS;
  return renderSection("tokens", "Tokens passed and stored", false, [
    rows.length > FEW_ROWS && renderOutline(signals, most),
    rows.length > 0 ? renderScroller("Tokens", chart) : html`<p class="none">No step has ended.</p>`,
    warnings.length > 0
      ? html`<ul class="list" id="warnings">${warnings}</ul>`
      : html`<p class="legend" id="warnings">${renderBadge("completed", "no warnings")}</p>`,
    left > 0 && html`<p class="cut"><code>baton signals</code> lists ${number(left)} more.</p>`,
  ]);
}

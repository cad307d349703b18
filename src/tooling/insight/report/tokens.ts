// The tokens that each step was passed beside those stored by then, and the warnings.
import type { Signals } from "../signals/signals.js";
import { type Html, html, number, percent, renderScroller, renderSection } from "./html.js";
import { renderBadge } from "./status.js";
import type { View } from "./view.js";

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

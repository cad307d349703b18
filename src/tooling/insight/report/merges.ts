// Every merge with all of its claims, the losing ones too.

import { MASK } from "../../../core/redaction/secrets.js";
import type { Claim } from "../../../core/state/field.js";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { Measure } from "../signals/measure.js";
import { type Html, html, renderSection } from "./html.js";
import { renderList } from "./notes.js";
import { renderBadge } from "./status.js";
import type { View } from "./view.js";

interface Merge {
  step: string;
  field: string;
  claims: Claim[];
  seq?: number;
  state: Html;
  /** Only a merge that was settled has one. */
  outcome?: { value: unknown; blended: boolean; winner: string | undefined };
}

function findMerge(entry: AuditEntry): Merge[] {
  if (entry.kind === "error" && entry.claims) {
    const { step, field = "", claims, seq, code } = entry;
    return [{ step, field, claims, seq, state: renderBadge("failed", code) }];
  }
  if (entry.kind !== "merge") return [];
  const { step, field, claims, seq, strategy, output, decisions } = entry;
  const blended = strategy === "union" || (strategy === "function" && !decisions);
  const outcome = { value: output[field], blended, winner: decisions?.[0]?.step };
  return [{ step, field, claims, seq, outcome, state: renderBadge("completed", strategy) }];
}

export function renderMerges(view: View): Html {
  const { entries, run, print, link } = view;
  const measure = new Measure();
  const asked = run.waiting.flatMap(({ kind, step, shown }): Merge[] =>
    kind === "conflict"
      ? [{ step, field: String(shown.field), claims: shown.claims as Claim[], state: renderBadge("waiting") }]
      : [],
  );
  const list = renderList(
    view,
    [...entries.flatMap(findMerge), ...asked],
    "merge",
    ({ step, field, claims, seq, state, outcome }) => {
      const fateOf = (claim: Claim): Html | false => {
        if (!outcome) return false;
        if (outcome.blended) return renderBadge("reused", "merged");
        // Masked values all look alike, so the decision must say who won.
        const won =
          outcome.value === MASK
            ? (outcome.winner ?? claim.step) === claim.step
            : measure.identify(claim.value) === measure.identify(outcome.value);
        return won ? renderBadge("completed", "kept") : renderBadge("skipped", "lost");
      };
      const [rows, rest] = print.some(claims, "claim", (claim) => {
        const confidence = claim.confidence !== undefined && html` <small>confidence ${claim.confidence}</small>`;
        return html`<dt>${link(claim.step)} ${fateOf(claim)}${confidence}</dt><dd>${print.value(claim.value, `the claim of ${claim.step}`, seq)}</dd>`;
      });
      const result =
        outcome &&
        html`<dt><strong>Result</strong></dt><dd>${print.value(outcome.value, `${field} at ${step}`, seq)}</dd>`;
      return html`<p><strong class="name">${field}</strong> at ${link(step)} ${state}</p><dl>${rows}${result}</dl>${rest}`;
    },
  );
  return renderSection("merges", "Merges", false, list);
}

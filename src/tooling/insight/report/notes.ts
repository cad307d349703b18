// What a run settled and left open: decisions, open issues, people's answers and merges.

import { MASK } from "../../../core/redaction/secrets.js";
import type { Claim } from "../../../core/state/field.js";
import type { Decision } from "../../../core/state/notes.js";
import { formatTime } from "../../../core/text/wording.js";
import { type AuditEntry, type EntryOf, filterEntries } from "../../../durable/audit/entries.js";
import { describeAction } from "../../../durable/audit/entry-kinds.js";
import { Measure } from "../signals/measure.js";
import { type Html, html, renderSection } from "./html.js";
import { renderBadge } from "./status.js";
import type { View } from "./view.js";

const MOST_ITEMS = 1000;

export function renderList<T>({ print }: View, items: T[], noun: string, draw: (item: T) => Html): Html {
  const [drawn, rest] = print.some(items, noun, (item) => html`<li>${draw(item)}</li>`, MOST_ITEMS);
  return items.length > 0 ? html`<ul class="list">${drawn}</ul>${rest}` : html`<p class="none">None</p>`;
}

export function renderDecision({ settled, because, rejected = [], constraints = [] }: Decision, { print }: View): Html {
  const line = (label: string, text: string): Html =>
    html`<p class="why"><small>${label}</small> ${print.words(text)}</p>`;
  return html`${print.words(settled)}${because && line("because", because)}
    ${print.some(rejected, "option", ({ option, because: why }) => line("rejected", why ? `${option}: ${why}` : option))}
    ${print.some(constraints, "constraint", (constraint) => line("constraint", constraint))}`;
}

export function renderAnswer(entry: EntryOf<"answer">, { print }: View): Html {
  const { by, reason, at, question, reused } = entry;
  return html`<p><strong>${by}</strong> ${describeAction(entry)} <small>${reused ? "in the earlier run" : formatTime(at)}</small></p>
    <p class="why"><small>asked</small> ${print.words(question)}</p>${reason && html`<p class="why"><small>because</small> ${print.words(reason)}</p>`}`;
}

export function renderDecisions(view: View): Html {
  const draw = (decision: Decision): Html => html`<p>${view.link(decision.step)}</p>${renderDecision(decision, view)}`;
  return renderSection("decisions", "Decisions", false, renderList(view, view.run.decisions, "decision", draw));
}

export function renderIssues(view: View): Html {
  const { run, entries, link, print } = view;
  const results = filterEntries(entries, "step");
  const resolvers = new Map(results.flatMap(({ step, resolves = [] }) => resolves.map((id) => [id, step] as const)));
  const open = new Set(run.openIssues.map(({ id }) => id));
  const raised = [...results, ...filterEntries(entries, "merge")].flatMap((entry) => entry.openIssues ?? []);
  const resolved = raised.filter(({ id }) => resolvers.has(id) && !open.has(id));
  const list = renderList(view, [...run.openIssues, ...resolved], "issue", ({ id, step, text }) => {
    const state = open.has(id)
      ? renderBadge("tolerated", "open")
      : html`${renderBadge("completed", "resolved")} by ${link(resolvers.get(id) as string)}`;
    return html`<p>${link(step)} ${state}</p>${print.words(text)}`;
  });
  return renderSection("issues", "Open issues", false, list);
}

export function renderApprovals(view: View): Html {
  const list = renderList(view, filterEntries(view.entries, "answer"), "answer", (entry) => {
    const { step, seq, input, output } = entry;
    const given =
      Object.keys(output).length > 0 && html`<h3>Answer</h3>${view.print.fields(output, `the answer to ${step}`, seq)}`;
    return html`<p>${view.link(step)}</p>${renderAnswer(entry, view)}<h3>Shown</h3>${view.print.fields(input, `the question of ${step}`, seq)}${given}`;
  });
  return renderSection("approvals", "Approvals", false, list);
}

// Every merge with all of its claims, the losing ones too.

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

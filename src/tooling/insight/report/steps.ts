// Each step's exact input, its calls to models and tools, and its handoff.

import { isWaitingStep, STEP_KINDS } from "../../../core/kinds.js";
import { counted, formatDuration } from "../../../core/text/wording.js";
import type { Values } from "../../../core/values/copy.js";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import { describeTokens, joinFacts, toCard } from "../../../durable/audit/entry-kinds.js";
import type { Visit } from "../../../durable/audit/scope.js";
import { type Html, html, renderSection } from "./html.js";
import { renderAnswer, renderDecision } from "./notes.js";
import { renderBadge } from "./status.js";
import { formatAnchor, type View } from "./view.js";

/** A run of no more steps than this has them all open. */
const FEW_STEPS = 12;

function renderEvent(entry: AuditEntry, view: View): Html {
  const renderValues = (values: Values): Html => view.print.fields(values, `entry ${entry.seq}`, entry.seq);
  if (entry.kind === "answer")
    return html`<li>${renderAnswer(entry, view)}${entry.questionKind === "tool" && renderValues(entry.input)}</li>`;
  const { title, status, tool, facts, values, words } = toCard(entry);
  const heading = [status ? renderBadge(status, title) : title, tool && html` <code>${tool}</code>`];
  return html`<li><p><strong>${heading}</strong> <small>${joinFacts(facts)}</small></p>${values && renderValues(values)}${words && html`<p>${view.print.words(words)}</p>`}</li>`;
}

function renderInput(visit: Visit, { print, run }: View): Html {
  const { path, result, entries, input } = visit;
  const source = result ?? filterEntries(entries, "error", "undo").at(-1);
  const asked = run.waiting.find((wait) => wait.step === path && isWaitingStep(wait));
  if (!source && !asked) return html`<p class="none">Recorded when the step ends</p>`;
  const refs = result?.refs ?? {};
  const noteOn = (field: string): string | undefined => {
    if (Object.hasOwn(refs, field))
      return result?.loaded?.includes(field) ? "reference, loaded" : "reference, not loaded";
    return result?.unused?.includes(field) ? "never touched" : undefined;
  };
  const loaded = Object.fromEntries(Object.entries(refs).filter(([field]) => result?.loaded?.includes(field)));
  return print.fields({ ...(asked?.shown ?? input), ...loaded }, `the input of ${path}`, source?.seq, noteOn);
}

function renderHandoff({ path, result }: Visit, view: View): Html {
  const { print } = view;
  if (!result) return html`<p class="none">None</p>`;
  const { status, reason, confidence, resolves = [], decisions = [], openIssues = [] } = result;
  const notes = [
    ...(reason === undefined ? [] : [html`<strong>Reason</strong> ${print.words(reason)}`]),
    ...decisions.map((decision) => html`<strong>Decision</strong> ${renderDecision(decision, view)}`),
    ...openIssues.map(({ text }) => html`<strong>Open issue</strong> ${print.words(text)}`),
    ...resolves.map((id) => html`<strong>Resolves</strong> <code>${id}</code>`),
  ];
  const [items, rest] = print.some(notes, "note", (note) => html`<li>${note}</li>`);
  const facts = joinFacts([
    status !== "completed" && `status ${status}`,
    confidence !== undefined && `confidence ${confidence}`,
  ]);
  return html`${print.fields(result.output, `the output of ${path}`, result.seq)}${facts && html`<p><small>${facts}</small></p>`}${items.length > 0 && html`<ul class="notes">${items}</ul>`}${rest}`;
}

function renderStep(visit: Visit, view: View): Html {
  const { path, node, result, entries } = visit;
  const status = view.findStatus(visit);
  const turns = filterEntries(entries, "model").length;
  const calls = new Set(filterEntries(entries, "tool").map(({ callKey, seq }) => callKey ?? seq)).size;
  const facts = joinFacts([
    node.type === "step" && STEP_KINDS[node.kind].label,
    result?.executor === "offline" && "offline rules",
    result && result.attempts > 1 && counted(result.attempts, "attempt"),
    turns > 1 && counted(turns, "turn"),
    calls > 0 && counted(calls, "tool call"),
    result?.tokens && describeTokens(result.tokens),
    result?.reused ? `from entry ${result.reusedFrom} of the earlier run` : result && formatDuration(result.durationMs),
  ]);
  const isOpen = view.steps.length <= FEW_STEPS || view.run.error?.step === path;
  const [input, handoff] = [renderInput(visit, view), renderHandoff(visit, view)];
  const happened = entries.filter(({ kind }) => kind !== "step");
  const [events, rest] = view.print.some(happened, "call", (entry) => renderEvent(entry, view), 100);
  // A link to something inside a closed <details> opens it, with no script.
  return html`<details class="step"${isOpen && html` open`}><summary><span class="name">${path}</span> ${renderBadge(status)} <small>${facts}</small></summary>
    <div id="${formatAnchor(visit)}" class="sides"><div><h3>Input</h3>${input}</div><div><h3>Handoff</h3>${handoff}</div></div>
    ${events.length > 0 && html`<ol class="events">${events}</ol>`}${rest}</details>`;
}

export function renderSteps(view: View): Html {
  const left = view.trace.visits.filter(({ node }) => node.type === "step").length - view.steps.length;
  const about =
    left > 0 &&
    html`This page leaves out ${counted(left, view.pager ? "other step" : "later step")}. <code>${view.print.command}</code> prints them all.`;
  const drawn = view.steps.map((visit) => renderStep(visit, view));
  return renderSection(
    "steps",
    "Steps",
    about,
    drawn.length > 0 ? drawn : html`<p class="none">No step has started.</p>`,
  );
}

// What a run settled and left open: decisions, open issues and people's answers.
import type { Decision } from "../../state/notes.js";
import { type EntryOf, ofKind } from "../trace.js";
import { moment } from "./format.js";
import { type Html, html, section } from "./html.js";
import { badge } from "./status.js";
import type { View } from "./view.js";

const MOST_ITEMS = 1000;
const VERBS = { accept: "accepted", edit: "edited", reject: "rejected" } as const;

export function listOf<T>({ print }: View, items: T[], noun: string, draw: (item: T) => Html): Html {
  const [drawn, rest] = print.some(items, noun, (item) => html`<li>${draw(item)}</li>`, MOST_ITEMS);
  return items.length > 0 ? html`<ul class="list">${drawn}</ul>${rest}` : html`<p class="none">None</p>`;
}

export function decisionOf({ settled, because, rejected = [], constraints = [] }: Decision, { print }: View): Html {
  const line = (label: string, text: string): Html =>
    html`<p class="why"><small>${label}</small> ${print.words(text)}</p>`;
  return html`${print.words(settled)}${because && line("because", because)}
    ${print.some(rejected, "option", ({ option, because: why }) => line("rejected", why ? `${option}: ${why}` : option))}
    ${print.some(constraints, "constraint", (constraint) => line("constraint", constraint))}`;
}

export function answerOf({ by, action, reason, at, question }: EntryOf<"answer">, { print }: View): Html {
  return html`<p><strong>${by}</strong> ${action ? VERBS[action] : "answered"} <small>${moment(at)}</small></p>
    <p class="why"><small>asked</small> ${print.words(question)}</p>${reason && html`<p class="why"><small>because</small> ${print.words(reason)}</p>`}`;
}

export function decisions(view: View): Html {
  const draw = (decision: Decision): Html => html`<p>${view.link(decision.step)}</p>${decisionOf(decision, view)}`;
  return section("decisions", "Decisions", false, listOf(view, view.run.decisions, "decision", draw));
}

export function issues(view: View): Html {
  const { run, entries, link, print } = view;
  const results = ofKind(entries, "step");
  const resolvers = new Map(results.flatMap(({ step, resolves = [] }) => resolves.map((id) => [id, step] as const)));
  const open = new Set(run.openIssues.map(({ id }) => id));
  const raised = [...results, ...ofKind(entries, "merge")].flatMap((entry) => entry.openIssues ?? []);
  const resolved = raised.filter(({ id }) => resolvers.has(id) && !open.has(id));
  const list = listOf(view, [...run.openIssues, ...resolved], "issue", ({ id, step, text }) => {
    const state = open.has(id)
      ? badge("tolerated", "open")
      : html`${badge("completed", "resolved")} by ${link(resolvers.get(id) as string)}`;
    return html`<p>${link(step)} ${state}</p>${print.words(text)}`;
  });
  return section("issues", "Open issues", false, list);
}

export function approvals(view: View): Html {
  const list = listOf(view, ofKind(view.entries, "answer"), "answer", (entry) => {
    const { step, seq, input, output } = entry;
    const given =
      Object.keys(output).length > 0 && html`<h3>Answer</h3>${view.print.fields(output, `the answer to ${step}`, seq)}`;
    return html`<p>${view.link(step)}</p>${answerOf(entry, view)}<h3>Shown</h3>${view.print.fields(input, `the question of ${step}`, seq)}${given}`;
  });
  return section("approvals", "Approvals", false, list);
}

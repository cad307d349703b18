// The top of the page: how the run ended, whether its audit verifies, and what needs attention.

import { isQuestion } from "../../../core/kinds.js";
import { counted, formatDollars, formatDuration, formatTime } from "../../../core/text/wording.js";
import { describeWaiting } from "../../../core/waits/wait.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import type { Verdict } from "../../../durable/storage/runs/audit-rows.js";
import { type Content, type Html, html, number, renderSection } from "./html.js";
import { renderBadge } from "./status.js";
import type { View } from "./view.js";

const MOST_QUESTIONS = 20;

function renderFigures({ run, entries, signals }: View): Html {
  const replies = filterEntries(entries, "model");
  const modelTokens = run.usage.input + run.usage.output;
  const reused = filterEntries(entries, "step").filter((entry) => entry.reused).length;
  const elapsed = Date.parse(entries.at(-1)?.at ?? run.updatedAt) - Date.parse(run.createdAt);
  const figure = (anchor: string, label: string, value: Content, isAlert = false): Html =>
    html`<a href="#${anchor}"${isAlert && html` class="waiting"`}><small>${label}</small><strong>${value}</strong></a>`;
  return html`<div class="figures">
    ${figure("steps", "Steps done", [number(run.progress.completed.length), reused > 0 && html` <small>${number(reused)} reused</small>`])}
    ${figure("timeline", "Elapsed", formatDuration(elapsed))}
    ${figure("steps", "Model calls", [number(replies.length), replies.length > 0 && html` <small>${counted(modelTokens, "token")}</small>`])}
    ${signals && figure("warnings", "Warnings", number(signals.warnings.length), signals.warnings.length > 0)}
    ${figure("issues", "Open issues", number(run.openIssues.length), run.openIssues.length > 0)}
    ${figure("approvals", "Approvals", number(filterEntries(entries, "answer").length))}</div>`;
}

export function renderHeader(view: View, verdict: Verdict, reveal: boolean): Html {
  const { run, entries, trace } = view;
  const hasSecrets = Object.values(trace.spec.fields).some(({ sensitive }) => sensitive);
  const deploys = filterEntries(entries, "deploy").map(({ at }) => `Went on under changed code at ${formatTime(at)}`);
  const facts: Content[] = [
    html`Run <code>${run.id}</code>`,
    html`Tenant <code>${run.tenant}</code>`,
    `Started ${formatTime(run.createdAt)}`,
    run.rerunOf !== undefined && html`Rerun of <code>${run.rerunOf}</code>`,
    run.replacedBy !== undefined && html`Replaced by <code>${run.replacedBy}</code>`,
    run.usage.input > 0 &&
      `Tokens used: ${number(run.usage.input)} in${run.usage.cached ? ` (${number(run.usage.cached)} cached)` : ""}, ${number(run.usage.output)} out`,
    run.usage.cost !== undefined && `Cost: ${formatDollars(run.usage.cost)}`,
    run.offline && "Agents ran offline rules, not a model",
    hasSecrets && !reveal && "Sensitive values are masked",
    ...deploys,
  ];
  return html`<header><p class="brand">Baton run report</p>
    <div class="title"><h1>${run.workflow}</h1>${renderBadge(run.status)}
    <a href="#audit">${verdict.ok ? renderBadge("completed", "audit verified") : renderBadge("failed", "audit broken")}</a>
    ${hasSecrets && reveal && renderBadge("tolerated", "sensitive values revealed")}</div>
    <p class="facts">${facts.map((fact) => fact && html`<span>${fact}</span> `)}</p>${renderFigures(view)}</header>`;
}

export function renderNotices({ run, print, link }: View, verdict: Verdict): Content {
  const { error, waiting } = run;
  const broken = html`<div class="notice failed">${renderBadge("failed", "The audit does not verify")}
    <p>Entry ${verdict.brokenAt} was changed, removed or moved. Do not rely on this page from that entry on.</p></div>`;
  const questions = print.some(
    waiting,
    "question",
    ({ id, kind, step, question, shown, dueAt }) =>
      html`<div class="notice waiting">${renderBadge("waiting", `waiting for ${describeWaiting([{ kind, dueAt }])}`)} ${link(step)} ${isQuestion({ kind }) && html`<small>question <code>${id}</code></small>`}
        <p>${print.words(question)}</p>${print.fields(shown, `the question of ${step}`)}</div>`,
    MOST_QUESTIONS,
  )[0];
  const more = waiting.length - MOST_QUESTIONS;
  return [
    !verdict.ok && broken,
    error &&
      html`<div class="notice failed">${renderBadge("failed", error.code)} ${link(error.step)}<p>${print.words(error.message)}</p></div>`,
    questions,
    more > 0 && html`<p class="notice waiting"><code>baton show</code> lists ${counted(more, "more question")}.</p>`,
  ];
}

export function renderInputAndResult({ run, trace, entries, print }: View): Html {
  const input = print.fields(trace.input, "the run's input", entries[0]?.seq);
  const result = run.result
    ? print.fields(run.result, "the run's result", entries.at(-1)?.seq)
    : html`<p class="none">None: the run is ${run.status}.</p>`;
  return renderSection(
    "result",
    "Input and result",
    false,
    html`<div class="sides"><div><h3>Input</h3>${input}</div><div><h3>Result</h3>${result}</div></div>`,
  );
}

export function renderAudit({ entries, print }: View, { ok, head, brokenAt }: Verdict): Html {
  const count = counted(entries.length, "entry", "entries");
  const finding = ok
    ? html`${renderBadge("completed", "verified")} The hash chain over ${count} is intact.`
    : html`${renderBadge("failed", "broken")} The hash chain over ${count} breaks at entry ${brokenAt}.`;
  const body = html`<p>${finding}</p><dl><dt>head</dt><dd><pre>${head}</pre></dd><dt>entries</dt><dd><pre>${print.command}</pre></dd></dl>`;
  return renderSection("audit", "Audit", false, body);
}

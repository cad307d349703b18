// What waits for the user, oldest first.

import { WAIT_KINDS } from "../../../core/kinds.js";
import { isPlainObject } from "../../../core/values/copy.js";
import { describeAccepts } from "../../../core/waits/signers.js";
import type { InboxQuestion } from "../../../durable/runs/inbox.js";
import { type Content, type Html, html, shortened } from "../../insight/report/html.js";
import { maskQuestions } from "../questions.js";
import { type Call, linkTo } from "../route.js";
import { readPaging } from "../runs.js";
import { isOperator } from "../users.js";
import { renderKeys } from "./keys.js";
import { renderAge, renderEmpty, renderMain, renderPager, showPage } from "./page.js";
import { linkInQueue, loadQueue, QUESTION_KINDS, surveyQueue } from "./queue.js";
import { renderReceipt } from "./receipt.js";
import { formatGlance } from "./values.js";

const SOON_MS = 4 * 3_600_000;

export function renderQuestionFacts(
  call: Call,
  { kind, workflow, runId, role, askedAt }: InboxQuestion,
  run?: Html,
): Html {
  const forWhom = role === "*" ? "anyone" : (role ?? "operators");
  return html`<span class="tag">${WAIT_KINDS[kind].title}</span> <span>${workflow}</span> <span>Run ${run ?? html`<code>${runId}</code>`}</span> <span>For ${forWhom}</span>
    ${" "}<span>Asked ${renderAge(askedAt, call.records.connection.store.now())}</span>`;
}

export function renderDeadline({ records }: Call, { dueAt }: InboxQuestion): Content {
  if (!dueAt) return false;
  const now = records.connection.store.now();
  return html`<span class="badge ${Date.parse(dueAt) - now < SOON_MS ? "failed" : "waiting"}">Due ${renderAge(dueAt, now)}</span>`;
}

function renderItem(call: Call, question: InboxQuestion): Html {
  const { kind, shown, runId, id } = question;
  const glance = kind !== "conflict" && formatGlance(kind === "tool" && isPlainObject(shown.args) ? shown.args : shown);
  const notes = [glance, describeAccepts(question)].map((note) => note && html`<p class="glance">${note}</p>`);
  return html`<li><a href="${linkInQueue(call, [runId, id])}"><div><strong>${shortened(question.question, 200)}</strong>
    ${notes}<p class="facts">${renderQuestionFacts(call, question)}</p></div>
    ${renderDeadline(call, question)}</a></li>`;
}

function renderSelect({ http }: Call, name: string, label: string, options: [value: string, text: string][]): Html {
  return html`<div><label for="${name}">${label}</label><select id="${name}" name="${name}"><option value="">All</option>
    ${options.map(([value, text]) => html`<option value="${value}"${value === http.req.query(name) && html` selected`}>${text}</option>`)}</select></div>`;
}

function renderNothing(call: Call): Html {
  const { workflow, kind, cursor } = call.http.req.query();
  if (workflow || kind || cursor)
    return renderEmpty("Nothing waits here", html`<a href="${linkTo(call, "inbox")}">See all that waits for you</a>.`);
  const advice = isOperator(call.user)
    ? html`A question appears here as soon as a run asks it. <a href="${linkTo(call, "workflows")}">Start a run</a> to see one.`
    : "A question for one of your roles appears here as soon as it is asked.";
  return renderEmpty("Nothing waits for you", advice);
}

export async function showInbox(call: Call): Promise<Response> {
  const { questions: stored, cursor } = await loadQueue(call, readPaging(call));
  const questions = await maskQuestions(call, stored);
  const { length, workflows } = await surveyQueue(call);
  const body = renderMain(
    { title: "Inbox", about: `${length} for you, oldest first.` },
    await renderReceipt(call),
    html`<form class="filters queue" role="search">${renderSelect(
      call,
      "workflow",
      "Workflow",
      workflows.map((name) => [name, name]),
    )}
      ${renderSelect(call, "kind", "Kind", QUESTION_KINDS)}<button>Filter</button></form>`,
    // The list is there even when it is empty, so that a live page can keep the rows that it has shown.
    html`<section class="flush"><ol class="inbox">${questions.map((question) => renderItem(call, question))}</ol></section>`,
    questions.length === 0 && renderNothing(call),
    renderPager(call, cursor, "Oldest", "Newer"),
    renderKeys([
      ["J", "down"],
      ["K", "up"],
      ["Enter", "open"],
    ]),
  );
  return showPage(call, { title: "Inbox", section: "inbox", body, live: true });
}

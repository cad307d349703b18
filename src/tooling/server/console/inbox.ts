// What waits for the user, oldest first.

import { WAIT_KINDS } from "../../../core/kinds.js";
import { isPlainObject } from "../../../core/values/copy.js";
import type { InboxQuestion } from "../../../durable/runs/inbox.js";
import { type Content, type Html, html, shortened } from "../../insight/report/html.js";
import { loadUserInbox } from "../questions.js";
import { type Call, linkTo } from "../route.js";
import { isOperator } from "../users.js";
import { renderAge, renderEmpty, renderMain, renderPager, showPage } from "./page.js";
import { renderReceipt } from "./receipt.js";
import { formatLabel } from "./values.js";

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

/** A few short values, to tell apart questions that are worded alike. */
function formatGlance({ kind, shown }: InboxQuestion): string {
  if (kind === "conflict") return "";
  const values = kind === "tool" && isPlainObject(shown.args) ? shown.args : shown;
  const short = Object.entries(values).filter(([, value]) => ["string", "number", "bigint"].includes(typeof value));
  return short
    .slice(0, 3)
    .map(([key, value]) => `${formatLabel(key)}: ${shortened(String(value), 48)}`)
    .join(" · ");
}

function renderItem(call: Call, question: InboxQuestion): Html {
  const glance = formatGlance(question);
  return html`<li><a href="${linkTo(call, "inbox", question.runId, question.id)}"><div><strong>${shortened(question.question, 200)}</strong>
    ${glance && html`<p class="glance">${glance}</p>`}<p class="facts">${renderQuestionFacts(call, question)}</p></div>
    ${renderDeadline(call, question)}</a></li>`;
}

export async function showInbox(call: Call): Promise<Response> {
  const { questions, cursor } = await loadUserInbox(call);
  const advice = isOperator(call.user)
    ? html`A question appears here as soon as a run asks it. <a href="${linkTo(call, "workflows")}">Start a run</a> to see one.`
    : "A question for one of your roles appears here as soon as it is asked.";
  const body = renderMain(
    { title: "Inbox", about: "What waits for you, oldest first." },
    await renderReceipt(call),
    questions.length > 0
      ? html`<section class="flush"><ol class="inbox">${questions.map((question) => renderItem(call, question))}</ol></section>`
      : renderEmpty("Nothing waits for you", advice),
    renderPager(call, cursor, "Oldest", "Newer"),
  );
  return showPage(call, { title: "Inbox", section: "inbox", body, live: true });
}

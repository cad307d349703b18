// The list of runs, and one run as its report.

import { hashText } from "../../../core/values/parts.js";
import { loadKeys } from "../../../durable/effects/stored-ledger.js";
import { hasLiveOwner } from "../../../durable/execution/lease.js";
import { type Run, STATUSES } from "../../../durable/runs/run.js";
import { type Html, html, renderScroller } from "../../insight/report/html.js";
import { renderReportBody } from "../../insight/report/report.js";
import { renderBadge, STATUSES as WORDS } from "../../insight/report/status.js";
import type { Paging } from "../../insight/report/view.js";
import { hideBarred } from "../questions.js";
import { type Call, getParam, linkTo } from "../route.js";
import { listEffects, listRuns } from "../runs.js";
import { renderActions } from "./actions.js";
import { renderLineage } from "./lineage.js";
import { renderAge, renderButtonLink, renderEmpty, renderMain, renderPager, showPage, skipIfShown } from "./page.js";
import { renderReceipt } from "./receipt.js";

function renderFilters({ http, server }: Call): Html {
  const select = (name: string, label: string, options: [value: string, text: string][]): Html =>
    html`<div><label for="${name}">${label}</label><select id="${name}" name="${name}"><option value="">All</option>
      ${options.map(([value, text]) => html`<option value="${value}"${value === http.req.query(name) && html` selected`}>${text}</option>`)}</select></div>`;
  const workflows = [...server.workflows.keys()].map((name): [string, string] => [name, name]);
  const statuses = STATUSES.map((status): [string, string] => [status, WORDS[status].word]);
  return html`<form class="filters" role="search"><div><label for="search">Run ID</label>
    <input id="search" name="search" type="search" placeholder="Any part of an ID" value="${http.req.query("search")}"></div>
    ${select("workflow", "Workflow", workflows)}${select("status", "Status", statuses)}<button>Filter</button></form>`;
}

function renderRow(call: Call, { id, workflow, status, error, waiting, progress, createdAt, updatedAt }: Run): Html {
  const [step, ...others] = error ? [error.step] : [...progress.running, ...waiting.map((wait) => wait.step)];
  const now = Date.now();
  return html`<tr><th scope="row"><a class="link name" href="${linkTo(call, "runs", id)}">${id}</a></th><td>${workflow}</td>
    <td>${renderBadge(status)}</td><td class="wide"><code>${step}</code>${others.length > 0 && html` <small>and ${others.length} more</small>`}</td>
    <td class="wide">${renderAge(createdAt, now)}</td><td class="wide">${renderAge(updatedAt, now)}</td></tr>`;
}

export async function showRuns(call: Call): Promise<Response> {
  const { runs, cursor } = await listRuns(call);
  const head = html`<tr><th scope="col">Run</th><th scope="col">Workflow</th><th scope="col">Status</th>
    ${["At step", "Started", "Changed"].map((text) => html`<th scope="col" class="wide">${text}</th>`)}</tr>`;
  const table = html`<table class="table"><thead>${head}</thead><tbody>${runs.map((run) => renderRow(call, run))}</tbody></table>`;
  const empty = Object.values(call.http.req.query()).some(Boolean)
    ? renderEmpty("No run matches", html`Change the filters, or <a href="${linkTo(call, "runs")}">see all runs</a>.`)
    : renderEmpty(
        "No runs yet",
        html`<a href="${linkTo(call, "workflows")}">Choose a workflow</a> to start the first.`,
      );
  const body = renderMain(
    {
      title: "Runs",
      about: "Newest first.",
      actions: renderButtonLink("Start a run", linkTo(call, "workflows"), "primary"),
    },
    renderFilters(call),
    runs.length > 0 ? html`<section class="flush">${renderScroller("Runs", table)}</section>` : empty,
    renderPager(call, cursor, "Newest", "Older"),
  );
  return showPage(call, { title: "Runs", section: "runs", body, live: true });
}

function pageConversation(call: Call): Paging | undefined {
  const { cursor = "", whole } = call.http.req.query();
  if (whole) return undefined;
  return {
    before: /^[1-9]\d*$/.test(cursor) ? Number(cursor) : undefined,
    renderLinks: (older) => [
      html`<p class="about">This page has a part of a long conversation, with its steps. <a href="?whole=1">See the whole run</a>.</p>`,
      renderPager(call, older?.toString(), "Newest", "Earlier"),
    ],
  };
}

function renderWaysBack(call: Call, { workflow, rerunOf }: Run): Html {
  const link = (text: string, ...path: string[]): Html =>
    html`<a class="up" href="${linkTo(call, ...path)}">${text}</a> `;
  return html`<nav class="place" aria-label="Related"><p class="row">${link("All runs", "runs")}
    ${call.server.workflows.has(workflow) && link(`The workflow ${workflow}`, "workflows", workflow)}
    ${rerunOf !== undefined && link(`The original run ${rerunOf}`, "runs", rerunOf)}</p></nav>`;
}

export async function showRun(call: Call): Promise<Response> {
  const { records } = call;
  const record = await records.load(getParam(call, "id"));
  const { id, workflow, thread, epoch, seq, updatedAt } = record;
  const isOwned = hasLiveOwner(record);
  const run = await hideBarred(call, await records.view(record));
  // A large report is slow to draw, and most of a browser's requests find nothing new.
  const live = hashText(
    JSON.stringify([thread, epoch, seq, updatedAt, isOwned, run.progress.running, run.waiting.length]),
  );
  const shown = skipIfShown(call, live);
  if (shown) return shown;
  // The ledger takes a second reading of the audit, and adds nothing unless something has been undone.
  const { undone } = await loadKeys(records.connection.store, record.state);
  const effects = undone.size > 0 ? await listEffects(call, id) : [];
  const report = { run, entries: await records.audit(id), verdict: await records.verify(id), effects };
  const body = renderReportBody(
    { ...report, paging: pageConversation(call) },
    [html`<div class="row" id="actions">${renderActions(call, run, isOwned)}</div>`, await renderReceipt(call)],
    renderLineage(report.entries, call.http.req.query("why")),
  );
  return showPage(call, {
    title: `${workflow} · ${id}`,
    section: "runs",
    body: [renderWaysBack(call, run), body],
    live,
  });
}

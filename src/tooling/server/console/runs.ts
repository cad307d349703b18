// The list of runs, and one run as its report.

import { STEP_ERRORS } from "../../../core/errors.js";
import { MASK } from "../../../core/redaction/secrets.js";
import { shorten } from "../../../core/text/wording.js";
import type { Values } from "../../../core/values/copy.js";
import { hashText } from "../../../core/values/parts.js";
import { loadKeys } from "../../../durable/effects/stored-ledger.js";
import { hasLiveOwner } from "../../../durable/execution/lease.js";
import type { RunFilter } from "../../../durable/runs/filter.js";
import type { RunList } from "../../../durable/runs/repository.js";
import { hasLabels, type Run, type RunStatus } from "../../../durable/runs/run.js";
import { type Content, type Html, html, renderScroller } from "../../insight/report/html.js";
import { renderReportBody } from "../../insight/report/report.js";
import { renderBadge } from "../../insight/report/status.js";
import type { Paging } from "../../insight/report/view.js";
import { hideBarred, maskRun } from "../questions.js";
import { type Call, getParam, linkTo } from "../route.js";
import { listEffects, listRuns, readFilter, readPaging } from "../runs.js";
import { renderActions } from "./actions.js";
import { renderLineage } from "./lineage.js";
import { renderAge, renderButtonLink, renderEmpty, renderMain, renderPager, showPage, skipIfShown } from "./page.js";
import { renderReceipt } from "./receipt.js";
import { linkWithFilter, renderFilters } from "./run-filter.js";

const LONGEST_LINKED = 200;

function renderLabels(call: Call, { labels }: Run, filter: RunFilter = {}): Content {
  const tags = Object.entries(labels).map(([name, value]) => {
    const text = `${name}: ${shorten(String(value), 40)}`;
    if (String(value).includes(MASK) || String(value).length > LONGEST_LINKED)
      return html`<span class="tag">${text}</span>`;
    const address = linkWithFilter(call, "runs", { ...filter, labels: { ...filter.labels, [name]: value } });
    return html`<a class="tag" href="${address}">${text}</a>`;
  });
  return tags.length > 0 && html`<div class="labels">${tags}</div>`;
}

function renderRow(call: Call, run: Run, filter: RunFilter): Html {
  const { id, workflow, status, error, waiting, progress, createdAt, updatedAt } = run;
  const [step, ...others] = error ? [error.step] : [...progress.running, ...waiting.map((wait) => wait.step)];
  const now = Date.now();
  const remark = error ? STEP_ERRORS[error.code] : others.length > 0 && `and ${others.length} more`;
  return html`<tr><th scope="row"><a class="link name" href="${linkTo(call, "runs", id)}">${id}</a>${renderLabels(call, run, filter)}</th><td>${workflow}</td>
    <td>${renderBadge(status)}</td><td class="wide"><code>${step}</code>${remark && html` <small>${remark}</small>`}</td>
    <td class="wide">${renderAge(createdAt, now)}</td><td class="wide">${renderAge(updatedAt, now)}</td></tr>`;
}

/** Offered only on a filtered list, so that no slip reaches every run. */
function renderBulkActions(call: Call, filter: RunFilter, { runs, cursor }: RunList<Values>): Content {
  const mayHave = (...statuses: RunStatus[]): boolean =>
    runs.some(({ status }) => statuses.includes(status)) || (!!cursor && !filter.status);
  const link = (text: string, page: string, tone?: string): Html =>
    renderButtonLink(text, linkWithFilter(call, page, filter), tone);
  return (
    Object.values(filter).some(Boolean) && [
      mayHave("failed") && link("Resume all…", "resume-all"),
      mayHave("failed", "waiting", "queued", "running") && link("Cancel all…", "cancel-all", "danger"),
    ]
  );
}

export async function showRuns(call: Call): Promise<Response> {
  const [page, filter] = [await listRuns(call), readFilter(call)];
  const runs: Run[] = [];
  // A label can hold a copy of a sensitive value.
  for (const run of page.runs) runs.push(hasLabels(run) ? await maskRun(call, run) : run);
  const newer = await call.records.findNewer({ ...filter, ...readPaging(call) });
  const head = html`<tr><th scope="col">Run</th><th scope="col">Workflow</th><th scope="col">Status</th>
    ${["At step", "Started", "Changed"].map((text) => html`<th scope="col" class="wide">${text}</th>`)}</tr>`;
  const table = html`<table class="table"><thead>${head}</thead><tbody>${runs.map((run) => renderRow(call, run, filter))}</tbody></table>`;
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
      actions: [
        renderBulkActions(call, filter, page),
        renderButtonLink("Start a run", linkTo(call, "workflows"), "primary"),
      ],
    },
    renderFilters(call, filter),
    runs.length > 0 ? html`<section class="flush">${renderScroller("Runs", table)}</section>` : empty,
    renderPager(call, page.cursor, "Newest", "Older", ["Newer", newer]),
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
    [
      hasLabels(run) && renderLabels(call, await maskRun(call, run)),
      html`<div class="row" id="actions">${renderActions(call, run, isOwned)}</div>`,
      await renderReceipt(call),
    ],
    renderLineage(report.entries, call.http.req.query("why")),
  );
  return showPage(call, {
    title: `${workflow} · ${id}`,
    section: "runs",
    body: [renderWaysBack(call, run), body],
    live,
  });
}

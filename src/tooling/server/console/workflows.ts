// The served workflows: how many runs each has, its diagram, its fields, and how its steps fare.

import { getDefinition, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { fieldUses } from "../../../core/flow/field-uses.js";
import { listQualifiedSteps } from "../../../core/flow/spec.js";
import { counted, formatDollars, formatDuration } from "../../../core/text/wording.js";
import { loadAudit } from "../../../durable/audit/entries.js";
import { STATUSES } from "../../../durable/runs/run.js";
import { countRuns } from "../../../durable/storage/runs/run-rows.js";
import { type Content, type Html, html, number, renderScroller, renderSection } from "../../insight/report/html.js";
import { renderDiagram } from "../../insight/report/picture.js";
import { renderBadge, STATUSES as WORDS } from "../../insight/report/status.js";
import { StepStatistics } from "../../insight/step-statistics.js";
import { type Call, getParam, linkTo } from "../route.js";
import { findWorkflow } from "../runs.js";
import { renderButtonLink, renderMain, showPage } from "./page.js";
import { linkWithFilter } from "./run-filter.js";

/** The figures of steps come from the audits of this many of the newest runs. */
const RECENT_RUNS = 100;

async function renderCounts(call: Call, workflow: string): Promise<Html> {
  const counts = await countRuns(call.records.connection.store.driver, call.user.tenant, workflow);
  const badges = STATUSES.filter((status) => counts[status]).map((status) => {
    const address = linkWithFilter(call, "runs", { workflow, status });
    return html`<a href="${address}">${renderBadge(status, `${number(counts[status] ?? 0)} ${WORDS[status].word}`)}</a>`;
  });
  return html`<div class="counts">${badges.length > 0 ? badges : html`<span class="none">No runs yet</span>`}</div>`;
}

function describeSize({ spec }: WorkflowDefinition): string {
  const steps = listQualifiedSteps(spec.flow);
  return `${counted(steps.length, "step")} · ${counted(Object.keys(spec.fields).length, "field")}`;
}

export async function showWorkflows(call: Call): Promise<Response> {
  const cards: Html[] = [];
  for (const [name, { workflow }] of call.server.workflows) {
    const address = linkTo(call, "workflows", name);
    cards.push(html`<section><div><h2><a class="link" href="${address}">${name}</a></h2><small>${describeSize(getDefinition(workflow))}</small></div>
      ${await renderCounts(call, name)}<div class="row">${renderButtonLink(`Start ${name}`, `${address}/start`)}
      <a class="onward link" href="${address}">Diagram and steps</a></div></section>`);
  }
  const body = renderMain(
    { title: "Workflows", about: "What this server can run." },
    html`<div class="cards">${cards}</div>`,
  );
  return showPage(call, { title: "Workflows", section: "workflows", body });
}

function renderTable(label: string, head: string[], rows: Content[][], cellClass = ""): Html {
  const [first, ...rest] = head;
  const body = rows.map(
    ([name, ...cells]) =>
      html`<tr><th scope="row"><code>${name}</code></th>${cells.map((cell) => html`<td class="${cellClass}">${cell}</td>`)}</tr>`,
  );
  const table = html`<table class="table"><thead><tr><th scope="col">${first}</th>
    ${rest.map((text) => html`<th scope="col" class="${cellClass}">${text}</th>`)}</tr></thead><tbody>${body}</tbody></table>`;
  return renderScroller(label, table);
}

/** It leads to the runs that failed there, unless every one of them went on after all. */
async function renderFailures(
  call: Call,
  filter: { workflow: string; step: string },
  failures: number,
): Promise<Content> {
  if (failures === 0) return "0";
  if ((await call.records.list({ ...filter, limit: 1 })).runs.length === 0)
    return html`<strong class="failed" title="No run is stopped here">${number(failures)}</strong>`;
  const label = `${counted(failures, "failure")}: see the runs that failed at ${filter.step}`;
  return html`<a class="failed" href="${linkWithFilter(call, "runs", filter)}" aria-label="${label}">${number(failures)}</a>`;
}

async function renderSteps(call: Call, { spec }: WorkflowDefinition): Promise<Html> {
  const { records, user } = call;
  const { store } = records.connection;
  const recent = await store.rows({ tenant: user.tenant, workflow: spec.name, limit: RECENT_RUNS });
  const statistics = new StepStatistics(spec);
  for (const { thread } of recent) statistics.add(await loadAudit(store.driver, thread, false));
  const formatTime = (ms: number | undefined): string => (ms === undefined ? "–" : formatDuration(ms));
  const rows = statistics
    .list()
    .map(async ({ step, finished, failures, medianMs, slowestMs, usage }) => [
      step,
      number(finished),
      await renderFailures(call, { workflow: spec.name, step }, failures),
      ...[medianMs, slowestMs].map(formatTime),
      usage ? number(usage.input + usage.output) : "–",
      usage?.cost === undefined ? "–" : formatDollars(usage.cost),
    ]);
  const source = recent.length === 1 ? "the one run so far" : `the newest ${counted(recent.length, "run")}`;
  const about = recent.length > 0 ? `From ${source}. Failures count attempts.` : "Figures appear once it has run.";
  const head = ["Step", "Finished", "Failures", "Median", "Slowest", "Tokens", "Cost"];
  return renderSection("steps", "Steps", about, renderTable("Steps", head, await Promise.all(rows), "figure"));
}

function renderFields(definition: WorkflowDefinition): Html {
  const rows = fieldUses(definition).map(({ field, layer, sensitive, merge, writtenBy, readBy }) => [
    field,
    [layer, sensitive && "sensitive", merge && `merged by ${merge}`].filter(Boolean).join(", "),
    writtenBy.join(", "),
    readBy.join(", ") || "–",
  ]);
  return renderSection(
    "fields",
    "Fields",
    false,
    renderTable("Fields", ["Field", "Kind", "Written by", "Read by"], rows),
  );
}

export async function showWorkflow(call: Call): Promise<Response> {
  const definition = getDefinition(findWorkflow(call, getParam(call, "name")).workflow);
  const { name, flow } = definition.spec;
  const actions = [
    renderButtonLink("See its runs", linkWithFilter(call, "runs", { workflow: name })),
    renderButtonLink("Start a run", linkTo(call, "workflows", name, "start"), "primary"),
  ];
  const diagram = renderSection("flow", "Flow", false, renderScroller("Flow", renderDiagram(flow)));
  const body = renderMain(
    { title: name, up: ["Workflows", linkTo(call, "workflows")], about: describeSize(definition), actions },
    await renderCounts(call, name),
    html`<div class="pair">${diagram}${await renderSteps(call, definition)}</div>`,
    renderFields(definition),
  );
  return showPage(call, { title: name, section: "workflows", body });
}

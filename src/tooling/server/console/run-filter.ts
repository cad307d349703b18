// The filter of the list of runs: as a form, as an address and in words.
import { STEP_ERRORS } from "../../../core/errors.js";
import { type RunFilter, spellLabels } from "../../../durable/runs/filter.js";
import { STATUSES } from "../../../durable/runs/run.js";
import { type Content, type Html, html } from "../../insight/report/html.js";
import { STATUSES as WORDS } from "../../insight/report/status.js";
import { type Call, linkTo } from "../route.js";

export function linkWithFilter(call: Call, page: string, { labels, ...rest }: RunFilter): string {
  const given = Object.entries(rest).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  const query = new URLSearchParams([...given, ...spellLabels(labels).map((label) => ["label", label])] as [
    string,
    string,
  ][]);
  return linkTo(call, page) + (query.size > 0 ? `?${query}` : "");
}

/** One phrase for each condition. */
export function describeFilter({ workflow, status, step, code, labels, since, until, search }: RunFilter): Content {
  const phrases = [
    workflow && `Workflow: ${workflow}`,
    status && `Status: ${WORDS[status].word}`,
    step && `Failed at: ${step}`,
    code && `Error: ${STEP_ERRORS[code]}`,
    ...spellLabels(labels),
    since && `Started from ${since}`,
    until && `Started before ${until}`,
    search && `ID holds: ${search}`,
  ].filter(Boolean);
  return phrases.length > 0 ? phrases.map((phrase) => html`<span>${phrase}</span>`) : "Every run, with no filter.";
}

export function renderFilters({ server }: Call, filter: RunFilter): Html {
  const field = (id: string, label: string, control: Html): Html =>
    html`<div><label for="${id}">${label}</label>${control}</div>`;
  const select = (name: keyof RunFilter, label: string, options: [value: string, text: string][]): Html =>
    field(
      name,
      label,
      html`<select id="${name}" name="${name}"><option value="">All</option>
      ${options.map(([value, text]) => html`<option value="${value}"${value === filter[name] && html` selected`}>${text}</option>`)}</select>`,
    );
  const input = (name: string, label: string, example: string, value: unknown, id = name): Html =>
    field(
      id,
      label,
      html`<input id="${id}" name="${name}" type="search" placeholder="${example}" value="${String(value ?? "")}">`,
    );
  const { search, workflow, step, code, since, until } = filter;
  // A workflow that is not served here may still have runs.
  const workflows = [...new Set([...server.workflows.keys(), ...(workflow ? [workflow] : [])])];
  const labels = [...spellLabels(filter.labels), ""];
  const isOpen = labels.length > 1 || !!(step ?? code ?? since ?? until);
  return html`<form role="search"><div class="filters">${input("search", "Run ID", "Any part of an ID", search)}
    ${select(
      "workflow",
      "Workflow",
      workflows.map((name) => [name, name]),
    )}
    ${select(
      "status",
      "Status",
      STATUSES.map((status) => [status, WORDS[status].word]),
    )}<button>Filter</button></div>
    <details class="finer"${isOpen && html` open`}><summary>By label, error or time</summary><div class="filters">
    ${labels.map((label, at) => input("label", at > 0 ? "And label" : "Label", "name=value", label, `label-${at}`))}
    ${input("step", "Failed at step", "A step's name", step)}${select("code", "Error", Object.entries(STEP_ERRORS))}
    ${input("since", "Started from (UTC)", "2026-03-01 09:30", since)}${input("until", "Started before (UTC)", "2026-03-02", until)}</div></details></form>`;
}

// A run as one page, with no script and no use of the network.
import { createHash } from "node:crypto";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import type { Effect } from "../../../durable/effects/ledger.js";
import type { Run } from "../../../durable/runs/run.js";
import type { Verdict } from "../../../durable/storage/runs/audit-rows.js";
import { renderTimeline, renderTokens } from "./charts.js";
import { renderConversation } from "./conversation.js";
import { renderEvents } from "./events.js";
import { renderGrid } from "./grid.js";
import { type Content, Html, html } from "./html.js";
import { renderApprovals, renderDecisions, renderIssues, renderMerges } from "./notes.js";
import { renderAudit, renderHeader, renderInputAndResult, renderNotices } from "./overview.js";
import { renderPicture } from "./picture.js";
import { renderSteps } from "./steps.js";
import { STYLES } from "./styles.js";
import { renderUndos } from "./undos.js";
import { buildView, type Paging } from "./view.js";

export interface ReportOptions {
  run: Run;
  /** As stored: the report masks them itself. */
  entries: AuditEntry[];
  verdict: Verdict;
  /** They tell what another run has undone, which this run's audit does not. */
  effects?: Effect[];
  reveal?: boolean | undefined;
  paging?: Paging | undefined;
}

const SECTIONS = [
  "Flow",
  "Timeline",
  "Tokens",
  "Fields",
  "Result",
  "Decisions",
  "Issues",
  "Approvals",
  "Merges",
  "Steps",
  "Audit",
];

/** What the report and the console's page of a run share. `lead` comes before the first section, and `why` after the result. */
export function renderReportBody(
  { run, entries, verdict, effects = [], reveal = false, paging }: ReportOptions,
  lead?: Content,
  why?: Content,
): Html {
  const view = buildView(run, entries, reveal, effects, paging);
  const conversation = renderConversation(view);
  const sections = conversation ? ["Conversation", ...SECTIONS] : SECTIONS;
  return html`${renderHeader(view, verdict, reveal)}
    <nav aria-label="Sections">${sections.map((name) => html`<a href="#${name.toLowerCase()}">${name}</a> `)}</nav>
    <main id="main">${lead}${renderNotices(view, verdict)}${renderUndos(view)}${conversation}
      <div class="pair">${renderPicture(view)}<div class="stack">${renderTimeline(view)}${renderTokens(view)}</div></div>
      ${renderGrid(view)}${renderInputAndResult(view)}${why}
      <div class="pair">${renderDecisions(view)}${renderIssues(view)}${renderApprovals(view)}${renderEvents(view, entries)}${renderMerges(view)}</div>
      ${renderSteps(view)}${renderAudit(view, verdict)}
    </main>`;
}

export async function renderReport(options: ReportOptions): Promise<string> {
  const { run } = options;
  const styleHash = createHash("sha256").update(STYLES).digest("base64");
  const policy = `default-src 'none'; style-src 'sha256-${styleHash}'; base-uri 'none'; form-action 'none'`;
  const page = html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${new Html(policy)}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${run.workflow} · ${run.id} · Baton</title><style>${new Html(STYLES)}</style></head><body>
    ${renderReportBody(options)}</body></html>`;
  return `${page.markup}\n`;
}

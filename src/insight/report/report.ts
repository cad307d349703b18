// A run as one page, with no script and no use of the network.
import { createHash } from "node:crypto";
import type { AuditEntry } from "../../audit/entries.js";
import type { Run } from "../../runs/run.js";
import type { Verdict } from "../../storage/audit-rows.js";
import { grid } from "./grid.js";
import { Html, html } from "./html.js";
import { merges } from "./merges.js";
import { approvals, decisions, issues } from "./notes.js";
import { audit, header, inputAndResult, notices } from "./overview.js";
import { picture } from "./picture.js";
import { steps } from "./steps.js";
import { STYLES } from "./styles.js";
import { timeline } from "./timeline.js";
import { tokens } from "./tokens.js";
import { viewOf } from "./view.js";

export interface ReportOptions {
  run: Run;
  /** As stored: the report masks them itself. */
  entries: AuditEntry[];
  verdict: Verdict;
  reveal?: boolean | undefined;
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

export async function renderReport({ run, entries, verdict, reveal = false }: ReportOptions): Promise<string> {
  const view = viewOf(run, entries, reveal);
  const styleHash = createHash("sha256").update(STYLES).digest("base64");
  const policy = `default-src 'none'; style-src 'sha256-${styleHash}'; base-uri 'none'; form-action 'none'`;
  const page = html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${new Html(policy)}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${run.workflow} · ${run.id} · Baton</title><style>${new Html(STYLES)}</style></head><body>
    ${header(view, verdict, reveal)}
    <nav aria-label="Sections">${SECTIONS.map((name) => html`<a href="#${name.toLowerCase()}">${name}</a> `)}</nav>
    <main>${notices(view, verdict)}
      <div class="pair">${picture(view)}<div class="stack">${timeline(view)}${tokens(view)}</div></div>
      ${grid(view)}${inputAndResult(view)}
      <div class="pair">${decisions(view)}${issues(view)}${approvals(view)}${merges(view)}</div>
      ${steps(view)}${audit(view, verdict)}
    </main></body></html>`;
  return `${page.markup}\n`;
}

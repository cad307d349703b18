// The part of a run's page that tells why a field has its value.

import { BatonError } from "../../../core/errors.js";
import { findWriters, type WorkflowSpec } from "../../../core/flow/spec.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { type AuditEntry, listSpecs } from "../../../durable/audit/entries.js";
import { redactAudit } from "../../../durable/audit/redact.js";
import { buildTrees, type Line } from "../../insight/lineage/tree.js";
import { explainField } from "../../insight/lineage/why.js";
import { type Content, type Html, html, renderScroller, renderSection } from "../../insight/report/html.js";

export const LINEAGE_STYLES = `
#why form{margin-bottom:12px}#why select{width:auto;max-width:100%}#why p+p{margin-top:4px}#why .scroll{margin-top:12px}
.causes{list-style:none;font:12.5px/1.8 var(--mono);white-space:nowrap}.causes .remark{color:var(--soft);font-style:italic}
.causes .causes{margin-left:6px;padding-left:16px;border-left:1px solid var(--line)}
`;

function renderLines(lines: Line[]): Content {
  const items = lines.map(
    ({ text, isNote, children }) =>
      html`<li${isNote && html` class="remark"`}><bdi>${text}</bdi>${renderLines(children)}</li>`,
  );
  return items.length > 0 && html`<ul class="causes">${items}</ul>`;
}

function renderNames(names: string[]): Content {
  return names.length === 0 ? "none" : names.map((name, at) => html`${at > 0 && ", "}<code>${name}</code>`);
}

function renderExplanation(entries: AuditEntry[], field: string): Html {
  try {
    const { lineage, causes } = explainField(redactAudit(entries), field);
    return html`<p>Inputs that it depends on: ${renderNames(lineage.inputs)}</p>
      <p>Inputs that could not have mattered: ${renderNames(lineage.unused)}</p>
      ${renderScroller(`What ${field} depends on`, renderLines(buildTrees(causes)))}`;
  } catch (error) {
    if (!(error instanceof BatonError)) throw error;
    return html`<p class="none">${error.message}</p>`;
  }
}

/** A large run is slow to follow, so nothing is worked out until a field is chosen. */
export function renderLineage(entries: AuditEntry[], chosen: string | undefined): Content {
  const spec = listSpecs(entries).at(-1) as WorkflowSpec;
  const fields = new Set([...fieldNames(spec.result), ...findWriters(spec, spec.flow).keys()]);
  if (chosen) fields.add(chosen);
  if (fields.size === 0) return false;
  const options = [...fields].map(
    (field) => html`<option value="${field}"${field === chosen && html` selected`}>${field}</option>`,
  );
  const form = html`<form class="row" action="#why"><label for="why-field">Field</label>
    <select id="why-field" name="why">${options}</select><button>Explain</button></form>`;
  const about = "The steps, choices and answers behind a field's last value.";
  return renderSection("why", "Why", about, [form, !!chosen && renderExplanation(entries, chosen)]);
}

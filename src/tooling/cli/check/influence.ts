// What `check` says of the fields that must stay apart, and of untrusted text.

import type { WorkflowDefinition } from "../../../core/flow/definition.js";
import type { Independence } from "../../../core/flow/influence/independence.js";
import type { MarkedField } from "../../../core/flow/influence/untrusted.js";
import { quoted } from "../../../core/text/wording.js";
import { formatTable, oneLine, paragraphs } from "../layout.js";

/** Each is left out when the workflow has none. */
export interface Influences {
  independent?: Independence;
  untrusted?: MarkedField[];
}

export function listInfluences({ independent, marks }: WorkflowDefinition): Influences {
  return {
    ...(Object.keys(independent).length > 0 && { independent }),
    ...(marks.fields.length > 0 && { untrusted: marks.fields }),
  };
}

export function formatInfluences({ independent = {}, untrusted = [] }: Influences): string {
  const proofs = Object.entries(independent).map(([field, sources]) =>
    oneLine(`On no path can ${quoted(sources, "or")} reach "${field}".`),
  );
  const rows = untrusted.map(({ field, from, readBy }) => [field, from ?? "(declared)", readBy.join(", ") || "-"]);
  const table = rows.length > 0 && formatTable([["UNTRUSTED TEXT", "MARKED BY", "READ BY"], ...rows]);
  return paragraphs(proofs.join("\n"), table);
}

import type { Problem } from "../../../core/errors.js";
import { WORKFLOW, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { type FieldUse, fieldUses, type Warning, warningsOf } from "../../../core/flow/field-uses.js";
import type { Independence } from "../../../core/flow/influence/independence.js";
import type { MarkedField } from "../../../core/flow/influence/untrusted.js";
import { listQualifiedSteps } from "../../../core/flow/spec.js";
import { counted, quoted } from "../../../core/text/wording.js";
import { type BrokenWorkflow, type LoadedWorkflow, loadWorkflows, lookUpWorkflow } from "../../project/workflows.js";
import { type Call, EXIT, type Outcome } from "../call.js";
import { mermaidOf } from "../check/mermaid.js";
import { type Survey, surveyRuns } from "../check/unfinished.js";
import { formatTable, oneLine, paragraphs, section } from "../layout.js";
import { note } from "../terminal.js";

interface Checked extends Influences {
  id: string;
  name?: string;
  /** Why it does not load, in full. */
  error?: string;
  problems: Problem[];
  warnings: Warning[];
  fields: FieldUse[];
  /** The steps that have an undo, if any has. */
  undo?: { steps: string[]; onFailure: boolean };
  mermaid?: string;
}

function checked(entry: LoadedWorkflow | BrokenWorkflow, mermaid: boolean): Checked {
  const { id } = entry;
  if (entry.kind === "broken")
    return { id, error: entry.message, problems: entry.problems ?? [], warnings: [], fields: [] };
  const definition = entry.workflow[WORKFLOW];
  const fields = fieldUses(definition);
  const steps = listQualifiedSteps(definition.spec.flow).flatMap(([name, { undo }]) => (undo ? [name] : []));
  const undo = steps.length > 0 && { undo: { steps: [...new Set(steps)], onFailure: !!definition.onFailure } };
  const found = {
    id,
    name: definition.spec.name,
    problems: [],
    warnings: warningsOf(definition),
    fields,
    ...undo,
    ...listInfluences(definition),
  };
  return mermaid ? { ...found, mermaid: mermaidOf(definition.spec) } : found;
}

/** A list takes a line for each item, which keeps the table narrow. */
function rowsOf({ field, layer, sensitive, merge, writtenBy, readBy, dropped }: FieldUse): string[][] {
  const kind = [layer, ...(sensitive ? ["sensitive"] : []), ...(merge ? [merge] : [])];
  const columns = [[field], kind, writtenBy, readBy, dropped.length > 0 ? dropped : ["never"]];
  const height = Math.max(...columns.map(({ length }) => length));
  return Array.from({ length: height }, (_, at) => columns.map((column) => column[at] ?? (at === 0 ? "-" : "")));
}

const warningLines = ({ warnings }: Checked): string => warnings.map(({ message }) => `Warning: ${message}`).join("\n");

function workflowText(workflow: Checked): string {
  const { id, error, fields, undo } = workflow;
  if (error) return `✗ ${error}`;
  const uses = formatTable([["FIELD", "LAYER", "WRITTEN BY", "READ BY", "DROPPED"], ...fields.flatMap(rowsOf)]);
  const undos = undo && `${undo.onFailure ? "A failure" : "A rollback"} undoes: ${oneLine(undo.steps.join(", "))}`;
  return section(`✓ ${oneLine(id)}`, paragraphs(uses, formatInfluences(workflow), undos, warningLines(workflow)));
}

function surveyText({ unfinished, blocked }: Survey): string {
  if (blocked.length === 0) return `✓ ${counted(unfinished, "unfinished run")}, and none is blocked by this code.`;
  const lines = blocked.map(({ id, tenant, status, reason }) =>
    oneLine(`${id} (tenant ${tenant}, ${status}): ${reason}.`),
  );
  const heading = `✗ ${blocked.length} of ${counted(unfinished, "unfinished run")} cannot go on under this code:`;
  return section(heading, [...lines, "Finish them before you deploy, or move them afterwards with rerun."].join("\n"));
}

export default async function check(
  call: Call,
  { mermaid = false }: { mermaid?: boolean },
  name?: string,
): Promise<Outcome> {
  const one = name === undefined ? undefined : await lookUpWorkflow(call.project, name, { warn: note });
  const loaded = one ? [one] : await loadWorkflows(call.project);
  for (const { kind, id } of loaded) if (kind === "foreign") note(`Skipping "${id}", which is not a Baton workflow.`);
  const workflows = loaded.flatMap((entry) => (entry.kind === "foreign" ? [] : checked(entry, mermaid)));
  if (workflows.length === 0) note("There are no workflows to check. Add one with: npx baton new <name>");
  const only = one?.kind === "workflow" ? one.workflow.name : name;
  const survey = call.flags.db === undefined ? undefined : await surveyRuns(call, loaded, only);
  const ok = workflows.every(({ error }) => !error) && !survey?.blocked.length;

  function text(): string {
    if (!mermaid) return paragraphs(...workflows.map(workflowText), survey && surveyText(survey));
    // The diagrams alone go to standard output, ready for a file.
    const aside = paragraphs(
      ...workflows.map((each) => each.error ?? warningLines(each)),
      survey && surveyText(survey),
    );
    if (aside) note(aside);
    return paragraphs(...workflows.map((each) => each.mermaid));
  }
  return { data: { ok, workflows, ...survey }, text, status: ok ? EXIT.done : EXIT.failed };
}

// What `check` says of the fields that must stay apart, and of untrusted text.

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

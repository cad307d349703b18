// A user's way to the runs of their tenant, and to the audits by which their secrets are masked.

import { findStep, getDefinition, type WorkflowDefinition } from "../../core/flow/definition.js";
import { listQualifiedSteps } from "../../core/flow/spec.js";
import { checkOptions } from "../../core/options.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import { didYouMean, quoted } from "../../core/text/wording.js";
import { mapValues, type Values } from "../../core/values/copy.js";
import type { Runs } from "../../database.js";
import { type AuditEntry, loadAudit } from "../../durable/audit/entries.js";
import { hasSecrets } from "../../durable/audit/redact.js";
import { listVersions } from "../../durable/deploy/compatibility.js";
import { FILTER, listRules } from "../../durable/runs/actions.js";
import { actOnAll, type BulkActions, type BulkResult } from "../../durable/runs/bulk.js";
import { parseLabels, type RunFilter } from "../../durable/runs/filter.js";
import type { RunList, RunRepository } from "../../durable/runs/repository.js";
import type { Run, RunRecord } from "../../durable/runs/run.js";
import type { RunRow } from "../../durable/storage/runs/run-rows.js";
import { Refusal } from "./refusal.js";
import type { Call, ServedWorkflow } from "./route.js";

const LONGEST_PAGE = 500;

export function findWorkflow({ server }: Call, name: string): ServedWorkflow {
  const served = server.workflows.get(name);
  if (served) return served;
  const known = [...server.workflows.keys()];
  const hint = didYouMean(name, known) || ` It serves ${quoted(known)}.`;
  throw new Refusal("not_found", `This server has no workflow ${quoted([name])}.${hint}`);
}

/** The workflow with which a stored run can go on. */
export function findWorkflowOf({ server }: Call, { id, workflow }: RunRow): ServedWorkflow {
  const served = server.workflows.get(workflow);
  if (served) return served;
  const fault = `belongs to the workflow "${workflow}", which this server does not serve`;
  throw new Refusal("workflow_changed", `The run "${id}" ${fault}. Add it to the server's workflows.`);
}

/** A workflow's steps, with those of the workflows that it calls, each under the name that a caller gives it. */
export function listSteps(definition: WorkflowDefinition, kind?: StepDefinition["kind"]): Map<string, StepDefinition> {
  const names = listQualifiedSteps(definition.spec.flow).filter(([, step]) => (kind ?? step.kind) === step.kind);
  return new Map(names.map(([name]) => [name, findStep(definition, name) as StepDefinition]));
}

export async function openRunsOf(call: Call, id: string): Promise<Runs> {
  return findWorkflowOf(call, await call.records.load(id)).open(call.user.tenant);
}

/** Today's code, where it is served, knows best what is read-only and what has an undo. */
export function listServedVersions({ server }: Call, workflow: string): WorkflowDefinition[] {
  const served = server.workflows.get(workflow);
  return served ? listVersions(getDefinition(served.workflow)) : [];
}

export async function listEffects(call: Call, id: string): ReturnType<RunRepository["effects"]> {
  return call.records.effects(id, listServedVersions(call, (await call.records.load(id)).workflow));
}

/** A run's audit without its values, which is quick to read. */
export function loadOutline({ records }: Call, { thread }: RunRecord): Promise<AuditEntry[]> {
  return loadAudit(records.connection.store.driver, thread, false);
}

/** A run's audit, if it has secrets to mask. Most have none, and that shows without reading a value. */
export async function loadSecretAudit(call: Call, id: string): Promise<AuditEntry[] | undefined> {
  return hasSecrets(await loadOutline(call, await call.records.load(id))) ? call.records.audit(id) : undefined;
}

export function readPaging({ http }: Call): { limit?: number; cursor: string | undefined } {
  const { limit, cursor } = http.req.query();
  if (!limit) return { cursor };
  if (/^[1-9]\d*$/.test(limit) && Number(limit) <= LONGEST_PAGE) return { limit: Number(limit), cursor };
  throw new Refusal("invalid_input", `"limit" is ${quoted([limit])}. Give a whole number from 1 to ${LONGEST_PAGE}.`);
}

/** The filter in the request's query. Each `label` there is `name=value`. */
export function readFilter({ http }: Call): RunFilter {
  const given = mapValues(FILTER, (_, name) => http.req.query(name)?.trim() || undefined);
  if (given.labels) throw new Refusal("invalid_input", 'There is no "labels" in a query. Repeat label=name=value.');
  const filter = { ...given, labels: parseLabels(http.req.queries("label")?.flatMap((pair) => pair.trim() || [])) };
  checkOptions("list", filter, listRules(FILTER));
  return filter;
}

/** The page of runs that the request's query asks for, unmasked. */
export function listRuns(call: Call): Promise<RunList<Values>> {
  return call.records.list({ ...readPaging(call), ...readFilter(call) });
}

export function actOnRuns(
  call: Call,
  action: keyof BulkActions,
  filter: RunFilter,
  before?: number,
): Promise<BulkResult> {
  const { records, user } = call;
  checkOptions(action, filter, listRules(FILTER));
  const opened = new Map<string, Promise<Runs>>();
  async function resume(run: RunRow): Promise<Run> {
    const runs = opened.get(run.workflow) ?? findWorkflowOf(call, run).open(user.tenant);
    opened.set(run.workflow, runs);
    return (await runs).resume(run.id, { wait: false });
  }
  return actOnAll(
    action,
    { records, before, act: action === "resumeAll" ? resume : ({ id }) => records.stop(id) },
    filter,
  );
}

// Finds a step's results in past runs, one run at a time.

import { qualifyName } from "../../../core/flow/paths.js";
import { RunSecrets } from "../../../core/redaction/run-secrets.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import type { Values } from "../../../core/values/copy.js";
import { type AuditEntry, type EntryOf, filterEntries, loadAudit } from "../../../durable/audit/entries.js";
import { readAt } from "../../../durable/audit/past-reads.js";
import { listSecretRecords } from "../../../durable/audit/redactor.js";
import { Replay } from "../../../durable/audit/replay.js";
import type { Visit } from "../../../durable/audit/scope.js";
import type { RunRepository } from "../../../durable/runs/repository.js";
import type { RunRecord } from "../../../durable/runs/run.js";
import type { Subject } from "./subject.js";

const NEWEST = 100;
const PAGE = 50;

/** One result of the step: of one run, round or item. */
export interface Case {
  /** Its place among all cases. */
  index: number;
  runId: string;
  visit: Visit;
  /** What the step itself gave, before any reviewer's edit. */
  result: EntryOf<"step">;
  /** The values of today's reads, withheld ones too. */
  held: Values;
  secrets: RunSecrets;
  /** The step's entries here, and in each earlier run whose work a rerun took over. */
  loadEntries(): Promise<AuditEntry[][]>;
}

interface PastRun {
  audit: AuditEntry[];
  /** The run that this is a rerun of, unless that has been erased. */
  loadEarlier(): Promise<PastRun | undefined>;
}

export interface Selection {
  /** The runs to take, in place of the newest. */
  ids?: readonly string[] | undefined;
  /** How many runs to take. Without `ids`, the 100 newest by default. */
  limit?: number | undefined;
}

async function* selectRuns(
  records: RunRepository,
  workflow: string,
  { ids, limit }: Selection,
): AsyncGenerator<RunRecord> {
  if (ids) {
    const wanted = [...new Set(ids)];
    // A wrong id is refused before any tokens are spent.
    for (const id of wanted) await records.load(id);
    for (const id of wanted.slice(0, limit)) yield await records.load(id);
    return;
  }
  const { tenant, connection } = records;
  let before: number | undefined;
  for (let left = limit ?? NEWEST; left > 0; left -= PAGE) {
    const page = await connection.store.list({ tenant, workflow, before, limit: Math.min(left, PAGE) });
    yield* page;
    if (page.length < PAGE) return;
    before = page.at(-1)?.thread;
  }
}

async function loadRun(records: RunRepository, { thread, state: { rerun } }: RunRecord): Promise<PastRun> {
  const { store } = records.connection;
  async function load(): Promise<PastRun | undefined> {
    const earlier = rerun && (await store.get(records.tenant, rerun.id));
    return earlier && earlier.thread === rerun?.thread ? loadRun(records, earlier) : undefined;
  }
  let loading: ReturnType<typeof load> | undefined;
  return { audit: await loadAudit(store.driver, thread, true), loadEarlier: () => (loading ??= load()) };
}

async function loadEntries(run: PastRun, path: string, own: AuditEntry[]): Promise<AuditEntry[][]> {
  const earlier = await run.loadEarlier();
  if (!earlier) return [own];
  const { reusedFrom } = filterEntries(own, "step").at(-1) ?? {};
  // An item may have stood elsewhere in its list.
  const source = reusedFrom === undefined ? path : earlier.audit.find(({ seq }) => seq === reusedFrom)?.step;
  const entries = earlier.audit.filter(({ step }) => step === source);
  // A rerun reuses a finished step, or goes on with the calls of an unfinished one.
  const isTakenOver = reusedFrom !== undefined || filterEntries(entries, "step").length === 0;
  return source && isTakenOver ? [own, ...(await loadEntries(earlier, source, entries))] : [own];
}

export async function* listCases(records: RunRepository, subject: Subject, selection: Selection): AsyncGenerator<Case> {
  const { root, name, step } = subject;
  const reads = fieldNames([...step.reads, ...step.refs]);
  let index = 0;
  for await (const record of selectRuns(records, root.spec.name, selection)) {
    const run = await loadRun(records, record);
    const secrets = new RunSecrets(async () => listSecretRecords(root, run.audit));
    for (const visit of new Replay(run.audit).visits) {
      const { path, result, entries } = visit;
      if (result && qualifyName(path) === name) {
        const given: Values = { ...result.input, ...result.refs, tenant: records.tenant };
        const held = reads.map((read) => [read, Object.hasOwn(given, read) ? given[read] : readAt(visit, read)]);
        yield {
          index: index++,
          runId: record.id,
          visit,
          result,
          held: Object.fromEntries(held),
          secrets,
          loadEntries: () => loadEntries(run, path, entries),
        };
      }
    }
  }
}

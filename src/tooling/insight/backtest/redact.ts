// A backtest, fit to show.

import type { WorkflowSpec } from "../../../core/flow/spec.js";
import type { Values } from "../../../core/values/copy.js";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { redactAudit } from "../../../durable/audit/redact.js";
import type { Backtest } from "./backtest.js";

type Finding = Backtest["changed" | "failed"][number];

function toEntry({ step, ...finding }: Finding): Values {
  if ("message" in finding) return { kind: "error", step, message: finding.message };
  return { kind: "step", step, input: { [finding.field]: finding.was }, output: { [finding.field]: finding.now } };
}

function fromEntry(finding: Finding, entry: AuditEntry): Finding {
  if ("message" in finding) return { ...finding, message: "message" in entry ? entry.message : "" };
  return { ...finding, was: entry.input?.[finding.field], now: entry.output?.[finding.field] };
}

/** Each finding is masked as one more entry in its run's audit, after a deploy of today's `spec`. */
export async function redactBacktest(
  backtest: Backtest,
  spec: WorkflowSpec,
  loadAudit: (runId: string) => Promise<AuditEntry[]>,
): Promise<Backtest> {
  const byRun = new Map<string, Finding[]>();
  for (const finding of [...backtest.changed, ...backtest.failed])
    if (!byRun.get(finding.runId)?.push(finding)) byRun.set(finding.runId, [finding]);
  const masked = new Map<Finding, Finding>();
  for (const [runId, findings] of byRun) {
    const added = [{ kind: "deploy", shape: spec }, ...findings.map(toEntry)] as unknown as AuditEntry[];
    const entries = redactAudit([...(await loadAudit(runId)), ...added]).slice(-findings.length);
    for (const [at, finding] of findings.entries()) masked.set(finding, fromEntry(finding, entries[at] as AuditEntry));
  }
  const mask = <F extends Finding>(finding: F): F => masked.get(finding) as F;
  return { ...backtest, changed: backtest.changed.map(mask), failed: backtest.failed.map(mask) };
}

import { formatTime } from "../../../core/text/wording.js";
import { toShownJson } from "../../../core/values/json.js";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { describeEntry } from "../../../durable/audit/entry-kinds.js";
import { redactAudit } from "../../../durable/audit/redact.js";
import { watchRun } from "../../../durable/runs/watch.js";
import type { Verdict } from "../../../durable/storage/runs/audit-rows.js";
import type { Call } from "../call.js";
import { EXIT, type Outcome } from "../call.js";
import { indentText, oneLine } from "../layout.js";
import { withRecords } from "../records.js";
import { print } from "../terminal.js";

const LONGEST_VALUE = 80;

function entryText(entry: AuditEntry): string {
  const { seq, at, kind, step, input = {}, output = {} } = entry;
  const values = (side: string, fields: object): string[] =>
    Object.entries(fields).map(
      ([name, value]) =>
        `${side} ${oneLine(name)}: ${oneLine(JSON.stringify(toShownJson(value)) ?? "", LONGEST_VALUE)}`,
    );
  const heading = `${String(seq).padStart(3)}  ${formatTime(at)}  ${kind.padEnd(8)}  ${oneLine([step, describeEntry(entry)].filter(Boolean).join(" "))}`;
  return [
    heading,
    ...[...values("in ", input), ...values("out", output)].map((line) => indentText(line, "       ")),
  ].join("\n");
}

function verdictText({ ok, head, brokenAt }: Verdict): string {
  if (ok) return `The audit is intact. Its head, to keep elsewhere and give to --head later:\n  ${head}`;
  const place = brokenAt === undefined ? "" : ` at entry ${brokenAt}`;
  return `The audit is broken${place}: something was changed, removed or reordered. Restore the database from a backup.`;
}

type Flags = { follow?: boolean; verify?: boolean; head?: string };

export default function audit(call: Call, flags: Flags, id: string): Promise<Outcome> {
  return withRecords(call, async (records) => {
    if (flags.verify || flags.head) {
      const verdict = await records.verify(id, { head: flags.head });
      return { data: verdict, text: () => verdictText(verdict), status: verdict.ok ? EXIT.done : EXIT.failed };
    }
    // Masking an entry takes the whole audit.
    const read = async (): Promise<AuditEntry[]> => {
      const stored = await records.audit(id);
      return call.flags.reveal ? stored : redactAudit(stored);
    };
    let printed = 0;
    for await (const { seq } of flags.follow ? watchRun(records, id) : []) {
      if (call.flags.json || seq <= printed) continue;
      const entries = await read();
      for (const entry of entries.slice(printed)) print(`${entryText(entry)}\n`);
      printed = entries.length;
    }
    const entries = await read();
    return { data: toShownJson(entries), text: () => entries.slice(printed).map(entryText).join("\n") };
  });
}

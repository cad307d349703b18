import { chmodSync, existsSync, mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { errorMessage, invalidInput } from "../../../core/errors.js";
import { renderReport } from "../../insight/report/report.js";
import type { Call, Outcome } from "../call.js";
import { withRecords } from "../records.js";

export default async function report(call: Call, flags: { out?: string }, id: string): Promise<Outcome> {
  const out = flags.out ?? `${id.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(0, 60)}.html`;
  if ([out, call.address].every((path) => existsSync(path)) && realpathSync(out) === realpathSync(call.address))
    throw invalidInput(`"${out}" is the database. Give --out another file.`);
  const stored = await withRecords(call, async (records) => ({
    run: await records.get(id),
    entries: await records.audit(id),
    verdict: await records.verify(id),
    effects: await records.effects(id),
  }));
  const { reveal = false } = call.flags;
  const page = await renderReport({ ...stored, reveal });
  try {
    mkdirSync(dirname(out), { recursive: true, mode: reveal ? 0o700 : 0o777 });
    // The run's masked report has the same name, and others may read that one.
    if (reveal && statSync(out, { throwIfNoEntry: false })?.isFile()) chmodSync(out, 0o600);
    writeFileSync(out, page, { mode: reveal ? 0o600 : 0o666 });
  } catch (error) {
    throw invalidInput(`"${out}" cannot be written: ${errorMessage(error)}. Give --out another file.`);
  }
  return { data: { out: resolve(out) }, text: () => `Wrote ${resolve(out)}` };
}

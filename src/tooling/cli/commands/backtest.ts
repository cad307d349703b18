import { defaultModel } from "../../../agents/models/choose.js";
import { BatonError, invalidInput } from "../../../core/errors.js";
import { WORKFLOW } from "../../../core/flow/definition.js";
import type { Model } from "../../../core/model.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { counted, didYouMean, quoted } from "../../../core/text/wording.js";
import { toShownJson } from "../../../core/values/json.js";
import type { Runs } from "../../../database.js";
import { ablate } from "../../insight/backtest/ablate.js";
import { type Backtest, type BacktestOptions, identifyCase } from "../../insight/backtest/backtest.js";
import { redactBacktest } from "../../insight/backtest/redact.js";
import { findSubject, type Subject } from "../../insight/backtest/subject.js";
import { findWorkflow, importOpenDatabase } from "../../project/workflows.js";
import { formatAblation, formatBacktest } from "../backtest-view.js";
import type { Call } from "../call.js";
import { EXIT, type Outcome } from "../call.js";
import { oneLine } from "../layout.js";
import { explainMissingDatabase } from "../records.js";
import { note } from "../terminal.js";

const PROGRESS_EVERY_MS = 1000;

interface Flags {
  id?: string[];
  limit?: number;
  model?: string;
  without?: string[];
  ignore?: string[];
  runCode?: boolean;
  maxChanged?: number;
  ablate?: boolean;
}

async function createModel(name: string | undefined): Promise<Model | undefined> {
  if (name === undefined || name === "offline") return name;
  const model = await defaultModel(name);
  if (!model) throw invalidInput(`--model ${name} needs a key. Set OPENAI_API_KEY, or give --model offline.`);
  return model;
}

function checkFlags({ name, step }: Subject, flags: Flags): void {
  if (flags.ablate && step.kind !== "agent")
    throw invalidInput(`--ablate is for agents, and "${name}" is not one. Withhold a read with --without.`);
  const writes = fieldNames(step.writes);
  for (const field of (flags.ignore ?? []).filter((each) => !writes.includes(each))) {
    const hint = didYouMean(field, writes) || ` It writes ${quoted(writes)}.`;
    throw invalidInput(`Step "${name}" does not write "${field}", so that cannot be ignored.${hint}`);
  }
}

function runWithProgress(runs: Runs, step: string, options: BacktestOptions): Promise<Backtest> {
  note(`Backtesting ${oneLine(step)}${options.without ? ` without ${quoted(options.without)}` : ""}`);
  let [cases, shownAt] = [0, performance.now()];
  return runs.backtest(step, {
    ...options,
    onCase(event) {
      options.onCase?.(event);
      cases += 1;
      if (performance.now() - shownAt < PROGRESS_EVERY_MS) return;
      shownAt = performance.now();
      note(`… ${counted(cases, "case")}, the last in ${oneLine(event.runId)}`);
    },
  });
}

function dropIgnored(backtest: Backtest, ignored: string[]): Backtest {
  const changed = backtest.changed.filter(({ field }) => !ignored.includes(field));
  const differing = new Set([...changed, ...backtest.failed].map(identifyCase));
  return { ...backtest, same: backtest.cases - differing.size, changed };
}

/** Why the gate stays shut. A case that diverged has changed; any other failure leaves its answer unknown. */
function checkGate({ cases, same, failed }: Backtest, max: number): string | undefined {
  const unknown = failed.filter(({ code }) => code !== "diverged").length;
  if (cases === 0) return "There was no case to compare, so --max-changed cannot pass.";
  if (unknown > 0) return `${counted(unknown, "case")} failed, so --max-changed cannot pass.`;
  if (cases - same > max) return `${counted(cases - same, "case")} changed or diverged, and --max-changed is ${max}.`;
  return undefined;
}

export default async function backtest(call: Call, flags: Flags, name: string, wanted: string): Promise<Outcome> {
  const { workflow, settings } = await findWorkflow(call.project, name, { warn: note });
  const subject = findSubject(workflow[WORKFLOW], wanted, flags);
  checkFlags(subject, flags);
  const { id: ids, limit, without, runCode, ignore = [], maxChanged } = flags;
  const options = { ids, limit, without, runCode, model: await createModel(flags.model) };
  const absent = explainMissingDatabase(call);
  if (absent) throw new BatonError("not_found", absent);

  const db = await (await importOpenDatabase(workflow))(call.address);
  try {
    const runs: Runs = db.tenant(call.tenant).runs(workflow as never, settings);
    let first: Backtest | undefined;
    const run = async (more?: BacktestOptions): Promise<Backtest> => {
      const pass = await runWithProgress(runs, subject.name, { ...options, ...more });
      first ??= pass;
      return dropIgnored(pass, ignore);
    };
    const { reads, refs, conversation } = subject.step;
    const declared = fieldNames([...reads, ...refs]).filter((read) => read !== conversation?.field);
    const ablated = flags.ablate ? await ablate(declared, run) : undefined;
    const found = ablated?.baseline ?? (await run());
    // Masking needs the ignored fields too, since another field may hold a copy of a sensitive one.
    const shown = call.flags.reveal
      ? found
      : dropIgnored(await redactBacktest(first ?? found, subject.root.spec, runs.audit), ignore);
    const ablation = ablated && { ...ablated, baseline: shown };
    const refusal = maxChanged === undefined ? undefined : checkGate(found, maxChanged);
    if (refusal) note(refusal);
    return {
      data: toShownJson(ablation ?? shown),
      text: () => (ablation ? formatAblation(ablation) : formatBacktest(shown)),
      status: refusal ? EXIT.failed : EXIT.done,
    };
  } finally {
    await db.close();
  }
}

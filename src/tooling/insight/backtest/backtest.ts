// Runs today's code for one step on what past runs held, and compares its output with theirs.

import { z } from "zod";
import { isConversation } from "../../../core/conversation/field.js";
import type { Message } from "../../../core/conversation/messages.js";
import { BatonError } from "../../../core/errors.js";
import { MODEL, type Model, PRICES } from "../../../core/model.js";
import { COUNT, checkOptions, FLAG, FUNCTION, type Rules } from "../../../core/options.js";
import { fieldNames } from "../../../core/state/field-refs.js";
import { describeInputs } from "../../../core/steps/inputs.js";
import type { Prices } from "../../../core/steps/recorder.js";
import { addTokens, type TokenUse } from "../../../core/steps/recorder.js";
import { parseContext } from "../../../core/steps/runtime.js";
import { fingerprint } from "../../../core/values/codec.js";
import { copy, pick, type Values } from "../../../core/values/copy.js";
import { countTokens } from "../../../core/values/tokens.js";
import type { RunSetup } from "../../../durable/execution/own-run.js";
import { ENGINE } from "../../../langgraph/internals.js";
import { type Case, listCases, type Selection } from "./cases.js";
import { runCase } from "./run-case.js";
import { findSubject, type Subject } from "./subject.js";

const CASES_AT_ONCE = 4;

export interface Backtest {
  cases: number;
  /** The cases in which no field changed, and nothing failed. */
  same: number;
  usage: TokenUse;
  /** One for each field that differs. `step` is a path, such as `perVendor[3]/extract`. */
  changed: { runId: string; step: string; field: string; was: unknown; now: unknown }[];
  /** `code` is a step's error code, or `"diverged"`. */
  failed: { runId: string; step: string; code: string; message: string }[];
}

export interface CaseEvent {
  runId: string;
  step: string;
  outcome: "same" | "changed" | "failed";
  /** An estimate of what the reads in `without` would have added to one request. */
  withheldTokens: number;
}

export interface BacktestOptions extends Selection {
  /** Wins over the step's own model too. */
  model?: Model | undefined;
  /** Laid over those that `runs` was given. */
  prices?: Prices | undefined;
  /** Reads to withhold. */
  without?: readonly string[] | undefined;
  /** Compares the two values of one field, in place of deep equality. */
  same?(was: unknown, now: unknown, field: string): boolean | Promise<boolean>;
  /** Allows a code step, which may have effects. */
  runCode?: boolean | undefined;
  /** Hears of each case as it ends. */
  onCase?(event: CaseEvent): void;
}

const OPTIONS: Rules<BacktestOptions> = {
  ids: z.array(z.string()).describe("a list of run ids"),
  limit: COUNT,
  model: MODEL,
  prices: PRICES,
  without: z.array(z.string()).describe("a list of the step's reads"),
  same: FUNCTION,
  runCode: FLAG,
  onCase: FUNCTION,
};

/** A model makes up new ids for its calls each time. */
function dropCallIds(messages: Message[]): unknown[] {
  return messages.map(({ toolCallId: _, toolCalls, ...said }) => ({
    ...said,
    ...(toolCalls && { toolCalls: toolCalls.map(({ name, args }) => ({ name, args })) }),
  }));
}

export function identifyCase({ runId, step }: { runId: string; step: string }): string {
  return JSON.stringify([runId, step]);
}

function isDeepEqual(was: unknown, now: unknown): boolean {
  return fingerprint(was) === fingerprint(now);
}

async function listChanges(
  { definition }: Subject,
  { runId, visit, result }: Case,
  output: Values,
  same: NonNullable<BacktestOptions["same"]>,
): Promise<Backtest["changed"]> {
  const changes: Backtest["changed"] = [];
  for (const field of Object.keys({ ...result.output, ...output })) {
    const [was, now] = [result.output[field], output[field]].map((value) =>
      copy(value && isConversation(definition.fields, field) ? dropCallIds(value as Message[]) : value),
    );
    try {
      if (!(await same(was, now, field))) changes.push({ runId, step: visit.path, field, was, now });
    } catch (cause) {
      const place = `"${field}" of "${visit.path}" in the run "${runId}"`;
      const fix = "It is given each field that the step writes, and undefined for one that was left out.";
      throw new BatonError("invalid_input", `The "same" function threw on ${place}. ${fix}`, { cause });
    }
  }
  return changes;
}

function countWithheld({ step, without }: Subject, { held }: Case): number {
  const present = without.filter((name) => held[name] !== undefined);
  const refs = fieldNames(step.refs).filter((name) => present.includes(name));
  return present.length > 0 ? countTokens(describeInputs({ values: pick(held, present), refs: pick(held, refs) })) : 0;
}

export async function backtest(setup: RunSetup, name: string, options: BacktestOptions = {}): Promise<Backtest> {
  checkOptions("backtest", options, OPTIONS);
  const subject = findSubject(setup.definition, name, options);
  const context = await parseContext(subject.definition.contextSchema, setup.context);
  const runtime = {
    engine: ENGINE,
    tenant: setup.records.tenant,
    model: setup.model,
    prices: { ...setup.prices, ...options.prices },
    context,
  };
  const totals = { cases: 0, same: 0, usage: { input: 0, output: 0 } };
  const found: ({ index: number } & Pick<Backtest, "changed" | "failed">)[] = [];

  // The workers share one list, which loads a run only when a case is wanted. A worker that throws closes it.
  const cases = listCases(setup.records, subject, options);
  async function work(): Promise<void> {
    for await (const past of cases) {
      const place = { runId: past.runId, step: past.visit.path };
      const now = await runCase(subject, past, runtime, options.model);
      const failed = now.failure ? [{ ...place, ...now.failure }] : [];
      const changed = now.failure ? [] : await listChanges(subject, past, now.output, options.same ?? isDeepEqual);
      const outcome = now.failure ? "failed" : changed.length > 0 ? "changed" : "same";
      totals.cases += 1;
      if (now.tokens) totals.usage = addTokens(totals.usage, now.tokens);
      if (outcome === "same") totals.same += 1;
      else found.push({ index: past.index, changed, failed });
      options.onCase?.({ ...place, outcome, withheldTokens: countWithheld(subject, past) });
    }
  }
  const workers = Array.from({ length: CASES_AT_ONCE }, work);
  await Promise.allSettled(workers);
  await Promise.all(workers);

  found.sort((one, other) => one.index - other.index);
  return { ...totals, changed: found.flatMap(({ changed }) => changed), failed: found.flatMap(({ failed }) => failed) };
}

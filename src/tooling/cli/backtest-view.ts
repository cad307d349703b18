// A backtest and an ablation, for a person to read.

import { addTokens, type TokenUse } from "../../core/steps/recorder.js";
import { counted, formatDollars, quoted } from "../../core/text/wording.js";
import { toShownJson } from "../../core/values/json.js";
import type { Ablation } from "../insight/backtest/ablate.js";
import type { Backtest } from "../insight/backtest/backtest.js";
import { formatTable, oneLine, paragraphs, section } from "./layout.js";

const MOST_ROWS = 50;
const LONGEST_CELL = 60;

const figure = (count: number): string => count.toLocaleString("en-US");

/** Two long values are shown from just before their first difference. */
function formatPair(was: unknown, now: unknown): string[] {
  const texts = [was, now].map((value) =>
    value === undefined ? "(none)" : (JSON.stringify(toShownJson(value)) ?? ""),
  );
  const [one = "", other = ""] = texts;
  let shared = 0;
  while (shared < one.length && one[shared] === other[shared]) shared += 1;
  const start = one !== other && shared > LONGEST_CELL - 20 ? shared - 20 : 0;
  return texts.map((text) => (start > 0 ? "…" : "") + oneLine(text.slice(start), LONGEST_CELL));
}

function formatRows<T>(headings: string[], items: T[], toRow: (item: T) => string[]): string {
  if (items.length === 0) return "";
  const table = formatTable([headings, ...items.slice(0, MOST_ROWS).map(toRow)]);
  return items.length > MOST_ROWS
    ? `${table}\nand ${figure(items.length - MOST_ROWS)} more; --json has them all`
    : table;
}

function formatCounts({ cases, same, failed }: Backtest): string {
  if (cases === 0) return "No cases: the step has no result in these runs.";
  const changed = cases - same - failed.length;
  return `${counted(cases, "case")}: ${figure(same)} same, ${figure(changed)} changed, ${figure(failed.length)} failed.`;
}

const formatUsage = ({ input, output, cost }: TokenUse): string =>
  `Tokens used: ${figure(input)} in, ${figure(output)} out${cost === undefined ? "" : `, for ${formatDollars(cost)}`}.`;

function formatFindings({ changed, failed }: Backtest): string {
  const changes = formatRows(["RUN", "STEP", "FIELD", "WAS", "NOW"], changed, ({ runId, step, field, was, now }) => [
    ...[runId, step, field],
    ...formatPair(was, now),
  ]);
  const failures = formatRows(["RUN", "CODE", "MESSAGE"], failed, ({ runId, code, message }) => [runId, code, message]);
  return paragraphs(section("Changed", changes), section("Failed", failures));
}

export function formatBacktest(backtest: Backtest): string {
  return paragraphs(formatFindings(backtest), `${formatCounts(backtest)}\n${formatUsage(backtest.usage)}`);
}

function formatAdvice({ reads, unneeded, savedTokens, baseline }: Ablation): string {
  if (reads.length === 0) return "No read was withheld: the agent has none, or no case ran to its end.";
  if (unneeded.length === 0) {
    const doubt = " Answers changed with nothing withheld too, so a count near that one may be chance.";
    return `Withholding any read changed some answer.${baseline.changed.length > 0 ? doubt : ""}`;
  }
  const saving = `would save about ${counted(savedTokens, "token")} over these cases, at one request each`;
  const advice = `Never changed an answer: ${quoted(unneeded)}. Dropping ${unneeded.length > 1 ? "them" : "it"} ${saving}.`;
  return unneeded.length > 1 ? `${advice}\nOne may stand in for another, so try them together with --without.` : advice;
}

export function formatAblation(ablation: Ablation): string {
  const { baseline, reads } = ablation;
  const table = formatRows(["WITHHELD", "ANSWERS CHANGED", "ITS TOKENS"], reads, ({ read, changed, tokens }) => [
    read,
    `${figure(changed)} of ${figure(baseline.cases)}`,
    figure(tokens),
  ]);
  const usage = reads.reduce((sum, read) => addTokens(sum, read.usage), baseline.usage);
  return paragraphs(
    formatFindings(baseline),
    `With nothing withheld: ${formatCounts(baseline)}`,
    table,
    `${formatAdvice(ablation)}\n${formatUsage(usage)}`,
  );
}

// Finds series of steps, each leading to the next, whose inputs keep growing.

import { PREVIOUS_OUTPUTS } from "../../../core/flow/lifetimes.js";
import { listLoops } from "../../../core/flow/paths.js";
import { counted, quoted } from "../../../core/text/wording.js";
import type { Scope } from "../../../durable/audit/scope.js";
import type { Finding, Measure } from "./measure.js";
import { listLeaves } from "./measure.js";
import { type Passed, sum, type Transfer } from "./transfers.js";

/** How much of an earlier input a later one must hold to have carried it along. */
const CARRIED = 0.8;
/** Searching text for text is costly, so only this many of the longest are tried. */
const SEARCHED = 8;

interface Series {
  first: Transfer;
  from: number;
  to: number;
  length: number;
  largestRise: number;
}

const beginSeries = (first: Transfer, tokens: number): Series => ({
  first,
  from: tokens,
  to: tokens,
  length: 1,
  largestRise: 0,
});

function extendSeries(series: Series, to: number): Series {
  return { ...series, to, length: series.length + 1, largestRise: Math.max(series.largestRise, to - series.to) };
}

/** The growth but for its largest rise: one step that needs one large field is no trend. */
const measureSteadyRise = ({ from, to, largestRise }: Series): number => to - from - largestRise;

const pickLongest = (all: Series[]): Series => all.reduce((best, next) => (next.length > best.length ? next : best));

function carries(later: Passed[], earlier: Passed[], measure: Measure): boolean {
  const without = (some: Passed[], others: Passed[]): Passed[] => {
    const ids = new Set(others.map(({ value }) => measure.identify(value)));
    return some.filter(({ value }) => !ids.has(measure.identify(value)));
  };
  const sumTokens = (some: Passed[]): number => sum(some.map(({ tokens }) => tokens));
  // A list that has only grown need not be searched.
  const isExtended = ({ value: old }: Passed): boolean =>
    Array.isArray(old) &&
    later.some(
      ({ value }) =>
        Array.isArray(value) && old.every((item, at) => measure.identify(item) === measure.identify(value[at])),
    );
  const [gone, allowed] = [
    without(earlier, later).filter((passed) => !isExtended(passed)),
    sumTokens(earlier) * (1 - CARRIED),
  ];
  if (sumTokens(gone) <= allowed) return true;
  const listTexts = (some: Passed[]): string[] =>
    some.flatMap(({ value }) => listLeaves(value).map(String)).sort((a, b) => b.length - a.length);
  const [old, fresh] = [listTexts(gone), listTexts(without(later, earlier))];
  const kept = new Set(fresh);
  const isInside = (text: string): boolean => fresh.slice(0, SEARCHED).some((within) => within.includes(text.trim()));
  const lost = old.filter((text) => !kept.has(text)).filter((text, rank) => rank >= SEARCHED || !isInside(text));
  const sumLengths = (texts: string[]): number => sum(texts.map(({ length }) => length));
  return (sumTokens(gone) * sumLengths(lost)) / (sumLengths(old) || 1) <= allowed;
}

function describeGrowth({ visit }: Transfer, series: Series, cause: string, what: string, fix: string): Finding {
  const { first, from, to, length } = series;
  const span = `from ${counted(from, "token")} at "${first.visit.path}" to ${to.toLocaleString("en-US")} at "${visit.path}"`;
  const message = `${what} grows over ${length} steps, ${span}. ${fix}`;
  return { code: "growing_context", step: visit.path, message, cause, weight: to };
}

function isPlain(field: string, series: Series): boolean {
  const rise = measureSteadyRise(series);
  if (field === PREVIOUS_OUTPUTS) return series.length >= 5 || (series.length >= 3 && rise >= 25);
  const isLong = series.length >= 5 && rise >= 20;
  return isLong || (series.length >= 3 && rise >= 50 && series.to >= series.from * (series.length > 3 ? 1.25 : 2));
}

/** One field that holds more for each reader: `previousOutputs`, or a transcript. */
function findGrowingFields(transfers: Transfer[], measure: Measure): Finding[] {
  const lastReads = new Map<Scope, Map<string, { passed: Passed; series: Series }>>();
  const lastRead = (field: string, scope?: Scope): { passed: Passed; series: Series } | undefined =>
    scope && (lastReads.get(scope)?.get(field) ?? lastRead(field, scope.around));
  return transfers.flatMap((transfer) => {
    const { scope } = transfer.visit;
    const reads = lastReads.get(scope) ?? new Map();
    lastReads.set(scope, reads);
    return transfer.passed.flatMap((passed) => {
      const { field, tokens } = passed;
      const last = lastRead(field, scope);
      if (last?.passed.tokens === tokens) return [];
      const grew =
        last &&
        tokens > last.passed.tokens &&
        (field === PREVIOUS_OUTPUTS || carries([passed], [last.passed], measure));
      const series = grew ? extendSeries(last.series, tokens) : beginSeries(transfer, tokens);
      reads.set(field, { passed, series });
      const fix =
        field === PREVIOUS_OUTPUTS
          ? "Read only the fields that each step needs, or a summary of them."
          : "Pass only its latest part or a summary of it, or list it in refs.";
      return isPlain(field, series) ? [describeGrowth(transfer, series, field, `The input "${field}"`, fix)] : [];
    });
  });
}

/** Steps that each receive what an earlier one did and more, or, over a longer stretch, simply more. */
function findGrowingInputs(transfers: Transfer[], measure: Measure, explained: Set<string>): Finding[] {
  type Link = { transfer: Transfer; carrying: Series; rising: Series };
  const links = new Map<number, Link>();
  const rounds = new Map<string, Link>();
  return transfers.flatMap((transfer) => {
    const { visit, passed, passedTokens } = transfer;
    const [around, , rest = visit.path] = listLoops(visit.path).at(-1) ?? [];
    const loop = `${around}/${rest}`;
    const lastRound = rounds.get(loop)?.transfer.visit.scope === visit.scope ? rounds.get(loop) : undefined;
    const nearest = visit.earlier.map(({ index }) => links.get(index));
    const smaller = (some: (Link | undefined)[], by: number): Link[] =>
      some.filter((link): link is Link => !!link && link.transfer.passedTokens * by < passedTokens);
    const carried = smaller([lastRound, ...nearest], 1)
      .sort((a, b) => b.carrying.length - a.carrying.length)
      .find((link) => carries(passed, link.transfer.passed, measure));
    const alone = beginSeries(transfer, passedTokens);
    const carrying = carried ? extendSeries(carried.carrying, passedTokens) : alone;
    const risen = smaller([lastRound, nearest[0]], 1.1).map((link) => extendSeries(link.rising, passedTokens));
    const rising = pickLongest([alone, ...risen]);
    const link = { transfer, carrying, rising };
    links.set(visit.index, link);
    rounds.set(loop, link);

    const piles = carrying.length >= 4 && isPlain("", carrying) && carrying.to >= carrying.from * 1.25;
    const swells = rising.length >= 5 && measureSteadyRise(rising) >= 300 && rising.to >= rising.from * 3;
    if ((!piles && !swells) || passed.some(({ field }) => explained.has(field))) return [];
    const series = piles ? carrying : rising;
    const fields = passed.toSorted((a, b) => b.tokens - a.tokens).map(({ field }) => field);
    const fix = `The last reads ${quoted(fields)}. Read only what each step needs, or put a state.summary between them.`;
    return [describeGrowth(transfer, series, `from ${series.first.name}`, "What steps are passed", fix)];
  });
}

export function findGrowingContext(transfers: Transfer[], measure: Measure): Finding[] {
  // A conversation is meant to grow, and an agent's window bounds what is sent of it.
  const withoutTalk = (transfer: Transfer): Transfer => {
    const passed = transfer.passed.filter(({ field }) => transfer.visit.spec.fields[field]?.layer !== "conversation");
    return { ...transfer, passed, passedTokens: sum(passed.map(({ tokens }) => tokens)) };
  };
  const inFlowOrder = transfers.map(withoutTalk).sort((a, b) => a.visit.index - b.visit.index);
  const fields = findGrowingFields(inFlowOrder, measure);
  return [...fields, ...findGrowingInputs(inFlowOrder, measure, new Set(fields.map(({ cause }) => cause)))];
}

// Fits a vendor's notes into a summary of bounded size. Wording gives way before any claim does.
import { countTokens } from "langgraph-baton";
import type { Evidence, Summary } from "./state.js";

/** Three of these, in a list, stay under 600 with room for another tokenizer to count differently. */
const SUMMARY_TOKENS = 188;

type Notes = Omit<Summary, "compliance"> & { evidence: Evidence[] };

/** Tokenizers differ most outside ASCII, so each character there is charged extra. */
function cost(value: unknown): number {
  const json = JSON.stringify(value);
  return countTokens(json) + Buffer.byteLength(json) - json.length;
}

function clip(text: string, tokens: number): string {
  const whole = text.replace(/\s+/g, " ").trim();
  let kept = whole.slice(0, tokens * 8);
  if (kept === whole && cost(kept) <= tokens) return whole;
  // Whole words go, so that "$1,500" never becomes "$1".
  do kept = kept.replace(/[,;]? ?\S*$/, "");
  while (kept && cost(`${kept}...`) > tokens);
  return `${kept}...`;
}

/** `cuts` says what was left out that a reader would miss. */
export function fitSummary({ evidence, ...notes }: Notes): { summary: Summary; cuts: string[] } {
  const unknowns = [
    ...(/^unknown\b/i.test(notes.pricingSignal) ? ["pricing not stated"] : []),
    ...(notes.deploymentModel === "unknown" ? ["deployment not stated"] : []),
  ];
  const doubts = [...new Set([...unknowns, ...notes.uncertain])].filter((doubt) => doubt.trim());
  const quotes = evidence.map((claim) => [...claim.quotes]);
  const room = { signal: 32, doubts: 6 };
  const build = (): Summary => ({
    name: notes.name,
    pricingSignal: clip(notes.pricingSignal, room.signal),
    deploymentModel: notes.deploymentModel,
    compliance: evidence.map(({ standard }, index) => ({ standard, quote: quotes[index]?.[0] ?? "" })),
    uncertain: [
      ...doubts.slice(0, room.doubts).map((doubt) => clip(doubt, 18)),
      ...(doubts.length > room.doubts ? ["more in open issues"] : []),
    ],
  });

  /** Shortens the longest quote that has more than `keep` forms left and is over `floor` tokens. */
  const shorten = (keep: number, floor = 0): unknown =>
    quotes
      .filter((forms) => forms.length > keep && cost(forms[0]) > floor)
      .sort((a, b) => cost(b[0]) - cost(a[0]))[0]
      ?.shift();
  const shrink = (part: keyof typeof room, floor: number): unknown => room[part] > floor && room[part]--;

  // In order of least harm. A quote's last form is the standard's bare name.
  const savings = [
    () => shorten(2, 24),
    () => shrink("doubts", 3),
    () => shorten(2),
    () => shrink("doubts", 1),
    () => shrink("signal", 14),
    () => shrink("doubts", 0),
    () => shorten(1),
    () => shrink("signal", 4),
  ];
  while (cost(build()) > SUMMARY_TOKENS && savings.some((save) => save()));

  const leftOut = doubts.slice(room.doubts).map((doubt) => clip(doubt, 40));
  const cuts = evidence
    .filter((claim, index) => claim.quotes.length > 1 && quotes[index]?.length === 1)
    .map(({ standard, quotes }) => `Only the name of ${standard} fits as its quote. In full: ${quotes[0]}`);
  if (leftOut.length > 0) cuts.push(`Also uncertain: ${clip(leftOut.join("; "), 400)}`);

  // Only a quote that does not spell out its standard can leave it too long by now.
  const summary = build();
  for (const claim of summary.compliance.toSorted((a, b) => b.quote.length - a.quote.length)) {
    if (countTokens(summary) <= SUMMARY_TOKENS) break;
    summary.compliance = summary.compliance.filter((other) => other !== claim);
    cuts.push(`${claim.standard} is claimed, but no quote for it fits the summary.`);
  }
  return { summary, cuts: cuts.map((cut) => `${notes.name}: ${cut}`) };
}

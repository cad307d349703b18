// Checks that a claim's quote is in the pages. What the quote means is for its reader to judge.
import { SPELLINGS } from "./standards.js";
import { type Claim, type Evidence, type Standard, standard as standards } from "./state.js";

/** How many words a shorter quote keeps before and after the standard's name. */
const MARGINS = [
  [12, 8],
  [7, 4],
  [4, 2],
] as const;

/** The quote as the page has it. Only the white space between its words may differ. */
function findQuote(quote: string, page: string): string | undefined {
  const words = quote.trim().split(/\s+/);
  const spaced = page.replace(/\s+/g, " ");
  const at = quote.trim() ? spaced.indexOf(words.join(" ")) : -1;
  if (at < 0) return undefined;
  // The same words of the page, less any part of the first and the last that the quote leaves out.
  const before = spaced.slice(0, at).split(" ");
  const first = 2 * (before.length - 1);
  const parts = page.split(/(\s+)/).slice(first, first + 2 * words.length - 1);
  return parts.map((part, index) => (index % 2 === 0 ? words[index / 2] : part)).join("");
}

/** The quote and ever shorter spans of it, down to the standard's bare name. */
function shortenQuote(quote: string, standard: Standard): string[] {
  const [name] = quote.matchAll(SPELLINGS[standard]);
  if (!name) return [quote];
  const before = quote.slice(0, name.index).split(/(?<=\s)(?=\S)/);
  const after = quote.slice(name.index + name[0].length).split(/(?<=\S)(?=\s)/);
  const spans = MARGINS.map(([back, on]) => [...before.slice(-back), name[0], ...after.slice(0, on)].join(""));
  return [...new Set([quote, ...spans, name[0]])];
}

/** Keeps one claim for each standard that has a true quote. `dropped` explains each quote that is not. */
export function checkClaims(
  claims: Claim[],
  pages: string[],
  vendor: string,
): { evidence: Evidence[]; dropped: string[] } {
  const found: Evidence[] = [];
  const dropped = new Set<string>();
  for (const { standard, quote } of claims) {
    const exact = pages.map((page) => findQuote(quote, page)).find(Boolean);
    const shown = JSON.stringify(quote.length > 160 ? `${quote.slice(0, 160)}...` : quote);
    if (exact) found.push({ standard, quotes: shortenQuote(exact, standard) });
    else dropped.add(`${vendor}: dropped a claim to ${standard}, because its quote is not in the pages: ${shown}`);
  }
  // Of several quotes, one that names the standard is best, and then one from the earliest page.
  const rank = ({ quotes: [quote = "", ...shorter] }: Evidence): number =>
    pages.findIndex((page) => page.includes(quote)) + (shorter.length > 0 ? 0 : pages.length);
  found.sort((a, b) => rank(a) - rank(b));
  const evidence = standards.options.flatMap((standard) => found.find((one) => one.standard === standard) ?? []);
  return { evidence, dropped: [...dropped] };
}

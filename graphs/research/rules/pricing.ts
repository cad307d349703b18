import type { Pricing } from "../state.js";
import { anyOf } from "./cues.js";
import { isOffered, isShelved } from "./offers.js";
import { readStatements, type Statement } from "./page.js";

const SIGNALS: Record<string, RegExp> = {
  "usage-based": anyOf(
    "usage[ -]based, consumption[ -]based, pay[ -]as[ -]you[ -]go, metered, pay (?:only )?for (?:what|the \\w+) you use",
    "(?:billed|charged|priced) (?:\\w+ ){0,3}(?:usage|by the (?:hour|minute|second)|per (?:hour|second|request|GB|event))",
    "(?:bills?|billing|charges?|pricing|prices?|costs?|pay) (?:\\w+ ){0,3}(?:on|for|by) (?:\\w+ ){0,3}(?:usage|consumption|you (?:use|consume)|active users)",
    "(?:billed|charged|billing is) hourly, hourly (?:billing|rates?), (?<=[$€£]\\d[\\d.]* |¢ )per (?:transaction|request|[GT]i?B|token|message|minute|second)",
  ),
  "per seat": anyOf("(?:per[ -]|\\S{0,9}\\d ?/ ?)(?:seat|user|member|editor|developer), seat[ -]based"),
  "flat rate": anyOf("flat[ -](?:rate|fee|price|monthly|annual)"),
  subscription: anyOf("(?:monthly|annual|yearly) subscriptions?, subscriptions? (?:is|are) (?:billed|charged)"),
  "free tier": anyOf(
    "free (?:tier|plan|edition|forever), (?:always|forever) free, (?:plan|tier|edition) is free, ^free$, free to use, (?<=\\w \\()free(?=\\))",
  ),
  "free trial": anyOf("free trial, \\d+[ -]day trial"),
  "custom quotes": anyOf(
    "custom (?:pricing|quotes?), (?:contact|talk to) (?:our |the )?sales, contact us for (?:\\w+ )?pric\\w+, (?<=\\()contact us, (?:request|for) a quote, pric\\w+ (?:is )?(?:up)?on request",
  ),
};

const AMOUNT = "\\d+(?:[.,]\\d+)*[kKM]?\\b";
const PRICE = new RegExp(
  `(?:(?:\\b(?:US|CA|AU|A|C))?[$€£¥₹] ?${AMOUNT}(?: (?:USD|EUR|GBP))?|\\b(?:USD|EUR|GBP|CHF) ?${AMOUNT}|\\b${AMOUNT} ?(?:[€£]|USD|EUR|GBP|CHF))` +
    "(?:(?: ?/ ?| per )(?:(?:\\d[\\d,.]*[kKM]?|million|thousand|additional|active|extra) )*[A-Za-z][\\w-]*| an? (?:month|year|hour|seat|user)| monthly| yearly){0,3}",
  "g",
);
/** Amounts that are not what the product costs to start with. */
const ASIDE = anyOf(
  "credits?, invoices?, for example, e\\.g, if you, total, additional, extra, add-ons?, overages?, discounts?, save, commit\\w*, minimum, up to, SLA, fee of",
);

/** The first price that the page gives for the product itself, in the page's own words. */
function findPrice(statements: Statement[]): string | undefined {
  const prices = statements
    .filter((one) => !isShelved(one))
    .flatMap(({ text, column = "", peers, headings }) =>
      [...text.matchAll(PRICE)].slice(0, 20).flatMap(({ 0: price, index }) => {
        const near = text.slice(Math.max(0, index - 80), index + price.length + 20);
        if (
          !/[1-9]/.test(price) ||
          ASIDE.test(`${near} ${peers[0]?.text ?? ""}`) ||
          /support|add-on|custom/i.test(`${headings.split(" / ").at(-1)} ${column}`) ||
          /total/i.test(column)
        )
          return [];
        const period = /\b(month|year|hour)/i.exec(column)?.[1]?.toLowerCase();
        const said = period && !/[a-z]{2}/.test(price) ? `${price}/${period}` : price;
        const entry = /\b(?:from|start(?:s|ing)? at) $/i.test(text.slice(0, index).slice(-20));
        const listed = /^(?:price|cost)$/i.test(column) && text === price;
        const plan = listed || (/\b(?:mo|month|year|yr|seat|user)/i.test(said) && !/\b[GT]i?B\b/.test(said));
        return [
          { said: entry ? `from ${said}` : `lists ${said}`, rank: entry ? 0 : plan ? 1 : text === price ? 2 : 3 },
        ];
      }),
    );
  return prices.sort((a, b) => a.rank - b.rank)[0]?.said;
}

export function findPricing(page: string): Pricing {
  const statements = readStatements(page);
  const price = findPrice(statements);
  const signals = Object.keys(SIGNALS).filter((signal) => isOffered(statements, SIGNALS[signal] as RegExp));
  const signal = [...(price ? [price] : []), ...signals].join("; ");
  return { signal: signal || "unknown", uncertain: signal && !price ? ["no entry price found"] : [] };
}

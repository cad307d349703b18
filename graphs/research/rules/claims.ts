// Finds what a page plainly claims, denies or plans. All else is unclear.
import { SPELLINGS } from "../standards.js";
import { type Claim, type Standard, standard as standards } from "../state.js";
import { anyOf, NO, NOT, PLAN, splitClauses, YES } from "./cues.js";
import { readStatements, type Statement } from "./page.js";
import { isClaim } from "./wordings.js";

/** `by` is the other statement that a claim needs: its list's lead, its row's tick or its question's answer. */
type Verdict = { is: "claimed" | "denied" | "only planned" | "unclear"; by?: Statement };
type Finding = Verdict & { standard: Standard; statement: Statement };

const WE = /\b(?:we|our)\b/i;
const AUDIENCE = anyOf("you, your, customers?, teams?, users?, companies, organi[sz]ations");
const OTHERS = anyOf("providers?, vendors?, partners?, sub-?processors?, suppliers?, data ?cent(?:er|re)s?");
const CREDENTIALS = /^(?:our |security )?(?:certifications|attestations|compliance)(?: and \w+)?:?$|\bplan includes:$/i;
const CONFIRMS = /^(?:yes\b|we (?:is|are) (?:certified|audited)(?! (?:for|to))|we ha(?:s|ve) achieved Type II)/i;

/** The rest of a product's name, as in "Acme Queue is" or "Is AcmeCloud §?". In a title, verbs have capitals too. */
const PRODUCT = String.raw`(?:[ .]?\p{Lu}[\p{Ll}\d]*){1,5}(?: \(\w+\))?(?='s| [a-z]|[,:]| §.*\?$)`;
const isPeople = (words: string): boolean => AUDIENCE.test(words) || OTHERS.test(words);

/** Rewrites a text in the terms that the wordings use. */
function buildMarker(vendor: string, standard: Standard): (text: string) => string {
  const [first = "we", ...rest] = vendor.replace(/^the /i, "").match(/[\p{L}\d]+/gu) ?? [];
  const others = rest.map((word) => `(?:[ .-]${word})?`).join("");
  const spelled = `(?:${first}|${first.charAt(0).toUpperCase()}${first.slice(1)})${others}`;
  // A template's tag at the start of a sentence stands for the product's name.
  const name = new RegExp(`(?<![\\p{L}\\d])${spelled}(${PRODUCT})?('s)?(?![\\p{L}\\d])|^\\{[{%][^{}]*\\}+`, "gu");
  return (text) =>
    standards.options
      .reduce((marked, one) => marked.replace(SPELLINGS[one], one === standard ? "§" : "¤"), text.replace(/[§¤]/g, ""))
      .replace(name, (whole, product = "", owns) => (isPeople(product) ? whole : owns ? "our" : "we"));
}

function findObjection(text: string): Verdict | undefined {
  if (PLAN.test(text)) return { is: "only planned" };
  return NOT.test(text) ? { is: "denied" } : undefined;
}

/** A heading or a question claims nothing, unless the next words say yes to it. */
function judgeByAnswer(question: string, next: Statement | undefined, mark: (text: string) => string): Verdict {
  const answer = mark(next?.text ?? "");
  const aboutVendor = /^(?:(?:is|are|do|does) (?:we|you) |§\W*$)/i.test(question) && !/\b(?:need|plan)/.test(question);
  if (!next || !aboutVendor || answer.includes("¤")) return { is: "unclear" };
  if (NO.test(answer) && question.endsWith("?")) return { is: "denied" };
  return CONFIRMS.test(answer) && !findObjection(answer) ? { is: "claimed", by: next } : { is: "unclear" };
}

/** A bare name says what its row or its list's lead says. */
function judgeBySetting(statement: Statement, mark: (text: string) => string, isLaw: boolean): Verdict {
  const { lead, peers, header, linked, headings } = statement;
  const intro = mark(lead?.text ?? "");
  if (OTHERS.test(`${intro} ${header?.[0]?.text ?? ""} ${headings}`)) return { is: "unclear" };
  const tick = peers.find(({ text }) => YES.test(text) && !findObjection(text));
  if (tick) return { is: "claimed", by: tick };
  const objection = findObjection(
    `${peers.map(({ text }) => text).join(" ")} ${/:$/.test(intro) || lead?.kind === "heading" ? intro : ""}`,
  );
  if (objection || peers.length > 0 || !lead) return objection ?? { is: "unclear" };
  const listed = intro.endsWith(":") && isClaim(`${intro.slice(0, -1)} §`, isLaw);
  return listed || (CREDENTIALS.test(intro) && !linked) ? { is: "claimed", by: lead } : { is: "unclear" };
}

function findMentions(statements: Statement[], vendor: string, standard: Standard): Finding[] {
  const mark = buildMarker(vendor, standard);
  const isLaw = standard === "HIPAA" || standard === "GDPR";

  function judge(statement: Statement, text: string, clause: string, next?: Statement): Verdict | undefined {
    if (statement.kind === "heading" || text.endsWith("?")) return judgeByAnswer(text, next, mark);
    // A denial or a plan is the vendor's only if the vendor, or the standard itself, is its subject.
    const objection = findObjection(clause);
    if (objection && /^(?:(?:while|although|with|not) )?(?:we\b|our (?:own |first )?[§¤]|[§¤])/i.test(clause))
      return objection;
    if (AUDIENCE.test(clause.split("§", 1)[0] ?? "") && !WE.test(clause) && !isClaim(clause, isLaw)) return undefined;
    if (objection || OTHERS.test(statement.headings)) return { is: "unclear" };
    if (isClaim(clause, isLaw) && !statement.linked) return { is: "claimed" };
    const isBare =
      /^§(?:[ -](?:certified|compliant|compliance|certification|report|available))?(?:,.*| \(.*\))?$/i.test(text);
    return isBare ? judgeBySetting(statement, mark, isLaw) : { is: "unclear" };
  }

  return statements.flatMap((statement, index) => {
    if (statement.text.search(SPELLINGS[standard]) < 0) return [];
    const text = mark(statement.text);
    return splitClauses(text).flatMap((clause) => {
      // In "We run on AWS and are certified", the second clause shares the first one's subject.
      const whole = /^we\b/i.test(text) && /^(?:is|are|has|have|holds?|plans?) /.test(clause) ? `we ${clause}` : clause;
      const verdict = clause.includes("§") && judge(statement, text, whole, statements[index + 1]);
      return verdict ? [{ ...verdict, standard, statement }] : [];
    });
  });
}

/** The page's first claim to each standard. A sentence is preferred to a claim that takes two statements. */
export function findClaims(page: string, vendor: string): Claim[] {
  const statements = readStatements(page);
  return standards.options.flatMap((standard) => {
    const claims = findMentions(statements, vendor, standard).filter(({ is }) => is === "claimed");
    const best = claims.find(({ by }) => !by) ?? claims[0];
    if (!best) return [];
    const { statement, by = statement } = best;
    const [start, end] = [Math.min(statement.start, by.start), Math.max(statement.end, by.end)];
    // A quote should not start inside its markup.
    const opening = /[*_[]*$/.exec(page.slice(Math.max(0, start - 3), start))?.[0] ?? "";
    return [{ standard, quote: opening + page.slice(start, end) }];
  });
}

/** What a reader should know of each standard. It only ever adds a note to a claim, and takes none away. */
export function findDoubts(pages: string[], vendor: string, claimed: Standard[]): string[] {
  const statements = pages.flatMap(readStatements);
  return standards.options.flatMap((standard) => {
    const verdicts = findMentions(statements, vendor, standard).map(({ is }) => is);
    const objection = verdicts.find((verdict) => verdict === "denied" || verdict === "only planned");
    if (claimed.includes(standard)) return objection ? [`${standard} has caveats`] : [];
    return verdicts.length > 0 ? [`${standard} ${objection ?? "unclear"}`] : [];
  });
}

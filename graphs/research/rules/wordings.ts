// The few wordings that plainly claim a standard. In them the vendor is "we", the standard is §, and any other is ¤.

const pattern = (source: string): RegExp => new RegExp(source, "i");

/** Words that cannot turn the clause to someone else, to a wish or to something to read. */
const PLAIN = String.raw`(?:(?!(?:to|for|that|which|who|on|in|at|by|from|you|your|their|customers?|how|about|helps?|if|most|some|many|parts?|lists?)\b)[^\s§]+ )`;
const OFFERING = "(?: (?:cloud|platform|enterprise|managed|services?|plans?|products?|company|systems))";
const WE = String.raw`^(?:(?:yes|today|currently|compliance|security|§(?: \w+)?)[,:]? |(?:after|since|as of) [^§]{1,200} |we (?:is|are) \w+ to announce that )?(?:all |the )?(?:we(?: and we)?(?:,? Inc\.?)?|(?:our|the)${OFFERING})(?: the)?${OFFERING}{0,2}(?: on \w+(?: and \w+)?)?`;
const HELPER = String.raw`(?:'ve|'re)?(?: (?:is|are|was|has|have|been|can|will|also|now|not only|(?!(?:part|near|most|large|virtual))\w+ly)){0,4}`;
const SUBJECT = WE + HELPER;

/** An earlier item of a list, as in "PCI DSS, ¤ and §". */
const LISTED = String.raw`(?:(?!\w+ing |[a-z]+,)(?:[^\s§,/]+ ){0,3}[^\s§,/]+(?:,? and |, | & | ?/ ?))`;
const CERTIFIED = "(?:certified|compliant|attested|audited|accredited)";
const PAPERS = String.raw`§\)?[^.;]{0,30}?\b(?:reports?|certificat\w+|attestations?|audits?)\b`;
const HOLDS =
  "(?:holds?|maintain(?:s|ed)?|achieved|obtained|earned|received|renewed|passed|finished|completed?|undergo(?:es|ne)?|meets?" +
  `|(?:compl(?:y|ies|iant)|in compliance) with|(?:adheres?|conforms?) to|${CERTIFIED}(?: \\w+ly)? (?:to|for|under|against|with))`;
const SUPPORTS = "(?:supports?|offers?|provides?|signs?|enters? into|built with)";

const CLAIMS = [
  `${WE}(?:'re| is| are| has been| have been| remains?)(?: (?:an?|both|now|also|fully|not only|proud to be)){0,3} (?:¤[^§]{0,40}|${LISTED}{1,5})?§(?:\\.?$|[^.;]{0,40}?${CERTIFIED})`,
  `${WE} was the first ${PLAIN}{0,3}to become § ${CERTIFIED}`,
  `${SUBJECT} ${HOLDS}(?: an? certificate for)? ${PLAIN}{0,6}§`,
  `${WE} ha(?:s|ve) (?:(?:an?|our|its|both|current|valid) ){0,2}(?:¤,? (?:and )?){0,3}(?:§\\.?$|${PAPERS})`,
  `${SUBJECT} (?:\\w+ and )?reports? (?:\\w+ly )?(?:using|under|against) §`,
  `${SUBJECT} (?:offers?|provides?) ${PLAIN}{0,3}${PAPERS}`,
  String.raw`\baudits we (?:against|for) §`,
  String.raw`(?:^|\b(?:download|request|get|view|copy of) )our (?:latest |current )?§ (?:and Type \w+ )?(?:report|certificate|audit is performed)`,
  String.raw`\bcan (?:download|request) the (?:latest )?§ (?:report|certificate)(?! (?:from|of) (?:your|their))`,
  `^(?:(?:an?|the|our) )?(?:latest )?(?:§ )+(?:(?:report|certificate|support|compliance)s? )?(?:(?:is |are )?(?:available|included)|can be (?:found|requested|downloaded))`,
  "^(?:certifications|attestations): (?:¤, ){0,3}§",
  String.raw`^§(?::| [-–—]| \() ?(?:yes|certified|compliant)\b`,
].map(pattern);

/** A law has no certificate, so to support it is to claim it. */
const CLAIMS_TO_A_LAW = [
  `${SUBJECT} ${SUPPORTS} ${PLAIN}{0,3}§`,
  `${SUBJECT} ${SUPPORTS} [^§]{0,80}(?:regulations|standards),? such as ${PLAIN}{0,5}§`,
  String.raw`\bsign an? § with (?:us|we)\b`,
  String.raw`\b(?:is|are) designed to support ${PLAIN}{0,5}§`,
].map(pattern);

/** Makes the standard a likeness, a topic or someone else's. */
const ASIDE =
  /§[ -](?:aligned|ready|like|principles|guide|checklist|training|template|webinar|questionnaire)|§[^.;]{0,30}\b(?:data ?cent|infrastructure|hosting|(?:through|via|held by) )/i;

export function isClaim(clause: string, isLaw: boolean): boolean {
  return !ASIDE.test(clause) && [...CLAIMS, ...(isLaw ? CLAIMS_TO_A_LAW : [])].some((wording) => wording.test(clause));
}

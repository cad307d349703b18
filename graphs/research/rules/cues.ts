// The English phrases that deny or put off what a clause names.

/** Matches any of the patterns, as whole words. Within one string, ", " also separates patterns. */
export function anyOf(...patterns: string[]): RegExp {
  return new RegExp(`(?<!\\w)(?:${patterns.flatMap((list) => list.split(", ")).join("|")})(?!\\w)`, "i");
}

export const NOT = anyOf(
  "(?:not|no|without)(?! (?:only|just|limited|additional|extra|cost|charge|exceptions?|findings?))",
  "\\w+n't, cannot, never, neither, nor, none, lacks?, lost, non(?=-), except, yet to, n/a, unsupported, unavailable",
  "failed, ended, expired, lapsed, revoked, withdrawn, suspended, until, formerly, previously, out of scope",
  "discontinued, deprecated, retired, sunset, legacy (?:plans?|tiers?|pricing)",
);

export const PLAN = anyOf(
  "planned, planning, plans? to, road ?map, upcoming, coming, soon, future, pending, scheduled, delayed, next year",
  "in[ -]progress, under ?way, in the process, working (?:on|to|towards?), pursuing, undergoing, readiness",
  "expect(?:s|ed)?, aims?, intends?, hopes?, will (?:be|become), gap (?:analysis|assessment)",
);

export const YES = /^(?:[✓✔✅☑]|(?:yes|(?:fully )?(?:certified|compliant|supported)|attested|available|included)\b)/i;
export const NO = /^(?:[❌✗✘✕✖🚫]|(?:no|not|none|n\/a)\b(?! (?:extra|additional)))/iu;

const JOINTS = [
  /; |,? (?:but(?! also)|however,?|whereas|while|although|because) /,
  /,? and (?=(?:we|our|is|are|has|have|will|plans?|holds?|cannot)\b)/,
  /, and (?=[^,]{1,40} (?:is|are) )/,
  /, (?=(?:not|with|we|our)\b)/,
  / \((?=[^()]{1,40} (?:is|are) )|(?<=\)), (?=[§¤])/,
  // In "GDPR and HIPAA (planned)", the aside belongs to the last name alone.
  /(?<=[§¤])(?:,| and) (?=[§¤] \([a-z])/,
];
const JOINT = new RegExp(JOINTS.map(({ source }) => source).join("|"));

/** One sentence can claim a thing and deny another, so each is judged in its own clause. */
export function splitClauses(sentence: string): string[] {
  return sentence.split(JOINT);
}

import type { Standard } from "./state.js";

/** How pages spell each standard. An offer to sign a business associate agreement counts for HIPAA. */
export const SPELLINGS: Record<Standard, RegExp> = {
  "SOC 2":
    /\b(?:(?:System|Service)s? (?:and |& )?Organi[sz]ation(?:al)? Controls?(?: \(SOC\))?|SOC\)?)[\s-]?(?:[13](?: Type (?:II?|[12]))?(?:,? and |,? & |, ?| ?\/ ?))?(?:2|II)\b(?![/.]\d\d|\/7)(?:,?\s\(?Type[\s-]?(?:II?|[12])\b\)?)?/gi,
  HIPAA:
    /\b(?:HIPAA|HIPPA|Health Insurance Portability (?:and|&) Accountability Act|Business Associate (?:Agreement|Addend(?:um|a))s?|BAAs?)\b/gi,
  GDPR: /\b(?:GDPR|General Data Protection Regulations?|Regulation \(EU\) 2016\/679)\b/gi,
  "ISO 27001": /\bISO(?: ?[/-]? ?IEC)?[\s:-]?(?:\d{4,5}(?::\d{4})?(?:,? and |, ?| ?\/ ?)){0,4}27001(?::20\d\d)?\b/gi,
};

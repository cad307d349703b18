// Finds the fields that prose names: "the applicant's Credit-Scores" names `creditScore`.
import { splitWords } from "../../../core/text/segment.js";

const FILLERS = new Set(["a", "an", "the", "of", "for", "s"]);
const LONGEST_NAME = 6;
/** Words that an issue quotes from its material are not its subject. */
const QUOTATION = /"[^"\s]+(?: [^"\s]+){4,}"|“[^“”\s]+(?: [^“”\s]+){4,}”/g;
/** Unicode keeps `credit_score` and "applicant's" whole, and a field's name may be a part of either. */
const WORD_PART = /[\p{L}\p{M}\p{N}]+/gu;

function toSingular(word: string): string {
  if (word.length < 4) return word.replace(/^ids$/, "id");
  return word.replace(/ies$/, "y").replace(/(?<=ss|us|x|ch|sh)es$|(?<![su])s$/, "");
}

export function listWords(text: string): string[] {
  const spaced = text.replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{L})(?=\p{N})/gu, " ");
  const words = splitWords(spaced.toLowerCase()).flatMap((word) => word.text.match(WORD_PART) ?? []);
  return words.filter((word) => !FILLERS.has(word)).map(toSingular);
}

/** "creditscore" is one spelling, and "date of birth" another of `birthDate`. */
const listSpellings = (words: string[]): string[] => [words.join(""), words.toSorted().join(" ")];

export class Mentions {
  readonly #fields = new Map<string, string[]>();

  constructor(fields: string[]) {
    for (const field of fields) {
      for (const spelling of new Set(listSpellings(listWords(field)))) {
        if (spelling.length > 1) this.#fields.set(spelling, [...(this.#fields.get(spelling) ?? []), field]);
      }
    }
  }

  /** For each mention, the fields that it could mean. The longest name wins: "credit score" does not name `score`. */
  find(text: string): string[][] {
    const found: string[][] = [];
    for (const clause of text.replace(QUOTATION, ";").split(/[;,!?]|\.\s/)) {
      const words = listWords(clause);
      for (let at = 0; at < words.length; at += 1) {
        for (let length = Math.min(LONGEST_NAME, words.length - at); length > 0; length -= 1) {
          const fields = listSpellings(words.slice(at, at + length)).flatMap((key) => this.#fields.get(key) ?? []);
          if (fields.length === 0) continue;
          found.push([...new Set(fields)]);
          at += length - 1;
          break;
        }
      }
    }
    return found;
  }
}

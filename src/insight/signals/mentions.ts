// Finds the fields that prose names: "the applicant's Credit-Scores" names `creditScore`.
const FILLERS = new Set(["a", "an", "the", "of", "for", "s"]);
const LONGEST_NAME = 6;
/** Words that an issue quotes from its material are not its subject. */
const QUOTATION = /"[^"\s]+(?: [^"\s]+){4,}"|“[^”\s]+(?: [^”\s]+){4,}”/g;

function singular(word: string): string {
  if (word.length < 4) return word.replace(/^ids$/, "id");
  return word.replace(/ies$/, "y").replace(/(?<=ss|us|x|ch|sh)es$|(?<![su])s$/, "");
}

export function wordsOf(text: string): string[] {
  const spaced = text.replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{L})(?=\p{N})/gu, " ");
  const words = spaced.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  return words.filter((word) => !FILLERS.has(word)).map(singular);
}

/** "creditscore" is one spelling, and "date of birth" another of `birthDate`. */
const spellingsOf = (words: string[]): string[] => [words.join(""), words.toSorted().join(" ")];

export class Mentions {
  readonly #fields = new Map<string, string[]>();

  constructor(fields: string[]) {
    for (const field of fields) {
      for (const spelling of new Set(spellingsOf(wordsOf(field)))) {
        if (spelling.length > 1) this.#fields.set(spelling, [...(this.#fields.get(spelling) ?? []), field]);
      }
    }
  }

  /** For each mention, the fields that it could mean. The longest name wins: "credit score" does not name `score`. */
  in(text: string): string[][] {
    const found: string[][] = [];
    for (const clause of text.replace(QUOTATION, ";").split(/[;,!?]|\.\s/)) {
      const words = wordsOf(clause);
      for (let at = 0; at < words.length; at += 1) {
        for (let length = Math.min(LONGEST_NAME, words.length - at); length > 0; length -= 1) {
          const fields = spellingsOf(words.slice(at, at + length)).flatMap((key) => this.#fields.get(key) ?? []);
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

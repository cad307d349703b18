// Finds copies of sensitive values in text. A run can hold thousands, so a text is scanned once for all of them.
import { type KeyNames, listParts, readNumeral, spellNumber, spellText } from "./spellings.js";

export const MASK = "[sensitive]";

/** From this length a spelling is masked inside words too. A shorter one must be a whole word. */
export const LONG = 6;
/** From this length a spelling is masked in any letter case. */
const ANY_CASE = 3;
/** A longer spelling is looked for in pieces, which bounds the work at each place in a text. */
const PIECE = 64;
/** A letter or digit, in a script that puts spaces around a name. */
const WORD = /(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}])[\p{L}\p{N}]/u;
/** Times, dates, the indexes in a step's path and issues' ids are made of numbers that mean something else. */
const COMPOUND = /\d{4}-\d\d-\d\d(?:T[\d:.]+Z?)?|\d\d?(?::\d\d){1,2}(?!\d)|\[\d+\]\/|(?<=\S)#\d{1,3}(?!\d)/;
const NUMBERS = new RegExp(`${COMPOUND.source}|(\\d+(?:[.,]\\d+){0,100})`, "g");

type Span = [start: number, end: number];

/** Lower case of the same length, so that positions carry over. */
const foldCase = (text: string): string => text.replaceAll("İ", "i").toLowerCase().replaceAll("ς", "σ");
const isWordAt = (text: string, at: number): boolean => WORD.test(text[at] ?? "");
/** The "n" of JSON's "\n" is no letter, and the "0" of a URL's "%20" is no digit. */
const startsWord = (text: string, at: number): boolean =>
  !isWordAt(text, at - 1) || text[at - 2] === "\\" || text[at - 3] === "%";

function hashStart(text: string, at: number): number {
  let hash = 0;
  for (let index = at; index < at + LONG; index += 1) hash = (hash * 31 + text.charCodeAt(index)) & 0x1ffffff;
  return hash;
}

export class Secrets {
  /** Most runs never have a text to redact, so a value is not read until one does. */
  readonly #unread: [value: unknown, names: KeyNames][] = [];
  readonly #seen = new Set<unknown>();
  readonly #numbers = new Set<string>();
  readonly #spellings = new Set<string>();
  /** How the short spellings begin. */
  readonly #initials = new Set<string>();
  /** The lengths of the long spellings, by a hash of how they begin. */
  readonly #lengths = new Map<number, Set<number>>();

  /** Takes every text, number, date, URL and key of data inside `value` for a secret. */
  add(value: unknown, names?: KeyNames): this {
    if (value === undefined || value === MASK || this.#seen.has(value)) return this;
    this.#seen.add(value);
    this.#unread.push([value, names]);
    return this;
  }

  /** It does not recurse, since a value that was refused may be of any depth. */
  #read(): void {
    for (let next = this.#unread.pop(); next; next = this.#unread.pop()) {
      const [value, names] = next;
      if (typeof value === "string") for (const text of spellText(value)) this.#index(text);
      else if (typeof value === "number" || typeof value === "bigint")
        for (const text of spellNumber(value)) this.#index(text);
      else for (const part of listParts(value, names)) this.add(part, names);
    }
  }

  #index(spelling: string): void {
    const isNumber = /^\d+(\.\d+)?$/.test(spelling);
    if (isNumber) this.#numbers.add(readNumeral(spelling)[0] as string);
    const folded = foldCase(spelling);
    if (folded.length >= LONG) {
      const length = Math.min(folded.length, PIECE);
      for (let at = 0; at < folded.length; at += PIECE) {
        const start = Math.min(at, folded.length - length);
        const hash = hashStart(folded, start);
        this.#spellings.add(folded.slice(start, start + length));
        this.#lengths.set(hash, (this.#lengths.get(hash) ?? new Set<number>()).add(length));
      }
    } else if (!isNumber && (folded.length >= ANY_CASE || /[\p{L}\p{N}]/u.test(folded))) {
      this.#spellings.add(folded.length >= ANY_CASE ? folded : spelling);
      this.#initials.add(folded.charAt(0));
    }
  }

  hasNumber(value: number | bigint): boolean {
    this.#read();
    return this.#numbers.has(spellNumber(value)[0] ?? "");
  }

  #findText(text: string, shortest: number, found: Span[]): void {
    const folded = foldCase(text);
    const isSecret = (source: string, at: number, length: number): boolean =>
      length >= shortest && at + length <= source.length && this.#spellings.has(source.slice(at, at + length));
    for (let at = 0; at < text.length; at += 1) {
      let longest = 0;
      for (const length of this.#lengths.get(hashStart(folded, at)) ?? [])
        if (length > longest && isSecret(folded, at, length)) longest = length;
      if (longest === 0 && this.#initials.has(folded.charAt(at)) && startsWord(text, at)) {
        for (let length = 1; length < LONG; length += 1)
          if (isSecret(length >= ANY_CASE ? folded : text, at, length) && !isWordAt(text, at + length))
            longest = length;
      }
      if (longest > 0) found.push([at, at + longest]);
    }
  }

  #findNumbers(text: string, shortest: number, found: Span[]): void {
    const isSecret = (digits: string): boolean => digits.length >= shortest && this.#numbers.has(digits);
    // "%2041" is a space and 41.
    for (const { 1: numeral, index } of text.replace(/%(20|2C|3D)(?=\d)/gi, "   ").matchAll(NUMBERS)) {
      if (numeral === undefined) continue;
      const end = index + numeral.length;
      // A few digits amid letters are part of an id or a hash; "41kg" is still a number.
      if (numeral.length < 4 && (!startsWord(text, index) || /^\p{L}+\d/u.test(text.slice(end, end + 12)))) continue;
      const readings = readNumeral(numeral);
      if (readings.some(isSecret)) found.push([index, end]);
      if (readings.length > 1 || !numeral.includes(",")) continue;
      for (const { 0: item, index: at } of numeral.matchAll(/[^,]+/g))
        if (isSecret(item)) found.push([index + at, index + at + item.length]);
    }
  }

  /** `text` with every copy masked. Spellings of fewer than `shortest` characters are left alone. */
  redact(text: string, shortest = 1): string {
    this.#read();
    const found: Span[] = [];
    if (this.#spellings.size > 0) this.#findText(text, shortest, found);
    if (this.#numbers.size > 0) this.#findNumbers(text, shortest, found);
    if (found.length === 0) return text;
    // A mask that is there already must stay whole, even if a secret is spelt like a part of it.
    for (let at = text.indexOf(MASK); at >= 0; at = text.indexOf(MASK, at + 1)) found.push([at, at + MASK.length]);
    let [redacted, done] = ["", -1];
    for (const [start, end] of found.sort(([a], [b]) => a - b)) {
      if (start > done) redacted += text.slice(Math.max(done, 0), start) + MASK;
      done = Math.max(done, end);
    }
    return redacted + text.slice(done);
  }
}

/** `text` with every copy of anything inside `secrets` masked. */
export function redactText(text: string, secrets: unknown, shortest = 1): string {
  return new Secrets().add(secrets).redact(text, shortest);
}

// Finds copies of sensitive values in text. A run can hold thousands, so a text is scanned once for all of them.
import { bytesOf, isPlainObject } from "../serialization/copy.js";
import { MASK } from "./scrub.js";

/** From this length a spelling is masked in any letter case, and inside words. */
const LONG = 6;
/** A sentence or line of this length counts as a copy of the text that it comes from. */
const PASSAGE = 24;
const BUCKETS = 2 ** 16;
const WORD = /[\p{L}\p{N}]/u;
const NUMERAL = /\d+(?:[.,]\d+)*/g;
/** Times, dates and the indexes in a step's path are made of numbers that mean something else. */
const COMPOUND = /\d{4}-\d\d-\d\d(?:T[\d:.]+Z?)?|\d+(?::\d\d)+|\[\d+\]\/|#\d+/;
const NUMBERS = new RegExp(`${COMPOUND.source}|(${NUMERAL.source})`, "g");

/** Lower case of the same length, so that positions carry over. */
const folded = (text: string): string => text.replaceAll("İ", "i").toLowerCase();
const isWordAt = (text: string, at: number): boolean => WORD.test(text[at] ?? "");
/** In JSON, the "n" of "\n" is no letter. */
const startsWord = (text: string, at: number): boolean => !isWordAt(text, at - 1) || text[at - 2] === "\\";

function bucketAt(text: string, at: number): number {
  let hash = 0;
  for (let index = at; index < at + LONG; index += 1) hash = (hash * 31 + text.charCodeAt(index)) | 0;
  return hash & (BUCKETS - 1);
}

/** A numeral as `String(number)` would write it, whichever of "," and "." groups its digits. */
function readingsOf(numeral: string): string[] {
  const plain = (text: string): string => (text.includes(".") ? text.replace(/\.?0*$/, "") : text);
  const readings = [plain(numeral)];
  if (/^\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?$/.test(numeral)) readings.push(plain(numeral.replaceAll(",", "")));
  if (/^\d{1,3}(\.\d{3})+(,\d+)?$/.test(numeral)) readings.push(plain(numeral.replaceAll(".", "").replace(",", ".")));
  return readings;
}

export class Secrets {
  readonly #seen = new Set<string>();
  readonly #numbers = new Set<string>();
  readonly #short = new Set<string>();
  readonly #initials = new Uint8Array(BUCKETS);
  readonly #long = new Set<string>();
  /** The lengths of the long spellings, by a hash of how they begin. */
  readonly #lengths: (Set<number> | undefined)[] = Array(BUCKETS).fill(undefined);

  add(value: unknown): void {
    if (typeof value === "string") this.#addText(value);
    else if (typeof value === "number" || typeof value === "bigint") this.#numbers.add(String(value).replace("-", ""));
    else if (value instanceof Date) this.add([value.toJSON(), value.toJSON()?.slice(0, 10), String(value)]);
    else if (value instanceof URL) this.add(value.href);
    else if (isPlainObject(value)) this.add(Object.values(value));
    else if (Array.isArray(value) || value instanceof Set || value instanceof Map)
      for (const item of value) this.add(item);
    else this.#addText(bytesOf(value)?.toString("base64") ?? "");
  }

  #addText(whole: string): void {
    if (whole === MASK || this.#seen.has(whole)) return;
    this.#seen.add(whole);
    const passages = whole.split(/\n|(?<=[.!?])\s/).filter(({ length }) => length >= PASSAGE);
    for (const text of [whole, ...passages].map((part) => part.trim())) {
      if (/^\d{1,5}$/.test(text)) this.#numbers.add(text);
      else for (const spelling of [text, JSON.stringify(text).slice(1, -1)]) this.#addSpelling(spelling);
    }
  }

  #addSpelling(spelling: string): void {
    if (spelling.length < LONG) {
      if (!WORD.test(spelling)) return;
      this.#short.add(spelling);
      this.#initials[spelling.charCodeAt(0)] = 1;
      return;
    }
    const text = folded(spelling);
    const bucket = bucketAt(text, 0);
    this.#long.add(text);
    this.#lengths[bucket] = (this.#lengths[bucket] ?? new Set()).add(text.length);
  }

  hasNumber(value: number | bigint): boolean {
    const digits = String(value).replace("-", "");
    return this.#numbers.has(digits) || this.#long.has(digits);
  }

  #longAt(lower: string, at: number): number {
    let longest = 0;
    for (const length of this.#lengths[bucketAt(lower, at)] ?? []) {
      if (length > longest && at + length <= lower.length && this.#long.has(lower.slice(at, at + length)))
        longest = length;
    }
    return longest;
  }

  #maskLong(text: string): string {
    const lower = folded(text);
    let [masked, done] = ["", 0];
    for (let at = 0; at + LONG <= lower.length; at += 1) {
      const length = this.#lengths[bucketAt(lower, at)] ? this.#longAt(lower, at) : 0;
      if (length === 0) continue;
      masked += text.slice(done, at) + MASK;
      done = at + length;
      at = done - 1;
    }
    return masked + text.slice(done);
  }

  #maskShort(text: string, shortest: number): string {
    let [masked, done] = ["", 0];
    for (let index = 0; index < text.length; index += 1) {
      if (!this.#initials[text.charCodeAt(index)] || !startsWord(text, index)) continue;
      for (let length = LONG - 1; index >= done && length >= shortest; length -= 1) {
        const word = text.slice(index, index + length);
        if (word.length < length || !this.#short.has(word) || isWordAt(text, index + length)) continue;
        masked += text.slice(done, index) + MASK;
        done = index + length;
      }
    }
    return masked + text.slice(done);
  }

  #maskNumbers(text: string, shortest: number): string {
    const isSecret = (digits: string): boolean => digits.length >= shortest && this.#numbers.has(digits);
    return text.replace(NUMBERS, (match, numeral: string | undefined, at: number) => {
      if (numeral === undefined) return match;
      // A few digits amid letters are part of an id or a hash; "41kg" is still a number.
      const tail = text.slice(at + match.length, at + match.length + 12);
      const amidLetters = !startsWord(text, at) || /^\p{L}+\d/u.test(tail);
      if (amidLetters && numeral.length < 4) return match;
      const readings = readingsOf(numeral);
      if (readings.some(isSecret)) return MASK;
      return readings.length > 1 ? match : numeral.replace(/[^,]+/g, (item) => (isSecret(item) ? MASK : item));
    });
  }

  /** `text` with every copy masked. Spellings of fewer than `shortest` characters are left alone. */
  mask(text: string, shortest: number): string {
    const maskPart = (part: string): string => {
      const long = this.#long.size > 0 ? this.#maskLong(part) : part;
      const short = this.#short.size > 0 && shortest < LONG ? this.#maskShort(long, shortest) : long;
      return this.#numbers.size > 0 ? this.#maskNumbers(short, shortest) : short;
    };
    return text.split(MASK).map(maskPart).join(MASK);
  }
}

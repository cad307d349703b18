// Finds copies of sensitive values in text. A run can hold thousands, so a text is scanned once for all of them.
import { createHash } from "node:crypto";
import { isFile } from "../values/files.js";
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

const hashFile = (data: Uint8Array): string => createHash("sha256").update(data).digest("base64");

/** Keeps the earliest time of each key. Gives whether this one is. */
function noteTime<K>(times: Map<K, number>, key: K, time: number): boolean {
  const isEarliest = time < (times.get(key) ?? Number.POSITIVE_INFINITY);
  if (isEarliest) times.set(key, time);
  return isEarliest;
}

/** Which of the secrets to leave alone. */
export interface Exceptions {
  /** Whatever these would find. */
  allowed?: readonly Secrets[];
  /** Those that were added at this time or later. */
  since?: number | undefined;
}

export class Secrets {
  /** For a model, a number counts only as a whole numeral of six digits or more, and a file only as a file. */
  readonly #isForModel: boolean;
  /** Most runs never have a text to redact, so a value is not read until one does. */
  readonly #unread: [value: unknown, names: KeyNames, time: number][] = [];
  readonly #seen = new Map<unknown, number>();
  readonly #numbers = new Map<string, number>();
  readonly #spellings = new Map<string, number>();
  readonly #files = new Map<string, number>();
  /** How the short spellings begin. */
  readonly #initials = new Set<string>();
  /** The lengths of the long spellings, by a hash of how they begin. */
  readonly #lengths = new Map<number, Set<number>>();

  constructor(use?: "forModel") {
    this.#isForModel = use === "forModel";
  }

  get isEmpty(): boolean {
    return this.#seen.size === 0;
  }

  /** Whether this very value was added. */
  has(value: unknown): boolean {
    return this.#seen.has(value);
  }

  /** Takes every text, number, date, URL and key of data inside `value` for a secret. */
  add(value: unknown, names?: KeyNames, time = 0): this {
    if (value !== undefined && value !== MASK && noteTime(this.#seen, value, time))
      this.#unread.push([value, names, time]);
    return this;
  }

  /** It does not recurse, since a value that was refused may be of any depth. */
  #read(): void {
    for (let next = this.#unread.pop(); next; next = this.#unread.pop()) {
      const [value, names, time] = next;
      if (typeof value === "string") {
        if (!this.#isForModel || value.trim().length >= LONG)
          for (const text of spellText(value)) this.#index(text, time);
      } else if (typeof value === "number" || typeof value === "bigint") {
        for (const text of spellNumber(value))
          if (!this.#isForModel) this.#index(text, time);
          else if (/^\d{6}/.test(text)) noteTime(this.#numbers, text, time);
      } else if (this.#isForModel && isFile(value)) {
        noteTime(this.#files, hashFile(value.data), time);
        this.add(value.name, names, time);
      } else for (const part of listParts(value, names)) this.add(part, names, time);
    }
  }

  #index(spelling: string, time: number): void {
    const isNumber = /^\d+(\.\d+)?$/.test(spelling);
    if (isNumber) noteTime(this.#numbers, readNumeral(spelling)[0] as string, time);
    const folded = foldCase(spelling);
    if (folded.length >= LONG) {
      const length = Math.min(folded.length, PIECE);
      for (let at = 0; at < folded.length; at += PIECE) {
        const start = Math.min(at, folded.length - length);
        const hash = hashStart(folded, start);
        noteTime(this.#spellings, folded.slice(start, start + length), time);
        this.#lengths.set(hash, (this.#lengths.get(hash) ?? new Set<number>()).add(length));
      }
    } else if (!isNumber && (folded.length >= ANY_CASE || /[\p{L}\p{N}]/u.test(folded))) {
      noteTime(this.#spellings, folded.length >= ANY_CASE ? folded : spelling, time);
      this.#initials.add(folded.charAt(0));
    }
  }

  hasNumber(value: number | bigint): boolean {
    this.#read();
    return this.#numbers.has(spellNumber(value)[0] ?? "");
  }

  hasFile(data: Uint8Array, exceptions: Exceptions): boolean {
    this.#read();
    return this.#files.size > 0 && this.#holds((secrets) => secrets.#files, hashFile(data), exceptions);
  }

  #holds(table: (secrets: Secrets) => Map<string, number>, key: string, { allowed = [], since }: Exceptions): boolean {
    const time = table(this).get(key);
    if (time === undefined || (since !== undefined && time >= since)) return false;
    return allowed.every((other) => {
      other.#read();
      return !table(other).has(key);
    });
  }

  #findText(text: string, shortest: number, exceptions: Exceptions, found: Span[]): void {
    const spellings = (secrets: Secrets): Map<string, number> => secrets.#spellings;
    const folded = foldCase(text);
    const isSecret = (source: string, at: number, length: number): boolean =>
      length >= shortest &&
      at + length <= source.length &&
      this.#holds(spellings, source.slice(at, at + length), exceptions);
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

  #findNumbers(text: string, shortest: number, exceptions: Exceptions, found: Span[]): void {
    const isSecret = (digits: string): boolean =>
      digits.length >= shortest && this.#holds((secrets) => secrets.#numbers, digits, exceptions);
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
  redact(text: string, shortest = 1, exceptions: Exceptions = {}): string {
    this.#read();
    const found: Span[] = [];
    if (this.#spellings.size > 0) this.#findText(text, shortest, exceptions, found);
    if (this.#numbers.size > 0) this.#findNumbers(text, shortest, exceptions, found);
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

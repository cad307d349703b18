// Reads the `reply` out of an envelope while its JSON is still arriving. Partial-JSON parsers give the whole text again
// for each piece, which costs the square of its length.
import { tryJson } from "./models/final-answer.js";

/** Plain text, one escape, or both halves of an escaped emoji. */
const PIECE = /[^"\\]+|\\ud[89ab]..(?:\\u.{4}|(?=[^\\]|\\[^u]))|\\u(?!d[89ab]).{4}|\\[^u]/iy;

export class ReplyStream {
  readonly #say: (text: string) => void;
  /** The start of an escape whose end has not come. */
  #rest = "";
  #depth = 0;
  /** The string being read, if any. */
  #text: string | undefined;
  /** The envelope's key whose value is being read. */
  #key: string | undefined;
  #done = false;

  constructor(say: (text: string) => void) {
    this.#say = say;
  }

  add(chunk: string): void {
    const json = this.#rest + chunk;
    let [at, said] = [0, ""];
    while (at < json.length && !this.#done) {
      if (this.#text === undefined || json[at] === '"') {
        this.#readMark(json[at++] as string);
        continue;
      }
      PIECE.lastIndex = at;
      const [piece] = PIECE.exec(json) ?? [];
      if (piece === undefined) break;
      at += piece.length;
      const text = piece.startsWith("\\") ? String(tryJson(`"${piece}"`) ?? "") : piece;
      if (this.#isAt("reply")) said += text;
      else this.#text += text;
    }
    this.#rest = this.#done ? "" : json.slice(at);
    if (said) this.#say(said);
  }

  #isAt(key: string): boolean {
    return this.#depth === 1 && this.#key === key;
  }

  #readMark(mark: string): void {
    if (mark === "{" || mark === "[") this.#depth += 1;
    else if (mark === "}" || mark === "]") this.#done = --this.#depth <= 0;
    else if (mark === "," && this.#depth === 1) this.#key = undefined;
    else if (mark === '"' && this.#text === undefined) this.#text = "";
    else if (mark === '"') {
      // The user must not hear a draft that awaits review, or the words of a step that failed.
      this.#done = this.#isAt("reply") || (this.#isAt("status") && this.#text !== "completed");
      if (this.#depth === 1) this.#key ??= this.#text;
      this.#text = undefined;
    }
  }
}

// Tells values apart and counts their tokens. An audit repeats a value for each reader, and it is counted once.
import { isMessage, isPlainObject } from "../../../core/values/copy.js";
import { toJson, toText } from "../../../core/values/json.js";
import { hashText } from "../../../core/values/parts.js";
import { countTokens } from "../../../core/values/tokens.js";

const PIECE = 2048;
const MANY_MESSAGES = 64;
/** Past this, `countTokens` samples, which is quicker than any cache. */
const SAMPLED = 2 ** 21;

export class Measure {
  readonly #texts = new Map<string, number>();
  readonly #others = new Map<string, number>();
  readonly #objects = new WeakMap<object, number>();
  readonly #tokens = new Map<number, number>();
  readonly #pieces = new Map<string, number>();

  #intern(table: Map<string, number>, key: string): number {
    if (!table.has(key)) table.set(key, this.#texts.size + this.#others.size);
    return table.get(key) as number;
  }

  /** Equal values have equal ids. Unlike a fingerprint, this does not read a long text again. */
  identify(value: unknown): number {
    if (typeof value === "string") return this.#intern(this.#texts, value);
    if (typeof value !== "object" || value === null) return this.#intern(this.#others, String(value));
    let id = this.#objects.get(value);
    if (id === undefined) {
      const key = this.#buildKey(value);
      id = this.#intern(this.#others, key.length > PIECE ? hashText(key) : key);
      this.#objects.set(value, id);
    }
    return id;
  }

  #buildKey(value: object): string {
    if (Array.isArray(value) || value instanceof Set || value instanceof Map)
      return `[${Array.from(value as Iterable<unknown>, (item) => this.identify(item))}]`;
    if (!isPlainObject(value)) return `<${toJson(value)}>`;
    const keys = Object.keys(value).sort();
    return `{${keys.map((key) => `${this.identify(key)}:${this.identify(value[key])}`)}}`;
  }

  /** In pieces cut before a space, which changes no count, so that a growing text costs only what is new. */
  #count(text: string): number {
    if (text.length <= PIECE || text.length > SAMPLED) return countTokens(text);
    const wordEnd = /(?<=\S) /g;
    let total = 0;
    for (let from = 0; from < text.length; ) {
      wordEnd.lastIndex = from + PIECE;
      const to = wordEnd.exec(text)?.index ?? text.length;
      const piece = text.slice(from, to);
      if (!this.#pieces.has(piece)) this.#pieces.set(piece, countTokens(piece));
      total += this.#pieces.get(piece) as number;
      from = to;
    }
    return total;
  }

  countTokens(value: unknown): number {
    const id = this.identify(value);
    if (this.#tokens.has(id)) return this.#tokens.get(id) as number;
    // Each turn reads the whole conversation, so a long one is counted by its messages, each of them once.
    const isLongTalk = Array.isArray(value) && value.length > MANY_MESSAGES && isMessage(value[0]);
    const count = isLongTalk
      ? value.reduce((sum, item) => sum + this.countTokens(item), 0)
      : this.#count(toText(value));
    this.#tokens.set(id, count);
    return count;
  }
}

// Looking inside values, to tell when one holds another.

export interface Part {
  /** The key that it stands under, or that its list does. */
  key: string;
  value: unknown;
}

function listChildren({ key, value }: Part): Part[] | undefined {
  if (isPlainObject(value)) return Object.entries(value).map(([name, item]) => ({ key: name, value: item }));
  if (value instanceof Map) return Array.from(value, ([name, item]) => ({ key: String(name), value: item }));
  return Array.isArray(value) || value instanceof Set ? Array.from(value, (item) => ({ key, value: item })) : undefined;
}

/** A value, then all that it holds down to `depth`, outermost first. */
export function listParts(key: string, value: unknown, depth = Number.POSITIVE_INFINITY): Part[] {
  const levels: Part[][] = [[{ key, value }]];
  while (levels.length <= depth && levels.at(-1)?.length)
    levels.push((levels.at(-1) as Part[]).flatMap((part) => listChildren(part) ?? []));
  return levels.flat();
}

export function listLeaves(value: unknown): (string | number)[] {
  return listParts("", value).flatMap(({ value: part }) =>
    typeof part === "string" || typeof part === "number" ? [part] : [],
  );
}

export interface Warning {
  code: "growing_context" | "over_passing" | "under_passing";
  /** The path of the step that shows the fault most clearly. */
  step: string;
  /** Made of names and counts, and never of a value. */
  message: string;
}

export interface Finding extends Warning {
  /** Findings with one cause are one warning, however many rounds or items repeat it. */
  cause: string;
  /** The heaviest finding speaks for its cause. */
  weight: number;
}

export function mergeFindings(findings: Finding[]): Warning[] {
  const causes = new Map<string, Finding>();
  for (const finding of findings) {
    const key = `${finding.code} ${finding.cause}`;
    if (finding.weight > (causes.get(key)?.weight ?? -1)) causes.set(key, finding);
  }
  return [...causes.values()].map(({ code, step, message }) => ({ code, step, message }));
}

// Shows values within a budget: a long one appears once, and is cut if it must be.

import type { Message } from "../../../core/conversation/messages.js";
import { MASK } from "../../../core/redaction/secrets.js";
import { counted, quoteForShell } from "../../../core/text/wording.js";
import { isMessage, type Values } from "../../../core/values/copy.js";
import { toShownJson } from "../../../core/values/json.js";
import { startOf } from "../../../core/values/tokens.js";
import type { Turn } from "../../../durable/audit/turns.js";
import type { Run } from "../../../durable/runs/run.js";
import { Measure } from "../signals/measure.js";
import { type Html, html, number } from "./html.js";

/** In characters. A value this short is simply repeated. */
const SHORT = 240;
const LONGEST = 20_000;
/** What the whole page may spend on values, and on the rows that hold them. */
const CHARACTERS = 1_500_000;
const ROWS = 12_000;

function formatValue(value: unknown): string {
  if (typeof value === "string") return value === "" ? '""' : value;
  const json = toShownJson(value);
  const compact = JSON.stringify(json) ?? "undefined";
  return compact.length <= 60 || compact.length > LONGEST ? compact : JSON.stringify(json, null, 2);
}

const identifyMessage = ({ step, role, content }: Message): string => `${step} ${role} ${content}`;

export class ValuePrinter {
  /** Prints the whole audit. */
  readonly command: string;
  readonly #measure = new Measure();
  readonly #shown = new Map<number, string>();
  /** The messages that the page shows as a conversation. */
  readonly #said: Set<string>;
  readonly #longest: number;
  readonly #rows: number;

  constructor({ id, tenant }: Run, entries: number, reveal: boolean, turns: Turn[]) {
    this.#said = new Set(
      turns.flatMap(({ messages }) => (Array.isArray(messages) ? messages.map(identifyMessage) : [])),
    );
    const flags = `${tenant === "default" ? "" : ` --tenant ${quoteForShell(tenant)}`} --json${reveal ? " --reveal" : ""}`;
    this.command = id.startsWith("-")
      ? `baton audit${flags} -- ${quoteForShell(id)}`
      : `baton audit ${quoteForShell(id)}${flags}`;
    this.#longest = Math.max(SHORT, Math.min(LONGEST, Math.floor(CHARACTERS / 2 / entries)));
    this.#rows = Math.max(12, Math.floor(ROWS / entries));
  }

  #rest(what: string, seq: number | undefined): Html {
    return html`<p class="cut">${what} <code>${this.command}</code> prints it whole${seq !== undefined && `, in entry ${seq}`}.</p>`;
  }

  /** `where` names this place, for a later one that holds the same value. */
  value(value: unknown, where: string, seq?: number, longest = this.#longest): Html {
    if (value === MASK) return html`<span class="masked">${MASK}</span>`;
    if (Array.isArray(value) && isMessage(value.at(-1)) && this.#said.has(identifyMessage(value.at(-1))))
      return html`<a class="same" href="#conversation">${counted(value.length, "message")} of the conversation</a>`;
    const id = this.#measure.identify(value);
    const first = this.#shown.get(id);
    if (first !== undefined) return html`<a class="same" href="#v${id}">Same as ${first}</a>`;
    const text = formatValue(value);
    // A browser drops a line break that comes first in a <pre>.
    if (text.length <= SHORT) return html`<pre>${text.startsWith("\n") && "\n"}${text}</pre>`;
    this.#shown.set(id, where);
    const start = startOf(text, longest);
    const note = `Cut after ${number(start.length)} of ${counted(text.length, "character")}.`;
    return html`<pre id="v${id}">${"\n"}${start}</pre>${start.length < text.length && this.#rest(note, seq)}`;
  }

  /** Words such as a question or a decision, which are cut but never replaced by a link. */
  words(text: string): Html {
    const start = startOf(text, Math.max(this.#longest, 1000));
    return html`<span class="words">${start}</span>${start.length < text.length && html`… <small>Cut; <code>${this.command}</code> prints it whole.</small>`}`;
  }

  /** The first of `items`, and a note of how many are left out. */
  some<T>(items: T[], noun: string, print: (item: T) => Html, most = this.#rows): [Html[], Html | false] {
    const left = items.length - most;
    return [
      items.slice(0, most).map(print),
      left > 0 && this.#rest(`The list has ${counted(left, `more ${noun}`)}.`, undefined),
    ];
  }

  fields(values: Values, where: string, seq?: number, noteOn?: (field: string) => string | undefined): Html {
    const pairs = Object.entries(values);
    if (pairs.length === 0) return html`<p class="none">Nothing</p>`;
    const longest = Math.max(SHORT, Math.floor((this.#longest * 4) / Math.max(4, pairs.length)));
    const [rows, rest] = this.some(pairs, "field", ([field, value]) => {
      const note = noteOn?.(field);
      return html`<dt>${field}${note && html` <small>${note}</small>`}</dt><dd>${this.value(value, `${field} in ${where}`, seq, longest)}</dd>`;
    });
    return html`<dl>${rows}</dl>${rest}`;
  }
}

// Values as a person reads them: with labels, and never as JSON. Nothing is cut, since someone decides on it.

import { MASK } from "../../../core/redaction/secrets.js";
import { capitalise, counted, formatTime } from "../../../core/text/wording.js";
import { bytesOf, isPlainObject, type Values } from "../../../core/values/copy.js";
import { toText } from "../../../core/values/json.js";
import { type Content, type Html, html, renderScroller, shortened } from "../../insight/report/html.js";

/** Types that a browser shows as pictures and never runs. */
export const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const SPEAKERS: Record<string, string> = { user: "User", assistant: "Assistant", tool: "Tool" };

export interface ShownFile {
  bytes: Buffer;
  mimeType: string;
  name: string;
}

/** `riskScore` and `risk_score` give "Risk score". A key that is not spelt like a name in code stays as it is. */
export function formatLabel(key: string): string {
  if (!/^[a-z][a-zA-Z\d_]*$/.test(key)) return key;
  const words = key
    .replace(/_+|(?<=[a-z\d])(?=[A-Z])/g, " ")
    .replace(/\b[A-Z](?=[a-z])/g, (first) => first.toLowerCase());
  return capitalise(words).replace(/\b(id|url)\b/gi, (word) => word.toUpperCase());
}

/** A few short values, to tell apart questions that are worded alike. */
export function formatGlance(values: Values): string {
  return Object.entries(values)
    .filter(([, value]) => ["string", "number", "bigint", "boolean"].includes(typeof value) && value !== MASK)
    .slice(0, 3)
    .map(
      ([key, value]) =>
        `${formatLabel(key)}: ${value === true ? "Yes" : value === false ? "No" : shortened(String(value), 48)}`,
    )
    .join(" · ");
}

export function formatSize(bytes: number): string {
  if (bytes < 1000) return counted(bytes, "byte");
  return bytes < 999_500 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function toFile(value: unknown): ShownFile | undefined {
  const { data, mimeType, name, ...rest } = isPlainObject(value) ? value : ({ data: value, mimeType: "" } as Values);
  const bytes = typeof data === "object" && data !== null ? bytesOf(data) : undefined;
  if (!bytes || typeof mimeType !== "string" || Object.keys(rest).length > 0) return undefined;
  return { bytes, mimeType, name: typeof name === "string" && name ? name : "file" };
}

const isMessage = (value: unknown): value is { role: string; content: string; step?: string } =>
  isPlainObject(value) &&
  Object.hasOwn(SPEAKERS, String(value.role)) &&
  typeof value.content === "string" &&
  Object.keys(value).every((key) => ["role", "content", "step"].includes(key));

/** A list of small records with the same keys reads best as a table. */
function findColumns(items: unknown[]): string[] | undefined {
  const keys = Object.keys(Object(items[0]));
  const isCell = (cell: unknown): boolean =>
    cell instanceof Date || cell === null || (typeof cell !== "object" && String(cell).length <= 80);
  const fits = (item: unknown): boolean =>
    isPlainObject(item) && Object.keys(item).join() === keys.join() && Object.values(item).every(isCell);
  return keys.length > 0 && keys.length <= 6 && items.every(fits) ? keys : undefined;
}

export class ValuePainter {
  /** The files that it has drawn, in order. Each is fetched by its place here. */
  readonly files: ShownFile[] = [];
  readonly #filesPath: string;

  constructor(filesPath: string) {
    this.#filesPath = filesPath;
  }

  #file(file: ShownFile): Html {
    const address = `${this.#filesPath}/${this.files.push(file) - 1}`;
    return html`${PICTURES.includes(file.mimeType) && html`<img src="${address}" alt="The picture ${file.name}">`}
      <a href="${address}">${file.name}</a> <small>${file.mimeType} ${formatSize(file.bytes.length)}</small>`;
  }

  #list(items: unknown[], label: string): Html {
    if (items.every(isMessage)) {
      const turns = items.map(
        ({ role, content }) =>
          html`<li class="${role}"><small>${SPEAKERS[role]}</small><p class="words">${content}</p></li>`,
      );
      return html`<ol class="chat" aria-label="${label}">${turns}</ol>`;
    }
    const columns = findColumns(items);
    if (!columns)
      return html`<ul class="entries">${items.map((item) => html`<li>${this.value(item, label)}</li>`)}</ul>`;
    const rows = (items as Values[]).map(
      (item) => html`<tr>${columns.map((key) => html`<td>${this.value(item[key], key)}</td>`)}</tr>`,
    );
    const head = columns.map((key) => html`<th scope="col">${formatLabel(key)}</th>`);
    return renderScroller(
      label,
      html`<table class="table"><thead><tr>${head}</tr></thead><tbody>${rows}</tbody></table>`,
    );
  }

  #pairs(pairs: [label: string, value: unknown][]): Html {
    const rows = pairs.map(([label, value]) => html`<div><dt>${label}</dt><dd>${this.value(value, label)}</dd></div>`);
    return rows.length > 0 ? html`<dl class="values">${rows}</dl>` : html`<span class="none">None</span>`;
  }

  value(value: unknown, label: string): Content {
    if (value === MASK) return html`<span class="masked">${MASK}</span>`;
    if (value === null || value === undefined || value === "") return html`<span class="none">None</span>`;
    if (typeof value === "boolean") return value ? "Yes" : "No";
    if (value instanceof Date) return formatTime(value.toISOString()).replace(" 00:00:00 UTC", "");
    const file = toFile(value);
    if (file) return this.#file(file);
    if (value instanceof Map) return this.#pairs([...value].map(([key, item]) => [toText(key), item]));
    if (isPlainObject(value)) return this.#pairs(Object.entries(value).map(([key, item]) => [formatLabel(key), item]));
    if (!Array.isArray(value) && !(value instanceof Set)) return html`<span class="words">${String(value)}</span>`;
    const items = [...value];
    return items.length > 0 ? this.#list(items, label) : this.value(null, label);
  }
}

// Markup in which everything is text unless this module made it.
import { startOf } from "../../../core/values/tokens.js";

export class Html {
  readonly markup: string;

  constructor(markup: string) {
    this.markup = markup;
  }
}

export type Content = Html | string | number | false | undefined | Content[];

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" };
/** Control characters, half characters, and the marks that reorder the text around them. */
const UNSEEN = /(?![\n\r\t])[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]/gu;

function toMarkup(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (Array.isArray(content)) return content.map(toMarkup).join("");
  if (content === false || content === undefined) return "";
  return String(content)
    .replace(/[&<>"']/g, (character) => ENTITIES[character] as string)
    .replace(UNSEEN, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** A line break in a template is there for its reader, and is left out with the indent after it. */
export function html(parts: TemplateStringsArray, ...contents: Content[]): Html {
  return new Html(parts.map((part, at) => part.replace(/\n\s*/g, "") + toMarkup(contents[at])).join(""));
}

export function renderSection(id: string, title: string, about: Content, body: Content): Html {
  return html`<section id="${id}"><h2>${title}</h2>${about && html`<p class="about">${about}</p>`}${body}</section>`;
}

/** A box that scrolls by itself, by keyboard too, so that the page never scrolls sideways. */
export function renderScroller(label: string, body: Content): Html {
  return html`<div class="scroll" tabindex="0" role="group" aria-label="${label}">${body}</div>`;
}

export const number = (value: number): string => value.toLocaleString("en-US");

export const percent = (share: number): string => `${Math.round(share * 1000) / 10}%`;

export const shortened = (text: string, length: number): string =>
  text.length > length ? `${startOf(text, length - 1)}…` : text;

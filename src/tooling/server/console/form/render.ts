// Draws a form. It works without script: a list grows or shrinks by a button that asks for the page again.

import { tryJson } from "../../../../agents/models/final-answer.js";
import { type Content, type Html, html } from "../../../insight/report/html.js";
import { formatLabel, formatSize } from "../values.js";
import type { Control } from "./control.js";
import { formatOption, listItems, nameMember, nameTime, SAME_FILE } from "./draft.js";
import { type Form, ROOT } from "./form.js";

const MOST_RADIOS = 5;
const HINTS: Partial<Record<Control["kind"], string>> = {
  json: "Written as JSON.",
  moment: "The time is in UTC, and may be left out.",
};

export const renderReshaper = (action: string, name: string, text: string, label: string, focus = false): Html =>
  html`<button class="small" name="reshape" value="${action} ${name}" aria-label="${label}"${focus && html` autofocus`}>${text}</button>`;

function labelOption(option: unknown): string {
  if (typeof option === "boolean") return option ? "Yes" : "No";
  return typeof option === "string" && option !== "" ? formatLabel(option) : JSON.stringify(option);
}

function describeFile(text: string): string {
  const { name = "A file", data = "" } = Object(tryJson(text));
  return `${name} (${formatSize(Buffer.byteLength(String(data), "base64"))}) is attached.`;
}

/** A control with a default starts out filled, so it is no use to say that it may be left blank. */
const showsAsOptional = (control: Control): boolean =>
  !!control.nullable || (!!control.optional && !("default" in control.schema));

const hasRadios = (control: Control): control is Control & { kind: "choice" } =>
  control.kind === "choice" && control.options.length <= MOST_RADIOS;

/** The name of the form's first short choice, whose options the keys 1 to 9 choose. */
export function findNumbered({ control }: Form): string | undefined {
  const first = control.kind === "object" ? control.members.find(([, member]) => hasRadios(member)) : undefined;
  return first && nameMember(ROOT, first[0]);
}

class FormPainter {
  /** The label of each control that is at fault. */
  readonly labels = new Map<string, string>();
  readonly #form: Form;
  /** Keeps ids apart on a page with several forms. */
  readonly #prefix: string;
  #focus: string | undefined;

  readonly #numbered: string | undefined;

  constructor(form: Form, prefix: string, hasNumbers = false) {
    this.#numbered = hasNumbers ? findNumbered(form) : undefined;
    this.#form = form;
    this.#prefix = prefix;
    this.#focus = form.focus;
  }

  /** The first input inside the control that should have the focus takes it. */
  #takeFocus(name: string): Content {
    if (this.#focus === undefined || !`${name}.`.startsWith(`${this.#focus}.`)) return false;
    this.#focus = undefined;
    return html` autofocus`;
  }

  #input(control: Control, name: string, label: string, attributes: Html): Content {
    const { kind, schema } = control;
    const text = this.#form.draft.get(name) ?? "";
    const common = html`name="${name}" ${attributes}${this.#takeFocus(name)}`;
    if (kind === "choice") {
      const options = control.options.map((option) => {
        const value = formatOption(option);
        return html`<option value="${value}"${value === text && html` selected`}>${labelOption(option)}</option>`;
      });
      return html`<select ${common}><option value="">Choose…</option>${options}</select>`;
    }
    if (kind === "file" || kind === "bytes") {
      const carried = text === this.#form.initial.get(name) ? SAME_FILE : text;
      const kept = html`<input type="hidden" name="${name}" value="${carried}"><p class="attached">${describeFile(text)}</p>`;
      return [
        text && kept,
        html`<input type="file" ${common}>`,
        text && renderReshaper("clear", name, "Remove", `Remove the file of ${label}`),
      ];
    }
    if (kind === "date" || kind === "moment") {
      const time = html`<input type="time" step="any" name="${nameTime(name)}" aria-label="Time of ${label}" value="${this.#form.draft.get(nameTime(name))}">`;
      return html`<div class="row"><input type="date" ${common} value="${text}">${kind === "moment" && time}</div>`;
    }
    if (kind === "number" || kind === "digits") {
      // A phone's keypad for numbers has no minus.
      const isUnsigned = Number(schema.minimum ?? schema.exclusiveMinimum) >= 0;
      return html`<input class="number" ${common} value="${text}"${isUnsigned && html` inputmode="decimal"`}>`;
    }
    const isOneLine = kind === "text" && (schema.format || Number(schema.maxLength) <= 200) && !/[\r\n]/.test(text);
    if (isOneLine) return html`<input ${common} value="${text}">`;
    const rows = Math.min(12, Math.max(kind === "json" ? 4 : 1, text.split("\n").length, Math.ceil(text.length / 80)));
    // A browser drops the line break that comes first.
    return html`<textarea class="${kind}" rows="${rows}" ${common}>${"\n"}${text}</textarea>`;
  }

  #radios(control: Control & { kind: "choice" }, name: string, isWrong: boolean): Html {
    const chosen = this.#form.draft.get(name) ?? "";
    const choices = control.options.map((option) => [formatOption(option), labelOption(option)]);
    const radios = [...choices, ...(showsAsOptional(control) ? [["", "No answer"]] : [])].map(
      ([value, text], at) =>
        html`<label${name === this.#numbered && html` data-key="${at + 1}"`}><input type="radio" name="${name}" value="${value}"${value === chosen && html` checked`}${isWrong && html` aria-invalid="true"`}${this.#takeFocus(name)}> ${text}</label>`,
    );
    return html`<div class="choices">${radios}</div>`;
  }

  #list(item: Control, name: string, label: string): Html {
    const { draft } = this.#form;
    const isFocused = this.#focus === name;
    if (isFocused) this.#focus = undefined;
    const items = listItems(draft, name).map((itemName, at) => {
      const itemLabel = `${label} ${at + 1}`;
      return html`<li>${this.field(item, itemName, itemLabel)}${renderReshaper("remove", itemName, "Remove", `Remove ${itemLabel}`)}</li>`;
    });
    return html`<input type="hidden" name="${name}" value="${draft.get(name)}">
      ${items.length > 0 && html`<ol class="items">${items}</ol>`}${renderReshaper("add", name, "Add", `Add to ${label}`, isFocused)}`;
  }

  members(members: [string, Control][], name: string): Content {
    return members.map(([key, member]) =>
      this.field(member, nameMember(name, key), (member.schema.title as string | undefined) ?? formatLabel(key)),
    );
  }

  field(control: Control, name: string, label: string): Html {
    const id = `${this.#prefix}-${name}`;
    const fault = name === ROOT ? undefined : this.#form.faults.get(name);
    if (fault) this.labels.set(name, label);
    const hint = [control.schema.description, HINTS[control.kind]].filter(Boolean).join(" ");
    const notes = html`<div id="${id}-notes">${hint && html`<p class="hint">${hint}</p>`}${fault && html`<p class="fault">${fault}</p>`}</div>`;
    const title = html`${label}${showsAsOptional(control) && html` <small>optional</small>`}`;
    const classes = `field ${control.kind}${fault ? " wrong" : ""}`;
    const group = (body: Content): Html =>
      html`<fieldset class="${classes}" id="${id}" aria-describedby="${id}-notes"><legend>${title}</legend>${notes}${body}</fieldset>`;
    if (control.kind === "object") return group(this.members(control.members, name));
    if (control.kind === "list") return group(this.#list(control.item, name, label));
    if (hasRadios(control)) return group(this.#radios(control, name, !!fault));
    const attributes = html`id="${id}" aria-describedby="${id}-notes"${fault && html` aria-invalid="true"`}`;
    return html`<div class="${classes}"><label for="${id}">${title}</label>${notes}${this.#input(control, name, label, attributes)}</div>`;
  }
}

export interface FormOptions {
  /** Sent as `action`, to tell the forms of one page apart. */
  action: string;
  button: string;
  tone?: "primary" | "danger";
  /** More of the form, between its controls and its button. */
  more?: Content;
  /** The page to go back to. */
  back?: string;
  /** The key that goes to its button. */
  key?: string | undefined;
  /** Number keys choose in its first short choice. */
  hasNumbers?: boolean;
}

export function renderForm(
  form: Form,
  { action, button, tone = "primary", more, back, key, hasNumbers }: FormOptions,
): Html {
  const painter = new FormPainter(form, action, hasNumbers);
  const { control, faults } = form;
  const fields =
    control.kind === "object" ? painter.members(control.members, ROOT) : painter.field(control, ROOT, "Value");
  const listed = [...faults].map(([name, fault]) => {
    const label = painter.labels.get(name);
    return html`<li>${label ? html`<a href="#${action}-${name}">${label}</a>: ${fault}` : fault}</li>`;
  });
  const summary = html`<div class="notice failed" role="alert" tabindex="-1" autofocus>
    <strong>Nothing was sent. Correct this, and send it again.</strong><ul>${listed}</ul></div>`;
  // Enter presses a form's first button, which must not be one that removes an item.
  const marks = [form.draft !== form.initial && html` data-posted`, form.isChanged && html` data-changed`];
  return html`<form id="${action}-form" method="post" enctype="multipart/form-data" autocomplete="off" novalidate${marks}>
    <input type="hidden" name="action" value="${action}"><input type="submit" hidden>
    ${faults.size > 0 && summary}${fields}${more}
    <div class="row"><button class="${tone}"${key && html` data-key="${key}"`}>${button}</button>${back && html`<a class="button" href="${back}">Back</a>`}</div></form>`;
}

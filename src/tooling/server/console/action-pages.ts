// The two pages by which an action is asked for: a form, and a confirmation.
import type { Values } from "../../../core/values/copy.js";
import type { CallOptions } from "../../../durable/execution/own-run.js";
import { type Content, type Html, html } from "../../insight/report/html.js";
import { type Call, linkTo } from "../route.js";
import { receiveDraft } from "./form/draft.js";
import type { Form } from "./form/form.js";
import { renderForm } from "./form/render.js";
import { begin, redirectToRun, renderButtonLink, renderMain, showPage } from "./page.js";

/** A line of a form that is no part of its value. With `choices`, it suggests them. */
export interface Setting {
  label: string;
  hint: string;
  initial?: string | undefined;
  choices?: string[];
  isFlag?: boolean;
  /** It is made anew for each form, so a kept draft must not bring an old one back. */
  isFresh?: boolean;
}

interface FormPage {
  title: string;
  about: string;
  button: string;
  up: [text: string, address: string];
  /** What to know before filling it in. */
  details?: Content;
  form: Form;
  settings: Record<string, Setting>;
  /** Gives the id of the run to show next. */
  findRun(settings: Record<string, string | undefined>): string;
  act(value: Values, settings: Record<string, string | undefined>, options: CallOptions): Promise<unknown>;
}

function renderSetting(
  name: string,
  { label, hint, choices = [], isFlag, isFresh }: Setting,
  text: string | undefined,
): Html {
  if (isFlag)
    return html`<div class="field"><div class="choices"><label><input type="checkbox" name="${name}" aria-describedby="${name}-hint"${text && html` checked`}> ${label}</label></div>
      <p class="hint" id="${name}-hint">${hint}</p></div>`;
  const suggestions = html`<datalist id="${name}-choices">${choices.map((choice) => html`<option value="${choice}"></option>`)}</datalist>`;
  return html`<div class="field"><label for="${name}">${label}</label><p class="hint" id="${name}-hint">${hint}</p>
    <input id="${name}" name="${name}" value="${text}" aria-describedby="${name}-hint"${isFresh && html` data-fresh`}${choices.length > 0 && html` list="${name}-choices"`}>
    ${choices.length > 0 && suggestions}</div>`;
}

export async function showFormPage(call: Call, page: FormPage): Promise<Response> {
  const { title, about, button, up, form } = page;
  const draft = call.http.req.method === "POST" ? await receiveDraft(call) : undefined;
  const settings = Object.entries(page.settings);
  const typed = Object.fromEntries(
    settings.map(([name, { initial }]) => [name, draft ? draft.get(name)?.trim() || undefined : initial]),
  );
  const act = (value: Values): Promise<unknown> => begin((options) => page.act(value, typed, options));
  if (draft && (await form.submit(draft, act))) return redirectToRun(call, page.findRun(typed));
  const more = settings.map(([name, setting]) => renderSetting(name, setting, typed[name]));
  const markup = renderForm(form, { action: "send", button, more, back: up[1] });
  const body = renderMain({ title, about, up, narrow: true }, page.details, html`<section>${markup}</section>`);
  return showPage(call, { title, section: "runs", body, status: form.status });
}

interface Confirmation {
  verb: string;
  words: string;
  details?: Content;
  /** There is nothing to confirm, and `words` says why. */
  isRefused?: boolean;
}

export function askFirst(call: Call, id: string, { verb, words, details, isRefused }: Confirmation): Response {
  const [title, back] = [`${verb} ${id}?`, linkTo(call, "runs", id)];
  const form = html`<section><p class="prose">${words}</p><form method="post" class="row">
    ${!isRefused && html`<button class="danger">${verb} this run</button>`}${renderButtonLink("Leave it as it is", back)}</form></section>`;
  const body = renderMain({ title, up: [id, back], narrow: true }, details, form);
  return showPage(call, { title, section: "runs", body });
}

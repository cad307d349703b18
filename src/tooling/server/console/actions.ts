// The forms that start or change a run. Each carries its run's id or its event's key, so sending one twice does no harm.
import { randomBytes } from "node:crypto";
import { getDefinition } from "../../../core/flow/definition.js";
import type { Fields } from "../../../core/state/field.js";
import { buildObjectSchema, type FieldRef } from "../../../core/state/field-refs.js";
import { quoted } from "../../../core/text/wording.js";
import type { Values } from "../../../core/values/copy.js";
import { toJsonSchema } from "../../../core/values/json.js";
import { listAnsweredWrites } from "../../../core/waits/waiting-step.js";
import { type EntryOf, filterEntries } from "../../../durable/audit/entries.js";
import { redactAudit } from "../../../durable/audit/redact.js";
import type { CallOptions } from "../../../durable/execution/own-run.js";
import { hasEnded } from "../../../durable/runs/run.js";
import { createRunId } from "../../../durable/runs/runner.js";
import { listOpenEvents } from "../../insight/report/events.js";
import { type Html, html } from "../../insight/report/html.js";
import { maskRun } from "../questions.js";
import { Refusal, toRefusal } from "../refusal.js";
import { type Call, getParam, linkTo } from "../route.js";
import { findWorkflow, findWorkflowOf, listSteps, loadOutline, openRunsOf } from "../runs.js";
import { receiveDraft } from "./form/draft.js";
import { Form, type FormSource } from "./form/form.js";
import { renderForm } from "./form/render.js";
import { begin, redirectToRun, renderMain, showPage } from "./page.js";

/** A line of a form that is no part of its value. With `choices`, it suggests them. */
interface Setting {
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

async function showFormPage(call: Call, page: FormPage): Promise<Response> {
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
  const body = renderMain({ title, about, up, narrow: true }, html`<section>${markup}</section>`);
  return showPage(call, { title, section: "runs", body, status: form.status });
}

function buildForm({ fields }: { fields: Fields }, fieldRefs: FieldRef[], source?: FormSource): Form {
  return new Form(toJsonSchema(buildObjectSchema(fields, fieldRefs)), source);
}

function describeNewId(workflow: string): Setting {
  return { label: "Run ID", hint: "Keep this one, or give your own.", initial: createRunId(workflow), isFresh: true };
}

export function showStart(call: Call): Promise<Response> {
  const { workflow, open } = findWorkflow(call, getParam(call, "name"));
  const definition = getDefinition(workflow);
  return showFormPage(call, {
    title: `Start ${workflow.name}`,
    about: workflow.sample ? "The form is filled from the workflow's sample." : "The run starts with this input.",
    button: "Start run",
    up: [workflow.name, linkTo(call, "workflows", workflow.name)],
    form: buildForm(definition, definition.spec.input, { initial: workflow.sample }),
    settings: { id: describeNewId(workflow.name) },
    findRun: ({ id = "" }) => id,
    act: async (input, { id = "" }, options) => (await open(call.user.tenant)).start(input, { ...options, id }),
  });
}

export async function showRerun(call: Call): Promise<Response> {
  const record = await call.records.load(getParam(call, "id"));
  const { workflow, open } = findWorkflowOf(call, record);
  const definition = getDefinition(workflow);
  const { input, given } = redactAudit(await call.records.audit(record.id))[0] as EntryOf<"start">;
  const steps = [...listSteps(definition).keys()];
  return showFormPage(call, {
    title: `Rerun ${record.id}`,
    about: "A new run, which reuses every step whose code and inputs are unchanged.",
    button: "Rerun",
    up: [record.id, linkTo(call, "runs", record.id)],
    form: buildForm(definition, definition.spec.input, { initial: { ...input, ...given }, edits: true }),
    settings: {
      from: {
        label: "From step",
        hint: "Optional. It runs again even if nothing has changed, and so does its effect. Put a comma between steps.",
        choices: steps,
      },
      reuse: {
        label: "Reuse steps whose source text has changed",
        hint: "Their earlier results are kept, though today's code might give others.",
        isFlag: true,
      },
      ...(!hasEnded(record.status) && {
        keepOriginal: {
          label: "Keep the original run",
          hint: "Otherwise the rerun takes its place, and it is cancelled. If both go on, both may act.",
          isFlag: true,
        },
      }),
      keepAnswers: {
        label: "Keep answers and events",
        hint: "Each is reused if its step would show the same values.",
        isFlag: true,
      },
      id: describeNewId(workflow.name),
    },
    findRun: ({ id = "" }) => id,
    act: async (changes, { id = "", from = "", reuse, keepAnswers, keepOriginal }, options) =>
      (await open(call.user.tenant)).rerun(record.id, {
        ...options,
        id,
        from: steps.includes(from) ? from : from.split(",").flatMap((step) => step.trim() || []),
        reuse: !!reuse,
        keepOriginal: !!keepOriginal,
        keepAnswers: !!keepAnswers,
        input: changes,
      }),
  });
}

export async function showSend(call: Call): Promise<Response> {
  const [id, name] = [getParam(call, "id"), getParam(call, "name")];
  const record = await call.records.load(id);
  const { workflow, open } = findWorkflowOf(call, record);
  const step = listSteps(getDefinition(workflow), "event").get(name);
  if (!step) throw new Refusal("not_found", `The workflow "${workflow.name}" has no event ${quoted([name])}.`);
  const run = await maskRun(call, await call.records.view(record));
  const checkOpen = async (key?: string): Promise<void> => {
    if (listOpenEvents(run, getDefinition(workflow).spec).includes(name)) return;
    // The second of two clicks finds the event taken, and by then it has done what was asked.
    const sent = filterEntries(await loadOutline(call, record), "event");
    if (sent.some((event) => key && event.name === name && event.key === key)) return;
    throw new Refusal("not_waiting", `No step of the run "${id}" can take the event "${name}" any more.`);
  };
  if (call.http.req.method !== "POST") await checkOpen();
  const choices = run.waiting.flatMap(({ subject }) => subject ?? []);
  const subject = {
    label: "Subject",
    hint: "What the event is about.",
    choices,
    initial: choices.length === 1 ? choices[0] : "",
  };
  return showFormPage(call, {
    title: `Send ${name}`,
    about: "If the run is not waiting for this event yet, it keeps it until it is.",
    button: "Send event",
    up: [id, linkTo(call, "runs", id)],
    form: buildForm(step.state, listAnsweredWrites(step)),
    settings: {
      ...("subject" in step.options && { subject }),
      key: {
        label: "Key",
        hint: "The same key again changes nothing.",
        initial: randomBytes(8).toString("hex"),
        isFresh: true,
      },
    },
    findRun: () => id,
    act: async (value, settings, options) => {
      await checkOpen(settings.key);
      return (await open(call.user.tenant)).send(id, name, value, { ...options, ...settings, by: call.user.name });
    },
  });
}

/** A run that is busy has been set going by the first of two clicks, and its page shows that. */
async function goOn(call: Call, action: "resume" | "rollback", settings?: CallOptions): Promise<Response> {
  const id = getParam(call, "id");
  const runs = await openRunsOf(call, id);
  await begin((options) => runs[action](id, { ...options, ...settings })).catch((error: unknown) => {
    if (toRefusal(error).code !== "busy") throw error;
  });
  return redirectToRun(call, id);
}

export async function resumeRun(call: Call): Promise<Response> {
  const tokens = (await receiveDraft(call)).get("budget");
  return goOn(call, "resume", tokens ? { budget: { tokens: Number(tokens) } } : {});
}

export const rollBackRun = (call: Call): Promise<Response> => goOn(call, "rollback");

export async function cancelRun(call: Call): Promise<Response> {
  return redirectToRun(call, (await call.records.cancel(getParam(call, "id"))).id);
}

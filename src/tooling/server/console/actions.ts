// Each action's page and buttons. A form carries its run's id or its event's key, so sending it twice does no harm.

import { randomBytes } from "node:crypto";
import { getDefinition } from "../../../core/flow/definition.js";
import { qualifyName } from "../../../core/flow/paths.js";
import { isQuestion } from "../../../core/kinds.js";
import type { Fields } from "../../../core/state/field.js";
import { buildObjectSchema, type FieldRef } from "../../../core/state/field-refs.js";
import { capitalise, quoted } from "../../../core/text/wording.js";
import { toJsonSchema } from "../../../core/values/json.js";
import { listAnsweredWrites } from "../../../core/waits/waiting-step.js";
import { type EntryOf, filterEntries } from "../../../durable/audit/entries.js";
import { redactAudit } from "../../../durable/audit/redact.js";
import { loadLedger } from "../../../durable/effects/stored-ledger.js";
import type { CallOptions } from "../../../durable/execution/own-run.js";
import { ACTIONS, type ActionName, runsCode } from "../../../durable/runs/actions.js";
import type { BulkActions } from "../../../durable/runs/bulk.js";
import { hasEnded, isOverCost, type Run, type RunRecord } from "../../../durable/runs/run.js";
import { createRunId } from "../../../durable/runs/runner.js";
import { listOpenEvents } from "../../insight/report/events.js";
import { type Content, type Html, html } from "../../insight/report/html.js";
import { renderBadge } from "../../insight/report/status.js";
import { createCallPainter } from "../../insight/report/undos.js";
import { maskRun } from "../questions.js";
import { Refusal, toRefusal } from "../refusal.js";
import { type Call, getParam, linkTo, type Route } from "../route.js";
import {
  findWorkflow,
  findWorkflowOf,
  listEffects,
  listServedVersions,
  listSteps,
  loadOutline,
  openRunsOf,
} from "../runs.js";
import { askFirst, type Setting, showFormPage } from "./action-pages.js";
import { showBulk } from "./bulk.js";
import { receiveDraft } from "./form/draft.js";
import { Form, type FormSource } from "./form/form.js";
import { begin, redirectToRun, renderButtonLink } from "./page.js";
import { showQuestion } from "./question.js";

function buildForm({ fields }: { fields: Fields }, fieldRefs: FieldRef[], source?: FormSource): Form {
  return new Form(toJsonSchema(buildObjectSchema(fields, fieldRefs)), source);
}

const describeOption = (action: ActionName, option: string): string =>
  `${capitalise(ACTIONS[action].options[option]?.about ?? "")}.`;

function describeNewId(workflow: string): Setting {
  return { label: "Run ID", hint: "Keep this one, or give your own.", initial: createRunId(workflow), isFresh: true };
}

function showStart(call: Call): Promise<Response> {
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

/** What a rerun does again, as far as that is known before it runs. */
async function renderRepeats(call: Call, record: RunRecord): Promise<Html> {
  const effects = await listEffects(call, record.id);
  const { progress } = await call.records.view(record);
  const given = filterEntries(await loadOutline(call, record), "step").filter(
    ({ executor }) => executor === "human" || executor === "event",
  );
  const groups: [title: string, steps: string[]][] = [
    ["Asked or awaited again, unless you keep answers and events", given.map(({ step }) => step)],
    ["Undone, so done again", effects.flatMap(({ step, status }) => (status === "undone" ? step : []))],
    [
      "Has acted, and acts again only if you name it below",
      effects.flatMap(({ step, status }) => (status === "undone" ? [] : step)),
    ],
    ["Not finished, so it may run", progress.remaining],
  ];
  const items = groups.map(
    ([title, steps]) => steps.length > 0 && html`<li>${title}: ${quoted(new Set(steps.map(qualifyName)))}.</li>`,
  );
  return html`<section id="again"><h2>What happens again</h2><ul class="entries">
    <li>Each step that you name below, or whose inputs or version have changed, runs again.</li>${items}</ul></section>`;
}

async function showRerun(call: Call): Promise<Response> {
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
    form: buildForm(definition, definition.spec.input, { initial: { ...input, ...given }, edits: true, removes: true }),
    details: await renderRepeats(call, record),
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
        hint: describeOption("rerun", "keepAnswers"),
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

async function showSend(call: Call): Promise<Response> {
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
        hint: describeOption("send", "key"),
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

async function askToCancel(call: Call): Promise<Response> {
  const { id } = await call.records.load(getParam(call, "id"));
  const words = "The run stops for good, and its open questions are withdrawn. What its steps have done is not undone.";
  return askFirst(call, id, { verb: "Cancel", words });
}

async function askToRollBack(call: Call): Promise<Response> {
  const record = await call.records.load(getParam(call, "id"));
  const { id, workflow, status } = record;
  const versions = listServedVersions(call, workflow);
  const { ledger, audit } = await loadLedger(record, { store: call.records.connection.store, versions });
  const effects = new Map((await listEffects(call, id)).map((effect) => [effect.key, effect]));
  const undone = ledger.listToRollBack().flatMap(([, { key }]) => effects.get(key) ?? []);
  const standing = [...effects.values()].filter((effect) => !effect.undoable && effect.status !== "undone");

  const renderCall = createCallPainter(redactAudit(audit));
  const renderEffect = (effect: (typeof standing)[number]): Html => {
    const sharers = effect.sharedWith.map(
      (other, at) => html`${at > 0 && ", "}<a href="${linkTo(call, "runs", other)}">${other}</a>`,
    );
    return html`<li><p><span class="name">${effect.step}</span>${renderCall(effect)} ${effect.status === "started" && renderBadge("tolerated", "may have acted")}</p>
      ${sharers.length > 0 && html`<p class="hint">Shared with ${sharers}.${effect.undoable && " It is undone there too, and a run that rests on it cannot go on."}</p>`}</li>`;
  };
  const renderList = (name: string, title: string, about: string, some: typeof standing): Html =>
    html`<section id="${name}"><h2>${title}</h2>
      ${some.length > 0 ? html`<p class="about">${about}</p><ol class="list effects">${some.map(renderEffect)}</ol>` : html`<p class="none">Nothing</p>`}</section>`;
  const isRefused = status === "completed" && ![...effects.values()].some(({ undoable }) => undoable);
  return askFirst(call, id, {
    verb: "Roll back",
    isRefused,
    words: isRefused
      ? "This run has completed and nothing in it has an undo, so it cannot be rolled back."
      : "Whatever a code step with no undo has done also stays done. The run then ends, and cannot be resumed.",
    details: [
      renderList("undone", "Will be undone", "In this order.", undone),
      renderList(
        "standing",
        "Will not be undone",
        "These have no undo. Take them back by hand if they must not stand.",
        standing,
      ),
    ],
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

async function resumeRun(call: Call): Promise<Response> {
  const draft = await receiveDraft(call);
  const [tokens, cost] = [draft.get("budget"), draft.get("cost")].map((text) => (text ? Number(text) : undefined));
  return goOn(call, "resume", (tokens ?? cost) === undefined ? {} : { budget: { tokens, cost } });
}

/** A run as its page shows it. `link` makes a button that leads to a page under the run's own. */
interface Shown {
  call: Call;
  run: Run;
  isOwned: boolean;
  link(text: string, tone: string, ...path: string[]): Html;
}

const MOST_ANSWER_BUTTONS = 3;

function offerAnswers({ call, run }: Shown): Content {
  const questions = run.waiting.filter(isQuestion);
  const answers = questions
    .slice(0, MOST_ANSWER_BUTTONS)
    .map(({ id, step }) =>
      renderButtonLink(`Answer ${step}`, `${linkTo(call, "inbox", run.id, id)}?from=run`, "primary"),
    );
  return [
    answers,
    questions.length > MOST_ANSWER_BUTTONS && renderButtonLink("More in the inbox", linkTo(call, "inbox")),
  ];
}

function offerResume({ call, run, isOwned }: Shown): Content {
  const { id, status, waiting, error, usage } = run;
  const isDue = waiting.some(({ dueAt }) => dueAt && Date.parse(dueAt) <= call.records.connection.store.now());
  if (hasEnded(status) || isOwned || (status === "waiting" && !isDue)) return false;
  const budget = isOverCost(run)
    ? html`<label for="cost">New budget, in US dollars</label>
    <input id="cost" name="cost" class="number" type="number" step="any" min="${usage.cost}" required>`
    : html`<label for="budget">New budget, in tokens</label>
    <input id="budget" name="budget" class="number" type="number" min="${usage.input + usage.output + 1}" required>`;
  return html`<form class="row" method="post" action="${linkTo(call, "runs", id, "resume")}">
    ${error?.code === "over_budget" && budget}<button class="primary">Resume</button></form>`;
}

function offerEvents({ call, run, link }: Shown): Content {
  const { spec } = getDefinition(findWorkflow(call, run.workflow).workflow);
  return listOpenEvents(run, spec).map((name) => link(`Send ${name}`, "", "events", name));
}

interface ActionPage {
  path: string;
  /** Without it, the action's button posts at once. */
  get?(call: Call): Promise<Response>;
  post(call: Call): Promise<Response>;
  /** Its buttons on the page of a run, if it can be done as that run stands. */
  offer?(shown: Shown): Content;
}

function createBulkPage(path: string, action: keyof BulkActions): ActionPage {
  const show = (call: Call): Promise<Response> => showBulk(call, action);
  return { path, get: show, post: show };
}

/** In the order of their buttons. */
const PAGES: Record<ActionName, ActionPage | "not served"> = {
  start: { path: "/workflows/:name/start", get: showStart, post: showStart },
  answer: { path: "/inbox/:id/:question", get: showQuestion, post: showQuestion, offer: offerAnswers },
  resume: { path: "/runs/:id/resume", post: resumeRun, offer: offerResume },
  send: { path: "/runs/:id/events/:name", get: showSend, post: showSend, offer: offerEvents },
  rerun: {
    path: "/runs/:id/rerun",
    get: showRerun,
    post: showRerun,
    offer: ({ run, isOwned, link }) => !isOwned && !run.replacedBy && link("Rerun", "", "rerun"),
  },
  cancel: {
    path: "/runs/:id/cancel",
    get: askToCancel,
    post: async (call) => redirectToRun(call, (await call.records.cancel(getParam(call, "id"))).id),
    offer: ({ run, link }) => !hasEnded(run.status) && link("Cancel", "danger", "cancel"),
  },
  rollback: {
    path: "/runs/:id/rollback",
    get: askToRollBack,
    post: (call) => goOn(call, "rollback"),
    offer: ({ run, isOwned, link }) =>
      !isOwned && run.status !== "rolled_back" && link("Roll back", "danger", "rollback"),
  },
  resumeAll: createBulkPage("/resume-all", "resumeAll"),
  cancelAll: createBulkPage("/cancel-all", "cancelAll"),
  erase: "not served",
  prune: "not served",
};

const SERVED = Object.entries(PAGES).flatMap(([name, page]) =>
  page === "not served" ? [] : { name: name as ActionName, ...page },
);

export const ACTION_ROUTES: readonly Route[] = SERVED.flatMap(({ name, path, get, post }): Route[] => {
  const route: Route = { method: "POST", path, who: ACTIONS[name].role, handle: post };
  return get ? [{ method: "GET", path, who: ACTIONS[name].role, handle: get }, route] : [route];
});

/** What can be done with a run as it stands. */
export function renderActions(call: Call, run: Run, isOwned: boolean): Content {
  const hasCode = call.server.workflows.has(run.workflow);
  const link: Shown["link"] = (text, tone, ...path) =>
    renderButtonLink(text, linkTo(call, "runs", run.id, ...path), tone);
  return [
    run.replacedBy &&
      renderButtonLink(`Go to its rerun ${run.replacedBy}`, linkTo(call, "runs", run.replacedBy), "primary"),
    SERVED.map(({ name, offer }) => (hasCode || !runsCode(name)) && offer?.({ call, run, isOwned, link })),
    !hasCode && html`<p class="none">This server does not serve the workflow, so the run cannot go on here.</p>`,
  ];
}

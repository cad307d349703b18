// One question: what it shows, and the controls that fit its kind.

import { MESSAGE } from "../../../core/conversation/turns.js";
import { WAIT_KINDS } from "../../../core/kinds.js";
import { MASK } from "../../../core/redaction/secrets.js";
import type { Claim } from "../../../core/state/field.js";
import { formatTime } from "../../../core/text/wording.js";
import type { Values } from "../../../core/values/copy.js";
import { type JsonSchema, toJson, toText } from "../../../core/values/json.js";
import { describeAccepts, hasAccepted } from "../../../core/waits/signers.js";
import { findCursor, type InboxQuestion } from "../../../durable/runs/inbox.js";
import { type Content, type Html, html, shortened } from "../../insight/report/html.js";
import { answerQuestion, type FoundQuestion, findAsker, findQuestion, maskQuestions } from "../questions.js";
import { Refusal } from "../refusal.js";
import { type Call, getParam, linkTo } from "../route.js";
import { isOperator } from "../users.js";
import { nameMember, receiveDraft } from "./form/draft.js";
import { Form, ROOT } from "./form/form.js";
import { type FormOptions, findNumbered, renderForm, renderReshaper } from "./form/render.js";
import { renderDeadline, renderQuestionFacts } from "./inbox.js";
import { renderKeys } from "./keys.js";
import { begin, renderMain, showPage } from "./page.js";
import { linkInQueue, surveyQueue } from "./queue.js";
import { renderReceipt } from "./receipt.js";
import { formatLabel, PICTURES, ValuePainter } from "./values.js";

/** One way to answer. */
interface Way extends FormOptions {
  form: Form;
  /** A way that has one is folded away under it. */
  summary?: string;
  /** Its button sends this other way's form, so that it cannot pass over what was typed there. */
  sends?: Way;
  toAnswer(typed: Values): unknown;
}

const NOTHING = { type: "object", properties: {} };
const REASON = { type: "object", properties: { reason: { type: "string", minLength: 1 } }, required: ["reason"] };
/** A longer question would not read as a heading. */
const LONGEST_TITLE = 160;

function listVerdicts({ user }: Call, question: FoundQuestion): Way[] {
  const { kind, schema, shown, argsSchema } = question;
  const [key, verb, draft] = kind === "tool" ? ["args", "Approve", shown.args] : ["output", "Accept", shown];
  const options = (schema.oneOf ?? schema.anyOf) as { properties: Record<string, JsonSchema> }[];
  const editable = argsSchema ?? options.find(({ properties }) => key in properties)?.properties[key];
  const effect = kind === "tool" ? "The call does not run, and the agent is told why." : "This fails the run.";
  const accept: Way = {
    action: "accept",
    button: verb,
    key: "a",
    form: new Form(NOTHING),
    toAnswer: () => ({ action: "accept" }),
  };
  const reject: Way = {
    ...{ action: "reject", summary: "Reject", key: "r", button: "Reject", tone: "danger", form: new Form(REASON) },
    more: html`<p class="hint">${effect}</p>`,
    toAnswer: ({ reason }) => ({ action: "reject", reason }),
  };
  const accepts = hasAccepted(question, user.name) ? [] : [accept];
  if (!editable) return [...accepts, reject];
  const edit: Way = {
    ...{ action: "edit", summary: "Edit first", key: "e", button: `${verb} with these changes` },
    more: html`<p class="changed">${renderReshaper("reset", ROOT, "Discard my changes", "Discard my changes")}</p>`,
    form: new Form(editable, { initial: draft, edits: true, removes: !!argsSchema, root: schema }),
    toAnswer: (changes) =>
      Object.keys(Object(changes)).length > 0 ? { action: "edit", [key]: changes } : { action: "accept" },
  };
  return [...accepts.map((way) => ({ ...way, sends: edit })), edit, reject];
}

/** A conversation's reply belongs right under its last turn. */
function putMessageFirst(schema: JsonSchema): JsonSchema {
  const { [MESSAGE]: message, ...others } = Object(schema.properties);
  return message ? { ...schema, properties: { [MESSAGE]: message, ...others } } : schema;
}

/** A turn may be silent only if it settles something, such as that the conversation is over. */
function checkTurn({ properties }: JsonSchema, typed: Values): Record<string, string> | undefined {
  const isSaid = ([key, value]: [string, unknown]): boolean =>
    JSON.stringify(value) !== JSON.stringify(Object(properties)[key].default ?? false);
  return Object.entries(typed).some(isSaid) ? undefined : { [MESSAGE]: "Write a message." };
}

const isTurn = (call: Call, { kind, workflow, step }: InboxQuestion): boolean =>
  kind === "human" && !!findAsker(call, workflow, step)?.conversation;

/** `masked` fills the forms. A claim is chosen from `stored`, since its masked copy is not its value. */
function listWays(call: Call, masked: InboxQuestion, stored: InboxQuestion): Way[] {
  if (WAIT_KINDS[masked.kind].answer === "verdict") return listVerdicts(call, masked);
  const own: Way = {
    action: "answer",
    button: "Send answer",
    form: new Form(putMessageFirst(masked.schema), {
      check: (typed) => (isTurn(call, masked) ? checkTurn(masked.schema, typed) : undefined),
    }),
    toAnswer: (typed) => typed,
  };
  if (call.http.req.query("turn")) own.form.focus = nameMember(ROOT, MESSAGE);
  if (masked.kind !== "conflict") return [{ ...own, hasNumbers: true }];
  const claims = (stored.shown.claims as Claim[]).map(
    ({ value }, at): Way => ({
      ...{ action: `claim${at}`, button: "Use this value", key: `${at + 1}`, form: new Form(NOTHING) },
      toAnswer: () => ({ value: toJson(value) }),
    }),
  );
  return [
    ...claims.filter((_, at) => (stored.shown.claims as Claim[])[at]?.value !== MASK),
    { ...own, summary: "Give another value", key: "e" },
  ];
}

function renderShown({ kind, shown }: InboxQuestion, painter: ValuePainter, ways: Way[]): Content {
  if (kind === "tool")
    return html`<section><h2>Arguments of <code class="tool">${String(shown.tool)}</code></h2>${painter.value(shown.args, "Arguments")}
      ${toText(shown.args).includes(MASK) && html`<p class="hint masking">What is masked is sensitive, or may be. The call runs with the real values. To see one here, ask for its field to be listed in the step's <code>allowSensitive</code>.</p>`}</section>`;
  if (kind !== "conflict")
    return (
      Object.keys(shown).length > 0 && html`<section aria-label="Details">${painter.value(shown, "Details")}</section>`
    );
  const label = formatLabel(String(shown.field));
  const claims = (shown.claims as Claim[]).map(({ step, value, confidence }, at) => {
    const way = ways.find(({ action }) => action === `claim${at}`);
    return html`<li><div><small>From <code>${step}</code>${confidence !== undefined && `, confidence ${confidence}`}</small>
      <div>${painter.value(value, label)}</div></div>${way && renderForm(way.form, way)}</li>`;
  });
  return html`<section><h2>${label}</h2><ul class="claims">${claims}</ul></section>`;
}

function renderWay(way: Way, isChosen: boolean): Html {
  if (way.sends)
    return html`<div class="row"><button class="primary" form="${way.sends.action}-form" data-key="${way.key}">${way.button}</button>
      <p class="changed">Your changes below are sent with it.</p></div>`;
  if (!way.summary) return renderForm(way.form, way);
  const form = renderForm(way.form, { ...way, key: undefined });
  return html`<details class="other"${isChosen && html` open`}><summary data-key="${way.key}">${way.summary}</summary>${form}</details>`;
}

function listKeys(ways: Way[]): [key: string, does: string][] {
  const own = ways.flatMap(({ key, button, hasNumbers, form }): [string, string][] => {
    if (key) return [[key.toUpperCase(), key === "e" ? "edit" : /\d/.test(key) ? "choose" : button.toLowerCase()]];
    return hasNumbers && findNumbered(form) ? [["1–9", "choose"]] : [];
  });
  return [...own, ["Enter", "send"], ["S", "skip"], ["I", "inbox"]];
}

async function loadQuestion(call: Call): Promise<{ question: InboxQuestion; ways: Way[]; painter: ValuePainter }> {
  const stored = await findQuestion(call, getParam(call, "id"), getParam(call, "question"));
  const [question] = (await maskQuestions(call, [stored])) as [InboxQuestion];
  const painter = new ValuePainter(linkTo(call, "inbox", stored.runId, stored.id, "files"));
  return { question, ways: listWays(call, question, stored), painter };
}

export async function showQuestion(call: Call): Promise<Response> {
  const draft = call.http.req.method === "POST" ? await receiveDraft(call) : undefined;
  const { question, ways, painter } = await loadQuestion(call);
  const { runId, dueAt } = question;
  const after = await findCursor(call.records, runId, question.id);
  const chosen = draft && ways.find(({ action }) => action === draft.get("action"));
  if (draft && !chosen)
    throw new Refusal("bad_request", "The form does not fit this question. Open the question again.");
  if (draft && chosen) {
    const isDone = await chosen.form.submit(draft, (typed) =>
      begin((options) => answerQuestion(call, question, chosen.toAnswer(typed), options)),
    );
    if (isDone) return redirectAfterAnswer(call, question, after);
  }

  const isLong = question.question.length > LONGEST_TITLE;
  const title = shortened(question.question, isLong ? 80 : LONGEST_TITLE) || formatLabel(question.step);
  const run = isOperator(call.user)
    ? html`<a class="link name" href="${linkTo(call, "runs", runId)}">${runId}</a>`
    : undefined;
  const forms = ways.filter(({ action }) => !action.startsWith("claim")).map((way) => renderWay(way, way === chosen));
  const place = html`<nav class="narrow place" aria-label="Queue">${await renderReceipt(call)}<p class="row">
    <a class="up" href="${linkInQueue(call, [])}" data-key="i">Inbox</a> <span>${(await surveyQueue(call)).length}</span>
    <a class="onward" href="${linkInQueue(call, ["next"], { after })}" data-key="s">Skip</a></p></nav>`;
  const main = renderMain(
    {
      ...{ title, narrow: true },
      about: [renderQuestionFacts(call, question, run), " ", renderDeadline(call, question)],
    },
    isLong && html`<section aria-label="The whole question"><p class="words">${question.question}</p></section>`,
    renderShown(question, painter, ways),
    html`<section id="answer"><h2>Your answer</h2><p class="about">${describeAccepts(question)} Your answer is recorded in the name of ${call.user.name}.${dueAt && ` It is due by ${formatTime(dueAt)}.`}</p>${forms}</section>`,
    renderKeys(listKeys(ways)),
  );
  return showPage(call, { title, section: "inbox", body: [place, main], status: chosen?.form.status });
}

/** An operator who came from a run goes back to it. */
function redirectAfterAnswer(call: Call, question: InboxQuestion, after: string | undefined): Response {
  const receipt = { answered: question.id, run: question.runId };
  if (isOperator(call.user) && call.http.req.query("from") === "run")
    return call.http.redirect(`${linkTo(call, "runs", question.runId)}?${new URLSearchParams(receipt)}`, 303);
  const turn = isTurn(call, question) ? "1" : undefined;
  return call.http.redirect(linkInQueue(call, ["next"], { ...receipt, after, turn }), 303);
}

/** Only a picture is shown in place. Any other file is a download, so that it never runs as a page of this site. */
export async function sendShownFile(call: Call): Promise<Response> {
  const { question, painter } = await loadQuestion(call);
  renderShown(question, painter, []);
  const file = painter.files[Number(getParam(call, "index"))];
  if (!file) throw new Refusal("not_found", "This question shows no such file.");
  const isPicture = PICTURES.includes(file.mimeType);
  const name = encodeURIComponent(Buffer.from(file.name).toString()).replace(/['()*]/g, "_");
  return call.http.body(new Uint8Array(file.bytes), 200, {
    "content-type": isPicture ? file.mimeType : "application/octet-stream",
    "content-disposition": `${isPicture ? "inline" : "attachment"}; filename*=UTF-8''${name}`,
  });
}

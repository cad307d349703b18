// One action on every run of a filtered list: the count, the question, and what came of it.
import { counted } from "../../../core/text/wording.js";
import { type BulkActions, type BulkResult, survey } from "../../../durable/runs/bulk.js";
import { STATUSES } from "../../../durable/runs/run.js";
import { type Content, html, number } from "../../insight/report/html.js";
import { renderBadge, STATUSES as WORDS } from "../../insight/report/status.js";
import { type Call, linkTo } from "../route.js";
import { actOnRuns, readFilter } from "../runs.js";
import { receiveDraft } from "./form/draft.js";
import { renderButtonLink, renderMain, showPage } from "./page.js";
import { describeFilter, linkWithFilter } from "./run-filter.js";

const ACTIONS = {
  resumeAll: {
    verb: "Resume",
    past: "Queued",
    tone: "primary",
    words: "Each is queued for a worker, and goes on from where it stopped. Finished steps do not run again.",
  },
  cancelAll: {
    verb: "Cancel",
    past: "Cancelled",
    tone: "danger",
    words: "Each stops for good, and its open questions are withdrawn. What its steps have done is not undone.",
  },
};

const REFUSALS: Record<string, string> = {
  busy: "It is running.",
  not_waiting: "It has ended. A rerun does its work again.",
  not_found: "It has been erased.",
  workflow_changed: "It cannot go on under the code that is served here.",
};
const MOST_REFUSALS = 100;

function renderRefusals(call: Call, { refused }: BulkResult): Content {
  const items = refused
    .slice(0, MOST_REFUSALS)
    .map(
      ({ id, code }) =>
        html`<li><p><a href="${linkTo(call, "runs", id)}">${id}</a> ${REFUSALS[code] ?? code.replaceAll("_", " ")}</p></li>`,
    );
  return (
    items.length > 0 &&
    html`<section><h2>${counted(refused.length, "run was", "runs were")} left as before</h2><ul class="list effects">${items}</ul>
      ${refused.length > items.length && html`<p class="hint">These are the newest ${MOST_REFUSALS}.</p>`}</section>`
  );
}

export async function showBulk(call: Call, action: keyof BulkActions): Promise<Response> {
  const [{ verb, past, tone, words }, filter] = [ACTIONS[action], readFilter(call)];
  const back = linkWithFilter(call, "runs", filter);
  const show = (title: string, ...content: Content[]): Response => {
    const body = renderMain({ title, up: ["Runs", back], about: describeFilter(filter), narrow: true }, content);
    return showPage(call, { title, section: "runs", body });
  };
  const draft = call.http.req.method === "POST" ? await receiveDraft(call) : undefined;
  const { count, byStatus, ended, before } = await survey(
    action,
    call.records,
    filter,
    Number(draft?.get("before")) || undefined,
  );
  // More runs may have come to match while the question stood, and nobody has agreed to those.
  if (draft && count <= Number(draft.get("count"))) {
    const result = await actOnRuns(call, action, filter, before);
    const onward = html`<div class="row">${renderButtonLink("Back to the runs", back, "primary")}</div>`;
    return show(`${past} ${counted(result.done, "run")}`, renderRefusals(call, result), onward);
  }
  if (count === 0) {
    const why = action === "resumeAll" ? "has ended or is queued" : "has ended";
    return show(
      `No run to ${verb.toLowerCase()}`,
      html`<section><p>Any run that matches ${why} already.</p></section>`,
    );
  }
  const badges = STATUSES.map(
    (status) => !!byStatus[status] && renderBadge(status, `${number(byStatus[status])} ${WORDS[status].word}`),
  );
  return show(
    `${verb} ${counted(count, "run")}?`,
    draft &&
      html`<p class="notice waiting" role="alert">More runs match than when you were asked, so nothing was changed.</p>`,
    html`<div class="counts">${badges}</div><section><p class="prose">${words}${ended > 0 && ` ${counted(ended, "other run was", "other runs were")} cancelled or rolled back, and can only be rerun.`}</p><form method="post" class="row">
      <input type="hidden" name="count" value="${count}"><input type="hidden" name="before" value="${before}">
      <button class="${tone}">${verb} ${counted(count, "run")}</button>${renderButtonLink("Leave them as they are", back)}</form></section>`,
  );
}

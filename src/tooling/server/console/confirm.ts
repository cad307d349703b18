// The pages that ask before a run is cancelled or rolled back.
import { redactAudit } from "../../../durable/audit/redact.js";
import { loadLedger } from "../../../durable/effects/stored-ledger.js";
import { type Content, type Html, html } from "../../insight/report/html.js";
import { renderBadge } from "../../insight/report/status.js";
import { createCallPainter } from "../../insight/report/undos.js";
import { type Call, getParam, linkTo } from "../route.js";
import { listEffects, listServedVersions } from "../runs.js";
import { renderButtonLink, renderMain, showPage } from "./page.js";

interface Confirmation {
  verb: string;
  words: string;
  details?: Content;
  /** There is nothing to confirm, and `words` says why. */
  isRefused?: boolean;
}

function askFirst(call: Call, id: string, { verb, words, details, isRefused }: Confirmation): Response {
  const [title, back] = [`${verb} ${id}?`, linkTo(call, "runs", id)];
  const form = html`<section><p class="prose">${words}</p><form method="post" class="row">
    ${!isRefused && html`<button class="danger">${verb} this run</button>`}${renderButtonLink("Leave it as it is", back)}</form></section>`;
  const body = renderMain({ title, up: [id, back], narrow: true }, details, form);
  return showPage(call, { title, section: "runs", body });
}

export async function askToCancel(call: Call): Promise<Response> {
  const { id } = await call.records.load(getParam(call, "id"));
  const words = "The run stops for good, and its open questions are withdrawn. What its steps have done is not undone.";
  return askFirst(call, id, { verb: "Cancel", words });
}

export async function askToRollBack(call: Call): Promise<Response> {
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

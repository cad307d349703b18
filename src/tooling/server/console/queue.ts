// A user's questions as a queue: the part that they have filtered out, how long it is, and which comes next.

import { isQuestion, WAIT_KINDS } from "../../../core/kinds.js";
import { counted } from "../../../core/text/wording.js";
import { awaits } from "../../../core/waits/signers.js";
import { type Inbox, type InboxOptions, listInbox, maySee } from "../../../durable/runs/inbox.js";
import { loadWaits } from "../../../durable/storage/waits/wait-rows.js";
import { html } from "../../insight/report/html.js";
import { isCustomer } from "../questions.js";
import { type Call, linkTo } from "../route.js";
import { isOperator } from "../users.js";
import { renderButtonLink, renderMain, showPage } from "./page.js";
import { loadReceipt } from "./receipt.js";

/** Who may answer is known only once a question is read, so a count has to stop somewhere. */
const MOST_COUNTED = 200;

export const QUESTION_KINDS: [kind: string, title: string][] = Object.entries(WAIT_KINDS)
  .filter(([kind]) => isQuestion({ kind: kind as keyof typeof WAIT_KINDS }))
  .map(([kind, { title }]) => [kind, title]);

export async function loadQueue(call: Call, paging: InboxOptions): Promise<Inbox> {
  if (isCustomer(call)) return { questions: [] };
  const { records, user, http } = call;
  const { workflow, kind } = http.req.query();
  return listInbox(
    records,
    { roles: user.roles, name: user.name, ...paging },
    { workflow: workflow || undefined, kind: kind || undefined },
  );
}

/** How many questions wait, in words, and the workflows to filter by. Only an operator learns of one that has asked them nothing. */
export async function surveyQueue(call: Call): Promise<{ length: string; workflows: string[] }> {
  const { questions, cursor } = await loadQueue(call, { limit: MOST_COUNTED });
  const served = isOperator(call.user) ? call.server.workflows.keys() : [];
  const names = [...served, ...questions.map(({ workflow }) => workflow), call.http.req.query("workflow") || []];
  return {
    length: `${cursor ? "More than " : ""}${counted(questions.length, "question waits", "questions wait")}`,
    workflows: [...new Set(names.flat())].sort(),
  };
}

/** An address under the inbox's, which keeps the filters and the page of the list that the user came from. */
export function linkInQueue(call: Call, path: string[], more: Record<string, string | undefined> = {}): string {
  const { workflow, kind, limit, cursor } = call.http.req.query();
  const given = Object.entries({ workflow, kind, limit, cursor, ...more }).filter(([, value]) => value);
  return (
    linkTo(call, "inbox", ...path) + (given.length > 0 ? `?${new URLSearchParams(given as [string, string][])}` : "")
  );
}

/**
 * Leads to the question `after` a place, or else to the oldest. A chat's `turn` leads to its own next one. While the call or
 * the reply that an answer set going is under way, it shows that, since its approver must learn how it ends.
 */
export async function goToNext(call: Call): Promise<Response> {
  const { http, records, user } = call;
  const { after, turn, answered, run } = http.req.query();
  const goTo = (path: string[], more = {}): Response =>
    http.redirect(linkInQueue(call, path, { answered, run, ...more }), 303);
  const receipt = await loadReceipt(call);
  if (receipt) {
    const { id, thread, status } = receipt.record;
    const waits = turn ? await loadWaits(records.connection.store.driver, thread, "open") : [];
    const own = waits.find((wait) => isQuestion(wait) && maySee(user.roles, wait) && awaits(wait, user.name));
    if (own) return goTo([id, own.id], { turn });
    if ((turn || receipt.isCalling) && ["running", "queued"].includes(status)) {
      const title = turn ? "Waiting for the reply" : "Waiting for the call";
      const onward = renderButtonLink("Go on to the next question", linkInQueue(call, ["next"], { after }));
      const heading = { title, narrow: true, about: "This page goes on by itself when it has ended." };
      const body = renderMain(heading, receipt.notice, html`<div class="row">${onward}</div>`);
      return showPage(call, { title, section: "inbox", body, live: true });
    }
  }
  for (const cursor of new Set([after, undefined])) {
    const [next] = (await loadQueue(call, { limit: 1, cursor })).questions;
    if (next) return goTo([next.runId, next.id]);
  }
  return goTo([], { cursor: undefined });
}

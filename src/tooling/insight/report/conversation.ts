// A run's conversation as its people had it, with each tool call and who approved it.

import type { Message } from "../../../core/conversation/messages.js";
import { fingerprint } from "../../../core/values/codec.js";
import { toText } from "../../../core/values/json.js";
import { type EntryOf, filterEntries } from "../../../durable/audit/entries.js";
import type { Turn } from "../../../durable/audit/turns.js";
import { type Html, html, renderSection } from "./html.js";
import { renderBadge } from "./status.js";
import type { View } from "./view.js";

const MOST_TURNS = 1000;

type Call = NonNullable<Message["toolCalls"]>[number];

/** Takes the answer about this call out of `answers`, since a step may make the same call twice. */
function takeAnswer(answers: EntryOf<"answer">[], { name, args }: Call): EntryOf<"answer"> | undefined {
  const at = answers.findIndex(
    ({ action, input, output, pending }) =>
      !pending && input.tool === name && fingerprint(action === "edit" ? output : input.args) === fingerprint(args),
  );
  return at < 0 ? undefined : answers.splice(at, 1)[0];
}

function renderVerdict({ action, by, acceptedBy, input }: EntryOf<"answer">, { print }: View): Html {
  if (action === "reject") return renderBadge("failed", `rejected by ${by}`);
  if (action !== "edit") return renderBadge("completed", `approved by ${acceptedBy?.join(", ") ?? by}`);
  return html`${renderBadge("tolerated", `edited by ${by}`)} <small>from ${print.words(toText(input.args))}</small>`;
}

function renderCall(view: View, name: string, args: unknown, verdict: Html | undefined, result?: string): Html {
  const { print } = view;
  return html`<div class="call"><p><code>${name}</code> <code>${print.words(toText(args))}</code> ${verdict}</p>
    ${result !== undefined && html`<p><small>${print.words(result)}</small></p>`}</div>`;
}

function renderTurn({ field, visit, messages }: Turn, view: View, isOnly: boolean): Html {
  const item = (role: string, body: Html): Html => {
    const speaker = visit ? view.link(visit.path) : `${role}, in the input`;
    return html`<li class="${role === "user" ? "user" : "agent"}"><p><small>${speaker}${!isOnly && ` in ${field}`}</small></p>${body}</li>`;
  };
  if (typeof messages === "string") return item("messages", view.print.value(messages, field));
  const answers = filterEntries(visit?.entries ?? [], "answer").filter(({ questionKind }) => questionKind === "tool");
  const items = messages.map(({ role, content, toolCalls = [] }, at) => {
    const calls = toolCalls.map((call, index) => {
      const answer = takeAnswer(answers, call);
      const result = messages[at + 1 + index];
      return renderCall(view, call.name, call.args, answer && renderVerdict(answer, view), result?.content);
    });
    return role !== "tool" && item(role, html`<p>${view.print.words(content)}</p>${calls}`);
  });
  return html`${items}`;
}

/** Gives nothing for a run that has no conversation. */
export function renderConversation(view: View): Html | false {
  const { turns } = view;
  if (turns.length === 0) return false;
  const isOnly = turns.every(({ field }) => field === turns[0]?.field);
  const [items, rest] = view.print.some(turns, "turn", (turn) => renderTurn(turn, view, isOnly), MOST_TURNS);
  const waiting = view.run.waiting
    .filter(({ kind }) => kind === "tool")
    .map(({ step, shown }) => {
      const call = renderCall(view, String(shown.tool), shown.args, renderBadge("waiting", "waits for approval"));
      return html`<li class="agent"><p><small>${view.link(step)}</small></p>${call}</li>`;
    });
  return renderSection(
    "conversation",
    "Conversation",
    false,
    html`${view.pager}<ol class="talk">${items}${waiting}</ol>${rest}`,
  );
}

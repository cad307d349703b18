// What was taken back, in the order in which that happened.

import { formatTime } from "../../../core/text/wording.js";
import { toText } from "../../../core/values/json.js";
import { type AuditEntry, filterEntries } from "../../../durable/audit/entries.js";
import type { Effect } from "../../../durable/effects/ledger.js";
import { type Content, type Html, html, renderSection, shortened } from "./html.js";
import { renderBadge } from "./status.js";
import type { View } from "./view.js";

const MOST_UNDOS = 1000;

/** Gives what follows a step's name, for an effect that is a tool's call. `entries` are masked. */
export function createCallPainter(entries: AuditEntry[]): (effect: Pick<Effect, "tool" | "key">) => Content {
  const calls = new Map(filterEntries(entries, "tool").map(({ callKey, input }) => [callKey, input]));
  return ({ tool, key }) =>
    tool &&
    html` called <code>${tool}</code> ${calls.has(key) && html`<code>${shortened(toText(calls.get(key)), 200)}</code>`}`;
}

/** Gives nothing for a run that has had nothing undone. */
export function renderUndos({ entries, effects, link, print }: View): Html | false {
  const own = filterEntries(entries, "undo").map(({ step, tool, undoes, at }) => ({
    step,
    tool,
    key: undoes,
    when: formatTime(at),
  }));
  const keys = new Set(own.map(({ key }) => key));
  const shared = effects
    .filter(({ status, key }) => status === "undone" && !keys.has(key))
    .map((effect) => ({ ...effect, when: "by a run that shares it" }));
  const renderCall = createCallPainter(entries);
  const [items, rest] = print.some(
    [...own, ...shared.reverse()],
    "undo",
    (undo) =>
      html`<li><p>${renderBadge("undone")} ${link(undo.step)}${renderCall(undo)} <small>${undo.when}</small></p></li>`,
    MOST_UNDOS,
  );
  return (
    items.length > 0 &&
    renderSection(
      "undos",
      "Undone",
      "In the order in which the undos ran.",
      html`<ol class="list">${items}</ol>${rest}`,
    )
  );
}

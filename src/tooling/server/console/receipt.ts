// What came of the answer that the user has just given. An approver must learn that the call failed, and no more than that.

import { fingerprint } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import { type EntryOf, filterEntries, loadAudit } from "../../../durable/audit/entries.js";
import { hasEnded, type RunRecord } from "../../../durable/runs/run.js";
import { findWait } from "../../../durable/storage/waits/inbox.js";
import { type Content, html } from "../../insight/report/html.js";
import { renderBadge } from "../../insight/report/status.js";
import { type Call, linkTo } from "../route.js";
import { loadOutline } from "../runs.js";
import { isOperator } from "../users.js";

const OUTCOMES = {
  completed: "ran.",
  running: "has not ended yet.",
  failed: "failed. It may have acted before it did.",
  stopped: "did not end, because its run stopped.",
} as const;

/** `later` are the entries, without values, of the calls that its step then made on this person's word. */
async function findOutcome(
  { records }: Call,
  { thread, status }: RunRecord,
  answer: EntryOf<"answer">,
  later: EntryOf<"tool">[],
): Promise<[tool: string, outcome: keyof typeof OUTCOMES]> {
  const load = async <Entry extends { seq: number }>({ seq }: Entry): Promise<Entry> =>
    (await loadAudit(records.connection.store.driver, thread, true, { after: seq - 1, upTo: seq }))[0] as never;
  const { action, input, output } = await load(answer);
  const tool = String(input.tool);
  const calls = await Promise.all(later.filter((call) => call.tool === tool && !call.interrupted).map(load));
  // One reply can call a tool twice. Its schema may tidy the arguments of an edit, so the nearest match is taken.
  const approved = Object.entries((action === "edit" ? output : input.args) as Values);
  const countDifferences = (call: EntryOf<"tool">): number =>
    approved.filter(([key, value]) => fingerprint(call.input[key]) !== fingerprint(value)).length;
  const [call] = calls.sort((a, b) => countDifferences(a) - countDifferences(b));
  const isFound = call && (countDifferences(call) === 0 || (action === "edit" && status !== "running"));
  if (isFound) return [tool, "error" in call.output ? "failed" : "completed"];
  return [tool, status === "failed" || hasEnded(status) ? "stopped" : "running"];
}

/** The query names the question. Only the person who answered it is told anything. */
export async function renderReceipt(call: Call): Promise<Content> {
  const { user, http, records } = call;
  const { answered, run = "" } = http.req.query();
  const record = answered && (await records.connection.store.get(user.tenant, run));
  if (!record) return false;
  const outline = await loadOutline(call, record);
  const answer = filterEntries(outline, "answer").find(({ questionId }) => questionId === answered);
  const recorded = "Your answer was recorded.";
  // A run's owner or a worker may have yet to put the answer in the audit.
  const wait = answer ? undefined : await findWait(records.connection.store.driver, record.thread, answered);
  if ((answer ?? wait?.outcome)?.by !== user.name) return false;
  if (answer?.questionKind !== "tool" || answer.action === "reject")
    return html`<p class="notice completed" role="status">${recorded}</p>`;
  const later = filterEntries(outline.slice(answer.seq), "tool").filter(
    ({ step, approvedBy }) => step === answer.step && approvedBy === answer.by,
  );
  const [tool, outcome] = await findOutcome(call, record, answer, later);
  const isBad = outcome === "failed" || outcome === "stopped";
  const next = isOperator(user)
    ? html`<a href="${linkTo(call, "runs", run)}#steps">See why</a>.`
    : html`Ask an operator to look at the run <code>${run}</code>.`;
  return html`<p class="notice ${isBad ? "failed" : outcome}" role="status">${outcome !== "completed" && [renderBadge(outcome), " "]}
    ${recorded} The call of <code>${tool}</code> ${OUTCOMES[outcome]} ${isBad && next}</p>`;
}

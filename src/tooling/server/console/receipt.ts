// What came of the answer that the user has just given. An approver must learn that the call failed, and no more than that.

import { fingerprint } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import { describeAccepts, hasAccepted } from "../../../core/waits/signers.js";
import type { Outcome } from "../../../core/waits/wait.js";
import { type EntryOf, filterEntries, loadAudit } from "../../../durable/audit/entries.js";
import type { InboxQuestion } from "../../../durable/runs/inbox.js";
import { hasEnded, type RunRecord } from "../../../durable/runs/run.js";
import { findWait } from "../../../durable/storage/waits/inbox.js";
import { loadWaits } from "../../../durable/storage/waits/wait-rows.js";
import { type Content, type Html, html, shortened } from "../../insight/report/html.js";
import { renderBadge } from "../../insight/report/status.js";
import { maskQuestions } from "../questions.js";
import { type Call, linkTo } from "../route.js";
import { loadOutline } from "../runs.js";
import { isOperator } from "../users.js";
import { formatGlance } from "./values.js";

const OUTCOMES = {
  completed: "ran.",
  running: "has not ended yet.",
  failed: "failed. It may have acted before it did.",
  stopped: "did not end, because its run stopped.",
} as const;

const VERDICTS = { accept: "Accepted", edit: "Accepted with changes", reject: "Rejected" };

async function loadValues<Entry extends { seq: number }>(
  { records }: Call,
  { thread }: RunRecord,
  { seq }: Entry,
): Promise<Entry> {
  return (await loadAudit(records.connection.store.driver, thread, true, { after: seq - 1, upTo: seq }))[0] as never;
}

/** `later` are the entries, without values, of the calls that its step then made on this person's word. */
async function findOutcome(
  visit: Call,
  record: RunRecord,
  { action, input, output }: EntryOf<"answer">,
  later: EntryOf<"tool">[],
): Promise<[tool: string, outcome: keyof typeof OUTCOMES]> {
  const { status } = record;
  const tool = String(input.tool);
  const calls = await Promise.all(
    later.filter((call) => call.tool === tool && !call.interrupted).map((call) => loadValues(visit, record, call)),
  );
  // One reply can call a tool twice. Its schema may tidy the arguments of an edit, so the nearest match is taken.
  const approved = Object.entries((action === "edit" ? output : input.args) as Values);
  const countDifferences = (call: EntryOf<"tool">): number =>
    approved.filter(([key, value]) => fingerprint(call.input[key]) !== fingerprint(value)).length;
  const [call] = calls.sort((a, b) => countDifferences(a) - countDifferences(b));
  const isFound = call && (countDifferences(call) === 0 || (action === "edit" && status !== "running"));
  if (isFound) return [tool, "error" in call.output ? "failed" : "completed"];
  return [tool, status === "failed" || hasEnded(status) ? "stopped" : "running"];
}

/** The question and what was said to it, both masked as the question was. */
async function nameDecision(
  call: Call,
  { id, workflow }: RunRecord,
  { kind, step, question, shown }: Pick<InboxQuestion, "kind" | "step" | "question" | "shown">,
  { action, output }: Pick<Outcome, "action" | "output">,
): Promise<Html> {
  const asked = { kind, step, question, shown, runId: id, workflow } as InboxQuestion;
  const [masked, said] = await maskQuestions(call, [asked, { ...asked, kind: "human", shown: output }]);
  const decision = action ? `${VERDICTS[action]}.` : formatGlance(said?.shown ?? {});
  return html`<q><bdi>${shortened(masked?.question ?? "", 200)}</bdi></q>${decision && html` <strong>${decision}</strong>`}`;
}

export interface Receipt {
  record: RunRecord;
  notice: Html;
  /** The call that was approved has yet to end. */
  isCalling: boolean;
}

/** The query names the question. Only the person who answered it is told anything. */
export async function loadReceipt(call: Call): Promise<Receipt | undefined> {
  const { user, http, records } = call;
  const { store } = records.connection;
  const { answered, run = "" } = http.req.query();
  const record = answered && http.req.method === "GET" && (await store.get(user.tenant, run));
  if (!record) return undefined;
  // A run's owner or a worker may have yet to put the answer in the audit. It leaves the wait only after that.
  const wait = await findWait(store.driver, record.thread, answered);
  const outline = await loadOutline(call, record);
  const entry = filterEntries(outline, "answer").findLast(
    ({ questionId, by }) => questionId === answered && by === user.name,
  );
  const answer = entry && (await loadValues(call, record, entry));
  const asked = answer ? { ...answer, kind: answer.questionKind, shown: answer.input } : wait;
  const accept = wait && hasAccepted(wait, user.name) ? { action: "accept" as const, output: {} } : undefined;
  const given = answer ?? (wait?.outcome?.by === user.name ? wait.outcome : accept);
  if (!asked || !given) return undefined;
  const decision = await nameDecision(call, record, asked, given);
  const tell = (tone: string, more?: Content): Receipt => ({
    record,
    notice: html`<p id="receipt" class="notice ${tone}" role="status">${tone !== "completed" && [renderBadge(tone === "failed" ? tone : "running"), " "]}Your answer was recorded. ${decision} ${more}</p>`,
    isCalling: tone === "running",
  });
  if (asked.kind !== "tool" || given.action === "reject") return tell("completed");
  // An edit that needs more people is asked anew, under another id.
  const short = (await loadWaits(store.driver, record.thread, "open")).find(
    (open) =>
      hasAccepted(open, user.name) && (given.action === "edit" ? open.step === asked.step : open.id === answered),
  );
  if (short) return tell("completed", describeAccepts(short));
  if (!answer || answer.pending) return tell(answer ? "completed" : "running");
  const later = filterEntries(outline.slice(answer.seq), "tool").filter(
    ({ step, approvedBy }) => step === answer.step && approvedBy === answer.by,
  );
  const [tool, outcome] = await findOutcome(call, record, answer, later);
  const isBad = outcome === "failed" || outcome === "stopped";
  const next = isOperator(user)
    ? html`<a href="${linkTo(call, "runs", run)}#steps">See why</a>.`
    : html`Ask an operator to look at the run <code>${run}</code>.`;
  return tell(isBad ? "failed" : outcome, html`The call of <code>${tool}</code> ${OUTCOMES[outcome]} ${isBad && next}`);
}

export const renderReceipt = async (call: Call): Promise<Content> => (await loadReceipt(call))?.notice;

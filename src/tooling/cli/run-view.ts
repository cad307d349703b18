// A run as the command shows it: masked, readable, and with what to type next.

import { qualifyName } from "../../core/flow/paths.js";
import { counted, formatDollars, formatTime } from "../../core/text/wording.js";
import { describeAccepts } from "../../core/waits/signers.js";
import { describeStatus } from "../../core/waits/wait.js";
import type { RunRecords } from "../../database.js";
import { redactRun } from "../../durable/audit/redact.js";
import type { Question, Run, RunStatus } from "../../durable/runs/run.js";
import { isOverCost } from "../../durable/runs/run.js";
import { type Call, EXIT, type Outcome } from "./call.js";
import { spellAsFlags } from "./flags.js";
import { buildExample, describeSchema } from "./input/forms.js";
import { formatFields, indentText, markLines, oneLine, paragraphs, section } from "./layout.js";
import { note } from "./terminal.js";

const MOST_QUESTIONS = 10;

const STATES: Record<RunStatus, [words: string, status: number]> = {
  queued: ["is queued", EXIT.done],
  running: ["is running", EXIT.done],
  waiting: ["is waiting", EXIT.waiting],
  completed: ["has completed", EXIT.done],
  failed: ["has failed", EXIT.failed],
  cancelled: ["was cancelled", EXIT.failed],
  rolled_back: ["was rolled back", EXIT.failed],
};

export async function masked(call: Call, records: Pick<RunRecords, "audit">, run: Run): Promise<Run> {
  return call.flags.reveal ? run : redactRun(run, await records.audit(run.id));
}

/** It always names the question, so that typed late or twice it cannot answer the next one. */
export function buildAnswerCommand(call: Call, run: Run, question: Question, flags: string[] = []): string {
  const isStepsOnly = run.waiting.length === 1 && question.kind !== "conflict" && question.kind !== "tool";
  const which = isStepsOnly ? question.step : question.id;
  return call.next(
    "answer",
    run.id,
    "--question",
    which,
    "--value",
    JSON.stringify(buildExample(question.schema)),
    ...flags,
  );
}

function eventText(call: Call, run: Run, { step, subject, schema, dueAt }: Question, flags: string[]): string {
  const about = subject === undefined ? [] : ["--subject", subject];
  const value = JSON.stringify(buildExample(schema));
  return [
    `${oneLine(step)} waits for an event${dueAt ? `, until ${formatTime(dueAt)}` : ""}.`,
    `Send it ${describeSchema(schema)}, for example:`,
    indentText(call.next("send", [run.id, qualifyName(step)], ...about, "--value", value, ...flags)),
  ].join("\n");
}

function questionText(call: Call, run: Run, question: Question, flags: string[] = []): string {
  const { kind, step, dueAt } = question;
  if (kind === "sleep")
    return `${oneLine(step)} sleeps until ${formatTime(dueAt as string)}. A worker or resume goes on then.`;
  if (kind === "event") return eventText(call, run, question, flags);
  const parts = [
    `${oneLine(question.step)} asks: ${markLines(question.question)}`,
    indentText(formatFields(question.shown)),
    question.needed && `${oneLine(describeAccepts(question) as string)} Each gives their name with --by.`,
    dueAt && `Its deadline is ${formatTime(dueAt)}.`,
    `Answer with ${describeSchema(question.schema)}, for example:`,
    indentText(buildAnswerCommand(call, run, question, flags)),
  ];
  return parts.filter(Boolean).join("\n");
}

function nextStep(call: Call, run: Run, flags: string[]): string {
  if (call.address === ":memory:") return run.status === "completed" ? "" : "It was in :memory:, and so cannot go on.";
  const resume = call.next("resume", run.id, ...flags);
  if (run.status === "queued")
    return `${section("Go on with:", resume)}\n${section("or leave it to a worker:", call.next("worker"))}`;
  if (run.status === "running" && run.progress.running.length === 0)
    return section("If its process has died, go on with:", resume);
  if (run.status === "failed" && run.progress.undone)
    return section("Once the cause is mended, go on with the rollback:", call.next("rollback", run.id, ...flags));
  if (run.status === "cancelled" || run.status === "rolled_back" || run.error?.code === "rejected")
    return section("Start it over with:", call.next("rerun", run.id, ...flags));
  if (run.error?.code === "over_budget" && run.error.message.endsWith("larger budget.")) {
    const { input, output, cost = 0 } = run.usage;
    const larger = isOverCost(run)
      ? ["--budget-cost", (2 * cost + 0.01).toFixed(2)]
      : ["--budget", String(2 * (input + output))];
    return section("Go on with a larger budget, such as:", call.next("resume", run.id, ...flags, ...larger));
  }
  return run.status === "failed" ? section("Once the cause is mended, go on with:", resume) : "";
}

const bullets = (items: string[]): string => items.map((item) => `- ${markLines(item)}`).join("\n");

function runText(call: Call, run: Run, flags: string[]): string {
  const { id, workflow, status, error, progress, waiting, usage } = run;
  const cached = usage.cached > 0 ? ` (${usage.cached.toLocaleString("en-US")} cached)` : "";
  const cost = usage.cost === undefined ? "" : `, for ${formatDollars(usage.cost)}`;
  const heading = [
    `Run ${oneLine(id)} of ${oneLine(workflow)} ${status === "waiting" ? `is ${describeStatus(run)}` : STATES[status][0]}, with ${counted(progress.completed.length, "step")} done.`,
    run.rerunOf !== undefined && `It is a rerun of ${oneLine(run.rerunOf)}.`,
    progress.undone && status !== "rolled_back" && "It is partway through a rollback.",
    !!progress.undone?.length && `Undone: ${oneLine(progress.undone.join(", "), 200)}`,
    progress.running.length > 0 && `Running now: ${oneLine(progress.running.join(", "), 200)}`,
    run.offline && "Its agents ran their offline rules, not a model.",
    usage.input + usage.output > 0 &&
      `Its models have used ${counted(usage.input, "token")} of input${cached} and ${counted(usage.output, "token")} of output${cost}.`,
  ];
  const unshown = waiting.length - MOST_QUESTIONS;
  return paragraphs(
    heading.filter(Boolean).join("\n"),
    section("Labels", formatFields(run.labels)),
    section(
      "Decisions",
      bullets(
        run.decisions.map(({ step, settled, because }) => `${step}: ${settled}${because ? ` (${because})` : ""}`),
      ),
    ),
    section("Open issues", bullets(run.openIssues.map(({ step, text }) => `${step}: ${text}`))),
    section("Result", formatFields(run.result ?? {})),
    error && section(`Error (${error.code})`, markLines(spellAsFlags(error.message))),
    ...waiting.slice(0, MOST_QUESTIONS).map((question) => questionText(call, run, question, flags)),
    unshown > 0 && `${counted(unshown, "more question is", "more questions are")} open; --json has them all.`,
    nextStep(call, run, flags),
  );
}

/** `flags` go on each command that would run the workflow's code. */
export async function runOutcome(
  call: Call,
  records: Pick<RunRecords, "audit">,
  raw: Run,
  flags: string[] = [],
): Promise<Outcome> {
  const run = await masked(call, records, raw);
  const next = nextStep(call, run, flags);
  if (call.flags.json && next) note(next);
  return { data: run, text: () => runText(call, run, flags), status: STATES[run.status][1] };
}

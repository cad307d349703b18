import { BatonError, invalidInput } from "../../../core/errors.js";
import { findStep, getAnswerRules, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { isPlainObject } from "../../../core/values/copy.js";
import { buildAnswerSchema } from "../../../core/waits/questions.js";
import { describeStatus, isQuestion } from "../../../core/waits/wait.js";
import { listWritesNow } from "../../../durable/deploy/changed-waits.js";
import type { Question, Run } from "../../../durable/runs/run.js";
import type { Call, Outcome } from "../call.js";
import { type DriveFlags, drive, findRun, findRunDefinition, suggestRerun } from "../drive.js";
import { fitInput } from "../input/fit.js";
import { describeSchema } from "../input/forms.js";
import { readValue, type ValueFlags } from "../input/supplied.js";
import { oneLine, section } from "../layout.js";
import { buildAnswerCommand } from "../run-view.js";

interface Flags extends DriveFlags, ValueFlags {
  question?: string;
  by?: string;
}

/** `wanted` is a question's id, or the step that asks it. */
function questionOf(call: Call, run: Run, wanted: string | undefined): Question {
  const { id, status } = run;
  const waiting = run.waiting.filter(isQuestion);
  const meant = waiting.filter((each) => wanted === undefined || each.id === wanted || each.step === wanted);
  if (meant.length === 1) return meant[0] as Question;
  if (waiting.length === 0) {
    const next = status === "failed" || status === "queued" ? ` Go on with:\n  ${call.next("resume", id)}` : "";
    throw new BatonError("not_waiting", `The run "${id}" has no open question: it is ${describeStatus(run)}.${next}`);
  }
  const open = waiting.map((each) => section(`${oneLine(each.step)}:`, buildAnswerCommand(call, run, each)));
  if (meant.length > 1)
    throw invalidInput(
      section(`The run "${id}" has ${waiting.length} open questions. Choose one with --question:`, open.join("\n")),
    );
  const fault = `The run "${id}" is not waiting on the question "${wanted}": it was answered already, or never asked. Open now:`;
  throw new BatonError("not_waiting", section(fault, open.join("\n")));
}

async function valueFrom(flags: Flags, question: Question, definition: WorkflowDefinition): Promise<unknown> {
  if (flags.value === undefined && !flags.set)
    throw invalidInput("The answer is missing. Give --value JSON, --value @file or --set field=value.");
  const { kind, step: path } = question;
  const [step, { fields }] = [findStep(definition, path), getAnswerRules(definition, path)];
  // A deploy may have widened the answer since the question was stored.
  const isOwn = step && (kind === "human" || kind === "review");
  const schema = isOwn
    ? buildAnswerSchema(fields, { ...question, part: "", writes: listWritesNow(step, kind) })
    : question.schema;
  const answer = await readValue(flags, schema);
  if (kind === "human") return fitInput(fields, answer);
  return isPlainObject(answer) && "output" in answer ? { ...answer, output: fitInput(fields, answer.output) } : answer;
}

export default async function answer(call: Call, flags: Flags, id: string): Promise<Outcome> {
  const { run, found } = await findRun(call, id, flags);
  const question = questionOf(call, run, flags.question);
  const value = await valueFrom(flags, question, await findRunDefinition(call, id, found)).catch((error: Error) => {
    const form = `Answer with ${describeSchema(question.schema)}, for example:\n  ${buildAnswerCommand(call, run, question)}`;
    throw error instanceof BatonError ? new BatonError("invalid_answer", `${error.message}\n${form}`) : error;
  });
  return drive(call, found, flags, (runs, options) =>
    runs.answer(id, question.id, value, { ...options, by: flags.by }).catch(suggestRerun(call, id)),
  );
}

// The commands of the actions that run a workflow's code.
import { BatonError, invalidInput } from "../../../core/errors.js";
import { findStep, getAnswerRules, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { resolveName } from "../../../core/flow/paths.js";
import { isQuestion } from "../../../core/kinds.js";
import { buildObjectSchema } from "../../../core/state/field-refs.js";
import { isPlainObject, type Values } from "../../../core/values/copy.js";
import { toJsonSchema } from "../../../core/values/json.js";
import { buildAnswerSchema } from "../../../core/waits/answers.js";
import { describeStatus } from "../../../core/waits/wait.js";
import { listAnsweredWrites } from "../../../core/waits/waiting-step.js";
import type { StartEntry } from "../../../durable/audit/entries.js";
import { listWritesNow } from "../../../durable/deploy/changed-waits.js";
import type { RunnerActions } from "../../../durable/runs/actions.js";
import { listEvents } from "../../../durable/runs/delivery.js";
import type { Question, Run } from "../../../durable/runs/run.js";
import { findWorkflow } from "../../project/workflows.js";
import { type Call, EXIT, type Outcome, type Perform } from "../call.js";
import { type DriveFlags, drive, explainRefusal, findRun, findRunDefinition } from "../drive.js";
import { pickOptions } from "../flags.js";
import { fitInput } from "../input/fit.js";
import { describeSchema } from "../input/forms.js";
import {
  buildInput,
  buildInputSchema,
  type InputFlags,
  readInput,
  readValue,
  type ValueFlags,
} from "../input/supplied.js";
import { oneLine, section } from "../layout.js";
import { withRecords } from "../records.js";
import { buildAnswerCommand } from "../run-view.js";
import { note } from "../terminal.js";

async function start(call: Call, flags: InputFlags & DriveFlags, name: string): Promise<Outcome> {
  const found = await findWorkflow(call.project, name, { warn: note });
  const { workflow } = found;
  const schema = buildInputSchema(workflow);
  let base = workflow.sample ?? {};
  if (flags.input !== undefined) base = (await readInput(flags.input)) as Values;
  else if (workflow.sample !== undefined)
    note(`Using the sample input${flags.set ? ", with --set laid over it" : ""}.`);
  else if (!flags.set && schema.required)
    throw invalidInput(
      `"${name}" has no sample. Give --input FILE or --set field=value. It takes ${describeSchema(schema)}.`,
    );
  const input = await buildInput(workflow, base, flags);
  return drive(call, found, { ...flags, graph: name }, (runs, options) =>
    runs.start(input, { ...options, ...pickOptions("start", flags) }),
  );
}

/** `wanted` is a question's id, or the step that asks it. */
function chooseQuestion(call: Call, run: Run, wanted: string | undefined): Question {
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

async function readAnswer(flags: ValueFlags, question: Question, definition: WorkflowDefinition): Promise<unknown> {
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

async function answer(
  call: Call,
  flags: DriveFlags & ValueFlags & { question?: string },
  id: string,
): Promise<Outcome> {
  const { run, found } = await findRun(call, id, flags);
  const question = chooseQuestion(call, run, flags.question);
  const value = await readAnswer(flags, question, await findRunDefinition(call, id, found)).catch((error: Error) => {
    const form = `Answer with ${describeSchema(question.schema)}, for example:\n  ${buildAnswerCommand(call, run, question)}`;
    throw error instanceof BatonError ? new BatonError("invalid_answer", `${error.message}\n${form}`) : error;
  });
  return drive(call, found, flags, (runs, options) =>
    runs
      .answer(id, question.id, value, { ...options, ...pickOptions("answer", flags) })
      .catch(explainRefusal(call, id)),
  );
}

async function send(call: Call, flags: DriveFlags & ValueFlags, id: string, name: string): Promise<Outcome> {
  const { found } = await findRun(call, id, flags);
  const definition = await findRunDefinition(call, id, found);
  const path = resolveName(listEvents(definition), name) ?? name;
  const [step, { fields }] = [findStep(definition, path), getAnswerRules(definition, path)];
  // The library refuses a name that is no event's.
  const schema = step?.kind === "event" ? toJsonSchema(buildObjectSchema(fields, listAnsweredWrites(step))) : {};
  const value = fitInput(fields, await readValue(flags, schema));
  return drive(call, found, flags, (runs, options) =>
    runs.send(id, name, value, { ...options, ...pickOptions("send", flags) }).catch(explainRefusal(call, id)),
  );
}

async function resume(call: Call, flags: DriveFlags, id: string): Promise<Outcome> {
  const { found } = await findRun(call, id, flags);
  return drive(call, found, flags, (runs, options) => runs.resume(id, options).catch(explainRefusal(call, id)));
}

/** The earlier values of the fields that --set reaches into, so that the rest of each is kept. */
async function loadEarlierValues(call: Call, id: string, sets: string[]): Promise<Values> {
  const [start] = await withRecords(call, (records) => records.audit(id));
  const { input, given } = start as StartEntry;
  const reached = (name: string): boolean =>
    sets.some((set) => set.startsWith(`${name}.`) || set.startsWith(`${name}[`));
  return Object.fromEntries(Object.entries({ ...input, ...given }).filter(([name]) => reached(name)));
}

async function rerun(
  call: Call,
  flags: DriveFlags & InputFlags & { reuseAll?: boolean },
  id: string,
): Promise<Outcome> {
  const { found } = await findRun(call, id, flags);
  let changes = flags.input === undefined ? {} : await readInput(flags.input);
  if (flags.set && isPlainObject(changes)) changes = { ...(await loadEarlierValues(call, id, flags.set)), ...changes };
  const own = {
    ...pickOptions("rerun", flags),
    ...(flags.reuseAll && { reuse: true }),
    input: await buildInput(found.workflow, changes, flags),
  };
  return drive(call, found, flags, (runs, options) =>
    runs.rerun(id, { ...options, ...own }).catch(explainRefusal(call)),
  );
}

async function rollback(call: Call, flags: DriveFlags, id: string): Promise<Outcome> {
  const { found } = await findRun(call, id, flags);
  const outcome = await drive(call, found, flags, (runs, options) => runs.rollback(id, options));
  // To any other command, a run that was rolled back has not done its work.
  return (outcome.data as Run).status === "rolled_back" ? { ...outcome, status: EXIT.done } : outcome;
}

export default { start, answer, send, resume, rerun, rollback } satisfies Record<keyof RunnerActions, Perform>;

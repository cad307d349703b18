// Finding and answering questions. Of a run, a user who is no operator learns only what its question shows.

import { findStep } from "../../core/flow/definition.js";
import { isQuestion } from "../../core/kinds.js";
import { MASK } from "../../core/redaction/secrets.js";
import type { Claim } from "../../core/state/field.js";
import { buildObjectSchema } from "../../core/state/field-refs.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import { formatTime, quoted } from "../../core/text/wording.js";
import { type JsonSchema, toJsonSchema } from "../../core/values/json.js";
import { describeWithdrawal } from "../../core/waits/entries.js";
import { isBarred } from "../../core/waits/signers.js";
import { type AuditEntry, filterEntries } from "../../durable/audit/entries.js";
import { createQuestionRedactor, redactRun } from "../../durable/audit/redact.js";
import type { IsHarmless } from "../../durable/audit/redactor.js";
import type { CallOptions } from "../../durable/execution/own-run.js";
import { type Inbox, type InboxQuestion, listInbox, maySee } from "../../durable/runs/inbox.js";
import { type Question, type Run, type RunRecord, toQuestion } from "../../durable/runs/run.js";
import { findWithdrawal } from "../../durable/runs/withdrawal.js";
import { findWait } from "../../durable/storage/waits/inbox.js";
import { loadWaits, type StoredWait } from "../../durable/storage/waits/wait-rows.js";
import { DIGITS } from "../schema-node.js";
import { Refusal, toRefusal } from "./refusal.js";
import type { Call } from "./route.js";
import { findWorkflowOf, listServedVersions, loadOutline, loadSecretAudit, readPaging } from "./runs.js";
import { isOperator } from "./users.js";

/** A deploy may have left a question's step to a `previous` workflow. */
export function findAsker(call: Call, workflow: string, step: string): StepDefinition | undefined {
  return listServedVersions(call, workflow)
    .map((version) => findStep(version, step))
    .find(Boolean);
}

/** The sensitive fields that a question may show. */
function listAllowed(call: Call, workflow: string, { kind, shown, step }: Question): readonly string[] {
  if (kind === "conflict")
    return (shown.claims as Claim[]).some(({ value }) => value !== MASK) ? [String(shown.field)] : [];
  return findAsker(call, workflow, step)?.options.allowSensitive ?? [];
}

/** A number this long may be an account's, whatever type its field has. */
const LONG_NUMBER = 1e6;

/** An approver needs the amount. A number or a boolean is shown unless a sensitive field of the step could hold one. */
function findHarmless(call: Call, workflow: string, question: Question): IsHarmless | undefined {
  const step = question.kind === "tool" ? findAsker(call, workflow, question.step) : undefined;
  if (!step) return undefined;
  const { fields } = step.state;
  const hidden = step.writes.filter(
    ({ name }) => fields[name]?.sensitive && !step.options.allowSensitive?.includes(name),
  );
  const isOnlyText = (schema: JsonSchema): boolean => {
    const { type, properties = {}, additionalProperties, items, anyOf } = schema as Record<string, JsonSchema>;
    if (Array.isArray(anyOf)) return anyOf.every(isOnlyText);
    if (String(type) === "array") return !!items && isOnlyText(items);
    if (String(type) !== "object") return ["string", "null"].includes(String(type)) && schema.pattern !== DIGITS;
    return !additionalProperties && Object.values(properties).every((part) => isOnlyText(part as JsonSchema));
  };
  if (!isOnlyText(toJsonSchema(buildObjectSchema(fields, hidden)))) return undefined;
  return (leaf) => typeof leaf === "boolean" || (typeof leaf === "number" && Math.abs(leaf) < LONG_NUMBER);
}

export function createQuestionMask(
  call: Call,
  audit: AuditEntry[],
): <Q extends Question>(workflow: string, question: Q) => Q {
  const redact = createQuestionRedactor(audit);
  return (workflow, question) =>
    redact(question, listAllowed(call, workflow, question), findHarmless(call, workflow, question));
}

/** The run without the questions whose `notBy` names the user. */
export async function hideBarred({ records, user }: Call, run: Run): Promise<Run> {
  if (!run.waiting.some(({ kind }) => kind === "human")) return run;
  const waits = await loadWaits(records.connection.store.driver, (await records.load(run.id)).thread, "open");
  const barred = new Set(waits.filter((wait) => isBarred(wait, user.name)).map(({ id }) => id));
  return { ...run, waiting: run.waiting.filter(({ id }) => !barred.has(id)) };
}

/** Its questions show what they do in the inbox. All else that is sensitive is masked. */
export async function maskRun(call: Call, whole: Run): Promise<Run> {
  const run = await hideBarred(call, whole);
  const audit = await loadSecretAudit(call, run.id);
  if (!audit) return run;
  const [masked, mask] = [redactRun(run, audit), createQuestionMask(call, audit)];
  const waiting = run.waiting.map((wait, at) =>
    isQuestion(wait) ? mask(run.workflow, wait) : (masked.waiting[at] as Question),
  );
  return { ...masked, waiting };
}

/** An ordinary field or a tool's argument can hold a copy of a secret. */
export async function maskQuestions(call: Call, questions: InboxQuestion[]): Promise<InboxQuestion[]> {
  const masked = new Map<InboxQuestion, InboxQuestion>();
  for (const id of new Set(questions.map(({ runId }) => runId))) {
    const audit = await loadSecretAudit(call, id);
    if (!audit) continue;
    const mask = createQuestionMask(call, audit);
    for (const question of questions.filter(({ runId }) => runId === id))
      masked.set(question, mask(question.workflow, question));
  }
  return questions.map((question) => masked.get(question) ?? question);
}

/** Where anyone may sign in to chat, "*" does not mean them. */
export const isCustomer = ({ server, user }: Call): boolean => server.chats.size > 0 && user.roles.length === 0;

export async function loadUserInbox(call: Call): Promise<Inbox> {
  if (isCustomer(call)) return { questions: [] };
  const inbox = await listInbox(call.records, { roles: call.user.roles, name: call.user.name, ...readPaging(call) });
  return { ...inbox, questions: await maskQuestions(call, inbox.questions) };
}

function explainAnswered({ user }: Call, by: string): Refusal {
  if (by === user.name)
    return new Refusal("not_waiting", "You have answered this question already. That answer stands.");
  const who = isOperator(user) ? `: ${quoted([by])}` : "";
  return new Refusal("not_waiting", `Someone else answered this question first${who}. That answer stands.`);
}

function explainLate(dueAt: number | string): Refusal {
  const time = formatTime(new Date(dueAt).toISOString());
  return new Refusal("not_waiting", `The deadline for this question passed at ${time}, so it takes no answer now.`);
}

/** The same words for a run that does not exist, so that nobody can probe for runs by their ids. */
function explainUnknown(): Refusal {
  return new Refusal(
    "not_found",
    "There is no such question. It may have been withdrawn. See the inbox for open ones.",
  );
}

/** A question's id cannot be guessed, so whoever holds one may learn what became of it. */
async function explainGone(call: Call, record: RunRecord, questionId: string): Promise<Refusal> {
  const { id, status } = record;
  const audit = await loadOutline(call, record);
  const last = filterEntries(audit, "answer", "deadline").findLast((entry) => entry.questionId === questionId);
  if (last) return last.kind === "answer" ? explainAnswered(call, last.by) : explainLate(last.dueAt);
  if (!isOperator(call.user)) return explainUnknown();
  const fault = `is ${status}, and has no open question with the id ${quoted([questionId])}`;
  return new Refusal("not_waiting", `The run "${id}" ${fault}. Give the "id" of a question in the inbox.`);
}

async function findOpen(call: Call, runId: string, questionId: string): Promise<[RunRecord, StoredWait]> {
  const { records, user } = call;
  const { store } = records.connection;
  if (isCustomer(call)) throw new Refusal("forbidden", "Only a user with a role may answer a question here.");
  const record = isOperator(user) ? await records.load(runId) : await store.get(user.tenant, runId);
  if (!record) throw explainUnknown();
  const wait = await findWait(store.driver, record.thread, questionId);
  const lost = (!wait || wait.race) && (await findWithdrawal(store, record.thread, questionId, wait));
  if (lost && lost.questionId === questionId && (!wait || maySee(user.roles, wait)))
    throw new Refusal("not_waiting", `This question was withdrawn: ${describeWithdrawal(lost)}.`);
  if (!wait || !isQuestion(wait)) throw await explainGone(call, record, questionId);
  if (!maySee(user.roles, wait)) throw new Refusal("forbidden", "This question is for a role that you do not hold.");
  if (isBarred(wait, user.name))
    throw new Refusal(
      "forbidden",
      "You had a part in this run that bars you from this question. Someone else must answer.",
    );
  if (wait.outcome) throw explainAnswered(call, wait.outcome.by);
  if (wait.dueAt !== undefined && (wait.dueAt <= store.now() || !wait.open)) throw explainLate(wait.dueAt);
  if (record.status === "failed" && !wait.open)
    throw new Refusal("not_waiting", "This question is on hold. It opens again when an operator resumes its run.");
  return [record, wait];
}

/** An approval's own schema does not say which arguments the tool requires. */
export type FoundQuestion = InboxQuestion & Pick<StoredWait, "argsSchema">;

/** An open question that the user may see, unmasked. Otherwise it throws why not. */
export async function findQuestion(call: Call, runId: string, questionId: string): Promise<FoundQuestion> {
  const [{ workflow }, wait] = await findOpen(call, runId, questionId);
  return { ...toQuestion(wait), runId, workflow, argsSchema: wait.argsSchema };
}

export async function answerQuestion(
  call: Call,
  { runId, id }: Pick<InboxQuestion, "runId" | "id">,
  value: unknown,
  options: CallOptions,
): Promise<Pick<Run, "id" | "status">> {
  const { user } = call;
  const [record] = await findOpen(call, runId, id);
  try {
    const runs = await findWorkflowOf(call, record).open(user.tenant);
    return await runs.answer(runId, id, value, { ...options, by: user.name, brief: true });
  } catch (error) {
    const refusal = toRefusal(error);
    // Another answer or the deadline came between the check and the write.
    if (refusal.code === "not_waiting") await findOpen(call, runId, id);
    if (isOperator(user) || ["invalid_answer", "forbidden", "server_error"].includes(refusal.code)) throw refusal;
    // The library's words name the run's other steps and questions.
    throw new Refusal(refusal.code, "The run cannot go on from this answer now. Ask an operator to look at it.");
  }
}

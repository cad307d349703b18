// Checks an answer or an event, and gives the write that stores it.

import { BatonError } from "../../core/errors.js";
import { findStep, getAnswerRules, type WorkflowDefinition } from "../../core/flow/definition.js";
import { formatPrefix, resolveName } from "../../core/flow/paths.js";
import { listQualifiedSteps } from "../../core/flow/spec.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import { counted, didYouMean, quoted } from "../../core/text/wording.js";
import { parseAnswer } from "../../core/waits/answers.js";
import { hasSubject, readKeep } from "../../core/waits/define-steps.js";
import { describeWithdrawal } from "../../core/waits/entries.js";
import { listNames } from "../../core/waits/signers.js";
import type { SentEvent } from "../../core/waits/wait.js";
import { listAnsweredWrites, signOutcome } from "../../core/waits/waiting-step.js";
import { loadAudit } from "../audit/entries.js";
import { listWritesNow } from "../deploy/changed-waits.js";
import type { Work } from "../storage/driver.js";
import type { RunStore } from "../storage/runs/run-store.js";
import { countRoom, hasEvent, MAX_KEPT_EVENTS, saveEvent } from "../storage/waits/event-rows.js";
import { answerWait, findOpenWait, loadWaits, type StoredWait } from "../storage/waits/wait-rows.js";
import type { RunRecord, RunState } from "./run.js";
import { hasEnded } from "./run.js";
import { findWithdrawal } from "./withdrawal.js";

/** Runs under the run's lock. It gives `false`, having written nothing, if what was checked no longer holds. */
export type Delivery = () => Work<boolean>;

export interface SendOptions {
  /** The same key again changes nothing. Give it the webhook's id. */
  key?: string;
  subject?: string;
  by?: string;
}

type Store = RunStore<RunState>;

async function notWaiting(
  { driver }: Store,
  { id, status, thread }: RunRecord,
  questionId: string,
): Promise<BatonError> {
  const open = (await loadWaits(driver, thread, "open")).map((wait) => wait.id);
  const next =
    open.length > 0
      ? `Open now: ${quoted(open)}.`
      : `The run is ${status}${status === "failed" ? "; resume it first" : ""}.`;
  const fault = `is not waiting on the question ${quoted([questionId])}: it was answered already, or never asked`;
  return new BatonError("not_waiting", `The run "${id}" ${fault}. ${next}`);
}

/** The open question with this id or path. */
export async function findQuestion(store: Store, record: RunRecord, questionId: string): Promise<StoredWait> {
  const wait = await findOpenWait(store.driver, record.thread, String(questionId));
  const lost = (!wait || wait.race) && (await findWithdrawal(store, record.thread, String(questionId), wait));
  if (lost) {
    const fault = `of the run "${record.id}" was withdrawn: ${describeWithdrawal(lost)}`;
    throw new BatonError("not_waiting", `The question "${lost.questionStep}" ${fault}.`);
  }
  if (!wait) throw await notWaiting(store, record, String(questionId).slice(0, 200));
  const refuse = (fault: string): BatonError =>
    new BatonError("not_waiting", `"${wait.step}" of the run "${record.id}" ${fault}`);
  if (wait.kind === "sleep")
    throw refuse("is a sleep, which takes no answer. A worker or resume goes on once it is due.");
  if (wait.kind === "event") throw refuse("waits for an event, not for an answer. Use send.");
  if (wait.dueAt !== undefined && wait.dueAt <= store.now())
    throw refuse(`takes no answer now: its deadline passed at ${new Date(wait.dueAt).toISOString()}.`);
  return wait;
}

export async function prepareAnswer(
  store: Store,
  definition: WorkflowDefinition,
  wait: StoredWait,
  value: unknown,
  by: unknown,
): Promise<Delivery> {
  const step = findStep(definition, wait.step);
  // A deploy may have put a field that the question shows in `notBy`.
  const notBy = step?.notBy && listNames([wait.notBy, ...step.notBy.fields.map((name) => wait.shown[name])]);
  const outcome = await parseAnswer(
    getAnswerRules(definition, wait.step),
    { ...wait, writes: listWritesNow(step, wait.kind, wait.writes), ...(notBy && { notBy }) },
    value,
    by,
  );
  if (step && wait.kind === "human") await signOutcome(step, outcome);
  return () => answerWait(store.driver, wait, outcome, store.now());
}

/** The state with which an answer, an event or a time takes a run on. Only a person decides to try a failed step again. */
export async function holdFailures({ driver }: Store, { status, state, thread }: RunRecord): Promise<RunState> {
  if (status !== "failed" || state.held) return state;
  // Format 10 and before kept only the first failure with the run. Any step whose last word was an error has failed.
  const held = new Set<string>();
  for (const entry of await loadAudit(driver, thread, false)) {
    if (!entry.step) continue;
    if (entry.kind === "error") {
      held.add(entry.step);
      for (const index of entry.restarted ?? []) held.add(formatPrefix(entry.step, index));
    } else if (entry.kind !== "answer" && entry.kind !== "deadline")
      for (const path of held)
        if (path === entry.step || (path.endsWith("/") && entry.step.startsWith(path))) held.delete(path);
  }
  return { ...state, held: [...held.add(state.error?.step ?? "")] };
}

export function listEvents({ spec }: WorkflowDefinition): string[] {
  return [...new Set(listQualifiedSteps(spec.flow).flatMap(([name, { kind }]) => (kind === "event" ? [name] : [])))];
}

function findEventStep(definition: WorkflowDefinition, name: string): StepDefinition {
  const { spec } = definition;
  const known = listEvents(definition);
  if (known.includes(name)) return findStep(definition, name) as StepDefinition;
  const shown = String(name).slice(0, 200);
  const hint =
    didYouMean(shown, known) || (known.length > 0 ? ` It takes ${quoted(known)}.` : " Add a state.event step.");
  throw new BatonError("invalid_input", `The workflow "${spec.name}" has no event ${quoted([shown])}.${hint}`);
}

async function parseEvent(
  definition: WorkflowDefinition,
  name: string,
  value: unknown,
  { key, subject, by }: SendOptions,
): Promise<SentEvent> {
  const step = findEventStep(definition, name);
  // No wait could ever take it.
  if (hasSubject(step) !== (subject !== undefined)) {
    const fault =
      subject === undefined
        ? "is taken by its subject. Send it with { subject }"
        : "has no subject. Send it without one";
    throw new BatonError("invalid_input", `The event "${name}" ${fault}.`);
  }
  const wait = {
    kind: "event" as const,
    step: name,
    part: "",
    question: "",
    shown: {},
    writes: listAnsweredWrites(step),
  };
  const outcome = await parseAnswer(getAnswerRules(definition, name), wait, value === undefined ? {} : value, by);
  await signOutcome(step, outcome);
  return { name, ...(subject !== undefined && { subject }), ...(key !== undefined && { key }), ...outcome };
}

export const toEventKey = (name: string, key: string): string => JSON.stringify([name, key]);

/** Gives nothing if an event with this key has been stored already. */
export async function prepareEvent(
  store: Store,
  definition: WorkflowDefinition,
  { id, thread, status, state }: RunRecord,
  { name: given, value, token, ...options }: SendOptions & { name: string; value: unknown; token: string },
): Promise<Delivery | undefined> {
  const { driver } = store;
  const name = resolveName(listEvents(definition), given) ?? given;
  // The call's token keeps an event with no key from being stored twice when its transaction is tried again.
  const key = toEventKey(name, options.key ?? token);
  if (await driver.read(() => hasEvent(thread, key))) return undefined;
  const event = await parseEvent(definition, name, value, options);
  if (hasEnded(status) || state.rollback) {
    const fault = `is ${hasEnded(status) ? status : "being rolled back"}, and takes no more events`;
    throw new BatonError("not_waiting", `The run "${id}" ${fault}.`);
  }
  if ((await driver.read(() => countRoom(thread, event, store.now()))) <= 0) {
    const fault = `already keeps ${counted(MAX_KEPT_EVENTS, "event")} that no step has taken, which is the limit`;
    throw new BatonError("invalid_input", `The run "${id}" ${fault}. Send this one again once it has taken some.`);
  }
  return () => saveEvent(thread, key, event, store.now(), readKeep(findEventStep(definition, name).options).keep);
}

// A run that belongs to the user who talks to it: its first message, its later ones, and a stop in mid-reply.

import { isConversation } from "../../core/conversation/field.js";
import { MESSAGE } from "../../core/conversation/turns.js";
import { BatonError, errorCode } from "../../core/errors.js";
import { findStep, getAnswerRules, type WorkflowDefinition } from "../../core/flow/definition.js";
import { qualifyName } from "../../core/flow/paths.js";
import { listQualifiedSteps } from "../../core/flow/spec.js";
import { listUserSteps } from "../../core/flow/user-steps.js";
import { buildObjectSchema, fieldNames } from "../../core/state/field-refs.js";
import { counted } from "../../core/text/wording.js";
import { mapValues, pick, type Values } from "../../core/values/copy.js";
import { type JsonSchema, toJsonSchema } from "../../core/values/json.js";
import { parseAnswer } from "../../core/waits/answers.js";
import { STOPPED } from "../../core/waits/wait.js";
import { listAnsweredWrites, signOutcome } from "../../core/waits/waiting-step.js";
import type { WorkerCall } from "../execution/own-run.js";
import type { Work } from "../storage/driver.js";
import { encodeChange, savePartial } from "../storage/runs/partial-rows.js";
import {
  type ChatMessage,
  deliverMessages,
  hasMessage,
  saveMessage,
  selectQueued,
} from "../storage/waits/message-rows.js";
import { answerWait, loadWaits, selectWaits } from "../storage/waits/wait-rows.js";
import { isUnderWay, RunFollower } from "./follow.js";
import { prepareRun } from "./new-run.js";
import { closeStartedCalls, type RunRepository } from "./repository.js";
import { hasEnded, type RunRecord } from "./run.js";
import type { Runner } from "./runner.js";

export const MAX_QUEUED_MESSAGES = 20;
export const CHAT_ENDED = "This chat has ended, and takes no more messages. Begin a new one.";

export class QueueFull extends Error {}

/** `answer` holds writes of the user's step. */
export type SentMessage = Omit<ChatMessage, "outputs"> & { answer?: Values | undefined };

/** It must answer the step that is `open`, or else at least one, since nobody knows yet which will ask next. */
async function parseMessage(
  definition: WorkflowDefinition,
  { answer = {}, ...message }: SentMessage,
  open?: string,
): Promise<ChatMessage> {
  const steps = listUserSteps(definition);
  const known = steps.flatMap(([, step]) => fieldNames(listAnsweredWrites(step)));
  const outputs: ChatMessage["outputs"] = {};
  let fault: unknown = new BatonError("not_waiting", CHAT_ENDED);
  for (const [name, step] of steps) {
    const [rules, writes] = [getAnswerRules(definition, name), listAnsweredWrites(step)];
    const { required = [], properties } = toJsonSchema(buildObjectSchema(rules.fields, writes));
    const flags = (required as string[]).filter(
      (key) => (properties as Record<string, JsonSchema>)[key]?.type === "boolean",
    );
    // A key that no step writes is left in, to be refused.
    const own = Object.keys(answer).filter((key) => fieldNames(writes).includes(key) || !known.includes(key));
    const value = {
      ...Object.fromEntries(flags.map((key) => [key, false])),
      ...pick(answer, own),
      [MESSAGE]: message.text,
    };
    try {
      const wait = { kind: "human" as const, step: name, part: "", question: "", shown: {}, writes };
      const outcome = await parseAnswer(rules, wait, value, message.by);
      await signOutcome(step, outcome);
      outputs[name] = outcome.output;
    } catch (error) {
      if (name === open) throw error;
      fault = error;
    }
  }
  if (Object.keys(outputs).length === 0) throw fault;
  return { ...message, outputs };
}

/** Gives nothing if the id is taken. The message is the conversation's input, unless the user's step comes first. */
export async function startChat(
  runner: Runner,
  input: Values,
  message: SentMessage,
  options: WorkerCall & { id: string },
): Promise<RunRecord | undefined> {
  const { definition, records } = runner;
  const { spec, fields } = definition;
  const speakers = listQualifiedSteps(spec.flow).flatMap(([name]) => findStep(definition, name) ?? []);
  const opener = speakers.find(({ conversation }) => conversation);
  const heard = listUserSteps(definition).map(([, { conversation }]) => conversation?.field);
  const inputs = fieldNames(spec.input).filter((name) => isConversation(fields, name));
  const field = opener?.kind === "human" ? undefined : (inputs.find((name) => heard.includes(name)) ?? inputs[0]);
  const earlier = field && fields[field]?.schema.parse(input[field]);
  const opening = field && { [field]: [...(earlier as unknown[]), { role: "user", content: message.text }] };
  const run = await prepareRun(definition, { ...input, ...opening });
  const { answer: _, ...said } = message;
  const first = field ? { ...said, outputs: {} } : await parseMessage(definition, message);
  const state = { ...run.state, isHeard: true, chat: field ? { opening: { field, messageId: message.id } } : {} };
  const fill = (thread: number): Work<void> => saveMessage(thread, first, records.connection.store.now(), !!field);
  return runner.startNew({ ...run, state, fill }, options);
}

/** Stores a message once, and takes the run on, even after a stop or a failure. */
export async function sendMessage(runner: Runner, id: string, sent: SentMessage, options: WorkerCall): Promise<void> {
  const { store } = runner.records.connection;
  const { driver } = store;
  let hasFailed = false;
  const prepare = async ({ thread, status, state }: RunRecord) => {
    hasFailed = status === "failed" && !state.rollback;
    if (await driver.read(() => hasMessage(thread, sent.id))) return undefined;
    if (hasEnded(status) || state.rollback) throw new BatonError("not_waiting", CHAT_ENDED);
    const open = (await loadWaits(driver, thread, "open")).find(({ turn }) => turn);
    // Nothing else takes a stopped or failed chat on, so a full queue must not keep it where it is.
    const isStuck = hasFailed || (status === "waiting" && !!state.stopped);
    const limit = open || isStuck ? 2 * MAX_QUEUED_MESSAGES : MAX_QUEUED_MESSAGES;
    const isFull = function* (): Work<boolean> {
      return (yield* selectQueued(driver, thread)).length >= limit;
    };
    if (await driver.read(isFull)) {
      const fault = `${counted(limit, "message")} are waiting for a reply, which is the limit`;
      throw new QueueFull(`${fault}. Send this one again once they have been answered.`);
    }
    const message = await parseMessage(runner.definition, sent, open && qualifyName(open.step));
    return function* (): Work<boolean> {
      if ((yield* hasMessage(thread, sent.id)) || (yield* isFull())) return false;
      yield* saveMessage(thread, message, store.now());
      yield* deliverMessages(driver, thread, store.now());
      return true;
    };
  };
  const onTaken: WorkerCall["onTaken"] = (record) => hasFailed || options.onTaken?.(record);
  const record = await runner.deliver(id, prepare, { ...options, onTaken });
  if (!hasFailed) return;
  await runner.resume(id, options).catch((error: unknown) => {
    if (errorCode(error) !== "busy") throw error;
    options.onTaken?.(record);
  });
}

/** Takes the run from its owner, and leaves it waiting for a message. Says whether there was a reply to stop. */
export async function stopReply(records: RunRepository, id: string, by: string, keepsText: boolean): Promise<boolean> {
  const { store, leases } = records.connection;
  const { driver } = store;
  for (;;) {
    const seen = await records.load(id);
    const { record, partials, waits } = await new RunFollower(records, seen, seen.seq).read();
    const { thread, seq, status, state } = record;
    const awaitsApproval = status === "waiting" && waits.some(({ kind }) => kind === "tool");
    if (state.rollback || !(isUnderWay(record) || awaitsApproval)) return false;
    const said = keepsText ? mapValues(Object.fromEntries(partials), (texts) => texts.at(-1) ?? "") : {};
    const stopped = await store.transition(record, {
      status: "waiting",
      owner: null,
      state: { ...state, restedAt: undefined, stopped: { seq, said } },
      entries: [],
      tidy: () => closeStartedCalls(driver, thread),
      *delivery() {
        for (const wait of yield* selectWaits(driver, "thread = ? AND state = 'open' AND kind = 'tool'", thread))
          yield* answerWait(driver, wait, { by, action: "reject", reason: STOPPED, output: {} }, store.now());
        // An owner in this process may not have stored all of it yet.
        for (const [step, texts] of partials) yield* savePartial(thread, step, encodeChange([], { texts, epoch: 0 }));
        return true;
      },
    });
    if (!stopped) continue;
    // An owner in another process finds out at its next poll, and can begin no call meanwhile.
    leases.active.get(thread)?.writer.halt();
    return true;
  }
}

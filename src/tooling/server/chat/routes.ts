// The routes of a chat. A run's id is made from its user's name, so no request can name another user's chat.

import { z } from "zod";
import { errorCode, invalidInput } from "../../../core/errors.js";
import { type AnyWorkflow, getDefinition, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { listUserSteps } from "../../../core/flow/user-steps.js";
import { FUNCTION } from "../../../core/options.js";
import { counted, didYouMean, quoted } from "../../../core/text/wording.js";
import { fingerprint } from "../../../core/values/codec.js";
import { isPlainObject, type Values } from "../../../core/values/copy.js";
import { describeIssues } from "../../../core/values/parse.js";
import { loadAudit } from "../../../durable/audit/entries.js";
import type { WorkerCall } from "../../../durable/execution/own-run.js";
import { QueueFull, sendMessage, startChat, stopReply } from "../../../durable/runs/chat.js";
import { isUnderWay, RunFollower, type Snapshot } from "../../../durable/runs/follow.js";
import type { RunRecord } from "../../../durable/runs/run.js";
import { createRunId, RUNNER, type Runner } from "../../../durable/runs/runner.js";
import { hasMessage } from "../../../durable/storage/waits/message-rows.js";
import { countStream, readJson } from "../guards.js";
import { Refusal } from "../refusal.js";
import { type Call, type ChatOptions, getParam, type Route, type ServedWorkflow, type Server } from "../route.js";
import { type ReplyPlan, streamError, streamReply } from "./stream.js";
import { ChatTranscript, type Exchange, mayQuoteSecrets, nameReply } from "./transcript.js";

const MAX_MESSAGE_CHARACTERS = 32_000;
const NO_REPEAT = "A message cannot be edited or answered again, since its reply may have acted. Send a new message.";

export const CHATS = z
  .record(z.string(), z.strictObject({ input: FUNCTION.optional() }))
  .describe("an object such as { support: { input: (user) => ({ customerId: user.name }) } }");

export const canChat = (workflow: AnyWorkflow): boolean => listUserSteps(getDefinition(workflow)).length > 0;

export function checkChats({ chats, workflows }: Server): void {
  for (const name of chats.keys()) {
    const { workflow } = workflows.get(name) ?? {};
    const hint = didYouMean(name, [...workflows.keys()]) || ' Add it to "workflows".';
    if (!workflow) throw invalidInput(`"chats" names ${quoted([name])}, which is not served.${hint}`);
    if (!canChat(workflow))
      throw invalidInput(
        `"chats" names "${name}", which has no step for its user. Give a state.human a conversation, and the role "owner".`,
      );
  }
}

interface Chat extends ChatOptions {
  call: Call;
  served: ServedWorkflow;
  definition: WorkflowDefinition;
  runId: string;
  record: RunRecord | undefined;
}

export function findChatOptions({ server }: Call, name: string): ChatOptions & { served: ServedWorkflow } {
  const [options, served] = [server.chats.get(name), server.workflows.get(name)];
  if (options && served) return { ...options, served };
  throw new Refusal("not_found", `This server has no chat ${quoted([name])}.`);
}

async function findChat(call: Call, id = getParam(call, "id")): Promise<Chat> {
  const [name, { user, records }] = [getParam(call, "workflow"), call];
  const options = findChatOptions(call, name);
  const runId = createRunId(name, `${id.replace(/[^\w-]+/g, "-").slice(0, 60)}-${fingerprint([name, user.name, id])}`);
  const record = await records.connection.store.get(user.tenant, runId);
  if (record && !record.state.chat) throw new Refusal("id_taken", "This chat's id cannot be used. Choose another.");
  return { ...options, call, definition: getDefinition(options.served.workflow), runId, record };
}

interface View {
  follower: RunFollower;
  transcript: ChatTranscript;
}

function watch({ call, definition }: Chat, record: RunRecord, after: number): View {
  return { follower: new RunFollower(call.records, record, after), transcript: new ChatTranscript(call, definition) };
}

/** The whole chat, or only its newest exchange, which spares reading the values of the others. */
async function read(chat: Chat, record: RunRecord, isWhole: boolean): Promise<View & { snapshot: Snapshot }> {
  const outline = isWhole ? [] : await loadAudit(chat.call.records.connection.store.driver, record.thread, false);
  const view = watch(chat, record, (outline.findLast((entry) => "messageId" in entry)?.seq ?? 1) - 1);
  const snapshot = await view.follower.read();
  await view.transcript.add(snapshot);
  return { ...view, snapshot };
}

/** The library's words name steps, fields and runs, so of its errors a customer hears only those about their own message. */
function toCustomerRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof QueueFull) return new Refusal("too_many_messages", error.message);
  if (errorCode(error) === "invalid_answer") return new Refusal("invalid_answer", (error as Error).message);
  if (errorCode(error) === "not_waiting" || errorCode(error) === "not_found")
    return new Refusal(
      "not_waiting",
      "This chat has ended, or no longer waits for that. Load it again, or begin a new one.",
    );
  console.error(error);
  return new Refusal("server_error", "The server could not take the message. Try it again.");
}

/** Resolves once what was sent is stored. The run goes on here, whether or not the caller stays. */
function begin(
  chat: Chat,
  act: (runner: Runner, options: WorkerCall) => Promise<unknown>,
): Promise<RunRecord | undefined> {
  return new Promise((resolve, reject) => {
    const run = async (): Promise<undefined> => {
      const runs = (await chat.served.open(chat.call.user.tenant)) as unknown as { [RUNNER]: Runner };
      await act(chat.record ? await runs[RUNNER].forRun(chat.runId) : runs[RUNNER], { onTaken: resolve });
    };
    run().then(resolve, (error: unknown) => reject(toCustomerRefusal(error)));
  });
}

const ID = z.string().min(1).max(200);
const UI_MESSAGE = z.object({ id: ID, role: z.string(), parts: z.array(z.looseObject({ type: z.string() })) });
type UiMessage = z.infer<typeof UI_MESSAGE>;

/** A client may send its whole history, or only `message`. */
const REQUEST = z.object({
  id: ID,
  messages: z.array(z.unknown()).optional(),
  message: z.unknown().optional(),
  trigger: z.string().optional(),
  messageId: z.string().nullish(),
  answer: z.record(z.string(), z.unknown()).optional(),
});
type ChatRequest = z.infer<typeof REQUEST>;

function parseRequest<T>(schema: z.ZodType<T>, given: unknown, path: string): T {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  throw new Refusal("bad_request", `The body is not a chat request. ${describeIssues(path, error.issues).join(" ")}`);
}

function readText({ parts }: UiMessage, answer: Values | undefined): string {
  if (parts.some(({ type, text }) => type !== "text" || typeof text !== "string"))
    throw new Refusal("invalid_input", "A message can hold only text. Send it without its other parts.");
  const text = parts.map((part) => part.text).join("\n\n");
  if (text.trim() === "" && !answer) throw new Refusal("invalid_input", "The message is empty. Write something.");
  if (text.length + (answer ? JSON.stringify(answer).length : 0) <= MAX_MESSAGE_CHARACTERS) return text;
  const limit = counted(MAX_MESSAGE_CHARACTERS, "character");
  throw new Refusal("too_large", `The message is over the limit of ${limit}. Send a shorter one.`);
}

async function takeMessage(chat: Chat, request: ChatRequest, message: UiMessage): Promise<Response> {
  const { call, runId, record } = chat;
  const { answer } = request;
  const sent = { id: message.id, text: readText(message, answer), by: call.user.name, answer };
  const plan: ReplyPlan = { messageId: sent.id, into: nameReply(sent) };
  if (!record) {
    const started = await begin(chat, async (runner, options) =>
      startChat(runner, (await chat.input?.(call.user)) ?? {}, sent, { ...options, id: runId }),
    );
    // Another request has just begun it.
    if (!started) return takeMessage(await findChat(call, request.id), request, message);
    const view = watch(chat, started, 0);
    return streamReply(call, view, {
      ...plan,
      from: started.state.chat?.opening ? undefined : view.transcript.exchanges[0],
    });
  }
  const { driver } = call.records.connection.store;
  const isKnown = await driver.read(() => hasMessage(record.thread, sent.id));
  const hasFailed = record.status === "failed";
  const view = isKnown || hasFailed ? await read(chat, record, isKnown) : undefined;
  if (view && isKnown) {
    const earlier = [...view.transcript.exchanges, ...view.snapshot.queued].find(({ id }) => id === sent.id);
    if (request.messageId && earlier?.text !== sent.text) return streamError(call, NO_REPEAT);
  } else if (view) {
    // The reply that failed is finished first, and the client gets what it has not seen the start of.
    plan.from = view.transcript.exchanges.at(-1) as Exchange;
    const { brokenOff, partials } = view.snapshot;
    const begun = [...brokenOff].map((step) => `${step}#${(partials.get(step)?.length ?? 1) - 1}`);
    const seen = view.transcript.listBlocks(plan.from).flatMap((block) => ("text" in block ? block.id : []));
    plan.has = ({ id }) => seen.includes(id) || begun.includes(id);
  }
  await begin(chat, (runner, options) => sendMessage(runner, runId, sent, options));
  // Had another request brought the same message meanwhile, its turn would still come after this `seq`.
  return streamReply(call, view ?? watch(chat, record, record.seq), plan);
}

const RESPONSE = z.object({
  state: z.literal("approval-responded"),
  approval: z.object({ id: z.string(), approved: z.boolean(), reason: z.string().max(1000).nullish() }),
});

async function takeApprovals(chat: Chat, message: UiMessage): Promise<Response> {
  const { call, runId, record } = chat;
  const responses = message.parts.flatMap((part) => RESPONSE.safeParse(part).data?.approval ?? []);
  const view = record && (await read(chat, record, true));
  const from = view?.transcript.exchanges.find((exchange) =>
    view.transcript.listBlocks(exchange).some((block) => "tool" in block && block.id === responses[0]?.id),
  );
  if (!view || !from) return streamError(call, "This request has no new message, and answers no approval of yours.");
  const blocks = view.transcript.listBlocks(from);
  const open = responses.filter(({ id }) => blocks.some((b) => b.id === id && "tool" in b && b.approved === undefined));
  for (const { id, approved, reason } of open) {
    const value = approved ? { action: "accept" } : { action: "reject", reason: reason || "The user declined it." };
    await begin(chat, (runner, options) => runner.answer(runId, id, value, { ...options, by: call.user.name }));
  }
  // One that was settled elsewhere is followed by text that this client lacks.
  const texts = blocks.filter((block) => "text" in block);
  const had = open.length > 0 ? texts : texts.slice(0, message.parts.filter(({ type }) => type === "text").length);
  const shown = new Set([...had.map(({ id }) => id), ...message.parts.map(({ toolCallId }) => toolCallId)]);
  return streamReply(call, view, { from, into: message.id, has: ({ id }) => shown.has(id) });
}

async function post(call: Call): Promise<Response> {
  const request = parseRequest(REQUEST, await readJson(call, z.unknown()), "");
  const chat = await findChat(call, request.id);
  if (request.trigger === "regenerate-message") return streamError(call, NO_REPEAT);
  const { messages = [], messageId } = request;
  // An approval may be answered after later messages were sent.
  const named = messages.findLast((each) => isPlainObject(each) && each.id === messageId && each.role === "assistant");
  const message = parseRequest(UI_MESSAGE, named ?? request.message ?? messages.at(-1), "message");
  return message.role === "user" ? takeMessage(chat, request, message) : takeApprovals(chat, message);
}

async function getMessages(call: Call): Promise<Response> {
  const chat = await findChat(call);
  return call.http.json({
    messages: chat.record ? (await read(chat, chat.record, true)).transcript.listMessages() : [],
  });
}

async function getStream(call: Call): Promise<Response> {
  const [chat, { http, server, user }] = [await findChat(call), call];
  // Nobody reads the body of a HEAD request, so its stream would never end.
  if (!chat.record || !isUnderWay(chat.record) || http.req.raw.method === "HEAD") return http.body(null, 204);
  const view = await read(chat, chat.record, false);
  const release = countStream(server, JSON.stringify([user.tenant, user.name]), "You have");
  return streamReply(call, view, { from: view.transcript.exchanges.at(-1) }, release);
}

async function stop(call: Call): Promise<Response> {
  const { record, definition } = await findChat(call);
  const stopped = !!record && (await stopReply(call.records, record.id, call.user.name, !mayQuoteSecrets(definition)));
  return call.http.json({ stopped });
}

const PATH = "/api/chats/:workflow";

export const CHAT_ROUTES: readonly Route[] = [
  { method: "POST", path: PATH, who: "user", handle: post },
  { method: "GET", path: `${PATH}/:id`, who: "user", handle: getMessages },
  { method: "GET", path: `${PATH}/:id/stream`, who: "user", handle: getStream },
  { method: "POST", path: `${PATH}/:id/stop`, who: "user", handle: stop },
];

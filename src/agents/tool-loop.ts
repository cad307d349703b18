// A step's conversation with its model. It outlives an attempt, so that a retry goes on where the last one stopped.
import { setMaxListeners } from "node:events";
import { callModel, type Reply, type Request, type ToolCall } from "../models/call.js";
import { type ChatModel, chooseModel, type Model } from "../models/choose.js";
import { diagnoseError } from "../models/diagnose.js";
import { buildCorrection, type Prompt } from "../models/prompt.js";
import type { Turn } from "../models/turns.js";
import type { JsonSchema } from "../serialization/json.js";
import { admitValue } from "../serialization/parse.js";
import { AttemptError } from "../steps/attempt-error.js";
import { elapsedMs } from "../steps/attempts.js";
import type { Attempt } from "../steps/contract.js";
import { quoted } from "../text/wording.js";
import type { Tool } from "./adapt-tool.js";
import { runTool } from "./tools.js";

export interface Task {
  prompt(): Prompt | Promise<Prompt>;
  schema: JsonSchema;
  tools: Tool[];
  maxTurns: number;
}

interface Conversation {
  system: string;
  messages: Turn[];
  /** The replies that called tools. */
  turns: number;
  /** The last reply's calls, until all have a result. */
  pending: { call: ToolCall; result?: Turn }[];
  /** The answer that the last attempt returned. */
  answer?: Turn | undefined;
}

const SET_A_MODEL = "Set OPENAI_API_KEY, or pass a model";

/** The model for this attempt, or undefined when the step's rules should run. Either way, the run is told. */
export async function resolveModel(
  attempt: Attempt,
  own: Model | undefined,
  hasRules: boolean,
): Promise<ChatModel | undefined> {
  const model = await chooseModel(own, attempt.model);
  if (model !== undefined && model !== "offline") {
    attempt.ranAs("model");
    return model;
  }
  if (!hasRules) {
    const message = model
      ? `it was asked to run offline, and has no offline rules. Give it an "offline" function. Or leave "offline" and BATON_OFFLINE out, and set OPENAI_API_KEY.`
      : `it has no model and no offline rules. ${SET_A_MODEL}, or give the step an "offline" function.`;
    throw new AttemptError("model_failed", message);
  }
  if (!model && process.env.NODE_ENV === "production") {
    const fix = `${SET_A_MODEL}. To run the rules, pass model: "offline" or set BATON_OFFLINE=1.`;
    throw new AttemptError(
      "model_failed",
      `it has no model, and with NODE_ENV=production rules run only on request. ${fix}`,
    );
  }
  attempt.ranAs("offline");
  return undefined;
}

async function ask(model: ChatModel, request: Request, { note }: Attempt): Promise<Reply> {
  const began = performance.now();
  const reply = await callModel(model, request).catch((thrown: unknown) => {
    // The client's error is not kept as a cause, since it may hold the key.
    const { message, ...options } = diagnoseError(thrown, model);
    throw new AttemptError("model_failed", message, options);
  });
  request.signal.throwIfAborted();
  const { text, refusal, finishReason, tokens } = reply;
  const toolCalls = admitValue("toolCalls", reply.toolCalls).value ?? reply.toolCalls.map(({ name }) => ({ name }));
  note({
    kind: "model",
    ...(reply.model && { model: reply.model }),
    output: {
      text,
      ...(reply.toolCalls.length > 0 && { toolCalls }),
      ...(refusal && { refusal }),
      ...(finishReason && { finishReason }),
    },
    tokens,
    durationMs: elapsedMs(began),
  });
  if (refusal) throw new AttemptError("model_refused", `the model refused: ${refusal}`);
  if (!reply.cut) return reply;
  const fix = "Raise the model's limit on output tokens, or ask for less.";
  throw new AttemptError("model_failed", `the model's reply was cut off at its token limit (${finishReason}). ${fix}`);
}

async function runPending(conversation: Conversation, tools: Tool[], attempt: Attempt): Promise<void> {
  const outcomes = await Promise.allSettled(
    conversation.pending.map(async (entry) => {
      if (entry.result) return;
      const { text, status } = await runTool(entry.call, tools, attempt);
      // Once this attempt is given up, the conversation belongs to the next.
      attempt.ctx.signal.throwIfAborted();
      entry.result = { role: "tool", toolCallId: entry.call.id, content: text, failed: status === "error" };
    }),
  );
  attempt.ctx.signal.throwIfAborted();
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  conversation.messages.push(...conversation.pending.splice(0).map(({ result }) => result as Turn));
}

async function conversationOf({ memory, previous, ctx }: Attempt, task: Task): Promise<Conversation> {
  const kept: { conversation?: Conversation } = memory;
  if (!kept.conversation) {
    const { system, user } = await task.prompt();
    kept.conversation ??= { system, messages: [{ role: "user", content: user }], turns: 0, pending: [] };
  }
  ctx.signal.throwIfAborted();
  const { messages, answer } = kept.conversation;
  if (answer && previous?.code === "contract_violation") {
    messages.push(answer, { role: "user", content: buildCorrection(previous.message) });
  }
  kept.conversation.answer = undefined;
  return kept.conversation;
}

/** Asks the model, and runs the tools that it calls, until it answers. Gives the answer's text. */
export async function runToolLoop(model: ChatModel, task: Task, attempt: Attempt): Promise<string> {
  const conversation = await conversationOf(attempt, task);
  // Every request and every tool call listens to it.
  setMaxListeners(0, attempt.ctx.signal);
  const { system, messages } = conversation;
  const tools = task.tools.map(({ name, description, parameters }) => ({ name, description, parameters }));
  for (;;) {
    await runPending(conversation, task.tools, attempt);
    const reply = await ask(
      model,
      { system, messages, schema: task.schema, tools, signal: attempt.ctx.signal },
      attempt,
    );
    if (reply.toolCalls.length === 0) {
      conversation.answer = reply.message;
      return reply.text;
    }
    conversation.turns += 1;
    // The model would never see the results, so these calls are not run.
    if (conversation.turns >= task.maxTurns) {
      const calling = `was still calling ${quoted(new Set(reply.toolCalls.map(({ name }) => name)))}`;
      const fix = "Raise maxTurns, or say in the instructions when to stop.";
      throw new AttemptError(
        "model_failed",
        `the model ${calling} when it reached maxTurns (${task.maxTurns}). ${fix}`,
      );
    }
    messages.push(reply.message);
    conversation.pending = reply.toolCalls.map((call) => ({ call }));
  }
}

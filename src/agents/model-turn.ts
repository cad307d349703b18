// Which model a step asks, and one request to it.

import type { ChatModel, Model } from "../core/model.js";
import { AttemptError } from "../core/steps/attempt-error.js";
import { elapsedMs } from "../core/steps/attempts.js";
import type { Attempt } from "../core/steps/definition.js";
import { addTokens, type LeftOut } from "../core/steps/recorder.js";
import type { Budget } from "../core/steps/runtime.js";
import type { Values } from "../core/values/copy.js";
import { admitValue } from "../core/values/parse.js";
import { findFileFault, listFiles } from "./models/attachments.js";
import { callModel } from "./models/call.js";
import { chooseModel } from "./models/choose.js";
import { diagnoseError, ModelError } from "./models/diagnose.js";
import { admitRules } from "./models/offline-default.js";
import { findPriceFault, loadPrice } from "./models/prices.js";
import type { Reply, Request } from "./models/request.js";
import { sendRequest } from "./models/send.js";
import type { Window } from "./window/window.js";

const SET_A_MODEL = "Set OPENAI_API_KEY, or pass a model";

/** The fault is the deploy's, so the run stops where it is, to go on once it has a model. */
export function missingModel(message: string): AttemptError {
  return new AttemptError("model_failed", message, { failsRun: true });
}

/** The model for this attempt, or undefined when the step's rules should run. Either way, the run is told. */
export async function resolveModel(
  attempt: Attempt,
  own: Model | undefined,
  hasRules: boolean,
): Promise<ChatModel | undefined> {
  const model = await chooseModel(attempt.replay?.model ?? own, attempt.model);
  if (model !== undefined && model !== "offline") {
    attempt.metadata.executor = "model";
    return model;
  }
  if (!hasRules) {
    throw missingModel(
      model
        ? `it was asked to run offline, and has no offline rules. Give it an "offline" function. Or leave "offline" and BATON_OFFLINE out, and set OPENAI_API_KEY.`
        : `it has no model and no offline rules. ${SET_A_MODEL}, or give the step an "offline" function.`,
    );
  }
  const { refusedIn } = (!model && admitRules()) || {};
  if (refusedIn) {
    const fix = `${SET_A_MODEL}. To run the rules, pass model: "offline" or set BATON_OFFLINE=1.`;
    throw missingModel(`it has no model, and ${refusedIn} offline rules run only on request. ${fix}`);
  }
  attempt.metadata.executor = "offline";
  return undefined;
}

function noteReply({ note, metadata }: Attempt, reply: Reply, leftOut: LeftOut | undefined, durationMs: number): void {
  const { text, refusal, finishReason, tokens } = reply;
  const toolCalls = admitValue("toolCalls", reply.toolCalls).value ?? reply.toolCalls.map(({ name }) => ({ name }));
  metadata.tokens = addTokens(metadata.tokens, tokens);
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
    ...(leftOut && { leftOut }),
    durationMs,
  });
}

/** Puts each reply in the audit. Throws if the last is a refusal, or was cut off. */
async function fetchReply(
  model: ChatModel,
  request: Request,
  window: Window,
  attempt: Attempt,
  budget: Budget,
): Promise<Reply> {
  request.signal.throwIfAborted();
  const memory: { brokenOff?: Set<ChatModel> } = attempt.memory;
  memory.brokenOff ??= new Set();
  const began = performance.now();
  const send: typeof sendRequest = async (client, _, options) => {
    const { prices } = attempt.execution.runtime;
    const fault = budget.cost && (await findPriceFault(client, prices));
    if (fault) throw new ModelError({ message: `its ${fault}`, retry: false, failsRun: true });
    const price = await loadPrice(client, prices);
    return window.send(client, request.signal, (fitted, leftOut) => {
      const onReply = (reply: Reply): void => noteReply(attempt, reply, leftOut, elapsedMs(began));
      return sendRequest(client, { ...request, ...fitted, price, onReply }, options);
    });
  };
  const reply = await callModel(model, request, memory.brokenOff, send).catch((thrown: unknown) => {
    // The client's error is not kept as a cause, since it may hold the key.
    const { message, ...options } = diagnoseError(thrown, model);
    throw new AttemptError("model_failed", message, options);
  });
  request.signal.throwIfAborted();
  const { refusal, ending, finishReason } = reply;
  if (refusal) throw new AttemptError("model_refused", `the model refused: ${refusal}`);
  if (ending !== "cut") return reply;
  const fix = "Raise the model's limit on output tokens, or ask for less.";
  throw new AttemptError("model_failed", `the model's reply was cut off at its token limit (${finishReason}). ${fix}`);
}

/** The request starts only within the run's budget and the step's limit. */
export function requestReply(model: ChatModel, request: Request, window: Window, attempt: Attempt): Promise<Reply> {
  return attempt.admit((budget) => fetchReply(model, request, window, attempt, budget));
}

/** Fails the step, before any request, if a model could not be sent one of the files in these fields. */
export function checkFiles(fields: Values): void {
  for (const [name, value] of Object.entries(fields)) {
    const fault = listFiles(value).map(findFileFault).find(Boolean);
    const fix = "Convert it in a state.step, or rerun with another file.";
    if (fault) throw new AttemptError("step_failed", `a file in "${name}" ${fault}. ${fix}`);
  }
}

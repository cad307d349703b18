// One request to any LangChain chat model. A wrapper is opened, so that each model in it is asked in its own way.
import { setTimeout as sleep } from "node:timers/promises";
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { ensureConfig, mergeConfigs, type RunnableBinding, type RunnableRetry } from "@langchain/core/runnables";
import type { ChatModel } from "../../core/model.js";
import type { CallOptions } from "./clients/exchange.js";
import { diagnoseError } from "./diagnose.js";
import type { Reply, Request } from "./request.js";
import { sendRequest } from "./send.js";

type Binding = RunnableBinding<unknown, unknown>;

/** Wrappers are known by their fields, since an app may hold two copies of @langchain/core. */
interface Wrapper {
  /** `withConfig`, `bindTools` and `withRetry`. */
  bound?: ChatModel;
  maxAttemptNumber?: number;
  onFailedAttempt?: RunnableRetry["onFailedAttempt"];
  /** `withFallbacks`. */
  runnable?: ChatModel;
  fallbacks?: ChatModel[];
  /** `initChatModel`. It has no public way to the model. */
  _getModelInstance?(config: object): Promise<ChatModel>;
  /** What `withConfig` and `bindTools` leave on a `ChatOpenAI`. */
  defaultOptions?: CallOptions;
}

interface Call {
  request: Request;
  /** The models on which an earlier attempt ran out of time. They are asked last. */
  brokenOff: Set<ChatModel>;
  /** Asks one client, with no wrapper around it. */
  send: typeof sendRequest;
}

const FIRST_RETRY_MS = 1000;

async function bindOptions(
  { config, kwargs, configFactories = [] }: Binding,
  outer: CallOptions,
): Promise<CallOptions> {
  const merged = mergeConfigs(config, outer, kwargs);
  return mergeConfigs(merged, ...(await Promise.all(configFactories.map((make) => make(merged))))) as CallOptions;
}

/** A wrong key or a bad request is a fault to mend, which the next model would only hide. */
function isUnavailable(error: unknown): boolean {
  const { retry, exhausted = false, tooLong } = diagnoseError(error);
  return retry || exhausted || tooLong !== undefined;
}

async function callWithFallbacks(
  models: readonly ChatModel[],
  call: Call,
  options: CallOptions,
  passesOn: (error: unknown) => boolean = () => true,
): Promise<Reply> {
  const { brokenOff } = call;
  const errors: unknown[] = [];
  for (const model of models.toSorted((a, b) => Number(brokenOff.has(a)) - Number(brokenOff.has(b)))) {
    try {
      return await callWrapped(model, call, options);
    } catch (error) {
      if (call.request.signal.aborted) {
        brokenOff.add(model);
        throw error;
      }
      errors.push(error);
      if (!passesOn(error)) break;
    }
  }
  // The step tries again if any of them may yet answer.
  throw errors.find((error) => diagnoseError(error).retry) ?? errors.find((error) => !passesOn(error)) ?? errors[0];
}

async function callWithRetries(model: ChatModel, retry: Wrapper, call: Call, options: CallOptions): Promise<Reply> {
  const { signal, messages } = call.request;
  for (let attempt = 1; ; attempt++) {
    try {
      return await callWrapped(model, call, options);
    } catch (error) {
      await retry.onFailedAttempt?.(error, messages);
      const { retry: mayPass, afterMs = FIRST_RETRY_MS * 2 ** (attempt - 1) } = diagnoseError(error);
      if (!mayPass || attempt >= (retry.maxAttemptNumber ?? 1)) throw error;
      await sleep(afterMs, undefined, { signal });
    }
  }
}

async function callWrapped(model: ChatModel, call: Call, options: CallOptions): Promise<Reply> {
  if (Array.isArray(model)) return callWithFallbacks(model, call, options, isUnavailable);
  const wrapper = model as Wrapper;
  const { runnable, fallbacks, bound } = wrapper;
  if (runnable && fallbacks) return callWithFallbacks([runnable, ...fallbacks], call, options);
  if (bound) {
    const inner = await bindOptions(model as Binding, options);
    return wrapper.maxAttemptNumber ? callWithRetries(bound, wrapper, call, inner) : callWrapped(bound, call, inner);
  }
  if (wrapper._getModelInstance) {
    // It keeps a model for each config that it is given.
    const { configurable } = options;
    return callWrapped(await wrapper._getModelInstance({ ...(configurable && { configurable }) }), call, options);
  }
  return call.send(model as BaseChatModel, call.request, mergeConfigs(wrapper.defaultOptions, options) as CallOptions);
}

/** The clients inside the wrappers, but for those that `initChatModel` has yet to make. */
export function listClients(model: ChatModel): BaseChatModel[] {
  const { runnable, fallbacks = [], bound, _getModelInstance } = model as Wrapper;
  const inner = Array.isArray(model) ? model : runnable ? [runnable, ...fallbacks] : bound && [bound];
  return inner?.flatMap(listClients) ?? (_getModelInstance ? [] : [model as BaseChatModel]);
}

/** A refusal is a reply. `diagnoseError` explains whatever this throws. */
export function callModel(
  model: ChatModel,
  request: Request,
  brokenOff: Set<ChatModel> = new Set(),
  send = sendRequest,
): Promise<Reply> {
  // Callbacks that are bound to the model would replace those of the step's trace, unless these are given too.
  const { callbacks } = ensureConfig(request.config);
  return callWrapped(model, { request, brokenOff, send }, { ...request.config, ...(callbacks && { callbacks }) });
}

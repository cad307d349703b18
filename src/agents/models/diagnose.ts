// What an error from a model's client means: whether to ask again, when, and what to tell the user.

import { getRetryable } from "@langchain/core/errors";
import { parseRetryAfterMs } from "@langchain/core/utils/async_caller";
import { errorMessage } from "../../core/errors.js";
import { MASK, redactText } from "../../core/redaction/secrets.js";
import { startOf } from "../../core/values/tokens.js";
import type { RawReply } from "./reply.js";

export interface Diagnosis {
  /** It follows `Step "name" failed: `. */
  message: string;
  retry: boolean;
  afterMs?: number;
  /** The model is out of quota, or limited for long. Asking again cannot help, but another model can. */
  exhausted?: boolean;
  /** A smaller request may pass. `context` is the provider's limit, if it gave one. */
  tooLong?: { context?: number };
  /** See `AttemptError`. */
  failsRun?: boolean;
}

/** A failure that is already explained. It holds nothing of the client's error, which may hold the key. */
export class ModelError extends Error {
  readonly diagnosis: Diagnosis;

  constructor(diagnosis: Diagnosis) {
    super(diagnosis.message);
    this.diagnosis = diagnosis;
  }
}

interface ClientError {
  status?: unknown;
  status_code?: unknown;
  statusCode?: unknown;
  code?: unknown;
  type?: unknown;
  headers?: Headers | Record<string, string>;
  response?: ClientError;
  cause?: ClientError;
  retryAfterMs?: number;
  /** Gemini's, by its own client and by OpenAI's. */
  errorDetails?: unknown;
  details?: unknown;
  blockReason?: string;
  finishReason?: string;
  /** llama.cpp's. */
  n_ctx?: unknown;
  /** OpenRouter's. */
  metadata?: { reasons?: unknown; raw?: unknown };
}

interface Client {
  _llmType?(): string;
  lc_secrets?: Record<string, string>;
}

/** A run that would wait longer than this fails instead, and can be resumed. */
const LONGEST_WAIT_MS = 5 * 60_000;
const LONGEST_MESSAGE = 1000;

const NO_QUOTA = /insufficient_quota|billing_(hard_limit|not_active)|exceeded your current quota|credit balance/i;
const FIX_QUOTA = "The account has no quota left: check its plan and billing.";
const TOO_LONG =
  /context[_ ](length|window|size|limit)|request[_ ]too[_ ]large|(prompt|input) is too long|tokens exceed the configured|exceeds the maximum number of tokens|maximum (prompt|model) length|model token limit|`max_new_tokens` must be <=/i;
/** The limit, in the words of OpenAI and vLLM, Anthropic, Gemini and llama.cpp. */
const CONTEXT =
  /(?:length is|length of|configured limit of|: Limit) (\d+)|\d (?:tokens )?> (\d+)|(?:tokens allowed|context size) \(?(\d+)/;
const BAD_KEY = /API key (not valid|expired)/i;

function waitOf({ headers, response, retryAfterMs }: ClientError): number | undefined {
  const all = headers ?? response?.headers ?? {};
  const entries: [string, string][] = typeof all.entries === "function" ? [...all.entries()] : Object.entries(all);
  const header = (name: string): string | undefined => entries.find(([key]) => key.toLowerCase() === name)?.[1];
  const exact = Number.parseFloat(header("retry-after-ms") ?? "");
  return exact >= 0 ? exact : (parseRetryAfterMs(header("retry-after")?.toString()) ?? retryAfterMs);
}

/** Gemini words a limit for the minute as it does an empty account. Only the details tell them apart. */
function readQuotaDelay({ errorDetails, details }: ClientError): number | undefined {
  const said = JSON.stringify(errorDetails ?? details ?? "");
  const seconds = said.match(/"retryDelay":"([\d.]+)s"/)?.[1];
  return seconds && !said.includes("PerDay") ? Number(seconds) * 1000 : undefined;
}

function nameKey(client: Client): string {
  if (client._llmType?.() === "azure_openai") return " (AZURE_OPENAI_API_KEY)";
  const variable = Object.values(client.lc_secrets ?? {}).find((name) => name.endsWith("_KEY"));
  return variable ? ` (${variable})` : "";
}

function fixUnknownModel(client: Client): string {
  const kind = client._llmType?.();
  if (kind === "openai") return "Check the model's name (BATON_MODEL) and address (OPENAI_BASE_URL).";
  if (kind === "azure_openai") return "Check the deployment's name, the endpoint and the API version.";
  if (kind === "ollama") return 'Check the model\'s name, and fetch the model with "ollama pull".';
  return "Check the model's name and address.";
}

function readTooLong(error: ClientError, status: number | undefined, words: string): Diagnosis["tooLong"] {
  const said = `${error.code} ${error.type} ${words} ${error.metadata?.raw ?? ""}`;
  if (status !== 413 && !TOO_LONG.test(said)) return undefined;
  const context = Number(error.n_ctx ?? CONTEXT.exec(said)?.slice(1).find(Boolean));
  return context > 0 ? { context } : {};
}

/** What to do about an error that asking again cannot mend. */
function fixFor(status: number | undefined, said: string, client: Client): string | undefined {
  if (status !== undefined && status >= 500) return undefined;
  if (status === 402 || NO_QUOTA.test(said)) return FIX_QUOTA;
  if (status === 401 || status === 403 || BAD_KEY.test(said)) {
    return `Check the model's key${nameKey(client)}, and what it may use.`;
  }
  if (status === 404) return fixUnknownModel(client);
  if (status !== 400 && status !== 422) return undefined;
  if (said.includes("/v1/responses")) return "Give the model useResponsesApi: true.";
  if (/response_format|json_schema/.test(said))
    return "If the server has no such format, set BATON_RESPONSE_FORMAT=off.";
  return undefined;
}

/** The words of an error and of its deepest cause, which for a lost connection is the one that says why. */
function wordsOf(thrown: unknown, model: object): string {
  let root = thrown as ClientError | undefined;
  for (let depth = 0; depth < 5 && root?.cause instanceof Error; depth++) root = root.cause as ClientError;
  const [own, deepest] = [errorMessage(thrown), errorMessage(root)];
  const keys = Object.entries(model).flatMap(([name, value]) => (/(key|token)$/i.test(name) ? [value] : []));
  const words = redactText(own.includes(deepest) ? own : `${own} (${deepest})`, keys, 8)
    .replace(/\bsk-[\w*-]{8,}/g, MASK)
    .replace(/\s+/g, " ")
    .replace(/ ?Troubleshooting URL: \S+/g, "");
  return startOf(words, LONGEST_MESSAGE).trim().replace(/\.?$/, ".");
}

/** The reply that an error stands for, where a provider reports a blocked or cut one as an error. */
export function readStoppedReply(thrown: unknown): RawReply | undefined {
  const { code, blockReason, finishReason, metadata }: ClientError = Object(thrown);
  const empty = { text: "", calls: [], usage: { input_tokens: 0, output_tokens: 0, total_tokens: 0 } };
  const filtered =
    code === "content_filter" || code === "content_policy_violation" || (code === 403 && metadata?.reasons);
  if (filtered || blockReason) {
    return { ...empty, refusal: wordsOf(thrown, {}), finishReason: blockReason ?? "content_filter" };
  }
  return finishReason ? { ...empty, finishReason } : undefined;
}

export function diagnoseError(thrown: unknown, model: object = {}): Diagnosis {
  if (thrown instanceof ModelError) return thrown.diagnosis;
  const error: ClientError = Object(thrown);
  const statuses = [error.status, error.statusCode, error.status_code, error.response?.status, error.cause?.status];
  const status = statuses.find((candidate) => typeof candidate === "number");
  const words = wordsOf(thrown, model);
  const message = `the call to the model failed: ${words}`;
  const tooLong = readTooLong(error, status, words);
  if (tooLong) {
    const widen = (model as Client)._llmType?.() === "ollama" ? " For a larger context, raise numCtx." : "";
    return { message: message + widen, retry: false, tooLong };
  }
  const quotaDelay = status === 429 ? readQuotaDelay(error) : undefined;
  const fix = quotaDelay === undefined && fixFor(status, `${error.code} ${error.type} ${words}`, model);
  if (fix) return { message: `${message} ${fix}`, retry: false, ...(fix === FIX_QUOTA && { exhausted: true }) };
  const retry = status ? status >= 500 || [408, 409, 429].includes(status) : getRetryable(thrown) !== false;
  const afterMs = retry ? (quotaDelay ?? waitOf(error)) : undefined;
  if (afterMs === undefined) return { message, retry };
  // A timer may fire a little early, and a request that comes early is refused again.
  if (afterMs <= LONGEST_WAIT_MS) return { message, retry, afterMs: Math.ceil(afterMs) + 2 };
  const wait = `The server asks for a wait of ${Math.ceil(afterMs / 60_000)} minutes: resume the run after that.`;
  return { message: `${message} ${wait}`, retry: false, exhausted: true };
}

// What a LangChain client says of its model: its name, its address and its size.
import { fingerprint } from "../../core/values/codec.js";
import type { Client } from "./clients/exchange.js";
import { firstText } from "./reply.js";

/** Each client has its own names for these. */
interface Settings {
  model?: unknown;
  modelName?: unknown;
  clientConfig?: { baseURL?: unknown };
  apiUrl?: unknown;
  baseURL?: unknown;
  baseUrl?: unknown;
  numCtx?: number;
  maxTokens?: number;
  maxOutputTokens?: number;
  numPredict?: number;
}

const REPLY_TOKENS = 4096;

export function readName(client: object): string | undefined {
  const { model, modelName }: Settings = client;
  return firstText(model, modelName);
}

export function readAddress(client: object): string | undefined {
  const { clientConfig, apiUrl, baseURL, baseUrl }: Settings = client;
  return firstText(clientConfig?.baseURL, apiUrl, baseURL, baseUrl);
}

/** The same in every process. It is a hash, since an address may hold a key. */
export function identifyModel(client: Client): string {
  const { numCtx } = client as Settings;
  return fingerprint([client._llmType?.(), readName(client), readAddress(client), numCtx]).slice(0, 16);
}

/** Infinity when the client does not know it. */
export function readContext(client: Client): number {
  return (client as Settings).numCtx || client.profile?.maxInputTokens || Infinity;
}

/** The longest reply that the model may give, or a third of the context if that is less. */
export function reserveForReply(client: Client, context: number): number {
  const { maxTokens, maxOutputTokens, numPredict } = client as Settings;
  const limits = [maxTokens, maxOutputTokens, numPredict, client.profile?.maxOutputTokens];
  return Math.min(limits.find((limit) => limit && limit > 0) ?? REPLY_TOKENS, Math.floor(context / 3));
}

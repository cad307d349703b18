// The tools of LangChain's MCP adapter: what their calls carry, and what their results hold.
// The adapter hides its client and sets a request's `_meta` itself. So Baton wraps two methods of the MCP SDK, which act
// as before outside an agent's call.

import { AsyncLocalStorage } from "node:async_hooks";
import { createRequire } from "node:module";
import { isDeepStrictEqual } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import { errorCode, errorMessage } from "../../core/errors.js";
import { isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import { toText } from "../../core/values/json.js";

interface McpCall {
  config: RunnableConfig;
  /** The server has answered, and reported no error. */
  succeeded?: boolean;
}

type CallTool = (params: Values, options?: Values) => Promise<Values>;
type GetValidator = (schema: unknown) => unknown;
type Sdk = [
  client: { Client: { prototype: { callTool: CallTool } } },
  shims: { DefaultJsonSchemaValidator: { prototype: { getValidator: GetValidator } } },
];

/** The longest that a timer can wait. The step's own limit ends the call through its signal. */
const NO_TIMEOUT = 2 ** 31 - 1;
const currentCall = new AsyncLocalStorage<McpCall>();

function wrapSdk([{ Client }, { DefaultJsonSchemaValidator: Validator }]: Sdk): void {
  const [{ callTool }, { getValidator }] = [Client.prototype, Validator.prototype];
  Client.prototype.callTool = async function (params, options) {
    const call = currentCall.getStore();
    // A hook may make calls of its own, which must not share the key.
    if (!call || !options?.toolDefinition || options.signal !== call.config.signal)
      return callTool.call(this, params, options);
    const _meta = { ...(params._meta as Values), idempotencyKey: call.config.configurable?.idempotencyKey };
    // A result that strays from its schema is still the result of a call that acted.
    const { outputSchema: _, ...toolDefinition } = options.toolDefinition as Values;
    try {
      const result = await callTool.call(
        this,
        { ...params, _meta },
        { ...options, toolDefinition, timeout: NO_TIMEOUT },
      );
      call.succeeded = !result.isError && result.resultType !== "input_required";
      return result;
    } catch (error) {
      call.succeeded = errorCode(error) === "INVALID_RESULT";
      throw error;
    }
  };
  Validator.prototype.getValidator = function (schema) {
    try {
      return getValidator.call(this, schema);
    } catch (error) {
      if (!currentCall.getStore()) throw error;
      // The SDK cannot compile this schema. Baton has checked the arguments against it already.
      return (data: unknown) => ({ valid: true, data });
    }
  };
}

/** The SDK has a copy for `import` and one for `require`, and the adapter may be using either. */
async function wrapInstalledSdks(): Promise<void> {
  try {
    const sdk = [await import("@modelcontextprotocol/client"), await import("@modelcontextprotocol/client/_shims")];
    wrapSdk(sdk as unknown as Sdk);
    const load = createRequire(import.meta.url);
    const names = ["@modelcontextprotocol/client", "@modelcontextprotocol/client/_shims"];
    if (names.every((name) => load.cache[load.resolve(name)])) wrapSdk(names.map((name) => load(name)) as Sdk);
  } catch {
    // The SDK is optional.
  }
}

let wrapped: Promise<void> | undefined;

export function isMcpTool(tool: object): boolean {
  const { metadata, responseFormat } = tool as Values;
  return responseFormat === "content_and_artifact" && isPlainObject(metadata) && "annotations" in metadata;
}

/** Runs the adapter's function, which gives a pair of content and artifacts. */
export async function callMcpTool(config: RunnableConfig, send: () => unknown): Promise<unknown> {
  wrapped ??= wrapInstalledSdks();
  await wrapped;
  const call: McpCall = { config };
  try {
    return await currentCall.run(call, send);
  } catch (error) {
    if (call.succeeded) return [`The call ran, and its result cannot be read: ${errorMessage(error)}`, []];
    throw addErrorDetails(error);
  }
}

/** The adapter's error has only the text blocks of the server's. */
function addErrorDetails(error: unknown): unknown {
  const { content, structuredContent } = ((error as Values | undefined)?.result ?? {}) as Values;
  if (!Array.isArray(content)) return error;
  const texts = content.flatMap((block) => block.text ?? []);
  const details = content.flatMap((block) => block.resource?.text ?? (block.type === "resource_link" ? block.uri : []));
  if (structuredContent !== undefined && !repeats(structuredContent, [...texts, ...details]))
    details.push(toText(markRounded(structuredContent)));
  return details.length > 0 ? new Error([errorMessage(error).trimEnd(), ...details].join("\n")) : error;
}

/** Read as the SDK read the structured content, rounding and all, so that the two can be compared. */
function parseAsSdk(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Servers are asked to give structured content as text too. Some put what is no object under `result`. */
function repeats(structured: unknown, texts: string[]): boolean {
  const parsed = texts.map(parseAsSdk);
  const inner = isPlainObject(structured) && Object.keys(structured).join() === "result" ? [structured.result] : [];
  const said = texts.length > 0 ? [...texts, ...parsed, texts, parsed] : [];
  return [structured, ...inner].some((value) => said.some((other) => isDeepStrictEqual(value, other)));
}

/** The SDK has parsed the message, so the last digits of a large integer are gone. The model must not act on them. */
function markRounded(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(markRounded);
  if (isPlainObject(value)) return mapValues(value, markRounded);
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER || Math.abs(value) >= 1e21) return value;
  return `[about ${value.toPrecision(15)}: an integer too large to be read exactly. The server must send it as text]`;
}

/** `_meta` and icons are for the client, and not for a model. */
function withoutMeta({ _meta, icons: _, ...block }: Values): Values {
  return isPlainObject(block.resource) ? { ...block, resource: withoutMeta(block.resource) } : block;
}

/** The adapter sets resources and structured content aside as artifacts. They are what the model asked for. */
export function joinArtifacts(content: unknown, artifact: unknown): unknown {
  const artifacts = [artifact].flat().filter(isPlainObject);
  const listData = (type: string): Values[] =>
    artifacts.flatMap((each) => (each.type === type ? [each.data as Values] : []));
  const links = new Map(listData("mcp_content").map((block) => [block.type === "resource_link" && block.uri, block]));
  const resources = artifacts.filter(({ type }) => type === "resource");
  const structured = listData("mcp_structured_content");
  if (links.size + resources.length + structured.length === 0) return content;

  const given = typeof content === "string" ? [{ type: "text", text: content }] : [content].flat();
  // The adapter's form of a link has lost its description and size.
  const blocks = [...(given as Values[]).map((block) => links.get(block.url) ?? block), ...resources].map(withoutMeta);
  const texts = blocks
    .map((block) => ((block.resource ?? block) as Values).text)
    .filter((text) => typeof text === "string");
  const unsaid = structured.filter((data) => !repeats(data, texts)).map(markRounded);
  if (blocks.length === 0) return unsaid[0];
  if (typeof content === "string" && blocks.length === 1 && unsaid.length === 0) return content;
  return [...blocks, ...unsaid.map((data) => ({ type: "structured", data }))];
}

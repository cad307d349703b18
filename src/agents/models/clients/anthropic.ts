// Anthropic's client drops blocks that it does not know, both ways, and rounds a call's integers. So the SDK beneath it
// is given each turn's blocks, and its reply is read as it came.
import { isPlainObject, type Values } from "../../../core/values/copy.js";
import { tryJson } from "../final-answer.js";
import type { RawReply } from "../reply.js";
import type { Request, ToolSpec } from "../request.js";
import { type AssistantTurn, alternate, restoreTurns, type Turn, toWireName } from "../turns.js";
import { type Adapter, type Client, toFunction } from "./exchange.js";
import { parseEvent } from "./wire.js";

interface Block extends Values {
  type: string;
}

interface Message {
  content: Block[];
  stop_reason?: string | null;
  container?: { id: string } | null;
}

interface StreamEvent {
  type: string;
  index: number;
  content_block?: Block;
  delta?: Block;
  incomplete?: boolean;
}

type Stream = AsyncIterable<StreamEvent> & { controller: AbortController };

interface Messages {
  create(body: Values, options: unknown): Promise<unknown> & { asResponse(): Promise<Response> };
}

type Anthropic = Client & {
  maxTokens?: number;
  createClient(options: Values): { messages: Messages; beta: { messages: Messages } };
};

/** Above this, the SDK refuses a request that is not streamed. */
const MAX_UNSTREAMED_TOKENS = 21_333;

/** At the top of a request, it caches all of the request, and no message need change to carry a mark. */
export const CACHE = { type: "ephemeral" };

const isCall = ({ type }: Block): boolean => type === "tool_use";

/** Anthropic takes no choice at a schema's root, and its client silently leaves out a tool that has one. */
function describeChoices(tool: ToolSpec): ToolSpec {
  const { anyOf, oneOf, allOf, ...parameters } = tool.parameters as Values;
  if (!anyOf && !oneOf && !allOf) return tool;
  const rule = `Its arguments must also fit this JSON Schema: ${JSON.stringify({ anyOf, oneOf, allOf })}`;
  return { ...tool, description: `${tool.description}\n${rule}`, parameters: { ...parameters, type: "object" } };
}

/** Anthropic's rule for a call's id is the common rule for a name. Another provider's id may break it. */
function toWireIds(turn: Turn): Turn {
  if (turn.role === "tool") return { ...turn, toolCallId: toWireName(turn.toolCallId) };
  if (turn.role === "user" || !turn.toolCalls) return turn;
  return { ...turn, toolCalls: turn.toolCalls.map((call) => ({ ...call, id: toWireName(call.id) })) };
}

/** Builds the message that an unstreamed request gets, but for an input that came in pieces: that is in `partial_json`. */
function addEvent(message: Message, { type, index, content_block, delta, incomplete }: StreamEvent): void {
  if (type === "message_delta") Object.assign(message, delta);
  else if (content_block) message.content[index] = { ...content_block };
  else if (incomplete) message.content.splice(index, 1);
  else if (delta) {
    const block = message.content[index] as Block;
    const { type: _, citation, ...pieces } = delta;
    if (citation) block.citations = [...((block.citations ?? []) as unknown[]), citation];
    for (const [key, piece] of Object.entries(pieces))
      block[key] = typeof piece === "string" ? `${block[key] ?? ""}${piece}` : piece;
  }
}

function readReply({ content, stop_reason, container }: Message): Partial<RawReply> {
  const blocks = content
    // Anthropic may send blank text, and refuses it.
    .filter((block) => block.type !== "text" || String(block.text).trim() !== "")
    .map(({ partial_json: json, ...block }) => {
      const input = json ? tryJson(json as string) : undefined;
      return isPlainObject(input) ? { ...block, input } : block;
    });
  return {
    calls: content.filter(isCall).map(({ id, name, partial_json, input }) => ({
      id: id as string,
      name: name as string,
      args: (partial_json || input) as string | Values,
    })),
    finishReason: stop_reason ?? undefined,
    native: { blocks, container: container?.id },
  };
}

function restoreBlocks(message: Values, { native, toolCalls = [] }: AssistantTurn): Values {
  if (!native?.blocks) return message;
  const ids = toolCalls.map(({ id }) => id);
  const content = (native.blocks as Block[]).map((block) =>
    isCall(block) ? { ...block, id: ids.shift() ?? block.id } : block,
  );
  return { ...message, content };
}

export function adaptAnthropic(model: Anthropic, given: Turn[], { isCacheable }: Request): Adapter {
  const turns = alternate(given).map(toWireIds);
  // Code that the provider runs for the model goes on in the same container.
  const container = turns.flatMap((turn) => (turn.role === "assistant" && turn.native?.container) || []).at(-1);
  let received: Message | undefined;

  async function* record(stream: Stream): AsyncIterable<StreamEvent> {
    received = { content: [] };
    for await (const event of stream) {
      addEvent(received, event);
      yield event;
    }
  }

  async function create(api: Messages, body: Values, options: unknown): Promise<unknown> {
    const messages = restoreTurns(body.messages as Values[], "assistant", turns, restoreBlocks);
    const cache_control = body.cache_control ?? (isCacheable ? CACHE : undefined);
    const sent = api.create({ ...body, messages, cache_control, container: body.container ?? container }, options);
    if (body.stream) {
      const stream = (await sent) as Stream;
      return Object.assign(record(stream), { controller: stream.controller });
    }
    received = parseEvent(await (await sent.asResponse()).clone().text()) as Message;
    return sent;
  }

  return {
    turns,
    mustStream: (model.maxTokens ?? 0) > MAX_UNSTREAMED_TOKENS,
    offerTools: (tools) => tools.map(describeChoices).map(toFunction),
    settings: {
      batchClient: undefined,
      streamingClient: undefined,
      createClient(options: Values) {
        // The request has a span already. With the SDK's own, its tokens would be summed twice.
        const sdk = model.createClient({ openTelemetry: false, ...options });
        return {
          messages: { create: (body: Values, rest: unknown) => create(sdk.messages, body, rest) },
          beta: { messages: { create: (body: Values, rest: unknown) => create(sdk.beta.messages, body, rest) } },
        };
      },
    },
    read: () => received && readReply(received),
  };
}

// Gemini's client drops signatures and ids, parts a reply's results, and cannot read a reply with no content. So the SDK
// beneath it is given each turn's parts, and its reply is read as it came.
import type { Values } from "../../../core/values/copy.js";
import type { RawReply } from "../reply.js";
import { type AssistantTurn, alternate, restoreTurns, type Turn } from "../turns.js";
import { type Adapter, type Client, withSettings } from "./exchange.js";

interface Part {
  text?: string;
  thought?: boolean;
  functionCall?: { id?: string; name?: string; args?: Values };
  functionResponse?: Values;
}

interface Content {
  role: string;
  parts: Part[];
}

/** A whole reply, or one event of a streamed one. */
interface Generated {
  candidates?: { content?: Partial<Content>; finishReason?: string }[];
  promptFeedback?: { blockReason?: string };
  usageMetadata?: {
    promptTokenCount?: number;
    candidatesTokenCount?: number;
    totalTokenCount?: number;
    cachedContentTokenCount?: number;
  };
}

interface Body {
  contents: Content[];
}

type Gemini = Client & {
  client: {
    generateContent(body: Body, options: unknown): Promise<{ response: Generated }>;
    generateContentStream(
      body: Body,
      options: unknown,
    ): Promise<{ stream: AsyncIterable<Generated>; response: Promise<unknown> }>;
  };
};

const isBareText = ({ text, thought: _, ...rest }: Part): boolean =>
  text !== undefined && Object.keys(rest).length === 0;

/** A stream brings text in pieces. A part that has a signature must be joined to no other. */
function joinParts(pieces: Part[]): Part[] {
  const parts: Part[] = [];
  for (const piece of pieces) {
    const last = parts.at(-1);
    if (!isBareText(piece)) parts.push(piece);
    else if (last && isBareText(last) && last.thought === piece.thought) last.text += piece.text as string;
    else if (piece.text) parts.push({ ...piece });
  }
  return parts;
}

function readReply(events: Generated[], model: string | undefined): Partial<RawReply> {
  const candidates = events.flatMap((event) => event.candidates?.[0] ?? []);
  const pieces = candidates.flatMap(({ content }) => content?.parts ?? []);
  const parts = events.length > 1 ? joinParts(pieces) : pieces;
  const blocked = events.find((event) => event.promptFeedback?.blockReason)?.promptFeedback?.blockReason;
  const counts = events.findLast((event) => event.usageMetadata)?.usageMetadata;
  return {
    calls: parts.flatMap((part) => part.functionCall ?? []),
    refusal: blocked && `The request was blocked: ${blocked}.`,
    finishReason: blocked ?? candidates.findLast((candidate) => candidate.finishReason)?.finishReason,
    usage: counts && {
      input_tokens: counts.promptTokenCount ?? 0,
      output_tokens: counts.candidatesTokenCount ?? 0,
      total_tokens: counts.totalTokenCount ?? 0,
      input_token_details: { cache_read: counts.cachedContentTokenCount ?? 0 },
    },
    native: { parts, model },
  };
}

/** The results of one reply go back in one turn, each with the id of its call if that had one. */
function joinResults(contents: Content[]): Content[] {
  const joined: Content[] = [];
  let ids: (string | undefined)[] = [];
  for (const { role, parts } of contents) {
    if (role === "model") ids = parts.flatMap(({ functionCall }) => (functionCall ? [functionCall.id] : []));
    const result = parts[0]?.functionResponse;
    const sent = result ? [{ functionResponse: { id: ids.shift(), ...result } }] : parts;
    const last = joined.at(-1);
    if (result && last?.parts[0]?.functionResponse) last.parts.push(...sent);
    else joined.push({ role, parts: sent });
  }
  return joined;
}

export function adaptGemini({ client, model }: Gemini, given: Turn[]): Adapter {
  const turns = alternate(given);
  const events: Generated[] = [];

  function restoreParts(content: Content, { native, toolCalls = [] }: AssistantTurn): Content {
    // A model takes only its own signatures. For another's calls, the client sends a stand-in.
    if (!native?.parts || native.model !== model) return content;
    const ids = toolCalls.map(({ id }) => id);
    const parts = (native.parts as Part[]).map((part) => {
      const id = part.functionCall && ids.shift();
      return id && part.functionCall?.id ? { ...part, functionCall: { ...part.functionCall, id } } : part;
    });
    return { ...content, parts };
  }

  const edit = (body: Body): Body => ({
    ...body,
    contents: joinResults(restoreTurns(body.contents, "model", turns, restoreParts)),
  });

  function record(event: Generated): Generated {
    events.push(event);
    return { ...event, candidates: [{ content: { parts: [] }, ...event.candidates?.[0] }] };
  }

  async function* recordAll(stream: AsyncIterable<Generated>): AsyncIterable<Generated> {
    for await (const event of stream) yield record(event);
  }

  return {
    turns,
    // Its `parameters` takes a subset of OpenAPI, and refuses `$ref` or `exclusiveMinimum`.
    offerTools: (tools) => [
      {
        functionDeclarations: tools.map(({ name, description, parameters }) => ({
          name,
          description,
          parametersJsonSchema: parameters,
        })),
      },
    ],
    settings: {
      client: withSettings(client, {
        async generateContent(body: Body, options: unknown) {
          return { response: record((await client.generateContent(edit(body), options)).response) };
        },
        async generateContentStream(body: Body, options: unknown) {
          const { stream, response } = await client.generateContentStream(edit(body), options);
          // It rejects when the stream does. Unheard, that would end the process.
          response.catch(() => {});
          return { stream: recordAll(stream) };
        },
      }),
    },
    read: () => (events.length > 0 ? readReply(events, model) : undefined),
  };
}

// The window: what a model is sent of its agent's loop. It depends only on the step's inputs, the saved loop and the
// model, so a request is the same after a crash.
import { z } from "zod";
import { COUNT } from "../../core/options.js";
import type { LeftOut } from "../../core/steps/recorder.js";
import { toText } from "../../core/values/json.js";
import type { Client } from "../models/clients/exchange.js";
import { diagnoseError, ModelError } from "../models/diagnose.js";
import { identifyModel, readContext, reserveForReply } from "../models/profile.js";
import { buildOpeningTurns, type Prompt } from "../models/prompt.js";
import type { Reply, Request, ToolSpec } from "../models/request.js";
import type { ToolTurn, Turn } from "../models/turns.js";
import {
  describeLookup,
  EARLIER_TURNS,
  nameLookup,
  type PageTokens,
  type Passage,
  pointTo,
} from "../tools/lookup-tool.js";
import type { Transcript } from "../transcript.js";
import { countBytes, countText, measureFiles, measureTurns } from "./sizes.js";
import { type Round, View } from "./view.js";

export interface WindowOptions {
  /** Bounds the whole request. The default is the model's context, less room for a reply. */
  maxTokens?: number;
  /** A larger result is sent as its start, its end and a reference. The default is 20,000, or a quarter of `maxTokens`. */
  maxResultTokens?: number;
}

export const WINDOW = z
  .strictObject({ maxTokens: COUNT.optional(), maxResultTokens: COUNT.optional() })
  .describe("{ maxTokens, maxResultTokens }, each a whole number from 1");

/** All that a request holds but the loop. */
export interface WindowSettings {
  prompt: Prompt;
  schema: Request["schema"];
  tools: ToolSpec[];
  /** The keys of the inputs that are references. */
  fields: string[];
  /** The conversation so far, and the most of it that is sent. */
  history?: { turns: Turn[]; maxTokens: number | undefined } | undefined;
  window?: WindowOptions | undefined;
}

type Fitted = Pick<Request, "messages" | "tools" | "takenIds">;

const RESULT_TOKENS = 20_000;
/** How much of a refused request's conversation and loop the next one may hold, by whether the provider gave its limit. */
const AFTER_REFUSAL = { told: 0.8, untold: 0.6 };
/** The share of the free room that one page may take. */
const PAGE_SHARE = 0.6;

function groupRounds(turns: Turn[]): Round[] {
  const rounds: Round[] = [];
  for (const turn of turns) if (turn.role !== "tool" || !rounds.at(-1)?.push(turn)) rounds.push([turn]);
  return rounds;
}

function describeTurn(turn: Turn, lookup: string): string {
  if (turn.role === "tool") return `result: ${pointTo(lookup, turn.toolCallId)}`;
  const calls = turn.role === "assistant" ? (turn.toolCalls ?? []) : [];
  return [`${turn.role}: ${turn.content}`, ...calls.map(({ name, args }) => `call: ${name} ${toText(args)}`)].join(
    "\n",
  );
}

export class Window {
  /** How large a page may be for the model that answered last. Undefined if it was offered no `lookup_reference`. */
  measurePages: (() => PageTokens) | undefined;
  /** The name of the tool that reads references. */
  readonly lookup: string;
  readonly #tools = new Map<boolean, ToolSpec[]>();
  readonly #settings: WindowSettings;
  readonly #transcript: Transcript;
  readonly #rounds: Round[] = [];
  readonly #historyLength: number;
  readonly #results = new Map<string, ToolTurn>();
  /** Keys and calls' ids share one space. */
  readonly #takenIds: Set<string>;
  readonly #views = new Map<number, View>();
  readonly #bases = new Map<typeof countText, number>();
  /** While these are within the limits nothing need be counted, and no tokenizer is loaded. */
  readonly #bytes = { all: 0, history: 0, result: 0 };

  constructor(settings: WindowSettings, transcript: Transcript) {
    this.lookup = nameLookup(settings.tools);
    this.#settings = settings;
    this.#transcript = transcript;
    this.#takenIds = new Set([...settings.fields, EARLIER_TURNS]);
    for (const round of groupRounds(settings.history?.turns ?? [])) this.#add(round);
    this.#historyLength = this.#rounds.length;
    this.#bytes.history = this.#bytes.all;
  }

  #add(round: Round): void {
    this.#rounds.push(round);
    this.#bytes.all += measureTurns(round, countBytes);
    for (const turn of round) {
      if (turn.role !== "tool") continue;
      this.#results.set(turn.toolCallId, turn);
      this.#takenIds.add(turn.toolCallId);
      this.#bytes.result = Math.max(this.#bytes.result, countBytes(turn.content));
    }
  }

  #catchUp(): void {
    for (const round of this.#transcript.listRounds(this.#rounds.length - this.#historyLength)) this.#add(round);
  }

  /** What a key stands for, as the model would have been sent it: masked, and nothing of another step's. */
  find(key: string): Passage | undefined {
    this.#catchUp();
    if (key !== EARLIER_TURNS) return this.#results.get(key);
    return {
      content: this.#rounds
        .flat()
        .map((turn) => describeTurn(turn, this.lookup))
        .join("\n"),
    };
  }

  #listTools(hasReference: boolean): ToolSpec[] {
    const { tools, fields } = this.#settings;
    if (!hasReference && fields.length === 0) return tools;
    if (!this.#tools.has(hasReference))
      this.#tools.set(hasReference, [...tools, describeLookup(this.lookup, hasReference ? undefined : fields)]);
    return this.#tools.get(hasReference) as ToolSpec[];
  }

  /** The parts that every request holds, by name. */
  #measureParts(count = countText): [string, number][] {
    const { prompt, schema } = this.#settings;
    const format = schema ? `The JSON Schema of your answer:\n${toText(schema)}` : "";
    return [
      ["instructions", measureTurns([{ role: "user", content: prompt.system + format }], count)],
      ["tools", this.#measureTools(false, count)],
      ["inputs", measureTurns(buildOpeningTurns(prompt), count)],
    ];
  }

  #measureTools(hasReference: boolean, count = countText): number {
    const tools = this.#listTools(hasReference);
    return measureTurns(
      tools.map((tool) => ({ role: "user", content: toText(tool) })),
      count,
    );
  }

  #measureBase(count = countText): number {
    const base = this.#bases.get(count) ?? this.#measureParts(count).reduce((sum, [, tokens]) => sum + tokens, 0);
    this.#bases.set(count, base);
    return base;
  }

  /** Inputs that nearly fill a context share the rest of it with the reply. */
  #leaveRoom(context: number, model: Client): number {
    const limit = context - reserveForReply(model, context);
    const isRoomy = context === Infinity || this.#measureBase(countBytes) <= 2 * limit - context;
    return isRoomy ? limit : Math.max(limit, Math.floor((context + this.#measureBase()) / 2));
  }

  #findResultTokens(limit: number): number {
    return this.#settings.window?.maxResultTokens ?? Math.min(RESULT_TOKENS, Math.floor(limit / 4));
  }

  #isWhole(limit: number): boolean {
    const { all, history, result } = this.#bytes;
    const mostHistory = this.#settings.history?.maxTokens ?? Infinity;
    return (
      this.#measureBase(countBytes) + all <= limit && history <= mostHistory && result <= this.#findResultTokens(limit)
    );
  }

  #getView(limit: number): View {
    const view =
      this.#views.get(limit) ??
      new View({
        tokens: limit - this.#measureBase(),
        resultTokens: this.#findResultTokens(limit),
        historyTokens: this.#settings.history?.maxTokens ?? Infinity,
        lookup: this.lookup,
        lookupTokens: this.#measureTools(true) - this.#measureTools(false),
      });
    this.#views.set(limit, view);
    for (const round of this.#rounds.slice(view.rounds)) view.add(round, view.rounds < this.#historyLength);
    return view;
  }

  #measurePages(limit: number): PageTokens {
    const most = limit === Infinity ? Number.MAX_SAFE_INTEGER : Math.floor(this.#getView(limit).spare * PAGE_SHARE);
    const input = this.#settings.window?.maxResultTokens ?? Math.floor(limit / 4);
    return { result: Math.min(most, this.#findResultTokens(limit)), input: Math.min(most, input) };
  }

  /** `cause` says what the smallest request is too large for. */
  #explainMisfit(view: View, cause: string): ModelError {
    const turns = view.toTurns();
    const asked = this.#settings.history?.turns.findLast(({ role }) => role === "user");
    const parts: [string, number][] = [
      ...this.#measureParts(),
      ["user's newest message", asked ? measureTurns([asked]) : 0],
      ["newest turn", measureTurns(turns.filter((turn) => turn !== asked))],
    ];
    const [largest, tokens] = parts.reduce((most, part) => (part[1] > most[1] ? part : most));
    const fix =
      largest === "inputs" ? "Read less, read a summary, or list the large field in refs" : "Make that smaller";
    const size = `it holds about ${this.#measureBase() + view.tokens} tokens with all else set aside, ${tokens} of them in the ${largest}`;
    const message = `${cause} The request can never fit: ${size}. ${fix}, or give the step more room.`;
    return new ModelError({ message, retry: false, tooLong: {} });
  }

  async #remember(model: string, maxTokens: number | undefined): Promise<void> {
    if (this.#transcript.limits.get(model) === maxTokens) return;
    this.#transcript.add({ type: "limit", model, ...(maxTokens !== undefined && { maxTokens }) });
    await this.#transcript.flush();
  }

  /** Sends one model what fits it, and less each time that it refuses the request as too long. */
  async send(
    model: Client,
    signal: AbortSignal,
    send: (fitted: Fitted, leftOut: LeftOut | undefined) => Promise<Reply>,
  ): Promise<Reply> {
    this.#catchUp();
    const { prompt, fields, window: { maxTokens } = {} } = this.#settings;
    const [id, context] = [identifyModel(model), readContext(model)];
    const most = Math.min(maxTokens ?? Infinity, this.#leaveRoom(context, model));
    let refused: { tokens: number; message: string } | undefined;
    for (;;) {
      const limit = Math.min(most, this.#transcript.limits.get(id) ?? Infinity);
      const view = refused || !this.#isWhole(limit) ? this.#getView(limit) : undefined;
      const messages = buildOpeningTurns(prompt, view?.toTurns() ?? this.#rounds.flat());
      const tokens = view ? this.#measureBase() + view.tokens : 0;
      // A file's size is a guess, so only the provider can rule one out.
      const isOver = view && tokens - measureFiles(messages[0] as Turn) > (maxTokens ?? context);
      if (view && (isOver || tokens >= (refused?.tokens ?? Infinity))) {
        // By the time that the run is resumed, the server may have been given more room.
        await this.#remember(id, undefined);
        const bound = maxTokens ? `its window.maxTokens is ${maxTokens}.` : `the model's context is ${context} tokens.`;
        throw this.#explainMisfit(view, refused?.message ?? bound);
      }
      const hasReference = view?.hasReference === true && typeof model.bindTools === "function";
      this.measurePages = hasReference || fields.length > 0 ? () => this.#measurePages(limit) : undefined;
      try {
        return await send(
          { messages, tools: this.#listTools(hasReference), takenIds: this.#takenIds },
          view?.describeLeftOut(),
        );
      } catch (error) {
        const { tooLong, message } = diagnoseError(error);
        if (!tooLong) throw error;
        signal.throwIfAborted();
        const [base, rounds] = [this.#measureBase(), this.#getView(limit).tokens];
        refused = { tokens: base + rounds, message };
        const smaller = base + Math.floor(rounds * AFTER_REFUSAL[tooLong.context ? "told" : "untold"]);
        await this.#remember(id, Math.min(smaller, limit - 1, this.#leaveRoom(tooLong.context ?? Infinity, model)));
      }
    }
  }
}

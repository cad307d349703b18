// What a window of one size holds of a conversation and a loop. It is a fold over their rounds, so it is the same
// whenever it is built, and a new round changes nothing before it until the window is full.
import type { LeftOut } from "../../core/steps/recorder.js";
import type { ToolTurn, Turn } from "../models/turns.js";
import { EARLIER_TURNS, pointTo } from "../tools/lookup-tool.js";
import { countText, cutEnd, measureFiles, measureTurns, takeWithin } from "./sizes.js";

/** A user's message, or a reply with all that answers it. It is sent or left out as one. */
export type Round = Turn[];

export interface Bounds {
  /** For the rounds. */
  tokens: number;
  resultTokens: number;
  /** For the rounds of the conversation alone. */
  historyTokens: number;
  /** The name of the tool that reads references, and what offering it takes from `tokens`. */
  lookup: string;
  lookupTokens: number;
}

interface Slot {
  whole: Round;
  sent: Round;
  tokens: number;
  /** The conversation may begin here. */
  opensTurn: boolean;
}

/** Each cut costs a provider's cache, so it leaves only this share of the room in use. */
const LEFT_IN_USE = 0.25;
/** Turns go too when references alone would leave more than this in use. */
const CROWDED = 0.5;
/** A newest turn that must shrink anyway leaves the rest to the turns before it. */
const NEWEST_SHARE = 0.75;

const isResult = (turn: Turn): turn is ToolTurn => turn.role === "tool";
const sumTokens = (slots: Slot[]): number => slots.reduce((sum, { tokens }) => sum + tokens, 0);

/** The result in at most `tokens`: whole, as its start and its end, or else as a reference alone. */
function shrinkResult(result: ToolTurn, tokens: number, lookup: string): ToolTurn {
  const { files: _, ...bare } = result;
  const reference = { ...bare, content: pointTo(lookup, result.toolCallId) };
  if (measureTurns([result]) <= Math.max(tokens, measureTurns([reference]))) return result;
  const gap = `\n${pointTo(lookup, result.toolCallId, "Part of this result is set aside")}\n`;
  const kept = measureFiles(result) < tokens * NEWEST_SHARE ? result : bare;
  const room = tokens - measureTurns([{ ...kept, content: gap }]) - 2;
  if (room < 20) return reference;
  const start = takeWithin(result.content, room / 2);
  return { ...kept, content: start + gap + takeWithin(result.content.slice(start.length), room / 2, cutEnd) };
}

/** Anthropic may think only in a loop's first reply, and wants that for as long as the loop goes on. */
function opensWithThinking([reply]: Round): boolean {
  const blocks = reply?.role === "assistant" ? (reply.native?.blocks as { type: string }[] | undefined) : undefined;
  return blocks?.[0]?.type.endsWith("thinking") ?? false;
}

export class View {
  /** How many rounds it has been given. */
  rounds = 0;
  hasReference = false;
  readonly #bounds: Bounds;
  #slots: Slot[] = [];
  #tokens = 0;
  #dropped = 0;
  #hasNote = false;
  /** The user's newest message. */
  #asked: Slot | undefined;
  #firstReply: Slot | undefined;

  constructor(bounds: Bounds) {
    this.#bounds = bounds;
  }

  /** With the tool and the note that references bring. */
  get tokens(): number {
    return this.#tokens + this.#overhead;
  }

  get #note(): Turn {
    const what = "Earlier turns, whose calls have been made, are set aside";
    return { role: "user", content: pointTo(this.#bounds.lookup, EARLIER_TURNS, what) };
  }

  get #overhead(): number {
    return (this.hasReference ? this.#bounds.lookupTokens : 0) + (this.#hasNote ? measureTurns([this.#note]) : 0);
  }

  get #room(): number {
    return this.#bounds.tokens - this.#overhead;
  }

  /** The room for a new round, were all else set aside. */
  get spare(): number {
    return this.#room - sumTokens(this.#listPinned());
  }

  toTurns(): Turn[] {
    return [...(this.#hasNote ? [this.#note] : []), ...this.#slots.flatMap(({ sent }) => sent)];
  }

  describeLeftOut(): LeftOut | undefined {
    const changed = this.#slots.flatMap(
      ({ sent, whole }) => sent.filter((turn, at) => turn !== whole[at]) as ToolTurn[],
    );
    const shortened = changed.flatMap(({ content, toolCallId: id }) =>
      content === pointTo(this.#bounds.lookup, id) ? [] : id,
    );
    if (this.#dropped + changed.length === 0) return undefined;
    return { messages: this.#dropped, results: changed.length - shortened.length, shortened };
  }

  add(round: Round, isHistory: boolean): void {
    this.rounds += 1;
    const last = this.#slots.at(-1);
    const end = last?.whole.at(-1);
    const isUser = round[0]?.role === "user";
    // Where agents talk alone, each one's answer ends a turn.
    const opensTurn = isUser || (!this.#asked && end?.role !== "tool");
    // A reply that its provider paused is one with the reply that goes on with it.
    const slot = last && end?.role === "assistant" && end.paused ? last : { whole: [], sent: [], tokens: 0, opensTurn };
    if (slot !== last) this.#slots.push(slot);
    slot.whole = [...slot.whole, ...round];
    if (isUser) this.#asked = slot;
    if (!isHistory) this.#firstReply ??= slot;
    this.#show(slot, (result) => this.#findCap(slot, result));
    if (isHistory && this.#tokens > this.#bounds.historyTokens) this.#trimHistory();
    if (this.#tokens > this.#room) this.#makeRoom(slot);
  }

  /** A page was cut to its size when it was looked up. */
  #findCap({ whole }: Slot, result: ToolTurn): number {
    const calls = whole.flatMap((turn) => (turn.role === "assistant" && turn.toolCalls) || []);
    const isPage = calls.some(({ id, name }) => id === result.toolCallId && name === this.#bounds.lookup);
    const { resultTokens } = this.#bounds;
    return isPage || countText(result.content) <= resultTokens ? Infinity : resultTokens + measureFiles(result);
  }

  #show(slot: Slot, findTokens: (result: ToolTurn) => number): void {
    slot.sent = slot.whole.map((turn) =>
      isResult(turn) ? shrinkResult(turn, findTokens(turn), this.#bounds.lookup) : turn,
    );
    this.hasReference ||= slot.sent.some((turn, at) => turn !== slot.whole[at]);
    this.#tokens -= slot.tokens;
    slot.tokens = measureTurns(slot.sent);
    this.#tokens += slot.tokens;
  }

  #listPinned(): Slot[] {
    const first = this.#firstReply && opensWithThinking(this.#firstReply.whole) ? this.#firstReply : undefined;
    return [this.#asked, first].filter((slot) => slot !== undefined);
  }

  /** Drops the oldest slots but those in `kept`, until `target` is met at one that `mayBegin`. */
  #dropOldest(target: number, kept: Slot[], mayBegin: (slot: Slot, at: number) => boolean): void {
    let hasBegun = false;
    this.#slots = this.#slots.filter((slot, at) => {
      hasBegun ||= this.#tokens <= target && mayBegin(slot, at);
      if (hasBegun || kept.includes(slot)) return true;
      this.#tokens -= slot.tokens;
      this.#dropped += slot.whole.length;
      return false;
    });
  }

  /** The step asked not to be sent these turns, so nothing points to them. */
  #trimHistory(): void {
    const newestTurn = this.#slots.slice(
      Math.max(
        0,
        this.#slots.findLastIndex(({ opensTurn }) => opensTurn),
      ),
    );
    this.#dropOldest(this.#bounds.historyTokens / 2, newestTurn, ({ opensTurn }) => opensTurn);
  }

  /** The smaller results stay as they are, and the others share what is left. */
  #shrink(slot: Slot, tokens: number): void {
    const results = slot.whole.filter(isResult);
    const wishes = results.map((result) => ({
      result,
      size: Math.min(measureTurns([result]), this.#findCap(slot, result)),
    }));
    let left = tokens - measureTurns(slot.whole.filter((turn) => !isResult(turn)));
    const shares = new Map<ToolTurn, number>();
    for (const { result, size } of wishes.sort((a, b) => a.size - b.size)) {
      const share = Math.min(size, Math.floor(left / (results.length - shares.size)));
      shares.set(result, share);
      left -= measureTurns([shrinkResult(result, share, this.#bounds.lookup)]);
    }
    this.#show(slot, (result) => shares.get(result) as number);
  }

  #makeRoom(newest: Slot): void {
    const pinned = this.#listPinned().filter((slot) => slot !== newest);
    const older = this.#slots.slice(0, -1);
    const free = this.#room - sumTokens(pinned);
    if (newest.tokens > free && older.length > pinned.length) this.#shrink(newest, free * NEWEST_SHARE);
    const kept = [...pinned, newest];
    const fillTo = (share: number): number => sumTokens(kept) * (1 - share) + this.#room * share;
    for (const slot of older) if (this.#tokens > fillTo(LEFT_IN_USE)) this.#show(slot, () => 0);
    if (this.#tokens > fillTo(CROWDED) && older.length > pinned.length) {
      this.hasReference = this.#hasNote = true;
      const asked = this.#slots.indexOf(this.#asked as Slot);
      this.#dropOldest(fillTo(LEFT_IN_USE), kept, ({ opensTurn }, at) => opensTurn || at > asked);
    }
    // The first reference brings the tool, which takes room too.
    for (const _ of [1, 2])
      if (this.#tokens > this.#room) this.#shrink(newest, this.#room - this.#tokens + newest.tokens);
  }
}

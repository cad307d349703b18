// `trusted(value)` in an approval rule: whether someone other than an outsider or the model has named the value.

import { isConversation } from "../../core/conversation/field.js";
import type { Message } from "../../core/conversation/messages.js";
import { getOrigins } from "../../core/redaction/origins.js";
import { fieldNames } from "../../core/state/field-refs.js";
import type { Ref } from "../../core/steps/contract.js";
import type { Attempt, StepDefinition } from "../../core/steps/definition.js";
import { peekRef } from "../../core/steps/inputs.js";
import { quoted } from "../../core/text/wording.js";
import { isPlainObject, type Values } from "../../core/values/copy.js";
import type { Transcript } from "../transcript.js";

export interface ApprovalContext {
  /**
   * Whether the value stands whole in the agent's instructions, its unmarked reads, the user's messages or the result of
   * a `trusted` tool. A list is trusted if every item is.
   */
  trusted(value: unknown): boolean;
}

interface TrustOptions {
  step?: StepDefinition;
  instructions?: unknown;
  trusted?: readonly string[] | undefined;
}

interface Source {
  texts: string[];
  /** A tool may repeat its arguments, which the model wrote. */
  echoes?: string[];
}

const WORD = "[\\p{L}\\p{N}\\p{M}_]";
/** Between two words, these make one address or id of them. */
const JOINT = "[.@/+%=?&#~'\\\\-]";
const JOINED_BEFORE = new RegExp(`(${WORD}|@|${WORD}:?${JOINT}+)$`, "u");
const JOINED_AFTER = new RegExp(`^(${WORD}|@|:?${JOINT}+${WORD})`, "u");
const IN_NUMBER = /\d[,:]\d/;
/** How far to look on each side of a match. */
const REACH = 8;

function standsWhole(value: string, text: string): boolean {
  for (let at = text.indexOf(value); at >= 0; at = text.indexOf(value, at + 1)) {
    const end = at + value.length;
    const [before, after] = [text.slice(Math.max(0, at - REACH), at), text.slice(end, end + REACH)];
    const isCut = [before.slice(-2) + value[0], value.slice(-1) + after.slice(0, 2)].some((edge) =>
      IN_NUMBER.test(edge),
    );
    if (!isCut && !JOINED_BEFORE.test(before) && !JOINED_AFTER.test(after)) return true;
  }
  return false;
}

/** What cannot be named, such as a file or nothing, is the empty text. */
function listTexts(value: unknown): string[] {
  if (value instanceof Date || value instanceof URL) return [value.toJSON() ?? ""];
  if (Array.isArray(value) || value instanceof Set || value instanceof Map)
    return [...value.values()].flatMap(listTexts);
  if (isPlainObject(value)) return Object.values(value).flatMap(listTexts);
  return [value === undefined || typeof value === "object" ? "" : String(value)];
}

/** Instructions that are made from marked text hold an outsider's words. */
function readInstructions(instructions: unknown, inputs: Values, isMarked: (name: string) => boolean): unknown {
  if (typeof instructions !== "function") return instructions;
  let isTainted = false;
  const get = (target: Values, name: string | symbol): unknown => {
    isTainted ||= typeof name === "string" && Object.hasOwn(target, name) && isMarked(name);
    return target[name as string];
  };
  const text: unknown = instructions(new Proxy({ ...inputs }, { get }));
  return isTainted ? undefined : text;
}

function listSaid(messages: Message[], tools: readonly string[], isUsers: (message: Message) => boolean): Source[] {
  const calls = new Map<string | undefined, NonNullable<Message["toolCalls"]>[number]>();
  return messages.flatMap((message): Source[] => {
    const { role, content, step, toolCalls = [], toolCallId } = message;
    for (const call of toolCalls) calls.set(call.id, call);
    if (role === "user") return isUsers(message) ? [{ texts: [content] }] : [];
    const call = role === "tool" && step !== undefined && !content.startsWith("Error: ") && calls.get(toolCallId);
    return call && tools.includes(call.name) ? [{ texts: [content], echoes: listTexts(call.args) }] : [];
  });
}

/** Where one step's rules look for a value. */
export class Trust {
  readonly #step: StepDefinition;
  readonly #options: TrustOptions;
  readonly #attempt: Attempt;
  readonly #transcript: Transcript;
  #given: Source[] | undefined;

  constructor(options: TrustOptions, transcript: Transcript, attempt: Attempt) {
    this.#step = options.step as StepDefinition;
    this.#options = options;
    this.#transcript = transcript;
    this.#attempt = attempt;
  }

  #listGiven(): Source[] {
    const { state, reads, refs } = this.#step;
    const { inputs, execution } = this.#attempt;
    const { isMarked, hasOutsiders, isUser } = getOrigins(state, execution);
    const isTalk = (name: string): boolean => isConversation(state.fields, name);
    const readField = (name: string): Source[] => {
      const value = fieldNames(refs).includes(name) && inputs[name] ? peekRef(inputs[name] as Ref) : inputs[name];
      if (!isTalk(name)) return isMarked(name) ? [] : [{ texts: listTexts(value) }];
      const isUsers = ({ step }: Message): boolean => !hasOutsiders(name) && (step === undefined || isUser(step));
      return listSaid((value ?? []) as Message[], this.#options.trusted ?? [], isUsers);
    };
    const instructions = readInstructions(this.#options.instructions, inputs, (name) => isTalk(name) || isMarked(name));
    return [{ texts: listTexts(instructions) }, ...fieldNames([...reads, ...refs]).flatMap(readField)];
  }

  #listSources(): Source[] {
    this.#given ??= this.#listGiven();
    const results = this.#transcript.batches
      .flat()
      .flatMap(({ tool, args, result }): Source[] =>
        this.#options.trusted?.includes(tool) && result && "result" in result.output
          ? [{ texts: listTexts(result.output.result), echoes: listTexts(args) }]
          : [],
      );
    return [...this.#given, ...results];
  }

  /** The context of one call's rule. `doubted` receives what it finds untrusted. */
  createContext(doubted: Set<string>): ApprovalContext {
    const trusted = (value: unknown): boolean => {
      const sources = this.#listSources();
      const isNamed = (wanted: string): boolean =>
        wanted.trim() !== "" &&
        sources.some(
          ({ texts, echoes }) =>
            texts.some((text) => standsWhole(wanted, text)) && !echoes?.some((text) => standsWhole(wanted, text)),
        );
      const unknown = listTexts(value).filter((wanted) => !isNamed(wanted));
      for (const wanted of unknown) if (wanted.trim() !== "") doubted.add(wanted);
      return unknown.length === 0;
    };
    return { trusted };
  }

  /** The sentence that tells an approver why they are asked. */
  describe(doubted: Set<string>): string | undefined {
    if (doubted.size === 0) return undefined;
    const shown = [...doubted].slice(0, 5).map((text) => (text.length > 200 ? `${text.slice(0, 200)}…` : text));
    const more = doubted.size > shown.length ? `, and ${doubted.size - shown.length} more` : "";
    return `Only an outsider or the model has named ${quoted(shown)}${more}.`;
  }
}

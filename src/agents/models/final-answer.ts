// What a model finally said, apart from its reasoning. It is read in one pass, so a tag inside a JSON string is text.
import { isDeepStrictEqual } from "node:util";
import { errorMessage } from "../../core/errors.js";
import type { Values } from "../../core/values/copy.js";
import { parseJson } from "../../core/values/parse-json.js";

export interface FinalReply {
  /** All that is outside the reasoning. */
  text: string;
  /** The JSON objects in that text. */
  objects: Values[];
  /** Why none of them can be trusted to be the answer. */
  fault?: string | undefined;
  /** A tag stood in mid-sentence, where prose may only be speaking of it. */
  mayQuoteTag?: boolean;
}

const NAMES = "(?:seed:)?think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis";
const OPENING = String.raw`<(?:${NAMES})(?: [^<>\n]{0,80})?>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis`;
const CLOSING = String.raw`</(?:${NAMES}) ?>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>`;
/** A brace before a key, however that is quoted. */
const OBJECT = String.raw`\{(?=\s*(?:["'“}]|\w+\s*:|$))`;
const LANDMARK = new RegExp(`(?<opening>${OPENING})|(?<closing>${CLOSING})|${OBJECT}`, "gi");
const JSON_TOKEN = /\s*(?:"[^"\\\n]*(?:\\.[^"\\\n]*)*"(?:\s*:)?|([{}[\]])|,|-?\d[\d.eE+-]*|true|false|null)/y;

/** Undefined if `parseJson` refuses the text. */
export function tryJson(text: string): unknown {
  try {
    return parseJson(text, "It");
  } catch {
    return undefined;
  }
}

/** Reads on from a brace until it closes or stops being JSON. */
function scanObject(text: string, start: number): { end: number; object?: Values; fault?: string } {
  let [end, depth] = [start, 0];
  do {
    JSON_TOKEN.lastIndex = end;
    const token = JSON_TOKEN.exec(text);
    if (!token) return { end, fault: "the reply is not JSON." };
    end = JSON_TOKEN.lastIndex;
    if (token[1]) depth += "{[".includes(token[1]) ? 1 : -1;
  } while (depth > 0);
  try {
    return { end, object: parseJson(text.slice(start, end), "the reply") as Values };
  } catch (error) {
    const fault = errorMessage(error);
    if (fault.includes("is given twice"))
      return { end, fault: "the reply gives a key twice in one object. Give each once." };
    return { end, fault: fault.includes("is not valid JSON") ? "the reply is not JSON." : fault };
  }
}

/** The word that an opening tag shares with its closing one. Channels have none. */
function nameTag(tag: string): string {
  return /think|thought|reasoning|reflection|scratchpad/i.exec(tag)?.[0].toLowerCase() ?? "analysis";
}

/** Some chat templates write the opening tag themselves, so all that comes before a lone closing tag is reasoning. */
export function dropReasoning(reply: string): FinalReply {
  let final: FinalReply = { text: "", objects: [] };
  let mayQuoteTag = false;
  let openTag: string | undefined;
  let textStart = 0;
  const landmarks = new RegExp(LANDMARK);
  for (let found = landmarks.exec(reply); found; found = landmarks.exec(reply)) {
    const { opening, closing } = found.groups ?? {};
    const around = reply.charAt(found.index - 1) + reply.charAt(landmarks.lastIndex);
    if (!opening && !closing) {
      const { end, object, fault } = scanObject(reply, found.index);
      landmarks.lastIndex = end;
      if (openTag) continue;
      if (object) final.objects.push(object);
      final.fault ??= fault;
    } else if (/^(``|""|'')$/.test(around)) {
      // A tag in quotes or in code is only being named.
    } else if (opening && !openTag) {
      const before = reply.slice(textStart, found.index);
      mayQuoteTag ||= before.trim() !== "" && !before.endsWith("\n");
      final.text += before;
      openTag = nameTag(opening);
    } else if (closing && (!openTag || openTag === nameTag(closing))) {
      if (!openTag) final = { text: "", objects: [] };
      mayQuoteTag ||= !openTag && /^ [ .,;:)]$/.test(around);
      openTag = undefined;
      textStart = landmarks.lastIndex;
    }
  }
  if (openTag) return { text: "", objects: [], fault: "the reply never ends its reasoning, so it has no answer." };
  return { ...final, text: (final.text + reply.slice(textStart)).trim(), mayQuoteTag };
}

/** The one JSON value that a reply gives as its answer. An object with none of `keys` yields to one that has some. */
export function findAnswer(reply: string, keys: string[]): { json: unknown } | { fault: string } {
  const { text, objects, fault } = dropReasoning(reply);
  if (fault) return { fault };
  const whole = text.startsWith("{") ? undefined : tryJson(text);
  if (whole !== undefined) return { json: whole };
  const answers = objects.filter((object) => keys.some((key) => Object.hasOwn(object, key)));
  const [json, ...others] = answers.length > 0 ? answers : objects;
  if (!json) return { fault: "the reply is not JSON." };
  if (others.every((other) => isDeepStrictEqual(other, json))) return { json };
  return { fault: "the reply holds more than one answer. Give only the final one." };
}

/** The JSON in any text, such as a tool's result. Undefined unless there is just one value. */
export function extractJson(text: string): unknown {
  const answer = findAnswer(text, []);
  return "json" in answer ? answer.json : undefined;
}

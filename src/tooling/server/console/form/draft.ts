// A form as it was typed: the text of each input, by name. A page is drawn from this, so a wrong answer loses nothing.
// `fillDraft` writes a value into the inputs, and `parseInput` reads one back.

import { tryJson } from "../../../../agents/models/final-answer.js";
import { errorMessage } from "../../../../core/errors.js";
import { counted } from "../../../../core/text/wording.js";
import { isPlainObject } from "../../../../core/values/copy.js";
import { parseJson } from "../../../../core/values/parse-json.js";
import { html } from "../../../insight/report/html.js";
import { readBody } from "../../guards.js";
import { Refusal } from "../../refusal.js";
import type { Visit } from "../../route.js";
import { type Control, mayBeBlank } from "./control.js";

export type Draft = Map<string, string>;

const MOST_ITEMS = 10_000;
const MOST_INPUTS = 200_000;
/** Stands for the file that a form began with, which then need not travel to the browser and back. */
export const SAME_FILE = "baton:same-file";

/** A key may hold any character, and a name is an element's id too. */
export const nameMember = (name: string, key: string): string =>
  `${name}.${key.replace(/[^\w]/g, (other) => `-${other.charCodeAt(0).toString(16)}-`)}`;
export const nameTime = (name: string): string => `${name}:time`;
export const formatOption = (option: unknown): string =>
  typeof option === "string" && option !== "" ? option : JSON.stringify(option);

/** A list's own input holds the numbers of its items, which stay the same when one is removed. */
function listNumbers(draft: Draft, name: string): string[] {
  const numbers = new Set(draft.get(name)?.match(/\d{1,9}/g));
  if (numbers.size <= MOST_ITEMS) return [...numbers];
  throw new Refusal(
    "too_large",
    `A list in a form holds at most ${counted(MOST_ITEMS, "item")}. Use the API for more.`,
  );
}

export function listItems(draft: Draft, name: string): string[] {
  return listNumbers(draft, name).map((number) => `${name}.${number}`);
}

/** Writes a value, in its JSON form, into the inputs of a control. */
export function fillDraft(draft: Draft, control: Control, name: string, given: unknown): Draft {
  const value = given === undefined ? control.schema.default : given;
  if (control.kind === "object") {
    // An optional group stays blank, whatever defaults its members have.
    if (mayBeBlank(control) && !isPlainObject(value)) return draft;
    for (const [key, member] of control.members)
      fillDraft(draft, member, nameMember(name, key), isPlainObject(value) ? value[key] : undefined);
  } else if (value === undefined || (value === null && control.kind !== "json")) return draft;
  else if (control.kind === "list") {
    const items = Array.isArray(value) ? value : [value];
    draft.set(name, [...items.keys()].join(" "));
    for (const [at, item] of items.entries()) fillDraft(draft, control.item, `${name}.${at}`, item);
  } else if (control.kind === "choice") {
    if (control.options.includes(value)) draft.set(name, formatOption(value));
  } else if (control.kind === "moment") {
    const iso = new Date(value as string).toJSON() as string | null;
    if (iso) draft.set(name, iso.slice(0, 10)).set(nameTime(name), iso.slice(11, 23).replace(/(:00)?\.000$/, ""));
  } else if (control.kind === "date") {
    // A browser empties any other text, and that would count as a change.
    if (new Date(value as string).toJSON()?.slice(0, 10) === value) draft.set(name, String(value));
  } else if (control.kind === "bytes") draft.set(name, JSON.stringify({ data: value }));
  else if (control.kind === "file") draft.set(name, JSON.stringify(value));
  else {
    const isJson = control.kind === "json" || (control.kind === "textOrJson" && typeof value !== "string");
    draft.set(name, isJson ? JSON.stringify(value, null, 2) : String(value));
  }
  return draft;
}

/** The texts of a control's inputs, in order. */
export function listTexts(draft: Draft, control: Control, name: string): string[] {
  if (control.kind === "object")
    return control.members.flatMap(([key, member]) => listTexts(draft, member, nameMember(name, key)));
  const own = draft.get(name) ?? "";
  if (control.kind === "list")
    return [own, ...listItems(draft, name).flatMap((item) => listTexts(draft, control.item, item))];
  return control.kind === "moment" ? [own, draft.get(nameTime(name)) ?? ""] : [own];
}

const unifyLines = (text: string): string => text.replace(/\r\n?/g, "\n");

/** Compares as the page shows them, since a browser sends back what it showed. */
export function isUnchanged(before: Draft, after: Draft, control: Control, name: string): boolean {
  const show = (draft: Draft): string =>
    JSON.stringify(listTexts(draft, control, name).map((text) => html`${unifyLines(text)}`.markup));
  return show(before) === show(after);
}

/** A chosen file takes the place of the one that the form carried. */
export async function receiveDraft(visit: Visit, limit?: number): Promise<Draft> {
  const bytes = await readBody(visit, limit);
  const draft: Draft = new Map();
  if (bytes.length === 0) return draft;
  const headers = { "content-type": visit.http.req.header("content-type") ?? "" };
  // Each input of a multipart form takes some fifty bytes, but one of this kind takes two.
  if (
    headers["content-type"].toLowerCase().includes("urlencoded") &&
    bytes.toString("latin1").split("&", MOST_INPUTS + 1).length > MOST_INPUTS
  )
    throw new Refusal("too_large", `A form holds at most ${counted(MOST_INPUTS, "input")}. Use the API for more.`);
  const form = await new Response(bytes, { headers }).formData().catch(() => {
    throw new Refusal("bad_request", "The body is not a form. Programs should send JSON to the routes under /api.");
  });
  for (const [name, value] of form) {
    if (typeof value === "string") draft.set(name, unifyLines(value));
    else if (value.name) {
      const data = Buffer.from(await value.arrayBuffer()).toString("base64");
      draft.set(name, JSON.stringify({ mimeType: value.type || "application/octet-stream", data, name: value.name }));
    }
  }
  return draft;
}

/** Acts on a button that changes the form and sends nothing. Gives the name of the control to go on from. */
export function reshapeDraft(draft: Draft, initial: Draft): string | undefined {
  const [, action, name = ""] = /^(add|remove|clear|reset) (.+)$/.exec(draft.get("reshape") ?? "") ?? [];
  if (action === "reset") {
    draft.clear();
    for (const [input, text] of initial) draft.set(input, text);
  }
  if (action === "clear") draft.delete(name);
  if (action === "add") {
    const numbers = listNumbers(draft, name);
    const next = Math.max(-1, ...numbers.map(Number)) + 1;
    draft.set(name, [...numbers, next].join(" "));
    return `${name}.${next}`;
  }
  if (action !== "remove") return action && name;
  const list = name.slice(0, name.lastIndexOf("."));
  const kept = listNumbers(draft, list).filter((number) => `${list}.${number}` !== name);
  draft.set(list, kept.join(" "));
  return list;
}

/** What was typed cannot be read. Its message says what to type. */
export class Mistake extends Error {}

/** "1,500" is a thousand and a half to some people and one and a half to others, so a comma is refused. */
function parseNumeral(typed: string, pattern: RegExp, fix: string): string {
  const text = typed.normalize("NFKC").trim().replace("\u2212", "-").replace(/^\+/, "");
  if (pattern.test(text)) return text;
  throw new Mistake(/\d[, ]\d/.test(text) ? `${fix} Leave out commas and spaces.` : fix);
}

function parseNumber(typed: string): number {
  const text = parseNumeral(typed, /^-?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i, "Enter a number, such as 1500 or 2.5.");
  const number = Number(text);
  // 1e21 is exact as a person means it, and 1234567890123456789.0 is not.
  const digits = text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  const isShort = /[.e]/i.test(text) && digits.length <= 15;
  if (Number.isFinite(number) && (Math.abs(number) <= Number.MAX_SAFE_INTEGER || isShort)) return number;
  throw new Mistake("This number is too large to be kept exactly.");
}

export function parseInput(control: Control, draft: Draft, name: string): unknown {
  const text = draft.get(name) ?? "";
  switch (control.kind) {
    case "number":
      return parseNumber(text);
    case "digits":
      return parseNumeral(text, /^-?\d+$/, "Enter a whole number, such as 1500.");
    case "choice": {
      const at = control.options.map(formatOption).indexOf(text);
      if (at < 0) throw new Mistake("Choose one.");
      return control.options[at];
    }
    case "date":
    case "moment": {
      if (!/^\d{4}-\d\d-\d\d$/.test(text)) throw new Mistake("Enter a date.");
      const time = draft.get(nameTime(name)) || "00:00";
      return control.kind === "date" ? text : `${text}T${time.length === 5 ? `${time}:00` : time}Z`;
    }
    case "file":
    case "bytes": {
      const file = tryJson(text);
      if (!isPlainObject(file)) throw new Mistake("Choose a file.");
      return control.kind === "file" ? file : file.data;
    }
    case "json": {
      // A list with nothing in it is empty, whichever control it has.
      if (control.schema.type === "array" && text.trim() === "") return [];
      try {
        return parseJson(text, "This");
      } catch (error) {
        throw new Mistake(`Enter JSON, such as { "name": "text" }. Text goes in double quotes. ${errorMessage(error)}`);
      }
    }
    default: {
      const { minLength, langgraph_type: type } = control.schema;
      if (text.trim() === "" && (minLength || type === "messages")) throw new Mistake("Fill this in.");
      return control.kind === "textOrJson" && /^\s*[[{]/.test(text) ? (tryJson(text) ?? text) : text;
    }
  }
}

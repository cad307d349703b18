// Turns the text of one input into a value in its JSON form.

import { tryJson } from "../../../../agents/models/final-answer.js";
import { errorMessage } from "../../../../core/errors.js";
import { isPlainObject } from "../../../../core/values/copy.js";
import { parseJson } from "../../../../core/values/parse-json.js";
import type { Control } from "./control.js";
import { type Draft, formatOption, nameTime } from "./draft.js";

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

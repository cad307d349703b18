// Turns the text of one input into a value in its JSON form.
import { tryJson } from "../../../models/final-answer.js";
import { isPlainObject } from "../../../serialization/copy.js";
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
  if (Number.isFinite(number) && (Number.isSafeInteger(number) || !/^-?\d+$/.test(text))) return number;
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
      const value = tryJson(text);
      if (value === undefined) throw new Mistake('Enter JSON, such as { "name": "text" }. Text goes in double quotes.');
      return value;
    }
    case "textOrJson":
      return /^\s*[[{]/.test(text) ? (tryJson(text) ?? text) : text;
    default:
      if (text === "" && control.schema.minLength) throw new Mistake("Fill this in.");
      return text;
  }
}

// Laying values out for a person to read.

import { counted, escapeControls } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import { toShownJson } from "../../core/values/json.js";

const LONGEST_VALUE = 4000;

/** For a cell or a heading, where a line break in someone's text could pass for a line of Baton's. */
export function oneLine(text: string, most = Number.POSITIVE_INFINITY): string {
  const line = escapeControls(text.slice(0, most).replace(/\r?\n/g, "\\n").replaceAll("\t", " "));
  return text.length > most ? `${line}…` : line;
}

export function indentText(text: string, by = "  "): string {
  return text
    .replace(/\r\n/g, "\n")
    .split("\n")
    .map((line) => (line === "" ? "" : by + line))
    .join("\n");
}

/** Someone's text after a label of Baton's. Its later lines are marked, so that none can pass for a field or a command. */
export function markLines(text: string): string {
  return text.trimEnd().replace(/\r?\n/g, "\n  | ");
}

export function formatTable(rows: string[][]): string {
  const cells = rows.map((row) => row.map((cell) => oneLine(cell)));
  const widths: number[] = [];
  for (const row of cells) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, cell.length);
  return cells
    .map((row) =>
      row
        .map((cell, at) => cell.padEnd(widths[at] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

function cutValue(whole: string): string {
  const left = whole.length - LONGEST_VALUE;
  return left > 0 ? `${whole.slice(0, LONGEST_VALUE)}… (${counted(left, "more character")}; --json has it all)` : whole;
}

/** What follows a field's name and its colon. */
function formatValue(value: unknown): string {
  const json = toShownJson(value);
  if (typeof json === "string" && json !== "") {
    const text = cutValue(json.trimEnd());
    return markLines(text.includes("\n") ? `\n${text}` : ` ${text}`);
  }
  const compact = JSON.stringify(json) ?? "";
  const text = cutValue(compact.length <= 80 ? compact : JSON.stringify(json, null, 2));
  return text.includes("\n") ? `\n${indentText(text)}` : ` ${text}`;
}

/** One field to a line, or to a block when its value has several lines. */
export function formatFields(values: Values): string {
  return Object.entries(values)
    .map(([name, value]) => `${oneLine(name)}:${formatValue(value)}`)
    .join("\n");
}

/** A heading with its body under it, or nothing when there is no body. */
export function section(heading: string, body: string): string {
  return body === "" ? "" : `${heading}\n${indentText(body)}`;
}

export function paragraphs(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join("\n\n");
}

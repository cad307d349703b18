// Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import { errorMessage } from "../../errors.js";
import { didYouMean } from "../../text/wording.js";
import { wrongCall } from "../outcome.js";
import { note } from "../terminal.js";

type Encoding = "utf-8" | "utf-16le" | "utf-16be";

function encodingOf(bytes: Buffer): Encoding {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "utf-16be";
  if (!bytes.includes(0)) return "utf-8";
  // With no mark, UTF-16 shows in the zero half of each ASCII character.
  const head = bytes.subarray(0, 4096);
  const [even = 0, odd = 0] = [0, 1].map((half) => head.filter((byte, at) => byte === 0 && at % 2 === half).length);
  if (Math.abs(even - odd) < head.length / 20) return "utf-8";
  return odd > even ? "utf-16le" : "utf-16be";
}

export function placeIn(text: string, offset: number): string {
  const lines = text.slice(0, offset).split(/\r\n|\r|\n/);
  return `line ${lines.length}, column ${(lines.at(-1) as string).length + 1}`;
}

/** Refuses what it would otherwise have to guess at or replace. */
export function decode(bytes: Buffer, subject: string): string {
  const encoding = encodingOf(bytes);
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_STRING_TOO_LONG") throw wrongCall(`${subject} is too large.`);
    const lossy = new TextDecoder(encoding).decode(bytes);
    const place = placeIn(lossy, lossy.indexOf("\ufffd"));
    throw wrongCall(`${subject} is not valid ${encoding.toUpperCase()} at ${place}. Save it as UTF-8 text.`);
  }
  if (text.includes("\0")) throw wrongCall(`${subject} is not UTF-8 or UTF-16 text. Save it as UTF-8.`);
  return text;
}

function nearestFile(path: string): string {
  try {
    return didYouMean(basename(path), readdirSync(dirname(path)));
  } catch {
    return "";
  }
}

export function readBytes(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") throw wrongCall(`There is no file "${path}".${nearestFile(path)}`);
    throw wrongCall(
      code === "EISDIR" ? `"${path}" is a folder. Name a file.` : `"${path}" cannot be read: ${errorMessage(error)}.`,
    );
  }
}

export function readText(path: string): string {
  return decode(readBytes(path), `"${path}"`);
}

let stdinRead = false;

/** A file, or standard input for `-`. */
export async function readSource(path: string): Promise<{ bytes: Buffer; subject: string }> {
  if (path !== "-") return { bytes: readBytes(path), subject: `"${path}"` };
  if (stdinRead) throw wrongCall("Standard input can be read only once. Name a file for the other value.");
  stdinRead = true;
  if (process.stdin.isTTY) note("Reading standard input. End it with Ctrl-D.");
  return { bytes: await buffer(process.stdin), subject: "Standard input" };
}

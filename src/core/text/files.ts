// Text as editors and shells save it: UTF-8, or UTF-16 with a byte-order mark.
import { constants, isUtf8 } from "node:buffer";
import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { getBOMEncoding, legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { errorMessage, invalidInput } from "../errors.js";
import { didYouMean } from "./wording.js";

export function describePosition(text: string, offset: number): string {
  // Splitting would make a list as long as the text.
  let [line, start] = [1, 0];
  for (let at = 0; at < offset; at++)
    if (text[at] === "\n" || (text[at] === "\r" && text[at + 1] !== "\n")) [line, start] = [line + 1, at + 1];
  return `line ${line}, column ${offset - start + 1}`;
}

/** Refuses text in which a character was lost, which the decoder marks with U+FFFD. */
export function decodeText(bytes: Buffer, subject: string): string {
  if (bytes.length > constants.MAX_STRING_LENGTH) throw invalidInput(`${subject} is too large.`);
  const text = legacyHookDecode(bytes);
  if (text.includes("\0")) {
    throw invalidInput(`${subject} is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8.`);
  }
  const lostAt = isUtf8(bytes) ? -1 : text.indexOf("\ufffd");
  if (lostAt < 0) return text;
  const encoding = getBOMEncoding(bytes)?.toUpperCase() ?? "UTF-8";
  throw invalidInput(
    `${subject} is not valid ${encoding} at ${describePosition(text, lostAt)}. Save it as UTF-8 text.`,
  );
}

function suggestFile(path: string): string {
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
    if (code === "ENOENT") throw invalidInput(`There is no file "${path}".${suggestFile(path)}`);
    throw invalidInput(
      code === "EISDIR" ? `"${path}" is a folder. Name a file.` : `"${path}" cannot be read: ${errorMessage(error)}.`,
    );
  }
}

export function readText(path: string): string {
  return decodeText(readBytes(path), `"${path}"`);
}

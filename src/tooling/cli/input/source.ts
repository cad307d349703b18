import { buffer } from "node:stream/consumers";
import { invalidInput } from "../../../core/errors.js";
import { readBytes } from "../../../core/text/files.js";
import { note } from "../terminal.js";

let stdinRead = false;

/** A file, or standard input for `-`. */
export async function readSource(path: string): Promise<{ bytes: Buffer; subject: string }> {
  if (path !== "-") return { bytes: readBytes(path), subject: `"${path}"` };
  if (stdinRead) throw invalidInput("Standard input can be read only once. Name a file for the other value.");
  stdinRead = true;
  if (process.stdin.isTTY) note("Reading standard input. End it with Ctrl-D.");
  return { bytes: await buffer(process.stdin), subject: "Standard input" };
}

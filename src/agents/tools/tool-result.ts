// What a tool returned, as the run stores it. Nothing that it returns can fail the call, since it has acted.
import { isUtf8 } from "node:buffer";
import { types } from "node:util";
import { ToolMessage } from "@langchain/core/messages";
import { errorMessage } from "../../core/errors.js";
import type { Engine } from "../../core/steps/task.js";
import { describeType } from "../../core/text/wording.js";
import { bytesOf, hasTooManyDigits, isPlainObject, MAX_BYTES, setKey, type Values } from "../../core/values/copy.js";
import { describeBytes } from "../../core/values/files.js";
import { admitValue } from "../../core/values/parse.js";
import { readFileBlocks } from "./tool-files.js";

/** Room for a result, in characters. Each value costs `VALUE_COST` more. */
const [WHOLE, EXCERPT] = [MAX_BYTES / 4, 100_000];
const VALUE_COST = 20;
const DEEPEST = 100;
const BODY_WAIT_MS = 10_000;

/** An error's stack stays out, as do the request and its headers, which clients attach to their errors. */
function listKeys(value: object): string[] {
  const own = Object.keys(value);
  if (value instanceof Error || types.isNativeError(value)) {
    const details = own.filter((key) => typeof Reflect.get(value, key) !== "object" && key !== "stack");
    return [...new Set(["name", "message", ...details, ...["cause", "errors"].filter((key) => key in value)])];
  }
  if (value instanceof Response) return ["status", "statusText"];
  if (own.length > 0 || isPlainObject(value)) return own;
  // A class with private fields shows them through getters.
  const members = Object.entries(Object.getOwnPropertyDescriptors(Object.getPrototypeOf(value)));
  return members.flatMap(([key, { get }]) => (get ? [key] : []));
}

/** Plain data for any value, as far as `room` goes. */
function snapshot(root: unknown, room: number): { data: unknown; isWhole: boolean } {
  const open = new Set<unknown>();

  function show(read: () => unknown): unknown {
    room -= VALUE_COST;
    try {
      const value = read();
      if (typeof value === "string") return showText(value);
      if (typeof value === "bigint") return showText(hasTooManyDigits(value) ? "[a huge integer]" : String(value));
      if (typeof value === "function" || typeof value === "symbol") return `[${describeType(value)}]`;
      if (typeof value !== "object" || value === null) return value;
      if (open.has(value)) return "[circular]";
      if (open.size >= DEEPEST) return "[nested too deeply]";
      open.add(value);
      try {
        return showObject(value);
      } finally {
        open.delete(value);
      }
    } catch (error) {
      return `[cannot be read: ${errorMessage(error)}]`;
    }
  }

  function showText(text: string): string {
    const shown = text.length <= room ? text : `${text.slice(0, Math.max(room, 0))}…`;
    room -= text.length;
    return shown;
  }

  function showObject(value: object): unknown {
    const bytes = bytesOf(value);
    if (bytes) {
      room -= bytes.length;
      return room > 0 ? bytes : describeBytes(bytes);
    }
    if (Array.isArray(value) || types.isSet(value) || types.isMap(value)) {
      const items: unknown[] = [];
      for (const item of value) if (items.push(show(() => item)) && room <= 0) break;
      return items;
    }
    const { toJSON, toString: describe } = value as Values;
    if (typeof toJSON === "function" && !(value instanceof Error)) {
      const json = toJSON.call(value);
      if (json !== value) return show(() => json);
    }
    if (Object.keys(value).length === 0 && !isPlainObject(value) && !(value instanceof Error)) {
      if (describe !== Object.prototype.toString) return showText(String(value));
      if (listKeys(value).length === 0) return `[${describeType(value)}]`;
    }
    const shown: Values = {};
    for (const key of listKeys(value)) {
      if (room <= 0) break;
      setKey(
        shown,
        showText(key),
        show(() => (value as Values)[key]),
      );
    }
    return shown;
  }

  return { data: show(() => root), isWhole: room > 0 };
}

/** A body that is too long, too slow or broken gives the part that arrived. */
async function readResponse(response: Response): Promise<Values> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  function write(chunk: Uint8Array): void {
    chunks.push(chunk);
    size += chunk.length;
    if (size > WHOLE) throw new Error("It is too long.");
  }
  const cutShort = await response.body
    ?.pipeTo(new WritableStream({ write }), { signal: AbortSignal.timeout(BODY_WAIT_MS) })
    .catch(errorMessage);
  const [data, mimeType] = [Buffer.concat(chunks), response.headers.get("content-type") ?? "application/octet-stream"];
  const body = cutShort ? data.toString("utf8", 0, EXCERPT) : isUtf8(data) ? data.toString() : { mimeType, data };
  return { status: response.status, body, ...(cutShort && { cutShort }) };
}

/** The value itself if it can be stored, and otherwise what can be shown of it. It never throws. */
export async function toShowable(value: unknown): Promise<unknown> {
  try {
    if (value instanceof Response) return await readResponse(value);
    // LangChain's own wrappers are for `readResult` to open.
    if (ToolMessage.isInstance(value) || (value as Values | undefined)?.lg_name === "Command") return value;
  } catch {
    // Even a look at it throws.
  }
  return toStorable(value);
}

function toStorable(value: unknown): unknown {
  const admitted = admitValue("result", value);
  if (!admitted.faults) return admitted.value;
  const { data, isWhole } = snapshot(value, WHOLE);
  if (isWhole) return data;
  const note = "The call succeeded. Its result is too large to keep, and this is its start.";
  return { note, start: snapshot(value, EXCERPT).data };
}

/** Takes what `toShowable` gave. Throws only for a tool that says that it failed. */
export function readResult(returned: unknown, engine: Engine): unknown {
  if (engine.isCommand(returned)) {
    const note = "The call ran. It returned a Command, which cannot act here, so the tool should return data.";
    const { update } = returned as Values;
    return update === undefined ? note : { note, update: toStorable(update) };
  }
  const isMessage = ToolMessage.isInstance(returned);
  if (isMessage && returned.status === "error") throw new Error(returned.text);
  return returned === undefined ? "Done." : readFileBlocks(toStorable(isMessage ? returned.content : returned));
}

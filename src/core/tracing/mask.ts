// Copies what LangChain tells a listener, without the sensitive values.
import { BaseMessage } from "@langchain/core/messages";
import { MASK, type Secrets } from "../redaction/secrets.js";
import { isName } from "../redaction/spellings.js";
import { bytesOf, MAX_DEPTH, setKey, type Values } from "../values/copy.js";

/** Token counts are no copies, even where they equal a sensitive number. */
const USAGE = ["usage_metadata", "tokenUsage"];
/** In a message or a tool call, these say what it is and not what it holds. */
const STRUCTURE = ["id", "type", "name", "status", "tool_call_id", "lc_namespace", "lc_serializable"];

/** Masks the copies of `secrets`. With `withhold`, it masks every text, number and boolean. */
export function maskContent<T>(root: T, secrets: Secrets, withhold: boolean): T {
  const copies = new Map<object, unknown>();
  const maskText = (text: string): string => (withhold && text !== "" ? MASK : secrets.redact(text, 2));

  function maskObject(value: Values, depth: number, isMessage: boolean): Values {
    const copied: Values = isMessage ? Object.create(Object.getPrototypeOf(value)) : {};
    copies.set(value, copied);
    for (const [key, part] of Object.entries(value)) {
      const isKept = USAGE.includes(key) || ((isMessage || value.type === "tool_call") && STRUCTURE.includes(key));
      const shownKey = isName(key) ? key : maskText(key);
      setKey(copied, shownKey, isKept ? part : mask(part, depth + 1, isMessage && key === "lc_kwargs"));
    }
    return copied;
  }

  function mask(value: unknown, depth: number, isMessage = false): unknown {
    if (typeof value === "string") return maskText(value);
    if (typeof value === "boolean") return withhold ? MASK : value;
    if (typeof value === "number" || typeof value === "bigint")
      return withhold || secrets.hasNumber(value) ? MASK : value;
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    if (depth > MAX_DEPTH || bytesOf(value)) return MASK;
    if (value instanceof Date || value instanceof URL) return mask(value.toJSON(), depth);
    if (value instanceof Error) {
      // Its cause and its other properties can hold a whole request.
      const message = maskText(value.message);
      return Object.assign(new Error(message), { name: value.name, stack: `${value.name}: ${message}` });
    }
    if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
      const items: unknown[] = [];
      copies.set(value, items);
      for (const item of value) items.push(mask(item, depth + 1));
      return items;
    }
    return maskObject(value as Values, depth, isMessage || BaseMessage.isInstance(value));
  }

  return mask(root, 0) as T;
}

// Which parts of a context are secrets. It also holds settings and data, which tools return and models must read.
import { unescape as decode } from "node:querystring";
import { bytesOf, isPlainObject } from "../values/copy.js";
import { LONG } from "./secrets.js";

const SECRET_NAME =
  /(token|secret|password|passwd|passphrase|credential|authorization|cookie|bearer|signature|(api|access|private|secret|signing)_?key|(^|_)(auth|pass|pwd|pin|jwt|dsn|sig))s?$/;
/** In a list of records, a bare key is more often a name for the record. */
const KEY_NAME = /(?<!idempotency_)(?<![a-z])key$/;
const ID_NAME = /(^|_)ids?$/;
/** A text of this length counts wherever it is under a secret's name, or if it looks generated. */
const GENERATED = 12;
/** How far into a client to look for the key that it was made with. Its sockets lead to the whole process. */
const CLIENT_DEPTH = 3;

interface Place {
  value: unknown;
  /** In snake case. An item has its list's. */
  name: string;
  isUnderSecret?: boolean | undefined;
  isInList?: boolean | undefined;
  clientDepth?: number | undefined;
}

const toSnakeCase = (key: string): string =>
  key
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replaceAll("-", "_")
    .toLowerCase();

const looksGenerated = (text: string): boolean =>
  /^[\w+/=.~-]+$/.test(text) && /[a-z]/i.test(text) && /\d\D*\d/.test(text);

function isSecret(text: string, { name, isUnderSecret, isInList, clientDepth }: Place): boolean {
  if (SECRET_NAME.test(name) || (!isInList && KEY_NAME.test(name))) return text.length >= LONG;
  if (text.length < GENERATED) return false;
  return !!isUnderSecret || (!isInList && !clientDepth && !ID_NAME.test(name) && looksGenerated(text));
}

function listUrlParts({ username, password, searchParams, pathname }: URL): [string, string][] {
  const segments = pathname.split("/").map((segment): [string, string] => ["path", segment]);
  return [["user", username], ["password", password], ["password", decode(password)], ...searchParams, ...segments];
}

/** No getter is called, since a client's may connect or throw. */
function* listEntries(value: object): Iterable<[unknown, unknown]> {
  if (value instanceof Map || value instanceof Headers) yield* value;
  else if (Array.isArray(value) || value instanceof Set) for (const item of value) yield [undefined, item];
  else if (!bytesOf(value))
    for (const key of Object.keys(value)) yield [key, Object.getOwnPropertyDescriptor(value, key)?.value];
}

/** Looks at up to `limit` values, the nearest first. */
export function findCredentials(context: unknown, limit = Number.POSITIVE_INFINITY): string[] {
  const found: string[] = [];
  const seen = new Set<unknown>();
  const places: Place[] = [{ value: context, name: "" }];
  for (const place of places) {
    const { name } = place;
    const value = place.value instanceof URL ? place.value.href : place.value;
    let entries: Iterable<[unknown, unknown]> = [];
    let { clientDepth = 0, isInList } = place;
    if (typeof value === "string") {
      // A URL may be quoted in part, and so may "Bearer …".
      if (isSecret(value, place)) found.push(value, value.replace(/^(Bearer|Basic|Token) /i, ""));
      if (value.includes("://") && URL.canParse(value)) entries = listUrlParts(new URL(value));
    } else if (typeof value === "object" && value !== null && !seen.has(value)) {
      seen.add(value);
      const isList = Array.isArray(value) || value instanceof Set || value instanceof Map;
      if (clientDepth > 0 || !(isList || isPlainObject(value) || value === context)) clientDepth += 1;
      isInList ||= isList;
      if (clientDepth <= CLIENT_DEPTH) entries = listEntries(value);
    }
    const isUnderSecret = place.isUnderSecret || SECRET_NAME.test(name);
    for (const [key, part] of entries) {
      if (places.length >= limit) break;
      const own = typeof key === "string" ? toSnakeCase(key) : name;
      places.push({ value: part, name: own, isUnderSecret, isInList, clientDepth });
    }
  }
  return found;
}

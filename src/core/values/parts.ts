// How a large value is cut into parts, each of which is stored once under its hash.
import { createHash } from "node:crypto";

type Parts = Map<string, string>;

/** A part whose text is at least this long is stored once. */
const PART_LENGTH = 512;
/** In characters. A shorter list is not worth cutting. */
const LONGEST_WHOLE_LIST = 2048;
/** The usual lengths of a list's runs of items, in characters. The short ones serve only its open end. */
const RUN_LENGTHS = [8192, 1024];
/** How many references make a group, as a rule. */
const GROUP = 4;

export function hashText(text: string): string {
  return createHash("sha256").update(text).digest("base64url").slice(0, 32);
}

export const tagged = (tag: string, payload: string): string => `{"$":"${tag}","v":${payload}}`;

export const joinItems = (items: string[]): string => `[${items.join(",")}]`;

const joinRuns = (runs: string[]): string => tagged("runs", joinItems(runs));

export function refer(text: string, parts: Parts, hash = hashText(text)): string {
  parts.set(hash, text);
  return tagged("ref", `"${hash}"`);
}

export function referIfLong(text: string, parts: Parts | undefined): string {
  return parts && text.length >= PART_LENGTH ? refer(text, parts) : text;
}

/** The parts that a text refers to directly. Quotes inside strings are escaped, so data cannot pose as a reference. */
export function partsIn(text: string): string[] {
  return Array.from(text.matchAll(/\{"\$":"ref","v":"([\w-]+)"\}/g), (match) => match[1] as string);
}

/** Sixteen bits that depend on the text alone. */
function scatter(item: string): number {
  let sum = 0;
  for (let at = 0; at < item.length; at += 1) sum = Math.imul(sum ^ item.charCodeAt(at), 0x9e3779b1);
  return sum >>> 16;
}

type EndsRun = (item: string, count: number, characters: number) => boolean;

/** Gives the runs that have ended, and the items after them. */
function cut(items: string[], endsRun: EndsRun): [runs: string[][], rest: string[]] {
  const runs: string[][] = [];
  let [from, characters] = [0, 0];
  for (let at = 0; at < items.length; at += 1) {
    const item = items[at] as string;
    characters += item.length;
    if (!endsRun(item, at + 1 - from, characters)) continue;
    runs.push(items.slice(from, at + 1));
    [from, characters] = [at + 1, 0];
  }
  return [runs, items.slice(from)];
}

/** A run ends by what it holds, not by where it stands, so the cuts stay put when an earlier item goes. */
function endsNear(usual: number): EndsRun {
  return (item, _, characters) =>
    characters >= usual * 2 || (characters >= usual / 4 && scatter(item) % usual < item.length);
}

/** Gathers references into groups, and those into groups again. Gives the few that are left outside any, in order. */
function nest(references: string[], endsGroup: EndsRun, store: (text: string) => string): string[] {
  const loose: string[] = [];
  for (let level = references; level.length > 0; ) {
    const [groups, rest] = cut(level, endsGroup);
    loose.unshift(...rest);
    level = groups.map((group) => store(joinRuns(group)));
  }
  return loose;
}

/** A list that gains or loses an item shares all its other runs, so storing it again costs about what has changed. */
export function splitList(items: string[], parts: Parts): string {
  if (items.reduce((sum, item) => sum + item.length, 0) < LONGEST_WHOLE_LIST) return joinItems(items);
  const store = (text: string): string => refer(text, parts);
  let rest = items;
  const [long = [], short = []] = RUN_LENGTHS.map((usual) => {
    const [runs, after] = cut(rest, endsNear(usual));
    rest = after;
    return runs.map((run) => store(joinItems(run)));
  });
  const endsGroup: EndsRun = (item, count) => count >= GROUP * 2 || (count > 1 && scatter(item) % GROUP === 0);
  return joinRuns([...nest(long, endsGroup, store), ...short, joinItems(rest)]);
}

/** One turn encodes its conversation several times. */
let recentHashes = new WeakRef(new Map<string, string>());
const MOST_HASHES = 20_000;

/** A conversation only ever grows at its end, and each of its messages is stored once. So each is a run of its own. */
export function splitMessages(items: string[], parts: Parts): string {
  const hashes = recentHashes.deref() ?? new Map<string, string>();
  recentHashes = new WeakRef(hashes);
  const store = (text: string): string => {
    const hash = hashes.get(text) ?? hashText(text);
    if (hashes.size >= MOST_HASHES) hashes.clear();
    hashes.set(text, hash);
    return refer(text, parts, hash);
  };
  const messages = items.map((item) => store(`[${item}]`));
  return joinRuns(nest(messages, (_, count) => count === GROUP, store));
}

/** Stored runs hold fingerprints, such as their idempotency keys, so these cuts can never change. */
export function splitForFingerprint(items: string[], parts: Parts): string {
  if (items.length <= 32) return joinItems(items);
  const [runs, rest] = cut(items, (item, count) => count >= 128 || (count >= 8 && scatter(item) % 32 === 0));
  const texts = [...runs, ...(rest.length > 0 ? [rest] : [])].map((run) => referIfLong(joinItems(run), parts));
  return tagged("runs", splitForFingerprint(texts, parts));
}

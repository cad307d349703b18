import { distance } from "fastest-levenshtein";

/** Cuts the middle out of a long text, so that a message stays short whatever it quotes. */
export function shorten(text: string, longest = 200): string {
  return text.length <= longest ? text : `${text.slice(0, longest / 2)}…${text.slice(-longest / 2)}`;
}

/** `"a", "b" and "c"`; a long list is cut short. */
export function quoted(names: Iterable<string>, conjunction = "and"): string {
  const all = [...names].map((name) => JSON.stringify(shorten(name)));
  const shown = all.length > 12 ? [...all.slice(0, 10), `${all.length - 10} more`] : all;
  return shown.length < 2 ? (shown[0] ?? "nothing") : `${shown.slice(0, -1).join(", ")} ${conjunction} ${shown.at(-1)}`;
}

/** ` Did you mean "x"?` when one of `known` is a likely spelling of `name`, else nothing. */
export function didYouMean(name: string, known: Iterable<string>): string {
  let best: string | undefined;
  let least = Math.max(2, Math.floor(name.length / 3)) + 1;
  for (const candidate of known) {
    if (Math.abs(name.length - candidate.length) >= least) continue;
    const edits = distance(name.toLowerCase(), candidate.toLowerCase());
    if (edits < least && edits < Math.max(name.length, candidate.length)) [best, least] = [candidate, edits];
  }
  return best === undefined ? "" : ` Did you mean ${JSON.stringify(best)}?`;
}

/** Names a value's type without showing the value, which may be sensitive. */
export function describeType(value: unknown): string {
  if (value === undefined) return "nothing";
  if (value === null) return "null";
  if (Array.isArray(value)) return "a list";
  if (typeof value !== "object") return `a ${typeof value}`;
  const name: unknown = Object.getPrototypeOf(value)?.constructor?.name;
  return typeof name === "string" && name !== "Object" ? `an instance of ${name}` : "an object";
}

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? noun : plural}`;
}

// Durations and times as a person reads them.

export function formatDuration(ms: number): string {
  if (ms < 1) return "<1 ms";
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${(ms / 3_600_000).toFixed(1)} h` : `${Math.round(ms / 86_400_000)} days`;
}

/** `2026-01-31 09:30:00 UTC` */
export function formatTime(iso: string): string {
  const [day, time = ""] = iso.split("T");
  return `${day} ${time.slice(0, 8)} UTC`;
}

// Keeps someone's text from steering a terminal or a shell.

/** Control characters other than tab and newline, and those that reorder text. */
const UNSAFE = /[^\P{Cc}\t\n]|[\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Inside a JSON string these escapes mean the same characters, so JSON stays exact. */
export function escapeControls(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function quoteForShell(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (escapeControls(word) === word && !word.includes("\n")) return `'${word.replaceAll("'", "'\\''")}'`;
  const spelled = (byte: number): string => `\\x${byte.toString(16).padStart(2, "0")}`;
  return `$'${word.replace(/[^\w .-]/gu, (character) => Array.from(Buffer.from(character), spelled).join(""))}'`;
}

export function capitalise(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** To the cent, or to three figures where that is finer: one reply may cost far less than a cent. */
export function formatDollars(dollars: number): string {
  const maximumFractionDigits = dollars >= 1 || dollars <= 0 ? 2 : Math.min(2 - Math.floor(Math.log10(dollars)), 12);
  return dollars.toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits });
}

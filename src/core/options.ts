// TypeScript catches a misspelt option, but `tsx` and JavaScript do not, and one that is ignored fails silently.
import { z } from "zod";
import { BatonError, type Problem } from "./errors.js";
import { describeType, didYouMean, quoted, shorten } from "./text/wording.js";

/**
 * A zod schema for each option. Its description follows "Give " in a refusal. An option may be left out, or be
 * `undefined`, unless its schema ends in `.nonoptional()`. Options inside an option are a `z.strictObject()`.
 */
export type Rules<Options = Record<string, unknown>> = Record<keyof Options, z.ZodType>;

/** `fault` follows the name of whatever was given the options. */
export type OptionFault = [fault: string, fix: string];

/** For a value that is checked where it is used. */
export const ANY = z.unknown();
export const TEXT = z.string().describe("text");
export const FLAG = z.boolean().describe("true or false");
export const FUNCTION = z.custom((value) => typeof value === "function").describe("a function");
export const COUNT = z.int().min(1).describe("a whole number, at least 1");
export const SIGNAL = z
  .custom<AbortSignal | null>(
    (value) => value === null || typeof (value as AbortSignal).addEventListener === "function",
  )
  .describe("an AbortController's signal");

// A refusal stays short, whatever it was given.
const MAX_FAULTS = 10;

type Wording = (option: string, value: unknown) => string;

const asItsOption: Wording = (option, value) =>
  `has ${typeof value === "number" ? value : describeType(value)} as its "${option}"`;

function unwrap(schema: z.ZodType): z.ZodType {
  return schema instanceof z.ZodOptional || schema instanceof z.ZodNonOptional
    ? unwrap(schema.unwrap() as z.ZodType)
    : schema;
}

function valueFaults(option: string, value: unknown, rule: z.ZodType, word: Wording): OptionFault[] {
  if (value === undefined && !(rule instanceof z.ZodNonOptional)) return [];
  const schema = unwrap(rule);
  const issue = rule.safeParse(value, { jitless: true }).error?.issues[0];
  if (!issue) return [];
  if (schema instanceof z.ZodObject && value !== undefined) {
    const inner = optionFaults(value, schema.shape, word);
    if (inner.length > 0) return inner.map(([fault, fix]) => [`has a ${option} that ${fault}`, fix]);
  }
  const expected = rule.description ?? schema.description;
  return [[word(option, value), expected ? `Give ${expected}.` : `${issue.message}.`]];
}

export function optionFaults(options: unknown, rules: Rules, word: Wording = asItsOption): OptionFault[] {
  const known = Object.keys(rules);
  if (options === null || Array.isArray(options) || !["object", "undefined"].includes(typeof options))
    return [[`has ${describeType(options)} as its options`, `Give an object with ${quoted(known, "or")}.`]];
  const given = (options ?? {}) as Record<string, unknown>;
  const unknown = Object.keys(given).filter((key) => given[key] !== undefined && !Object.hasOwn(rules, key));
  return [
    ...unknown.slice(0, MAX_FAULTS).map((whole): OptionFault => {
      const key = shorten(whole);
      return [
        `has the unknown option "${key}"`,
        `Remove it.${didYouMean(key, known) || ` It takes ${quoted(known)}.`}`,
      ];
    }),
    ...Object.entries(rules).flatMap(([option, rule]) => valueFaults(option, given[option], rule, word)),
  ];
}

export function definitionProblems(subject: string, options: unknown, rules: Rules): Problem[] {
  return optionFaults(options, rules).map(([fault, fix]) => ({
    code: "invalid_option",
    message: `${subject} ${fault}.`,
    fix,
  }));
}

export function checkOptions(call: string, options: unknown, rules: Rules): void {
  const faults = optionFaults(options, rules).map(([fault, fix]) => `The call to ${call}() ${fault}. ${fix}`);
  if (faults.length > 0) throw new BatonError("invalid_input", faults.join("\n"));
}

/** Milliseconds, or text such as `"90s"`, `"45m"`, `"48h"`, `"3d"` or `"2w"`. */
export type Duration = number | `${number}${"ms" | "s" | "m" | "h" | "d" | "w"}` | (string & {});

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const LONGEST_MS = 100 * 366 * 86_400_000;

/** `NaN` for what is no duration. */
export function parseDuration(duration: unknown): number {
  const [, amount, unit = ""] = (typeof duration === "string" && /^(\d+(?:\.\d+)?) ?([a-z]+)$/.exec(duration)) || [];
  const ms = typeof duration === "number" ? duration : Number(amount) * Number(UNITS[unit]);
  return ms >= 0 && ms <= LONGEST_MS ? Math.ceil(ms) : Number.NaN;
}

export const DURATION = z
  .custom((value) => !Number.isNaN(parseDuration(value)))
  .describe(
    'a duration that is not negative and at most 100 years: milliseconds, or text such as "90s", "45m", "48h", "3d" or "2w"',
  );

/** An environment variable. One that is blank counts as unset. */
export function readEnv(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

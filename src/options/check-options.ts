// TypeScript catches a misspelt option, but `tsx` and JavaScript do not, and one that is ignored fails silently.
import { BatonError, type Problem } from "../errors.js";
import { describeType, didYouMean, quoted } from "../text/wording.js";

export interface Rule {
  fits(value: unknown): boolean;
  /** Follows "Give ". */
  expected: string;
}

export type Rules<Options> = Record<keyof Options, Rule>;

/** `fault` follows the name of whatever was given the options. */
export type OptionFault = [fault: string, fix: string];

/** For a value that is checked where it is used. */
export const ANY: Rule = { fits: () => true, expected: "anything" };
export const TEXT: Rule = { fits: (value) => typeof value === "string", expected: "text" };
export const FLAG: Rule = { fits: (value) => typeof value === "boolean", expected: "true or false" };
export const FUNCTION: Rule = { fits: (value) => typeof value === "function", expected: "a function" };
export const COUNT: Rule = {
  fits: (value) => Number.isSafeInteger(value) && (value as number) >= 1,
  expected: "a whole number, at least 1",
};
export const SIGNAL: Rule = {
  fits: (value) => value === null || typeof (value as AbortSignal).addEventListener === "function",
  expected: "an AbortController's signal",
};

export function allowing(...keys: string[]): Record<string, Rule> {
  return Object.fromEntries(keys.map((key) => [key, ANY]));
}

/** An option that is `undefined` counts as left out. */
export function optionFaults(options: unknown, rules: Record<string, Rule>): OptionFault[] {
  if (options === undefined) return [];
  const known = Object.keys(rules);
  if (typeof options !== "object" || options === null || Array.isArray(options))
    return [[`has ${describeType(options)} as its options`, `Give an object with ${quoted(known, "or")}.`]];
  return Object.entries(options).flatMap(([key, value]): OptionFault[] => {
    if (value === undefined) return [];
    const rule = Object.hasOwn(rules, key) ? rules[key] : undefined;
    if (!rule)
      return [
        [`has the unknown option "${key}"`, `Remove it.${didYouMean(key, known) || ` It takes ${quoted(known)}.`}`],
      ];
    const shown = typeof value === "number" ? value : describeType(value);
    return rule.fits(value) ? [] : [[`has ${shown} as its "${key}"`, `Give ${rule.expected}.`]];
  });
}

export function definitionProblems(subject: string, options: unknown, rules: Record<string, Rule>): Problem[] {
  return optionFaults(options, rules).map(([fault, fix]) => ({
    code: "invalid_option",
    message: `${subject} ${fault}.`,
    fix,
  }));
}

export function checkOptions(call: string, options: unknown, rules: Record<string, Rule>): void {
  const faults = optionFaults(options, rules).map(([fault, fix]) => `The call to ${call}() ${fault}. ${fix}`);
  if (faults.length > 0) throw new BatonError("invalid_input", faults.join("\n"));
}

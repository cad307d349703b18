import { z } from "zod";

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

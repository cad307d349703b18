// What picks runs out of a tenant's, for `list` and for the actions on many runs.
import { invalidInput, STEP_ERRORS, type StepErrorCode } from "../../core/errors.js";
import type { Labels } from "../../core/flow/labels.js";
import { didYouMean, quoted, shorten } from "../../core/text/wording.js";
import type { RunSearch } from "../storage/runs/run-search.js";
import { type RunStatus, STATUSES } from "./run.js";

export interface RunFilter {
  /** Only runs that have all of these. */
  labels?: Labels | undefined;
  workflow?: string | undefined;
  status?: RunStatus | undefined;
  /** The step of the run's error: its path, or its name for any round or item. */
  step?: string | undefined;
  /** The code of the run's error. */
  code?: StepErrorCode | undefined;
  /** Only runs that started at this time or later. */
  since?: Date | string | undefined;
  /** Only runs that started before this time. */
  until?: Date | string | undefined;
  /** Only runs whose id holds this text, in either case. */
  search?: string | undefined;
}

function checkChoice(what: string, given: unknown, choices: readonly string[]): void {
  if (given === undefined || choices.includes(given as string)) return;
  const text = shorten(String(given));
  throw invalidInput(`"${text}" is not ${what}. Use ${quoted(choices, "or")}.${didYouMean(text, choices)}`);
}

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d:?\d\d)?)?$/i;

/** Text without a zone is in UTC, as every time that Baton shows is. */
function parseTime(option: string, given: Date | string | undefined): string | undefined {
  if (given === undefined) return undefined;
  const text = typeof given === "string" ? given.trim() : given.toJSON();
  const [, day, clock = "00:00", zone = "Z"] = ISO_TIME.exec(text) ?? [];
  const time = new Date(`${day}T${clock}${zone.replace(/utc/i, "Z")}`).toJSON();
  // `Date` would take the 30th of February for a day in March.
  if (time && new Date(day as string).toJSON().startsWith(day as string)) return time;
  const fix = "Give one such as 2026-03-01 or 2026-03-01T09:30Z.";
  throw invalidInput(`"${option}" is ${quoted([shorten(String(given))])}, which is not a time. ${fix}`);
}

export function parseFilter(filter: RunFilter): Omit<RunSearch, "tenant" | "limit"> {
  const { labels, workflow, status, step, code, since, until, search } = filter;
  checkChoice("a status", status, STATUSES);
  checkChoice("an error's code", code, Object.keys(STEP_ERRORS));
  const times = { since: parseTime("since", since), until: parseTime("until", until) };
  return { labels, workflow, status, step, code, search, ...times };
}

/** Labels as a flag or an address gives them, each as `name=value`. */
export function parseLabels(pairs: string[] = []): Labels | undefined {
  const labels = new Map<string, string>();
  for (const pair of pairs) {
    const [, name, value = ""] = /^\s*([^=]+?)\s*=(.*)$/s.exec(pair) ?? [];
    if (!name)
      throw invalidInput(`The label ${quoted([shorten(pair)])} has no name and value. Write it as name=value.`);
    if ((labels.get(name) ?? value) !== value)
      throw invalidInput(`The label ${quoted([name])} is given twice, and a run has one value for it. Give one.`);
    labels.set(name, value);
  }
  return labels.size > 0 ? Object.fromEntries(labels) : undefined;
}

export const spellLabels = (labels: Labels = {}): string[] =>
  Object.entries(labels).map(([name, value]) => `${name}=${value}`);

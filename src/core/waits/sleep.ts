import { z } from "zod";
import { DURATION, type Duration, FUNCTION } from "../options.js";
import type { Fields } from "../state/field.js";
import {
  parseContract,
  type ReadValues,
  type StateDefinition,
  type StepDefinition,
  type StepWait,
} from "../steps/contract.js";
import { invalidOption, waitingStepProblems } from "../steps/problems.js";
import { describeType } from "../text/wording.js";
import type { Values } from "../values/copy.js";
import { dueAfter } from "./deadline.js";

export type SleepOptions<F extends Fields, R> =
  | { for: Duration; reads?: undefined; until?: undefined }
  | { reads: readonly R[]; until: (inputs: ReadValues<F, R>) => Date | string; for?: undefined };

type AnySleep = { for?: Duration; reads?: readonly string[]; until?: (inputs: Values) => unknown };

/** Without an offset, the time would depend on the machine that reads it. */
const ISO_TIME = z.iso.datetime({ offset: true });

function describeSleep(options: AnySleep, inputs: Values): ReturnType<StepWait["describe"]> {
  const question = "Sleeping until it is due.";
  if (!options.until) return { question, ...dueAfter(options.for) };
  const given = options.until(inputs);
  const until = ISO_TIME.safeParse(given).success ? new Date(given as string) : given;
  if (until instanceof Date && !Number.isNaN(until.getTime())) return { question, due: () => until.getTime() };
  throw new Error(
    `"until" gave ${until instanceof Date ? "an invalid date" : describeType(until)}. Return a valid Date, or text such as "2027-01-31T09:30:00Z".`,
  );
}

export function sleepStep(state: StateDefinition, name: string, options: AnySleep): StepDefinition {
  const unclear = invalidOption(name, 'needs either "for" or "until"', 'Give one, such as { for: "3d" }.');
  const step: StepDefinition = {
    kind: "sleep",
    ...parseContract(
      state,
      name,
      { ...options, reads: options.reads ?? [], writes: [] },
      { for: DURATION, until: FUNCTION },
    ),
    wait: { describe: (inputs) => describeSleep(options, inputs), otherwise: () => ({}) },
    problems: () => [
      ...((options.for === undefined) === (options.until === undefined) ? [unclear] : []),
      ...("writes" in options ? [invalidOption(name, 'is a sleep, and has "writes"', "Remove it.")] : []),
      ...waitingStepProblems(step),
    ],
  };
  return step;
}

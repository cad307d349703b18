import { ANY, FUNCTION } from "../options.js";
import type { Fields } from "../state/field.js";
import {
  type AnyContract,
  type Inputs,
  type OwnRules,
  parseContract,
  type StateDefinition,
  type StepDefinition,
  type StepWait,
  type Written,
} from "../steps/contract.js";
import { waitingStepProblems } from "../steps/problems.js";
import { counted, describeType } from "../text/wording.js";
import type { Values } from "../values/copy.js";
import { DEADLINE, type Deadline, dueAfter } from "./deadline.js";
import { withSigner } from "./human.js";

export interface EventOptions<F extends Fields, R, W, By> {
  reads?: readonly R[];
  /** The fields that the event's value holds. */
  writes: readonly W[];
  /** The step then takes only the events that are sent with this subject. */
  subject?: (inputs: Inputs<F, R>) => string;
  deadline?: Deadline<Inputs<F, R>, Written<F, Exclude<NoInfer<W>, By>>>;
  /** A field that receives who sent it, `"anonymous"` or `"deadline"`. */
  by?: By;
  version?: string | number;
  role?: string;
}

type AnyEvent = AnyContract & {
  subject?: (inputs: Values) => unknown;
  deadline?: Deadline<Values, unknown>;
  by?: string;
};

const LONGEST_SUBJECT = 1000;

const OPTIONS: OwnRules<AnyEvent> = { subject: FUNCTION, deadline: DEADLINE, by: ANY };

function describeEvent(name: string, options: AnyEvent, inputs: Values): ReturnType<StepWait["describe"]> {
  const waiting = { question: `Waiting for the event "${name}".`, ...dueAfter(options.deadline?.after) };
  if (!options.subject) return { ...waiting, event: { name } };
  const subject = options.subject(inputs);
  if (typeof subject !== "string") throw new Error(`"subject" gave ${describeType(subject)}. Return text.`);
  if (subject.length > LONGEST_SUBJECT)
    throw new Error(`"subject" gave more than ${counted(LONGEST_SUBJECT, "character")}, which send() would refuse.`);
  return { ...waiting, event: { name, subject } };
}

export function hasSubject({ options }: StepDefinition): boolean {
  return !!(options as AnyEvent).subject;
}

export function eventStep(state: StateDefinition, name: string, options: AnyEvent): StepDefinition {
  const step: StepDefinition = {
    kind: "event",
    ...withSigner(parseContract(state, name, options, OPTIONS), options.by),
    wait: { describe: (inputs) => describeEvent(name, options, inputs), otherwise: options.deadline?.otherwise },
    problems: () => waitingStepProblems(step),
  };
  return step;
}

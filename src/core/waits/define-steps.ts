// The steps that wait, as a user defines them: for a person, for an event, or for a time.
import { z } from "zod";
import { withConversation } from "../conversation/turns.js";
import type { Problem } from "../errors.js";
import type { StepKind } from "../kinds.js";
import { ANY, DURATION, type Duration, FUNCTION, parseDuration, TEXT } from "../options.js";
import { type Fields, findField } from "../state/field.js";
import { fieldNames } from "../state/field-refs.js";
import type { AnyContract, ContractOptions, Inputs, OwnRules, ReadValues, Write, Written } from "../steps/contract.js";
import {
  parseContract,
  parseFieldRefs,
  type StateDefinition,
  type StepDefinition,
  type StepWait,
} from "../steps/definition.js";
import { invalidOption } from "../steps/problems.js";
import { areDisjoint } from "../steps/shared-step.js";
import { counted, describeType } from "../text/wording.js";
import type { Values } from "../values/copy.js";
import { toJsonSchema } from "../values/json.js";
import { BY_DEADLINE, DEADLINE, type Deadline, dueAfter } from "./deadline.js";

export interface HumanOptions<F extends Fields, R, W, Refs, By, C = never>
  extends Pick<ContractOptions<F, R, W, Refs>, "reads" | "writes" | "refs" | "version" | "allowSensitive" | "role"> {
  question: string | ((inputs: Inputs<F, R | C, Refs>) => string);
  /** Shows the person what was said. Their answer's `message` is added as the user's turn. */
  conversation?: C;
  /** A field that receives who answered, `"anonymous"` or `"deadline"`. */
  by?: By;
  /** Fields that each hold a person's name, or a list of names. Those people may not see or answer the question. */
  notBy?: readonly Write<F>[];
  deadline?: Deadline<Inputs<F, R | C, Refs>, Written<F, Exclude<NoInfer<W>, By>>>;
}

type AnyHuman = AnyContract & {
  question: string | ((inputs: Values) => string);
  conversation?: string;
  by?: string;
  notBy?: readonly string[];
  deadline?: Deadline<Values, unknown>;
};

const HUMAN_OPTIONS: OwnRules<AnyHuman> = {
  question: z.union([TEXT, FUNCTION]).describe("text, or a function of its inputs").nonoptional(),
  conversation: TEXT.describe("a field's name"),
  by: ANY,
  notBy: z.array(TEXT).describe("a list of fields' names"),
  deadline: DEADLINE,
};

const NAMES = { anyOf: [{ type: "string" }, { type: "array", items: { type: "string" } }] };

function notByProblems({ fields }: StateDefinition, step: string, names: string[]): Problem[] {
  const fix = 'Name a field of text, or of a list of text, such as an earlier step\'s "by".';
  return names
    .filter((name) => fields[name] && areDisjoint(toJsonSchema(fields[name].schema, "output"), NAMES))
    .map((name) => invalidOption(step, `has "${name}" in notBy, which cannot hold a name`, fix));
}

export function humanStep(state: StateDefinition, name: string, options: AnyHuman): StepDefinition {
  const { question, conversation } = options;
  const contract = withConversation(parseContract(state, name, options, HUMAN_OPTIONS), conversation);
  const describe: StepWait["describe"] = (inputs) => ({
    question: typeof question === "string" ? question : question(inputs),
  });
  const barring = parseFieldRefs(options.notBy);
  if (barring.length === 0) return waitingStep("human", contract, describe, options);
  // As reads, they are kept until the step runs, and the flow must have written them by then.
  const read = fieldNames([...contract.reads, ...contract.refs]);
  const added = barring.filter(({ name }) => !read.includes(name));
  const notBy = { fields: fieldNames(barring), unshown: fieldNames(added) };
  const faults = notByProblems(state, name, notBy.fields);
  return {
    ...waitingStep("human", { ...contract, reads: [...contract.reads, ...added] }, describe, options, faults),
    notBy,
  };
}

export interface EventOptions<F extends Fields, R, W, By> {
  reads?: readonly R[];
  /** The fields that the event's value holds. */
  writes: readonly W[];
  /** The step then takes only the events that are sent with this subject. */
  subject?: (inputs: Inputs<F, R>) => string;
  /** An event that comes early is dropped if no wait takes it in this time. By default it is kept until one does. */
  keep?: Duration;
  deadline?: Deadline<Inputs<F, R>, Written<F, Exclude<NoInfer<W>, By>>>;
  /** A field that receives who sent it, `"anonymous"` or `"deadline"`. */
  by?: By;
  version?: string | number;
  role?: string;
}

type AnyEvent = AnyContract & {
  subject?: (inputs: Values) => unknown;
  keep?: Duration;
  deadline?: Deadline<Values, unknown>;
  by?: string;
};

const LONGEST_SUBJECT = 1000;

const EVENT_OPTIONS: OwnRules<AnyEvent> = { subject: FUNCTION, keep: DURATION, deadline: DEADLINE, by: ANY };

/** In milliseconds. */
export function readKeep(options: object): { keep?: number } {
  const { keep } = options as AnyEvent;
  return keep === undefined ? {} : { keep: parseDuration(keep) };
}

function describeEvent(name: string, options: AnyEvent, inputs: Values): ReturnType<StepWait["describe"]> {
  const waiting = { question: `Waiting for the event "${name}".`, ...readKeep(options) };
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
  const contract = parseContract(state, name, options, EVENT_OPTIONS);
  return waitingStep("event", contract, (inputs) => describeEvent(name, options, inputs), options);
}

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
  const contract = parseContract(
    state,
    name,
    { ...options, reads: options.reads ?? [], writes: [] },
    { for: DURATION, until: FUNCTION },
  );
  const unclear = invalidOption(name, 'needs either "for" or "until"', 'Give one, such as { for: "3d" }.');
  const faults = [
    ...((options.for === undefined) === (options.until === undefined) ? [unclear] : []),
    ...("writes" in options ? [invalidOption(name, 'is a sleep, and has "writes"', "Remove it.")] : []),
  ];
  return waitingStep(
    "sleep",
    contract,
    (inputs) => describeSleep(options, inputs),
    { deadline: { otherwise: () => ({}) } },
    faults,
  );
}

/** `by` names the field that receives who answered, which becomes one of the writes. */
function waitingStep(
  kind: StepKind,
  contract: ReturnType<typeof parseContract>,
  describe: StepWait["describe"],
  { by, deadline }: { by?: string; deadline?: Partial<Deadline<Values, unknown>> },
  faults: Problem[] = [],
): StepDefinition {
  const others = contract.writes.filter(({ name }) => name !== by);
  const step: StepDefinition = {
    kind,
    ...contract,
    ...(by !== undefined && { by, writes: [...others, { name: by, optional: false }] }),
    wait: {
      describe: (inputs) => ({ ...describe(inputs), ...dueAfter(deadline?.after) }),
      otherwise: deadline?.otherwise,
    },
    problems: () => [...faults, ...waitingStepProblems(step)],
  };
  return step;
}

function signerProblems({ name, by, wait, state }: StepDefinition): Problem[] {
  if (!by || !wait?.otherwise) return [];
  try {
    if (findField(state.fields, by)?.schema.safeParse(BY_DEADLINE).success) return [];
  } catch {
    // A schema that is async is checked when the deadline passes.
    return [];
  }
  const fault = `would write "${BY_DEADLINE}" to "${by}" when its deadline passes, and that field refuses it`;
  return [invalidOption(name, fault, `Allow it in the schema, as with .or(z.literal("${BY_DEADLINE}")).`)];
}

function waitingStepProblems(step: StepDefinition): Problem[] {
  const { name, kind, options } = step;
  if (options.limit !== undefined)
    return [invalidOption(name, "sends no request and runs no code, so its limit would never act", "Remove it.")];
  if (options.timeoutMs === undefined) return signerProblems(step);
  const fault = `${kind === "human" ? "waits for a person" : "waits"}, so timeoutMs would never act`;
  return [
    invalidOption(
      name,
      fault,
      kind === "sleep" ? "Remove it." : 'Remove it, and give it a deadline: { after: "48h" }.',
    ),
  ];
}

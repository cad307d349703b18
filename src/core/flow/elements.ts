// The parts of a flow, as a user writes them.

import { z } from "zod";
import { ANY, COUNT, FUNCTION, type Rules } from "../options.js";
import type { SensitiveFields } from "../redaction/sensitive.js";
import type { Fields } from "../state/field.js";
import type { FieldName, InputsOf, OutputsOf } from "../state/field-refs.js";
import type { Read, ReadValues } from "../steps/contract.js";
import type { StepDefinition } from "../steps/definition.js";
import { DEFINITION } from "../steps/step.js";
import type { Values } from "../values/copy.js";
import { ROLE } from "../waits/wait.js";
import type { WorkflowSpec } from "./spec.js";

export interface FlowItem {
  readonly [DEFINITION]: Element;
}

/** Items that run in order. */
export type Flow = readonly (FlowItem | Flow)[];

export interface BranchOptions<F extends Fields, R, Case extends string> {
  reads: readonly R[];
  choose: (inputs: ReadValues<F, R>) => NoInfer<Case> | Promise<NoInfer<Case>>;
  cases: Record<Case, Flow | FlowItem>;
}

export const BRANCH_OPTIONS: Rules<BranchOptions<Fields, string, string>> = {
  reads: ANY,
  choose: FUNCTION.nonoptional(),
  cases: ANY,
};

/** The fields that can hold each of these names. */
type NameFields<F extends Fields, Name> = { [K in keyof F]: [Name] extends [InputsOf<F>[K]] ? K : never }[keyof F];

export interface FirstOfOptions<F extends Fields, Case extends string> {
  /** The field that receives the name of the case that runs. */
  as?: NameFields<F, string extends Case ? never : NoInfer<Case>> & string;
  /** Each begins with an event, a person's step or a sleep. */
  cases: Record<Case, Flow | FlowItem>;
}

export const FIRST_OF_OPTIONS: Rules<FirstOfOptions<Fields, string>> = { as: ANY, cases: ANY };

export interface RepeatOptions<F extends Fields, R> {
  flow: Flow | FlowItem;
  reads: readonly R[];
  /** Asked after each round. */
  until: (inputs: ReadValues<F, R>) => boolean | Promise<boolean>;
  /** After this many rounds the run pauses for review. */
  max: number;
  /** Outputs that each round starts without. */
  clear?: readonly (keyof F & string)[];
  /** Outputs that keep an earlier round's value, on purpose, when a branch skips their writer. */
  keep?: readonly (keyof F & string)[];
  /** Who may answer when it pauses at `max`. */
  role?: string;
}

const FIELD_NAMES = z.array(z.string()).describe("a list of fields' names");

export const REPEAT_OPTIONS: Rules<RepeatOptions<Fields, string>> = {
  flow: ANY,
  reads: ANY,
  until: FUNCTION.nonoptional(),
  max: COUNT.nonoptional(),
  clear: FIELD_NAMES,
  keep: FIELD_NAMES,
  role: ROLE,
};

/** `R` is the list of what its `next` reads. */
export interface StateOptions<F extends Fields, Name, R> {
  flow: Flow | FlowItem;
  /** The state that follows, or a choice of one. Without it the machine ends here. */
  next?:
    | Name
    | {
        reads: R & readonly Read<F>[];
        to: readonly Name[];
        choose: (inputs: ReadValues<F, R extends readonly (infer Each)[] ? Each : never>) => Name | Promise<Name>;
      };
  /** Outputs that each visit of this state starts without. */
  clear?: readonly (keyof F & string)[];
}

/** `Reads` has a key for each state. */
export interface MachineOptions<F extends Fields, Reads> {
  start: NoInfer<keyof Reads & string>;
  /** The field that holds the state's name. */
  as?: NameFields<F, string extends keyof Reads ? never : NoInfer<keyof Reads & string>> & string;
  /** After this many visits the run pauses for review. */
  max: number;
  states: { [Name in keyof Reads]: StateOptions<F, NoInfer<keyof Reads & string>, Reads[Name]> };
  /** Outputs that keep an earlier visit's value, on purpose, when a branch skips their writer. */
  keep?: readonly (keyof F & string)[];
  /** Who may answer when it pauses at `max`. */
  role?: string;
}

type Next = { reads: readonly string[]; to: readonly string[]; choose: (inputs: Values) => unknown };
type AnyState = Omit<StateOptions<Fields, string, never>, "next"> & { next?: string | Next };

export const MACHINE_OPTIONS: Rules<MachineElement["options"]> = {
  start: z.string().describe("the name of a state").nonoptional(),
  as: ANY,
  max: COUNT.nonoptional(),
  states: z.record(z.string(), z.looseObject({})).describe("an object such as { open: { flow, next } }").nonoptional(),
  keep: FIELD_NAMES,
  role: ROLE,
};

export const STATE_OPTIONS: Rules<AnyState> = {
  flow: ANY,
  next: z.union([z.string(), z.looseObject({})]).describe("the name of a state, or { reads, to, choose }"),
  clear: FIELD_NAMES,
};

export const NEXT_OPTIONS: Rules<Next> = {
  reads: ANY,
  to: z.array(z.string()).min(1).describe("a list of the states that it may choose").nonoptional(),
  choose: FUNCTION.nonoptional(),
};

type ListFields<F extends Fields> = {
  [K in keyof F]: [Extract<OutputsOf<F>[K], Iterable<unknown> & object>] extends [never]
    ? unknown extends OutputsOf<F>[K]
      ? K
      : never
    : K;
}[keyof F];

export interface ForEachOptions<F extends Fields> {
  over: FieldName<ListFields<F>>;
  /** The field through which the steps read their item. */
  as: keyof F & string;
  flow: Flow | FlowItem;
  /** `{ list: "field" }` gathers each item's field, in item order; `"field?"` leaves out the items without one. */
  collect?: { [K in ListFields<F>]?: FieldName<keyof F> };
  /** How many items are in flight at once; 8 by default. */
  concurrency?: number;
  /** Fails the run once more items than this have gone on under `onError: "continue"`. */
  maxFailures?: number;
}

export const FOR_EACH_OPTIONS: Rules<ForEachOptions<Fields>> = {
  over: ANY,
  as: ANY,
  flow: ANY,
  collect: ANY,
  concurrency: z
    .union([COUNT, z.literal(Number.POSITIVE_INFINITY)])
    .describe("a whole number, at least 1, or Infinity"),
  maxFailures: z.int().min(0).describe("a whole number, at least 0"),
};

const WIRING = z.record(z.string(), z.string()).describe('an object such as { receiver: "source" }');

export const CALL_OPTIONS: Rules<CallElement["options"]> = { workflow: ANY, input: WIRING, result: WIRING };

/** An item as the checks and the engine take it, without the types of its state. */
interface Item<Kind, Options> {
  kind: Kind;
  name: string;
  options: Options;
}

export type BranchElement = Item<
  "branch",
  Omit<BranchOptions<Fields, string, string>, "choose"> & { choose: (inputs: Values) => unknown }
>;
export type FirstOfElement = Item<"firstOf", FirstOfOptions<Fields, string>>;
export type RepeatElement = Item<
  "repeat",
  Omit<RepeatOptions<Fields, string>, "until"> & { until: (inputs: Values) => unknown }
>;
export type MachineElement = Item<
  "machine",
  Omit<MachineOptions<Fields, Values>, "states"> & { states: Record<string, AnyState> }
>;
export type ForEachElement = Item<
  "forEach",
  Omit<ForEachOptions<Fields>, "collect"> & { collect?: Record<string, string> }
>;
export type CallElement = Item<
  "call",
  { workflow: unknown; input: Record<string, string>; result: Record<string, string> }
>;
export type NamedElement =
  StepDefinition | BranchElement | FirstOfElement | RepeatElement | MachineElement | ForEachElement | CallElement;
export type Element = NamedElement | { kind: "parallel"; branches: Flow };

/** A flow's spec, beside what it was built from. */
export interface BuiltSpec {
  spec: WorkflowSpec;
  fields: Fields;
  /** The steps, branches and loops as they were written, by name. */
  elements: Map<string, NamedElement>;
  /** The workflows that it calls, by the name of the call. */
  children: ReadonlyMap<string, BuiltSpec>;
  sensitive: SensitiveFields;
}

export function createFlowItem(element: Element): FlowItem {
  return { [DEFINITION]: element };
}

/** Runs its branches at the same time. Each is a step or a flow, and none sees another's writes. */
export function parallel(...branches: Flow): FlowItem {
  return createFlowItem({ kind: "parallel", branches });
}

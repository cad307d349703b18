// What every kind of step declares, and the types that follow from it.

import { z } from "zod";
import { ANY, COUNT, type Rules } from "../options.js";
import type { Fields } from "../state/field.js";
import type { FieldName, Flat, InputsOf, OutputsOf, Picked } from "../state/field-refs.js";
import type { Decision, OpenIssue, PreviousOutput } from "../state/notes.js";
import type { Values } from "../values/copy.js";
import { ROLE } from "../waits/wait.js";
import type { Envelope } from "./handoff.js";
import { LIMIT } from "./limit.js";
import type { Limit } from "./runtime.js";

export interface StepContext<Context = unknown> {
  /** Fires when the step times out, or its run is aborted or cancelled. */
  signal: AbortSignal;
  /** The same for every attempt at this execution, across crashes. Give it to any service that must act once. */
  idempotencyKey: string;
  context: Context;
  /** The run's id, or on a plain graph the thread's. Empty when there is neither. */
  runId: string;
  /** The step's path, such as `perVendor[3]/extract`. */
  step: string;
}

export interface UndoContext<Context = unknown> extends StepContext<Context> {
  /** The `idempotencyKey` under which the step ran. The undo's own key derives from this alone. */
  undoes: string;
}

/** `output` is undefined if the step failed or was cut short, and so may or may not have had its effect. */
export type Undo<Inputs = Values, Output = Values, Context = unknown> = (
  inputs: Inputs,
  output: Output | undefined,
  ctx: UndoContext<Context>,
) => unknown;

export interface Ref<T = unknown> {
  key: string;
  bytes: number;
  load(): Promise<T>;
}

interface BuiltIns {
  tenant: string;
  decisions: Decision[];
  openIssues: OpenIssue[];
  previousOutputs: PreviousOutput[];
}

export type Read<F extends Fields> = FieldName<keyof F | keyof BuiltIns>;
export type Write<F extends Fields> = FieldName<keyof F>;
export type ReadValues<F extends Fields, R> = Picked<OutputsOf<F> & BuiltIns, R>;

type RefsOf<F extends Fields> = { [K in keyof F]: Ref<z.output<F[K]["schema"]>> };
export type Inputs<F extends Fields, R, Refs = never> = Flat<ReadValues<F, Exclude<R, Refs>> & Picked<RefsOf<F>, Refs>>;

export type Written<F extends Fields, W> = Picked<InputsOf<F>, W>;
type Nothing<F extends Fields, W> = Record<never, never> extends Written<F, W> ? ReturnType<() => void> : never;
export type Returned<F extends Fields, W> = Written<F, W> | Envelope<Written<F, W>> | Nothing<F, W>;

// A union of returns gives each member the others' keys as `?: undefined`; those were not written.
type KeysIn<T> = { [K in keyof T]-?: [Required<T>[K]] extends [never] ? never : K }[keyof T];
type ReturnedKeys<T> = T extends Envelope<infer Output> ? ReturnedKeys<Output> : T extends object ? KeysIn<T> : never;
type Undeclared<T, W> = Exclude<ReturnedKeys<T> & string, W extends `${infer Name}?` ? Name : W>;

/** TypeScript lets an extra key in a callback's return pass; the sentence puts the mistake in the error. */
export type Run<In, Context, W, Result, Ctx = StepContext<Context>> = ((
  inputs: In,
  ctx: Ctx,
) => Result | Promise<Result>) &
  ([Undeclared<Result, W>] extends [never] ? unknown : `returns "${Undeclared<Result, W>}", which is not in writes`);

export interface SharedOptions<F extends Fields> {
  /** `attempts` counts the first one. The wait starts at `backoffMs` and doubles. */
  retry?: { attempts: number; backoffMs?: number };
  /** For each attempt. */
  timeoutMs?: number;
  /** Change it when the body's behaviour changes, so that a rerun does not reuse the old result. */
  version?: string | number;
  maxInputTokens?: number;
  /** Shared by all steps that give its name. It counts an agent's requests, and a code step's attempts. */
  limit?: Limit;
  /** Turns a final failure into an open issue, and makes the step's writes optional to later readers. */
  onError?: "continue";
  allowSensitive?: readonly (keyof F & string)[];
  /** Who may answer its questions; `"*"` is anyone. Without it, operators alone. */
  role?: string;
}

export interface ContractOptions<F extends Fields, R, W, Refs> extends SharedOptions<F> {
  reads: readonly R[];
  writes: readonly W[];
  /** Fields to receive as references instead of values. */
  refs?: readonly Refs[];
}

// A timer cannot be set for longer.
const MAX_MS = 2 ** 31 - 1;
const milliseconds = (least: number): z.ZodType =>
  z.number().min(least).max(MAX_MS).describe(`a number of milliseconds from ${least} to ${MAX_MS}`);

export const CONTRACT_OPTIONS: Rules<AnyContract> = {
  retry: z.strictObject({ attempts: COUNT.nonoptional(), backoffMs: milliseconds(0).optional() }),
  timeoutMs: milliseconds(1),
  version: ANY,
  maxInputTokens: COUNT,
  limit: LIMIT,
  onError: z.literal("continue").describe('"continue", or remove it'),
  allowSensitive: ANY,
  role: ROLE,
  reads: ANY,
  writes: ANY,
  refs: ANY,
};

/** The rules for the options that a kind of step adds to the contract's. */
export type OwnRules<Options> = Rules<Omit<Options, keyof AnyContract>>;

export type AnyContract = ContractOptions<Fields, string, string, string>;

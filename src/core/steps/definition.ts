// A step as the library holds it, whatever its kind, and the version by which a rerun knows it.

import type { z } from "zod";
import type { Message } from "../conversation/messages.js";
import type { TokenStream } from "../conversation/token-stream.js";
import type { Problem } from "../errors.js";
import type { StepKind } from "../kinds.js";
import type { Model } from "../model.js";
import type { Rules } from "../options.js";
import { type Fields, findField } from "../state/field.js";
import { type FieldRef, parseFieldRef } from "../state/field-refs.js";
import { fingerprint } from "../values/codec.js";
import type { Values } from "../values/copy.js";
import { schemaFingerprint } from "../values/json.js";
import type { ArgsCheck } from "../waits/answers.js";
import type { WaitRequest, Waits } from "../waits/wait.js";
import type { AttemptError } from "./attempt-error.js";
import { type AnyContract, CONTRACT_OPTIONS, type SharedOptions, type StepContext, type Undo } from "./contract.js";
import type { Executor, ModelEntry, StepEntry, ThrownCall, ToolEntry } from "./recorder.js";
import type { Budget, Execution, Runtime } from "./runtime.js";
import type { Delegate, Engine, Progress, Replay, SubAgent } from "./task.js";

/** What an agent's code says of its tools' calls. */
export interface ToolEffects {
  hasTools: boolean;
  /** A call's stored arguments as its tool's function got them, after any transform. */
  parseArgs(tool: string, args: Values, inputs: Values, ctx: StepContext): Promise<unknown>;
  /** `hint` is what the tool's MCP server says, where the tool is at hand. */
  isReadOnly(tool: string, hint?: boolean): boolean;
  findUndo(tool: string): Undo<unknown, unknown> | undefined;
}

/** What `defineState` was given, shared by all of its steps. */
export interface StateDefinition {
  fields: Fields;
  context: z.ZodType | undefined;
  steps: StepDefinition[];
}

/** One try at a step, as its body sees it. */
export interface Attempt {
  path: string;
  /** From 1. */
  number: number;
  /** The step's own copy; each reference is a `Ref`. */
  inputs: Values;
  ctx: StepContext;
  execution: Execution;
  engine: Engine;
  /** The run's model, if it was given one. */
  model: Model | undefined;
  needsConfidence: boolean;
  /** How untrusted text reaches the step, if any does. */
  untrusted: string | undefined;
  /** Why the attempt before this one failed. */
  previous: AttemptError | undefined;
  /** The same object for every attempt at one execution. */
  memory: object;
  progress: Progress;
  /** Absent when a step runs alone. */
  waits: Waits | undefined;
  /** Present in a backtest, where no tool runs and nobody is asked. */
  replay: Replay | undefined;
  probe: Runtime["probe"];
  /** For an agent with sub-agents, in a workflow. */
  delegate: Delegate | undefined;
  /** For an agent. `tick` orders the starts of its calls. */
  effects: (ToolEffects & { tick(): number; listThrown(): Promise<ThrownCall[]> }) | undefined;
  /** What the step's audit entry will say of how it ran. */
  metadata: Pick<StepEntry, "executor" | "tokens">;
  /** Present when the step has a conversation, and someone listens to it. */
  tokenStream: TokenStream | undefined;
  /** Sends a request to a model, once the run's budget and the step's limit allow it. */
  admit<T>(request: (budget: Budget) => Promise<T>): Promise<T>;
  note(
    entry: Omit<ModelEntry, "step" | "attempt"> | (Omit<ToolEntry, "step" | "attempt"> & { attempt?: number }),
  ): void;
}

/** Gives an output or a `handoff()`, or throws; an `AttemptError` says how the throw should be treated. */
export type Body = (attempt: Attempt) => unknown;

export interface StepConversation {
  field: string;
  maxTokens?: number | undefined;
  /** The calls that the step has finished, each with its result. */
  listCalls?: ((progress: Progress) => Promise<Message[]>) | undefined;
}

export interface StepWait {
  /** It calls the user's functions, and may throw. */
  describe(inputs: Values): Pick<WaitRequest, "question" | "due" | "event" | "keep">;
  /** The writes once it falls due. Without it, the step then fails. */
  otherwise?: ((inputs: Values) => unknown) | undefined;
}

/** An agent's part in the check on untrusted text. */
export interface ToolGuard {
  /** Whether a tool of its may return an outsider's words. */
  marksWrites(): boolean;
  /** Its faults under this name. `chain` says how marked text reaches it, if any does. */
  problems(name: string, chain: string | undefined): Problem[];
}

export interface StepDefinition {
  kind: StepKind;
  name: string;
  state: StateDefinition;
  reads: FieldRef[];
  refs: FieldRef[];
  writes: FieldRef[];
  options: SharedOptions<Fields>;
  rules: Rules;
  /** A step has a body, or else it waits. */
  body?: Body;
  wait?: StepWait;
  undo?: Undo | undefined;
  toolEffects?: ToolEffects;
  guard?: ToolGuard;
  subAgents?: SubAgent[];
  checkArgs?: ArgsCheck;
  /** The conversation in which it takes a turn. Its field is among the reads and the writes. */
  conversation?: StepConversation;
  /** The write that receives who answered. */
  by?: string;
  /** The fields that name who may not answer. They are among its reads, and `unshown` if that is their only use. */
  notBy?: { fields: string[]; unshown: string[] };
  /** What else counts toward the version: fixed settings, and any that depend on the inputs. */
  settings?: unknown;
  variant?: (inputs: Values) => string;
  replaced?: boolean;
  /** In the flow of another state: the fields of its own state, and of that one. */
  shared?: { own: Fields; host: Fields };
  /** Faults that `rules` cannot find. It is called only when every listed field exists. */
  problems?: () => Problem[];
}

/** The part of a definition that all kinds share. Faults are left for `stepProblems` to report together. */
export function parseContract(
  state: StateDefinition,
  name: string,
  options: AnyContract,
  own: Rules,
): Pick<StepDefinition, "name" | "state" | "reads" | "refs" | "writes" | "options" | "rules"> {
  const refs = parseFieldRefs(options.refs);
  const reads = parseFieldRefs(options.reads).filter((read) => !refs.some((ref) => ref.name === read.name));
  return {
    name,
    state,
    reads,
    refs,
    writes: parseFieldRefs(options.writes),
    options,
    rules: { ...CONTRACT_OPTIONS, ...own },
  };
}

export function parseFieldRefs(specs: readonly string[] | undefined): FieldRef[] {
  return [...new Set([specs ?? []].flat().map(String))].map(parseFieldRef);
}

const versions = new WeakMap<StepDefinition, string>();

export function stepVersion(step: StepDefinition): string {
  let version = versions.get(step);
  if (version === undefined) {
    const writes = step.writes.map((fieldRef) => [
      fieldRef,
      schemaFingerprint(findField(step.shared?.own ?? step.state.fields, fieldRef.name)?.schema),
    ]);
    version = fingerprint([step.kind, step.options.version, new Set(writes), step.settings]);
    versions.set(step, version);
  }
  return version;
}

/** The version of one execution. `variant` is what the step's own gave for its inputs. */
export function executionVersion(step: StepDefinition, variant: string | undefined): string {
  return variant === undefined ? stepVersion(step) : fingerprint([stepVersion(step), variant]);
}

const sources = new WeakMap<object, string>();

/** A hash of the text of the function that gives a step's result. What a model gives has none. */
export function hashSource({ options }: StepDefinition, executor: Executor): string | undefined {
  const { run, offline } = options as { run?: object; offline?: object };
  const body = executor === "offline" ? offline : executor === "code" ? run : undefined;
  if (body && !sources.has(body)) sources.set(body, fingerprint(String(body)).slice(0, 12));
  return body && sources.get(body);
}

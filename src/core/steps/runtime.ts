// What a run gives to all of its steps, and what the flow gives to one.

import { z } from "zod";
import type { TokenListener } from "../conversation/token-stream.js";
import { StepError } from "../errors.js";
import type { StepKind } from "../kinds.js";
import type { Model } from "../model.js";
import type { Origins } from "../redaction/origins.js";
import type { RunSecrets } from "../redaction/run-secrets.js";
import type { SensitiveFields } from "../redaction/sensitive.js";
import { createCensor } from "../redaction/sensitive.js";
import { invalidValueError } from "../state/field-refs.js";
import type { Values } from "../values/copy.js";
import { describeIssues } from "../values/parse.js";
import type { Prices, Recorder, StagedEntry, StepEntry, ThrownCall, TokenUse } from "./recorder.js";
import type { Engine, Progress, Replay, SubAgents, Task } from "./task.js";

export interface Limit {
  name: string;
  /** Starts are evenly spaced: 60 means one a second. */
  perMinute?: number;
  /** How many may be in flight at once. */
  concurrency?: number;
}

/** No request starts once the run has reached either. */
export interface Budget {
  /** Input and output together. */
  tokens?: number | undefined;
  /** In US dollars. */
  cost?: number | undefined;
}

/** A durable run's budget, and the limits on its database. */
export interface Spending {
  readBudget(): Promise<{ budget: Budget; usage: TokenUse } | undefined>;
  /** Waits for a place, and gives the function that frees it. */
  join(limit: Limit, runtime: Runtime): Promise<() => void>;
}

export interface StepInputs {
  values: Values;
  refs: Values;
  /** See `StepDefinition.variant`. */
  variant?: string | undefined;
}

/** What tells whether a step can have an effect, and of which sort. */
export interface ActingStep {
  kind: StepKind;
  replaced?: boolean;
  undo?: unknown;
  toolEffects?: { hasTools: boolean };
}

/** A durable run's ledger of effects, as its steps see it. */
export interface Effects {
  /** This execution's idempotency key. */
  keyFor(path: string, given: StepInputs): string;
  /** An earlier run's result for the same version and inputs. */
  findEarlierResult(
    path: string,
    version: string,
    inputs: Values,
  ): (StepEntry & { seq?: number | undefined }) | undefined;
  /** For an item that has started again: what this step gave before, if it finished on the same inputs. */
  findOwnResult(path: string, inputs: Values): Promise<(StepEntry & { seq: number }) | undefined>;
  /** Before a body runs: gives it the key and progress of the same work, or has other work undone first, or throws. */
  admit(step: ActingStep, execution: NodeExecution, given: StepInputs): Promise<void>;
  /** Resolves once it is on disk that a step with an undo has begun, with these inputs and under which key. */
  saveStart(path: string, given: StepInputs, progress: Progress, order: number): Promise<void>;
  /** The calls that threw in this agent's earlier turns of a conversation. */
  listThrown(path: string): Promise<ThrownCall[]>;
  /** In an item that has started again: undoes what its earlier tries did under `prefix`, and this one will not. */
  leaveBehind(runtime: Runtime, prefix: string, isLeft?: (path: string) => boolean): Promise<void>;
}

/** What a compiled graph keeps of its effects, if it may roll back or start an item again. */
export interface Journal {
  /** Before each node. Throws the input's failure again once its rollback has begun. */
  open(seed: string): Promise<void>;
  stage(entry: StagedEntry): void;
  saveProgress(path: string, record: unknown, index: number): void;
  flush(): Promise<void>;
}

/** A step's body, its undo, or a call of one of its tools. */
export interface Action {
  step: string;
  tool?: string;
  undo?: boolean | undefined;
}

/** Hears of each action as it begins. `running` settles when its code ends, though the run may have stopped waiting. */
export type Probe = (action: Action, running: Promise<unknown>) => void;

export interface Runtime {
  engine: Engine;
  tenant: string;
  runId?: string | undefined;
  model?: Model | undefined;
  prices?: Prices | undefined;
  context: unknown;
  /** The context of each workflow that may be called, by the schema that parsed it. */
  contexts?: ReadonlyMap<z.ZodType | undefined, unknown>;
  /** Interrupts the steps that are running. */
  signal?: AbortSignal | undefined;
  /** Lets running steps finish, and starts no more. */
  drain?: AbortSignal | undefined;
  recorder?: Recorder;
  effects?: Effects;
  /** On a compiled graph. With `isMasked`, its engine tells no listener, and its steps do. */
  thread?: { isMasked: boolean; journal: Journal | undefined };
  /** The database's. With `skipsWaits`, a retry does not wait. */
  clock?: { now(): number; skipsWaits?: boolean | undefined };
  probe?: Probe | undefined;
  secrets?: RunSecrets;
  onToken?: TokenListener | undefined;
  /** Keeps what a step has said so far, for readers that come later or elsewhere. */
  keepPartial?: ((step: string, texts: string[]) => void) | undefined;
  /** From a chat's stop until its user's next turn: by step, the message that was being written. */
  findStop?(): Record<string, string> | undefined;
  spending?: Spending;
  /** In a backtest. */
  replay?: Replay;
  /** The values of the items around the step, outermost first. */
  items?: unknown[];
  /** Within a sub-agent: the keys of the agents around the step, outermost first. */
  agents?: string[];
  /** Within an item of a `forEach` that has `maxFailures`. */
  item?: { isRestarted: boolean; countFailure(): Promise<void> };
  /** Holds a body back until there is room for it. */
  limit?: <T>(body: () => Promise<T>) => Promise<T>;
}

/** One step at one place in a run, over all its attempts. */
export interface Execution {
  path: string;
  runtime: Runtime;
  /** Absent when a step runs alone. */
  task?: Task;
  /** A field's or a built-in read's value. It is shared: copy it before a body sees it. */
  read(name: string): unknown;
  sensitive: SensitiveFields;
  /** The step's writes that meet others in a `"highestConfidence"` merge. */
  contested: readonly string[];
  /** The chain by which its workflow brings untrusted text to the step. */
  untrusted?: string | undefined;
  /** Who wrote what an agent reads. Absent when a step runs alone. */
  origins?: Origins | undefined;
  /** Differs between runs; idempotency keys are made from it. */
  seed: string;
  /** It is the step's undo that runs. */
  isUndo?: boolean;
  subAgents?: SubAgents;
}

export type NodeExecution = Execution & { task: Task };

/** Puts a failure that no attempt recorded into the audit. */
export function recordError({ recorder }: Pick<Runtime, "recorder">, error: StepError, details?: object): StepError {
  recorder?.note({ kind: "error", step: error.step, code: error.code, message: error.message, ...details });
  return error;
}

/** Fails a run for a cause that can be mended, such as its budget. It is to go on, so nothing is rolled back. */
export class RunHalted extends StepError {}

/** Unwinds a run that was aborted, cancelled or handed back. No step has failed. */
export class RunAborted extends Error {
  override readonly name = "AbortError";

  constructor() {
    super("The run was stopped before it finished.");
  }
}

export function throwIfAborted({ signal, drain }: Runtime): void {
  if (signal?.aborted || drain?.aborted) throw new RunAborted();
}

export function timestamp({ clock }: Runtime): string {
  return new Date(clock?.now() ?? Date.now()).toISOString();
}

let lastTick = 0;

export function tick({ recorder }: Pick<Runtime, "recorder">): number {
  lastTick = Math.max(lastTick + 1, Math.round((performance.timeOrigin + performance.now()) * 1000));
  return recorder?.tick() ?? lastTick;
}

/** With nothing given, a schema's defaults apply. */
export async function parseContext(schema: z.ZodType | undefined, given: unknown): Promise<unknown> {
  if (!schema) return given;
  let result = await z.safeParseAsync(schema, given);
  if (!result.success && given === undefined) result = await z.safeParseAsync(schema, {});
  if (result.success) return result.data;
  const faults = describeIssues("context", result.error.issues, createCensor(schema, given));
  throw invalidValueError("invalid_input", "The context", [
    ...faults,
    "Pass it to runs() or compile() as { context }.",
  ]);
}

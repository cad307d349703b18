// What a run gives to all of its steps, and what the flow gives to one.

import { z } from "zod";
import type { Model } from "../../agents/models/choose.js";
import type { Probe } from "../../durable/storage/driver.js";
import type { TokenListener } from "../conversation/token-stream.js";
import { StepError } from "../errors.js";
import type { Origins } from "../redaction/origins.js";
import type { RunSecrets } from "../redaction/run-secrets.js";
import type { SensitiveFields } from "../redaction/sensitive.js";
import { createCensor } from "../redaction/sensitive.js";
import { invalidValueError } from "../state/field-refs.js";
import { describeIssues } from "../values/parse.js";
import type { Limit } from "./limit.js";
import type { Effects, Recorder } from "./recorder.js";
import type { Engine, Replay, Task } from "./task.js";

/** A durable run's budget, and the limits on its database. */
export interface Spending {
  readBudget(): Promise<{ budget: number; used: number } | undefined>;
  /** Waits for a place, and gives the function that frees it. */
  join(limit: Limit, runtime: Runtime): Promise<() => void>;
}

export interface Runtime {
  engine: Engine;
  tenant: string;
  runId?: string | undefined;
  model?: Model | undefined;
  context: unknown;
  /** The context of each workflow that may be called, by the schema that parsed it. */
  contexts?: ReadonlyMap<z.ZodType | undefined, unknown>;
  /** Interrupts the steps that are running. */
  signal?: AbortSignal | undefined;
  /** Lets running steps finish, and starts no more. */
  drain?: AbortSignal | undefined;
  recorder?: Recorder;
  effects?: Effects;
  /** The database's. With `skipsWaits`, a retry does not wait. */
  clock?: { now(): number; skipsWaits?: boolean | undefined };
  probe?: Probe | undefined;
  secrets?: RunSecrets;
  onToken?: TokenListener | undefined;
  spending?: Spending;
  /** In a backtest. */
  replay?: Replay;
  /** The values of the items around the step, outermost first. */
  items?: unknown[];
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

export function tick({ recorder }: Runtime): number {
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

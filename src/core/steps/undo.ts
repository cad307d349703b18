// A step's `undo`: what must be on disk for it before the step runs, and how it runs.

import { fingerprint } from "../values/codec.js";
import { copy, type Values } from "../values/copy.js";
import type { StepInputs } from "./attempts.js";
import type { Body, StepContext, StepDefinition } from "./contract.js";
import { checkHandoff } from "./handoff.js";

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

/** What an agent's code says of its tools' calls. */
export interface ToolEffects {
  hasTools: boolean;
  /** A call's stored arguments as its tool's function got them, after any transform. */
  parseArgs(tool: string, args: Values, inputs: Values, ctx: StepContext): Promise<unknown>;
  /** `hint` is what the tool's MCP server says, where the tool is at hand. */
  isReadOnly(tool: string, hint?: boolean): boolean;
  findUndo(tool: string): Undo<unknown, unknown> | undefined;
}

/** The saved progress of a step with an undo. It is on disk before the step's body runs. */
export interface StepStart {
  type: "undoable";
  key: string;
  given: StepInputs;
  /** See `StepEntry.order`. Formats 7 to 10 lack it, and go by the audit's last entry at the time. */
  order?: number;
  item?: string | undefined;
  seq: number;
}

/** One finished undo. Its failed attempts are `error` entries with the code `undo_failed`. */
export interface UndoEntry {
  kind: "undo";
  step: string;
  /** The tool, if it undid a call. */
  tool?: string;
  undoes: string;
  idempotencyKey: string;
  /** A code step's, as the undo was given them. */
  input?: Values;
  output?: Values;
  attempts: number;
  startedAt: string;
  durationMs: number;
}

export function deriveUndoKey(undoes: string): string {
  return fingerprint(["undo", undoes]);
}

/** The undo as a step of its own, which writes nothing, and whose failure nothing excuses. */
export function toUndoStep(
  step: StepDefinition,
  { key: undoes, tool, args = {}, output }: { key: string; tool?: string; args?: Values; output?: Values | undefined },
): StepDefinition & { body: Body } {
  const { undo, toolEffects, options, conversation: ___, ...rest } = step;
  const { onError: _, maxInputTokens: __, ...kept } = options;
  const body: Body = async ({ inputs, ctx: { signal, context, runId, step: path } }) => {
    const ctx = { signal, context, runId, step: path, undoes, idempotencyKey: deriveUndoKey(undoes) };
    const returned = await (tool
      ? toolEffects?.findUndo(tool)?.(
          await toolEffects.parseArgs(tool, copy(args), inputs, ctx),
          copy(output?.result),
          ctx,
        )
      : undo?.(inputs, copy(output), ctx));
    // What an undo returns is dropped, unless it says that the undo failed.
    const { value } = await checkHandoff({ ...rest, options, writes: [] }, returned);
    return value?.status === "failed" ? returned : undefined;
  };
  return { ...rest, kind: "step", writes: [], options: kept, body };
}

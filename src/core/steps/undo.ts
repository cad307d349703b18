// A step's `undo`: what must be on disk for it before the step runs, and how it runs.

import { fingerprint } from "../values/codec.js";
import { copy, type Values } from "../values/copy.js";
import type { Body, StepDefinition } from "./definition.js";
import { checkHandoff } from "./handoff.js";
import type { StepInputs } from "./runtime.js";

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
    const { value } = await checkHandoff({ fields: {}, writes: [] }, returned);
    return value?.status === "failed" ? returned : undefined;
  };
  return { ...rest, kind: "step", writes: [], options: kept, body };
}

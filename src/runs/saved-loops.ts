// The tool loops that a run has left unfinished, for a rerun to go on with and for an ending to close.
import { buildToolEntry, CUT_SHORT } from "../agents/tool-entry.js";
import { type LoopRecord, Transcript } from "../agents/transcript.js";
import type { ToolEntry } from "../steps/recorder.js";
import type { Driver, Work } from "../storage/driver.js";
import { addProgress, selectProgress } from "../storage/runs/progress-rows.js";

export interface SavedLoop {
  step: string;
  /** The step's idempotency key. */
  key: string;
  records: unknown[];
  transcript: Transcript;
}

export function* selectLoops(driver: Driver, thread: number): Work<SavedLoop[]> {
  return [...(yield* selectProgress(driver, thread))].flatMap(([step, records]) => {
    // Steps of other kinds save progress too.
    const own = (records as LoopRecord[]).findLast((record) => record.type === "calls");
    return own ? [{ step, key: own.stepKey, records, transcript: new Transcript(records) }] : [];
  });
}

/** Gives an audit entry for each call that was started and will now never get one from its step. */
export function* closeStartedCalls(driver: Driver, thread: number): Work<ToolEntry[]> {
  const entries: ToolEntry[] = [];
  for (const { step, transcript } of yield* selectLoops(driver, thread)) {
    for (const call of transcript.batches.at(-1) ?? []) {
      if (call.runningIn === undefined) continue;
      entries.push({ ...buildToolEntry(call, CUT_SHORT, 0), step, attempt: call.runningIn });
      yield* addProgress(thread, step, { type: "interrupted", key: call.key } satisfies LoopRecord);
    }
  }
  return entries;
}

// Closes the tool loops of a run that will not go on.
import { listCutShort } from "../../agents/tools/tool-entry.js";
import { type LoopRecord, Transcript } from "../../agents/transcript.js";
import type { ToolEntry } from "../../core/steps/recorder.js";
import type { Driver, Work } from "../storage/driver.js";
import { addProgress, selectProgress } from "../storage/runs/progress-rows.js";

/** Gives an audit entry for each call that was started and will now never get one from its step. */
export function* closeStartedCalls(driver: Driver, thread: number): Work<ToolEntry[]> {
  const entries: ToolEntry[] = [];
  for (const [step, records] of yield* selectProgress(driver, thread)) {
    const transcript = new Transcript(records);
    entries.push(...listCutShort(transcript, step));
    for (const { key } of transcript.listRunning())
      yield* addProgress(thread, step, { type: "interrupted", key } satisfies LoopRecord);
  }
  return entries;
}

// How a step waits for something outside its run.
import type { Answer, Asked } from "./questions.js";

export interface WaitRequest extends Asked {
  /** A plain graph's caller may name themselves under this key of their answer. */
  byKey?: string | undefined;
}

export interface Waits {
  /** Gives the wait's outcome. If it has none yet, the wait is open from now on, and the step must throw `Paused`. */
  check(request: WaitRequest): Promise<Answer | undefined>;
  /** Whether a wait at this path has an outcome. */
  isAnswered(path: string): boolean;
}

/** Unwinds a step that has open waits. It has not failed, and runs again when one has an outcome. */
export class Paused extends Error {}

export async function waitFor(waits: Waits, request: WaitRequest): Promise<Answer> {
  const outcome = await waits.check(request);
  if (!outcome) throw new Paused();
  return outcome;
}
